"""The command behind `scripts/fuzz graphs`."""

import argparse
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from cases import Runner

from harness import BIN

from .generator import MOTIFS
from .hunt import Hunt
from .ranges import RangeHunt


def main():
    parser = argparse.ArgumentParser(prog="scripts/fuzz graphs")
    parser.add_argument("--count", type=int, default=5000, help="how many graphs (default: 5000)")
    parser.add_argument("--seed", type=int, default=0, help="the first graph's seed (default: 0)")
    parser.add_argument("--motifs", choices=MOTIFS, default="all", help="which (default: all)")
    parser.add_argument("--failures", type=Path, default=BIN.parent / "failures", metavar="DIR")
    parser.add_argument("--gpu", action="store_true", help="compile for this machine's GPU")
    parser.add_argument("--ranges", action="store_true", help="give some sizes ranges")
    options = parser.parse_args()
    wrong = 0
    with tempfile.TemporaryDirectory() as folder, closing(Runner(Path(folder))) as runner:
        hunt = (RangeHunt if options.ranges else Hunt)(runner, options.gpu, options.motifs)
        for done in range(1, options.count + 1):
            if report := hunt.check(options.seed + done - 1, options.failures):
                wrong += 1
                print(report, flush=True)
            if done % 100 == 0:
                print(f"{done} of {options.count}", file=sys.stderr)
    for kind, counts in hunt.seen.items():
        print(f"{kind}:", ", ".join(f"{name} {n}" for name, n in sorted(counts.items())))
    print(f"{options.count} graphs, {wrong} wrong")
    return 1 if wrong else 0


sys.exit(main())
