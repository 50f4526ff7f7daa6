"""Files of format 2, which every later release must open. Never write them again.

format2/ holds a model with ranges, both kinds of state, a size from data and a random operator, in
ONNX's text form, and what these made of it:

    ingot compile model.onnx --dim length=1..64 --dim past=0..99 --state longer=cache \
        --state next_total=total --weights compact --target portable -o compiled
    ingot tune model.onnx (the same sizes and states) --target "llvm -mcpu=x86-64-v2" \
        --database tuning.jsonl
"""

import json
import platform
from pathlib import Path

import numpy as np
import onnx
import pytest
from cases import floats

import ingot as package
from harness import assert_all_match, reference_session

STORED = Path(__file__).parent / "format2"
MODEL = onnx.parser.parse_model((STORED / "model.txt").read_text())
TUNED_FOR = ["--dim=length=1..64", "--dim=past=0..99", "--state=longer=cache"]
TUNED_FOR += ["--state=next_total=total", "--target=llvm -mtriple=x86_64-linux-gnu -mcpu=x86-64-v2"]


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the stored code is for x86-64")
@pytest.mark.parametrize("level", [None, "x86-64-v2"])
def test_the_stored_model_runs(level):
    assert (
        json.loads((STORED / "compiled/deploy_graph.json").read_text())["metadata"]["format"] == 2
    )
    executor, reference = package.load(STORED / "compiled", level=level), reference_session(MODEL)
    states = {"cache": floats(0, 2), "total": np.zeros(2, np.float32)}
    for length in (5, 1, 64):
        x = {"x": floats(length, 4)}
        states["cache"], states["total"], *want, _ = reference.run(None, x | states)
        *got, noise = executor.run(x)
        assert_all_match([*got, *map(executor.state, states)], [*want, *states.values()])
        assert ((noise >= 2) & (noise < 3)).all()


def test_the_stored_database_opens(ingot):
    database = STORED / "tuning.jsonl"
    listing = ingot("inspect", database)
    assert listing.stderr == ""
    for line in database.read_text().splitlines():
        assert json.loads(line)["summary"] in listing.stdout
    result = ingot("compile", ingot.save(MODEL), *TUNED_FOR, "--database", database, "-o", "out")
    # Of the eight tasks that it has, one is now computed within a Scatter.
    assert "Found 7 of 10 tasks" in result.stderr
    assert "damaged" not in result.stderr
