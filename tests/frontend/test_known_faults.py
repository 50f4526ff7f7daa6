"""The small models in ../shared/faults, on which release 1 failed."""

import numpy as np
import onnx
import pytest

from harness import SHARED, assert_all_match

FOLDERS = ["wrong", "refused", "quantised", "sizes"]
MODELS = [path for name in FOLDERS for path in sorted((SHARED / "faults" / name).glob("*.onnx"))]


@pytest.mark.skipif(not MODELS, reason="../shared is absent")
@pytest.mark.parametrize("path", MODELS, ids=[f"{path.parent.name}/{path.stem}" for path in MODELS])
def test_fault_is_mended(ingot, path):
    graph = onnx.load(path).graph
    arrays = np.load(path.with_suffix(".npz"))
    options = ["--max-size", 256] if path.parent.name == "sizes" else []
    got = ingot.run(
        ingot.compile(path, *options), {port.name: arrays[port.name] for port in graph.input}
    )
    assert_all_match(got, [arrays[port.name] for port in graph.output])
