"""Heavy work that misses every fast kernel is named, with the reason."""

import numpy as np
from onnx import helper
from small_models import model_of, two_convolutions


def product_of_some_rows():
    """How many rows there are depends on the data."""
    nodes = [
        helper.make_node("ReduceMax", ["x", "last"], ["largest"], keepdims=0),
        helper.make_node("Greater", ["largest", "zero"], ["keep"]),
        helper.make_node("Compress", ["x", "keep"], ["rows"], axis=0),
        helper.make_node("MatMul", ["rows", "w"], ["y"], name="project"),
    ]
    weights = {"w": np.ones((64, 64), np.float32), "zero": np.float32(0), "last": np.int64([1])}
    return model_of(nodes, {"x": [100, 64]}, {"y": [None, 64]}, weights)


def test_compile_and_inspect_give_the_node_and_the_reason(ingot):
    model = ingot.save(product_of_some_rows())
    notes = ingot("compile", model, "-o", "out").stderr
    assert "project (MatMul) has" in notes
    reason = notes.split("which is slow, because ")[1].splitlines()[0]
    assert "depends on data" in reason
    assert reason in " ".join(ingot("inspect", model).stdout.split())


def test_a_model_with_fast_kernels_gets_no_such_note(ingot):
    assert "generic" not in ingot("compile", ingot.save(two_convolutions()), "-o", "out").stderr
