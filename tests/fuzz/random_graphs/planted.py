"""The command behind `scripts/fuzz planted`: does the hunt notice a faulty pass?

Each fault is an edit to a copy of one source file. That copy is compiled and linked into a
case_runner of its own, in a temporary folder, so the checkout and its build are not touched.
"""

import json
import shlex
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from cases import Runner

from harness import BIN, ROOT

from .hunt import Hunt

BUILD = BIN.parent
MOST_GRAPHS = 3000


class Fault(NamedTuple):
    effect: str
    file: str
    right: str
    wrong: str


FAULTS = [
    Fault(
        "c - conv(x) is folded as conv(x) - c",
        "graph/passes/fold_scales.cpp",
        "(op == Op::Sub && is_left)",
        "op == Op::Sub",
    ),
    Fault(
        "nodes that differ in a later input are merged",
        "graph/passes/cleanup.cpp",
        'signature += " " + std::to_string(input.id());',
        "{ signature += std::to_string(input.id()); break; }",
    ),
    Fault(
        "an upsampled last piece is summed with the first piece's weights",
        "graph/passes/sink_upsampling.cpp",
        "sum_over(piece, is_first ? 0 : total - size)",
        "sum_over(piece, 0)",
    ),
    Fault(
        "a value that two concatenations take is placed in both",
        "graph/tasks/concat_placement.cpp",
        " || placements_.contains(value)",
        "",
    ),
    Fault(
        "a buffer is reused by the step that last reads it",
        "graph/tasks/memory_plan.cpp",
        "live_by_end.begin()->first < lifetime.first",
        "live_by_end.begin()->first <= lifetime.first",
    ),
]


def build_faulty_runner(fault, folder):
    source = (ROOT / fault.file).read_text()
    if source.count(fault.right) != 1:
        sys.exit(f"{fault.file} has changed; rewrite its fault in {__file__}")
    copy, compiled, program = folder / "faulty.cpp", folder / "faulty.o", folder / "case_runner"
    copy.write_text(source.replace(fault.right, fault.wrong))

    database = json.loads((BUILD / "compile_commands.json").read_text())
    command = next(entry["command"] for entry in database if entry["file"].endswith(fault.file))
    words = shlex.split(command)
    flags = words[: words.index("-o")]
    subprocess.run([*flags, "-w", "-O0", "-c", copy, "-o", compiled], cwd=BUILD, check=True)

    # An object that comes before the libraries takes the place of its namesake in them.
    steps = subprocess.check_output(
        ["ninja", "-t", "commands", "case_runner"], cwd=BUILD, text=True
    )
    link = steps.splitlines()[-1].replace("-o bin/case_runner", f"{compiled} -o {program}")
    assert str(program) in link, link
    subprocess.run(link, shell=True, cwd=BUILD, check=True)
    return program


def catch(fault, folder):
    """The report on the first graph that is wrong with the fault and right without it, or None."""
    with (
        closing(Runner(folder, build_faulty_runner(fault, folder))) as faulty,
        closing(Runner(folder)) as sound,
    ):
        for seed in range(MOST_GRAPHS):
            report = Hunt(faulty).check(seed, BUILD / "planted")
            if report and not Hunt(sound).check(seed, folder):
                return report
    return None


def main():
    caught = 0
    for fault in FAULTS:
        with tempfile.TemporaryDirectory() as folder:
            report = catch(fault, Path(folder))
        caught += report is not None
        print(f"{fault.file}: {fault.effect}\n  {report or 'NOT CAUGHT'}", flush=True)
    print(f"{caught} of {len(FAULTS)} planted faults caught")
    return 0 if caught == len(FAULTS) else 1


if __name__ == "__main__":
    sys.exit(main())
