"""On a CPU, a model of a half type is rounded only where it casts and at its outputs."""

import numpy as np
import onnx
import pytest
from cases import BFLOAT16, Fixed, floats, parse, single_node

from harness import assert_all_match

HALVES = {"float16": np.dtype(np.float16), "bfloat16": BFLOAT16}


def model_of(name, nodes):
    """`big` is so large that adding it to x in the half type would leave nothing of x."""
    code = onnx.helper.np_dtype_to_tensor_dtype(HALVES[name])
    text = """
        g (HALF[2,4] x, bool yes, int64 n) => (HALF[2,4] y)
            <float given = {8192}, int64[1] flat = {8}, int64[2] same = {2, 4},
             int64[2] swap = {1, 0}, int64[2,1] both = {0, 1}> {
          big = Cast<to=CODE>(given)
          NODES
        }"""
    text = text.replace("NODES", nodes).replace("HALF", name).replace("CODE", str(code))
    return parse(text, opset=22)


WAYS = {
    "directly": "b = Identity(a)",
    "views": "r = Reshape(a, flat) s = Reshape(r, same) t = Gather(s, swap) b = Gather(t, swap)",
    "concat": "j = Concat<axis=0>(x, a) p, b = Split<num_outputs=2>(j)",
    "where": "b = Where(yes, a, x)",
    "scatter": "b = ScatterND(x, both, a)",
    "sequence": "s = SequenceConstruct(a) b = ConcatFromSequence<axis=0>(s)",
    "cast to its own type": "b = CastLike(a, x)",
    "branch": """b = If(yes) <then_branch = t () => (HALF[2,4] p) { p = Abs(a) },
                              else_branch = e () => (HALF[2,4] q) { q = Identity(x) }>""",
    "loop": """b = Loop(n, yes, a) <body = l (int64 i, bool c, HALF[2,4] v)
                 => (bool d, HALF[2,4] w) { d = Identity(c) w = Neg(v) }>""",
}
X = np.array([[0.25, -0.5, 0.75, 1], [1.25, -1.5, 1.75, 0.125]])


def inputs_of(name):
    return [X.astype(HALVES[name]), np.array(True), np.array(10)]


@pytest.mark.parametrize("name", HALVES)
@pytest.mark.parametrize("way", WAYS)
def test_intermediate_value_is_not_rounded(runner, name, way):
    model = model_of(name, f"a = Add(x, big) {WAYS[way]} y = Sub(b, big)")
    runner.check(model, inputs_of(name), [X.astype(HALVES[name])])


@pytest.mark.parametrize("name", HALVES)
def test_a_cast_of_the_models_own_rounds(runner, name):
    model = model_of(name, "a = Add(x, big) w = Cast<to=1>(a) b = Cast<to=CODE>(w) y = Sub(b, big)")
    runner.check(model, inputs_of(name), [np.zeros((2, 4), HALVES[name])])


def test_arithmetic_on_scalar_constants_does_not_overflow(runner):
    model = model_of("float16", "s = Mul(big, big) one = Div(s, s) y = Mul(x, one)")
    runner.check(model, inputs_of("float16"), [X.astype(np.float16)])


def test_verify_agrees(ingot):
    path = ingot.save(model_of("float16", "a = Add(x, big) s = Mul(a, a) y = Div(s, big)"))
    compiled = ingot.compile(path)
    inputs = dict(zip(["x", "yes", "n"], inputs_of("float16"), strict=True))
    assert_all_match(ingot.run(compiled, inputs), [((X + 8192) ** 2 / 8192).astype(np.float16)])
    ingot("verify", path, compiled)


@pytest.mark.parametrize("op", ["MatMul", "Gather"])
def test_weights_stay_16_bits(ingot, op):
    weights = floats(256, 256, dtype=np.float16)
    operands = [floats(8, 256, dtype=np.float16), Fixed(weights)]
    model, _ = single_node(op, 18, *(operands if op == "MatMul" else [operands[1], np.arange(3)]))
    text = (ingot.compile(model, "--emit", "graph") / "model_tasks.txt").read_text()
    assert "float16[256x256]" in text and "float32[256x256]" not in text
