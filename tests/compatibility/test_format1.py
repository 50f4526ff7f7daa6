"""Files of format 1, which every later release must open. Never write them again.

format1/ holds a model with every kind of step, in ONNX's text form, and what these made of it:

    ingot compile model.onnx --dim batch=1,2 --image-input rgb --target portable -o compiled
    ingot tune model.onnx --dim batch=1 --target "llvm -mcpu=x86-64-v2" --database tuning.jsonl
"""

import json
import platform
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest

from harness import assert_all_match, reference_session

STORED = Path(__file__).parent / "format1"
MODEL = onnx.parser.parse_model((STORED / "model.txt").read_text())
TUNED_FOR = ["--dim", "batch=1", "--target", "llvm -mtriple=x86_64-linux-gnu -mcpu=x86-64-v2"]


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the stored code is for x86-64")
@pytest.mark.parametrize("level", [[], ["--level", "x86-64-v2"]], ids=["best", "least"])
@pytest.mark.parametrize("batch", [1, 2])
def test_the_stored_model_runs(ingot, batch, level):
    frames = np.random.default_rng(batch).integers(0, 256, (batch, 4, 5, 3), np.uint8)
    image, negate = frames.transpose(0, 3, 1, 2) / np.float32(255), np.array(batch == 2)
    got = ingot.run(STORED / "compiled", {"image": frames, "negate": negate}, *level)
    assert_all_match(got, reference_session(MODEL).run(None, {"image": image, "negate": negate}))


def test_the_stored_model_is_described(ingot):
    assert "image: uint8[2x4x5x3]" in ingot("inspect", STORED / "compiled").stdout


def test_the_stored_database_opens(ingot):
    database = STORED / "tuning.jsonl"
    listing = ingot("inspect", database)
    assert listing.stderr == ""
    for line in database.read_text().splitlines():
        assert json.loads(line)["summary"] in listing.stdout
    result = ingot("compile", ingot.save(MODEL), *TUNED_FOR, "--database", database, "-o", "out")
    assert "for 1, a schedule beats the default" in result.stderr, "its one task keeps its key"
    assert "damaged" not in result.stderr


def test_a_newer_format_is_refused_and_left_alone(ingot):
    newer = shutil.copytree(STORED, ingot.folder / "newer")
    graph, database = newer / "compiled" / "deploy_graph.json", newer / "tuning.jsonl"
    graph.write_text(graph.read_text().replace('"format": 1', '"format": 99'))
    records = database.read_text().replace('"format":1', '"format":99')
    database.write_text(records)
    model = ingot.save(MODEL)
    for words, remedy in [
        (("bench", newer / "compiled"), "use a newer runtime"),
        (("inspect", newer / "compiled"), "use a newer runtime"),
        (("inspect", database), "use a newer Ingot"),
        (("compile", model, *TUNED_FOR, "--database", database, "-o", "out"), "use a newer Ingot"),
        (("tune", model, "--dim", "batch=1", "--database", database), "use a newer Ingot"),
    ]:
        message = ingot(*words, status=1).stderr
        assert "format 99" in message and remedy in message, message
    assert database.read_text() == records
