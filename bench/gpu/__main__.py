"""Checks, times, profiles, tunes and sanitizes YOLO11n on this machine's GPU."""

import argparse
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from bench.gpu.commands import Failed, Skipped
from bench.gpu.steps import STAGES, Steps


def outcome(step: Callable[[], str]) -> tuple[str, str]:
    try:
        return "ok", step()
    except Skipped as reason:
        return "skipped", str(reason)
    except Failed as error:
        return "FAILED", str(error)


def main() -> int:
    parser = argparse.ArgumentParser(prog="check", description=__doc__)
    parser.add_argument("--output", type=Path, default=Path("ingot-gpu-check"), help="a folder")
    parser.add_argument("--steps", nargs="+", choices=STAGES, default=STAGES)
    parser.add_argument("--deadline", type=float, default=570, help="seconds for everything")
    parser.add_argument("--side", type=int, default=640, help="of the image")
    parser.add_argument(
        "--tune", type=lambda text: float(text.removesuffix("s")), default=150, help="seconds"
    )
    parser.add_argument("--runs", type=int, default=200, help="per timing")
    options = parser.parse_args()
    options.output.mkdir(parents=True, exist_ok=True)

    failed = False
    with tempfile.TemporaryDirectory() as work, (options.output / "steps.txt").open("a") as log:
        steps = Steps(options, Path(work))
        for stage in (stage for stage in STAGES if stage in options.steps):
            for name, step in steps.of_stage(stage).items():
                start = time.monotonic()
                status, text = outcome(step)
                failed |= status == "FAILED"
                for stream in (sys.stdout, log):
                    line = f"{status:8} {name} ({time.monotonic() - start:.0f} s): {text}"
                    print(line, file=stream, flush=True)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
