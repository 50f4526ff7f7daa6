"""Heavy work that misses every fast kernel is named, with the reason."""

from onnx import helper
from small_models import model_of, two_convolutions


def pool_without_overlap():
    node = helper.make_node(
        "MaxPool", ["x"], ["y"], name="peaks", kernel_shape=[9, 9], strides=[9, 9]
    )
    return model_of([node], {"x": [1, 16, 270, 270]}, {"y": [1, 16, 30, 30]})


def test_compile_and_inspect_give_the_node_and_the_reason(ingot):
    model = ingot.save(pool_without_overlap())
    notes = ingot("compile", model, "-o", "out").stderr
    assert "peaks (MaxPool) has" in notes
    reason = notes.split("which is slow, because ")[1].splitlines()[0]
    assert "do not overlap" in reason
    assert reason in " ".join(ingot("inspect", model).stdout.split())


def test_a_model_with_fast_kernels_gets_no_such_note(ingot):
    assert "generic" not in ingot("compile", ingot.save(two_convolutions()), "-o", "out").stderr
