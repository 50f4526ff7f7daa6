"""How much of its speed a compiled model keeps when a second process runs it on the same cores."""

import argparse
import json
import statistics
import subprocess
from pathlib import Path

INGOT = Path(__file__).resolve().parents[1] / "build" / "bin" / "ingot"


def times_at_once(folder: Path, processes: int) -> list[float]:
    """Each process's median milliseconds a run. All of them take every core."""
    command = [str(INGOT), "bench", str(folder), "--json"]
    running = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(processes)]
    reports = [process.communicate()[0] for process in running]
    if any(process.returncode != 0 for process in running):
        raise SystemExit(1)
    return [json.loads(report)["median_ms"] for report in reports]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="that `ingot compile` wrote")
    parser.add_argument("--rounds", type=int, default=7, help="of one process, then two")
    options = parser.parse_args()
    kept = []
    for _ in range(options.rounds):
        (alone,) = times_at_once(options.folder, 1)
        kept.append(alone / max(times_at_once(options.folder, 2)))
    print(
        f"The slower of two processes keeps {statistics.median(kept):.0%} of the speed of one "
        f"alone ({min(kept):.0%} to {max(kept):.0%} in {options.rounds} rounds)."
    )


if __name__ == "__main__":
    main()
