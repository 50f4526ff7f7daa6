"""--input-shape, --dim and --bind, through the command."""

import numpy as np
import pytest
from cases import floats, parse

from harness import assert_all_match

NAMED = parse("g (float[batch,width] x, float[width] w) => (float[] y) { y = Mul(x, w) }")


def check_shape(ingot, compiled, batch, width):
    x, w = floats(batch, width), floats(width)
    assert_all_match(ingot.run(compiled, {"x": x, "w": w}), [x * w])


def test_dim_compiles_each_combination(ingot):
    compiled = ingot.compile(NAMED, "--dim", "batch=1,4", "--dim", "width=2,3")
    for batch, width in [(1, 2), (1, 3), (4, 2), (4, 3)]:
        check_shape(ingot, compiled, batch, width)


def test_input_shape_lists_go_in_step(ingot):
    compiled = ingot.compile(
        NAMED, "--input-shape", "x=1x2,4x3", "--input-shape", "w=2", "--input-shape", "w=3"
    )
    check_shape(ingot, compiled, 1, 2)
    check_shape(ingot, compiled, 4, 3)
    inputs = ingot.tensor_options("--input", {"x": floats(4, 2), "w": floats(2)})
    assert "4x3" in ingot("run", compiled, *inputs, "-o", "out", status=1).stderr


def test_bind_makes_a_constant(ingot):
    x, w = floats(2, 3), floats(3)
    compiled = ingot.compile(
        NAMED, "--input-shape", "x=2x3", *ingot.tensor_options("--bind", {"w": w})
    )
    assert_all_match(ingot.run(compiled, {"x": x}), [x * w])


def test_dimensions_that_share_a_name_may_differ(ingot):
    model = parse("g (float[a,a] x) => (float[] y) { y = Transpose(x) }")
    for dim in model.graph.input[0].type.tensor_type.shape.dim:
        dim.dim_param = "?"
    assert (
        "--input-shape x=NxN" in ingot("compile", ingot.save(model), "-o", "out", status=1).stderr
    )
    x = floats(2, 3)
    assert_all_match(ingot.run(ingot.compile(model, "--input-shape", "x=2x3"), {"x": x}), [x.T])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("", "--dim batch=N --dim width=N"),
        ("--dim width=3", "for each N: --dim batch=N\n"),
        ("--dim height=3", "named dimensions are: 'batch', 'width'"),
        ("--input-shape image=1x3", "inputs are: 'x', 'w'"),
        ("--input-shape x=1x3x3", "declares float32[batch x width]"),
        ("--input-shape x=1x3 --dim width=4", "contradicts"),
        ("--input-shape x=1x2 --input-shape w=3", "do not broadcast"),
        ("--input-shape x=1x3,1x2 --input-shape w=3", "with the shapes w=3 and x=1x2: "),
        ("--dim batch=99999999 --dim width=99999999", "past the limit"),
    ],
)
def test_bad_binding(ingot, options, cause):
    result = ingot("compile", ingot.save(NAMED), "-o", "out", *options.split(), status=1)
    assert cause in result.stderr


def test_bound_array_of_another_type(ingot):
    options = ingot.tensor_options("--bind", {"w": np.ones(3, bool)})
    result = ingot("compile", ingot.save(NAMED), "-o", "out", *options, status=1)
    assert "bool" in result.stderr
