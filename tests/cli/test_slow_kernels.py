"""Heavy work that misses every fast kernel is named, with the reason."""

from onnx import helper
from small_models import model_of, two_convolutions


def product_of_small_matrices():
    node = helper.make_node("MatMul", ["x", "w"], ["y"], name="project")
    return model_of([node], {"x": [3, 3, 400], "w": [3, 400, 3]}, {"y": [3, 3, 3]})


def test_compile_and_inspect_give_the_node_and_the_reason(ingot):
    model = ingot.save(product_of_small_matrices())
    notes = ingot("compile", model, "-o", "out").stderr
    assert "project (MatMul) has" in notes
    reason = notes.split("which is slow, because ")[1].splitlines()[0]
    assert "too few rows or columns" in reason
    assert reason in " ".join(ingot("inspect", model).stdout.split())


def test_a_model_with_fast_kernels_gets_no_such_note(ingot):
    assert "generic" not in ingot("compile", ingot.save(two_convolutions()), "-o", "out").stderr
