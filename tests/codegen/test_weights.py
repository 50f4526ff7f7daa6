"""How often, and in what form, a weight is stored."""

import json

import numpy as np
import pytest
from onnx import helper
from small_models import model_of

from harness import assert_all_match, reference_session

random = np.random.default_rng(0)


def normal(*shape):
    return random.normal(0, 0.1, shape).astype(np.float32)


def convolution():
    node, shape = helper.make_node("Conv", ["x", "w"], ["y"], pads=[1] * 4), [1, 128, 32, 32]
    return model_of([node], {"x": shape}, {"y": shape}, {"w": normal(128, 128, 3, 3)})


def stored_bytes(compiled):
    return (compiled / "deploy_param.params").stat().st_size


def format_of(compiled):
    return json.loads((compiled / "deploy_graph.json").read_text())["metadata"]["format"]


def test_compact_weights_give_the_bits_of_packed_ones_from_a_smaller_file(ingot):
    model, x = convolution(), normal(1, 128, 32, 32)
    packed, compact = (ingot.compile(model, "--weights", form) for form in ("packed", "compact"))
    np.testing.assert_array_equal(*(ingot.run(c, {"x": x})[0] for c in (packed, compact)))
    assert stored_bytes(compact) < 1.1 * model.ByteSize() < stored_bytes(packed)


def test_only_a_model_that_needs_format_2_has_it(ingot):
    model = convolution()
    assert format_of(ingot.compile(model)) == 1
    assert format_of(ingot.compile(model, "--weights=compact")) == 2
    on_amx = ["--precision=bf16", "--target=x86_64 -mcpu=sapphirerapids"]
    assert format_of(ingot.compile(model, *on_amx)) == 2


def test_several_levels_take_little_more_than_the_model(ingot):
    model = convolution()
    assert stored_bytes(ingot.compile(model, "--target=x86_64")) < 1.1 * model.ByteSize()


def test_eight_plans_share_one_packing(ingot):
    weights = {"up": normal(256, 1024), "down": normal(1024, 256)}
    nodes = [
        helper.make_node("MatMul", ["x", "up"], ["wide"]),
        helper.make_node("Relu", ["wide"], ["active"]),
        helper.make_node("MatMul", ["active", "down"], ["y"]),
    ]
    model = model_of(nodes, {"x": ["rows", 256]}, {"y": ["rows", 256]}, weights)
    compiled = ingot.compile(model, "--dim=rows=1,2,7,16,33,64,128,300")
    assert stored_bytes(compiled) <= 1.15 * sum(w.nbytes for w in weights.values())
    for rows in (1, 7, 300):
        inputs = {"x": normal(rows, 256)}
        assert_all_match(ingot.run(compiled, inputs), reference_session(model).run(None, inputs))


def test_readers_with_scales_of_their_own_share_a_weight(ingot):
    weights = {"w": normal(256, 256)} | {f"s{n}": normal(256) + 1 for n in range(4)}
    nodes = []
    for n in range(4):
        nodes.append(helper.make_node("MatMul", [f"x{n}", "w"], [f"p{n}"]))
        nodes.append(helper.make_node("Mul", [f"p{n}", f"s{n}"], [f"x{n + 1}"]))
    model = model_of(nodes, {"x0": [32, 256]}, {"x4": [32, 256]}, weights)
    compiled, inputs = ingot.compile(model), {"x0": normal(32, 256)}
    assert stored_bytes(compiled) < 1.1 * weights["w"].nbytes
    assert_all_match(ingot.run(compiled, inputs), reference_session(model).run(None, inputs))


@pytest.mark.parametrize(("form", "is_noted"), [("packed", True), ("compact", False)])
def test_files_of_over_twice_the_model_are_noted(ingot, form, is_noted):
    notes = ingot("compile", ingot.save(convolution()), "-o", "out", "--weights", form).stderr
    assert ("times the size of the model" in notes) == is_noted
