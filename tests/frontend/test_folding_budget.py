"""No model can renew the budget for folding constants, and so take all the memory there is."""

import resource
import subprocess

import numpy as np
import pytest
from cases import parse
from onnx import numpy_helper

from harness import BIN


def doubling(step, dtype="float", functions=""):
    """A constant of two elements is joined to itself 32 times. `step` makes {c} from each {d}."""
    nodes = "".join(
        f"d{k} = Concat<axis=0>(c{k}, c{k}) {step.format(d=f'd{k}', c=f'c{k + 1}')} "
        for k in range(32)
    )
    text = f"""
        g (float[2] x) => (int64[1] y)
            <{dtype}[2] c0 = {{1, -1}}, int64[1] open = {{-1}}, int64[1] zero = {{0}}> {{
          {nodes}
          y = Shape(c32)
        }}"""
    return parse(text + functions, imports=', "local" : 1')


def reshaping():
    return doubling("{d}u = Unsqueeze({d}, zero) {c} = Reshape({d}u, open)")


def reshaping_a_recipe():
    steps = [
        f"{{d}}_{k} = {'Squeeze' if k % 2 else 'Unsqueeze'}({{d}}_{k - 1}, zero)"
        for k in range(2, 60)
    ]
    return doubling(" ".join(["{d}_1 = Neg({d})", *steps, "{c} = Identity({d}_59)"]))


def using_as_indices():
    return doubling("{d}g = Gather(x, {d}) {c} = Identity({d})", "int64")


def calling_a_function_with_a_weight():
    function = """
        <domain: "local", opset_import: ["" : 18]>
        Pass (p) => (q) { unused = Constant<value = float[1] {0}>() q = Identity(p) }"""
    calls = [f"{{d}}_{k} = local.Pass({{d}})" for k in range(40)]
    model = doubling(" ".join([*calls, "{c} = Identity({d})"]), functions=function)
    weight = numpy_helper.from_array(np.zeros(1 << 18, np.float32))
    model.functions[0].node[0].attribute[0].t.CopyFrom(weight)
    return model


@pytest.mark.parametrize(
    "make",
    [
        reshaping,
        reshaping_a_recipe,
        using_as_indices,
        calling_a_function_with_a_weight,
    ],
)
def test_doubling_stops_at_the_budget(ingot, make):
    def cap_memory():
        resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))

    command = [BIN / "ingot", "compile", ingot.save(make()), "-o", "out"]
    result = subprocess.run(
        command, cwd=ingot.folder, preexec_fn=cap_memory, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    assert ingot.run(ingot.folder / "out", {"x": np.zeros(2, np.float32)})[0] == [2**33]


def test_branches_share_one_budget_for_weights(ingot):
    """Each branch makes a weight of 2^28 elements, which is all of that budget."""
    branch = """{0} () => (float[1,16384] {0}y) {{
        {0}w = Expand(row, square) {0}y = MatMul(x, {0}w) }}"""
    model = parse(f"""
        g (bool c, float[1,16384] x) => (float[1,16384] y) <int64[2] square = {{16384, 16384}}> {{
          y = If(c) <then_branch = {branch.format("a")}, else_branch = {branch.format("b")}>
        }}""")
    model.graph.initializer.append(numpy_helper.from_array(np.arange(16384, dtype="f"), "row"))
    # Tasks that differ: one reads the folded weight, and the other the row that it is made from.
    assert ingot("inspect", ingot.save(model)).stdout.count("1x16384 over 16384") == 2
