"""Models at and past the limits in docs/operators.md, compiled with little memory and stack."""

import json
import os
import resource
import subprocess

import numpy as np
import pytest
from cases import floats, parse
from onnx import numpy_helper
from small_models import contents, negation

from bench import scaling
from harness import BIN, assert_all_match, reference_session

CAPS = {
    resource.RLIMIT_AS: 2 << 30,
    resource.RLIMIT_STACK: 1 << 20,
    # Ends a hang. The largest graphs take a third of it.
    resource.RLIMIT_CPU: 300,
}


def compile_capped(ingot, model, *options, name="model.onnx"):
    """Compiles a model, or the bytes of one, into the folder "out"."""

    def apply_caps():
        # Each thread reserves address space.
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
        for kind, cap in CAPS.items():
            resource.setrlimit(kind, (cap, cap))

    content = model if isinstance(model, bytes) else model.SerializeToString()
    (ingot.folder / name).write_bytes(content)
    command = [BIN / "ingot", "compile", name, "-o", "out", *options]
    return subprocess.run(
        command, cwd=ingot.folder, preexec_fn=apply_caps, capture_output=True, text=True
    )


def field(number, content):
    """A protobuf field. Python's library cannot build the deepest of these models."""
    head, length = bytearray([number << 3 | 2]), len(content)
    while length > 127:
        head.append(length & 127 | 128)
        length >>= 7
    return bytes([*head, length]) + content


def with_nodes(model, nodes):
    """A second graph field is merged into the first."""
    return model.SerializeToString() + field(7, nodes)


def flat(count):
    node = negation([2]).graph.node[0]
    return with_nodes(negation([2]), field(1, node.SerializeToString()) * count)


def nested_branches(depth):
    model = parse("""g (float[2] x, bool c) => (float[2] y) {
        y = If(c) <else_branch = e () => (float[2] y) { y = Neg(x) }> }""")
    branch = model.graph.node.pop()
    innermost = branch.attribute[0].g
    outputs = field(12, innermost.output[0].SerializeToString())
    nodes = field(1, innermost.node[0].SerializeToString())
    graph_type = b"\xa0\x01\x05"
    for _ in range(depth):
        then_branch = field(1, b"then_branch") + graph_type + field(6, nodes + outputs)
        nodes = field(1, branch.SerializeToString() + field(5, then_branch))
    return with_nodes(model, nodes)


def doubling_functions(depth):
    """Long names, since each inlined node is named after all the calls around it."""
    header = '<domain: "local", opset_import: ["" : 18, "local" : 1]>'
    names = ["F" * 150 + str(level) for level in range(depth + 1)]
    text = f"g (float[2] x) => (float[2] y) {{ y = local.{names[0]}(x) }}"
    for outer, inner in zip(names, names[1:], strict=False):
        text += f"{header} {outer} (p) => (r) {{ q = local.{inner}(p) r = local.{inner}(q) }}"
    text += f"{header} {names[-1]} (p) => (r) {{ r = Sin(p) }}"
    return parse(text, imports=', "local" : 1')


def nested_loops(depth):
    """Each is short enough to be unrolled."""
    body = f"r{depth} = Add(v{depth}, one)"
    for i in reversed(range(depth)):
        ports = f"(int64 i, bool c, float[2] v{i + 1}) => (bool c, float[2] r{i + 1})"
        body = f'r{i} = Loop(n, "", v{i}) <body = b {ports} {{ {body} }}>'
    return parse(
        f"g (float[2] v0) => (float[2] r0) <int64 n = {{8}}, float one = {{1}}> {{ {body} }}"
    )


def wide_sum(count):
    model = parse("g (float[2] x) => (float[2] y) { y = Sum(x) }")
    return with_nodes(
        model, field(1, model.graph.node.pop().SerializeToString() + field(1, b"x") * count)
    )


def doubling_concatenations(count):
    nodes = " ".join(f"v{i + 1} = Concat<axis=0>(v{i}, v{i})" for i in range(count))
    return parse(f"g () => (float[] v{count}) <float[1] v0 = {{1}}> {{ {nodes} }}")


def one_node(node, shape="[1,1,4,4]"):
    constants = "int64[4] many = {1, 1, 1000000, 1000000}, int64[4] long = {1, 1, 1, 1000000000}"
    return parse(f"g (float{shape} x) => (float[] y) <{constants}> {{ y = {node} }}")


PAST_THE_LIMITS = {
    "nodes": (lambda: flat(1_000_001), "limit of 1000000 nodes"),
    "far too many nodes": (lambda: flat(8_000_000), "limit of 1000000 nodes"),
    "inlined nodes": (lambda: doubling_functions(30), "limit of 1000000 nodes"),
    "operands": (lambda: wide_sum(30_000_000), "limit of 1000000 nodes"),
    "nesting": (lambda: nested_branches(33), "nested past the limit of 32"),
    "far too deep nesting": (lambda: nested_branches(3000), "nested past the limit of 32"),
    "rank": (lambda: negation([1] * 13), "the limit is 12"),
    "input size": (lambda: negation([2**32, 2**32]), "past the limit of 68719476736 elements"),
    "tiled size": (lambda: one_node("Tile(x, many)"), "past the limit of 68719476736 elements"),
    "folded size": (lambda: doubling_concatenations(70), "past the limit of 68719476736 elements"),
    "table": (lambda: one_node('Resize<mode="cubic">(x, "", "", long)'), "limit of 33554432"),
}


@pytest.mark.parametrize("name", PAST_THE_LIMITS)
def test_past_a_limit_is_a_refusal(ingot, name):
    make, message = PAST_THE_LIMITS[name]
    ingot("compile", ingot.save(negation([2])), "-o", "out")
    before = contents(ingot.folder / "out")
    result = compile_capped(ingot, make())
    assert result.returncode == 1, result.stderr
    assert message in result.stderr
    assert contents(ingot.folder / "out") == before


def test_a_typed_shape_past_the_limit_is_a_refusal(ingot):
    for option in (f"--input-shape=x={2**40}x{2**40}", f"--dim=n={2**40}"):
        result = compile_capped(ingot, negation(["n", "n"]), option)
        assert (result.returncode, "past the limit" in result.stderr) == (1, True), result.stderr


def test_nesting_at_the_limit_runs(ingot):
    result = compile_capped(ingot, nested_branches(32))
    assert result.returncode == 0, result.stderr
    inputs = {"x": np.array([1, 2], np.float32), "c": np.array(True)}
    assert ingot.run("out", inputs)[0].tolist() == [-1, -2]


DEEPEST_VALUES = {
    "brackets": ("(" * 495 + "x[i]" + ")" * 495, [1, 2]),
    "signs": ("-" * 989 + "x[i]", [-1, -2]),
    "calls": ("abs(" * 330 + "x[i]" + ")" * 330, [1, 2]),
    "sums": ("x[i]" + " + 1" * 495, [496, 497]),
    "indices": ("x[" + "abs(1 - " * 195 + "i" + ")" * 195 + "]", [2, 1]),
}


@pytest.mark.parametrize("name", DEEPEST_VALUES)
def test_the_deepest_statements_of_a_kernel_file_run(ingot, name):
    value, want = DEEPEST_VALUES[name]
    text = f"input x: float32[2]\noutput y: float32[2]\ny[i] = {value}"
    result = compile_capped(ingot, text.encode(), name="deep.kernel")
    assert result.returncode == 0, result.stderr
    assert ingot.run("out", {"x": np.array([1, 2], np.float32)})[0].tolist() == want


def test_short_loops_within_each_other_are_not_all_unrolled(ingot):
    result = compile_capped(ingot, nested_loops(12))
    assert result.returncode == 0, result.stderr
    x = np.array([1, 2], np.float32)
    got = ingot.run(ingot.compile(nested_loops(4)), {"v0": x})
    assert got[0].tolist() == (x + 8**4).tolist()


def test_costly_constants_are_left_to_run_time(ingot):
    """Each pool has 2^28 terms, along one dimension so that it cannot be taken apart."""
    pools = [f"p{i} = MaxPool<kernel_shape=[16384]>(w)" for i in range(200)]
    sums = [f"s{i + 1} = Add(s{i}, m{i}) m{i} = ReduceMax(p{i})" for i in range(200)]
    model = parse(f"g (float[1] s0) => (float[] s200) {{ {' '.join(pools + sums)} }}")
    model.graph.initializer.append(numpy_helper.from_array(floats(1, 1, 32768), "w"))
    result = compile_capped(ingot, model)
    assert result.returncode == 0, result.stderr
    kernels = json.loads((ingot.folder / "out" / "deploy_graph.json").read_text())["metadata"][
        "kernels"
    ]
    assert max(kernel["flop"] for kernel in kernels) >= 2**28


def chain(step, count=60):
    return " ".join(step.format(x=f"v{i}", y=f"v{i + 1}", i=i, odd=i % 2) for i in range(count))


# Each step uses an index or a value twice, so a walk that does not remember would never end.
DOUBLING_CHAINS = {
    "reflections": f"""g (float[64] v0) => (float[] v60) <int64[2] p = {{2, 1}}> {{
        {chain('{y} = Pad<mode="reflect">({x}, p)')} }}""",
    "shuffles": f"""g (float[6,35] v0) => (float[] v60)
        <int64[2] s0 = {{10, 21}}, int64[2] s1 = {{14, 15}}> {{
        {chain("t{i} = Transpose({x}) {y} = Reshape(t{i}, s{odd})")} }}""",
    "attention scores": f"""g (float[32,32] x) => (float[] y) {{ v0 = MatMul(x, x)
        {chain("n{i} = Neg({x}) {y} = Min({x}, n{i})")} p = Softmax(v60) y = MatMul(p, x) }}""",
    "pieces of unknown size": f"""g (float[8] v0) => (float[] y) {{
        {chain("{y} = Cos({x}) c{i} = Less({x}, {y}) p{i} = Compress(v0, c{i})", 20)}
        y = Concat<axis=0>({", ".join(f"p{i % 20}" for i in range(300))}) }}""",
}


@pytest.mark.parametrize("name", DOUBLING_CHAINS)
def test_shared_subexpressions_compile_quickly(ingot, name):
    model = parse(DOUBLING_CHAINS[name])
    result = compile_capped(ingot, model)
    assert result.returncode == 0, result.stderr
    (port,) = model.graph.input
    inputs = {port.name: floats(*(dim.dim_value for dim in port.type.tensor_type.shape.dim))}
    assert_all_match(ingot.run("out", inputs), reference_session(model).run(None, inputs))


def test_a_long_constant_sum_of_costly_terms_is_left_to_run_time(ingot):
    text = "output y: float32[1]\ny[i] = sum(a in 0..1000000000) tanh(a) * a\n"
    (ingot.folder / "sum.kernel").write_text(text)
    assert "generic" in (ingot.compile("sum.kernel") / "deploy_graph.json").read_text()


@pytest.mark.parametrize("nodes", [1000, pytest.param(100_000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("family", scaling.FAMILIES)
def test_deep_and_wide_graphs_compile(ingot, family, nodes):
    model = scaling.model_of(family, nodes)
    result = compile_capped(ingot, model)
    assert result.returncode == 0, result.stderr
    if nodes < 10_000 and family != "branches":
        x = np.random.default_rng(0).standard_normal((scaling.WIDTH,) * 2, np.float32)
        assert_all_match(ingot.run("out", {"x": x}), reference_session(model).run(None, {"x": x}))
