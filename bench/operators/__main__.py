"""Times each operator alone against ONNX Runtime, on one thread, and prints the worst first."""

import argparse
import re
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx

import ingot
from bench.__main__ import ROOT, describe_machine
from bench.in_process import open_onnxruntime, row, turn
from bench.operators.cases import WITHOUT_PEER, WITHOUT_WORK, Case, all_cases, real

# Below this, the call itself is much of the time.
SHORTEST_SECONDS = 50e-6
BAR = 0.8


def measure(case: Case, folder: Path, rounds: int) -> Any:
    """The seconds of each round, in Ingot and in ONNX Runtime."""
    model, feed = folder / "model.onnx", case.feed
    onnx.save(case.model(), model)
    peer = open_onnxruntime(model, 1)
    executor = ingot.load(ingot.compile(model, folder, threads=1), threads=1)
    # ONNX Runtime does not copy its outputs either.
    is_fixed = not any(port.data_dependent for port in executor.model.outputs())
    out = executor.run(feed) if is_fixed else None
    calls = partial(executor.run, feed, out=out), partial(peer.run, None, feed)
    return np.array([[turn(call, 0.01) for call in calls] for _ in range(rounds)])


def speed_of(times: Any) -> float:
    return float(np.median(times[:, 1] / times[:, 0]))


def main() -> None:
    parser = argparse.ArgumentParser("bench/run operators", description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="only cases that match this")
    parser.add_argument("--rounds", type=int, default=3, help="turns of each engine (default: 3)")
    options = parser.parse_args()
    cases = list(all_cases())
    results = []
    with tempfile.TemporaryDirectory() as folder:
        empty = np.median(measure(Case("Neg", real(1)), Path(folder), 9), axis=0)
        for case in (case for case in cases if re.search(options.pattern, str(case))):
            try:
                times = measure(case, Path(folder), options.rounds)
            except Exception as error:  # ONNX Runtime's errors have no common class.
                print(f"not measured: {case}: {str(error)[:160]}", file=sys.stderr)
                continue
            work = np.maximum(times - empty, 1e-6)
            results.append((speed_of(work), speed_of(times), np.median(times[:, 0]), str(case)))

    print(f"{describe_machine()}; untuned, with speed relative to ONNX Runtime")
    print("An empty call from Python takes {:.0f} us, and {:.0f} there.\n".format(*1e6 * empty))
    print(row("Speed without that", "With it", "us", "Case"), row(*["---"] * 4), sep="\n")
    for alone, called, seconds, text in sorted(results):
        print(row(f"{alone:.2f}", f"{called:.2f}", f"{1e6 * seconds:.0f}", text))
    long = np.array([speeds for *speeds, seconds, _ in results if seconds > SHORTEST_SECONDS])
    print(f"\nOf {len(long)} cases over 50 us, these are under {BAR}: {(long < BAR).sum(axis=0)}")
    manual = re.findall(r"^\| (\w+) \| \d+ to", (ROOT / "docs/operators.md").read_text(), re.M)
    absent = set(manual) - {case.op for case in cases} - {*WITHOUT_WORK, *WITHOUT_PEER}
    print(f"Without a case: {', '.join(sorted(absent)) or 'none'}.")


if __name__ == "__main__":
    main()
