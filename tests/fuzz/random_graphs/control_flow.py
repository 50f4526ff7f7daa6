"""Motifs with subgraphs, which read values from around them."""

import numpy as np
from onnx import TensorProto, helper

from .builder import require
from .reference import declare


def subgraph_step(g, x, source, result):
    """A node that makes `result`, like `x`, of `source` and something from outside."""
    if x.rank > 1 and g.one_in(3):
        size = x.shape[-1]
        return helper.make_node(
            "MatMul", [source, g.weights([size] * 2, x.dtype, size**-0.5).name], [result]
        )
    return helper.make_node(g.pick("Add", "Sub", "Max"), [source, g.like(x).name], [result])


def subgraph_chain(g, x, source, result):
    """Nodes from `source` to `result` that keep the size of `x`, however often they run."""
    last = g.pick("Tanh", "Sigmoid", "Softsign")
    return [
        subgraph_step(g, x, source, f"{result}_inner"),
        helper.make_node(last, [f"{result}_inner"], [result]),
    ]


def branch(g, x):
    require(x.dtype == np.float32)
    bodies = {}
    for side in ("then_branch", "else_branch"):
        name = f"{side}{len(g.nodes)}"
        nodes = subgraph_chain(g, x, x.name, name)
        if g.one_in(4):
            nodes = [helper.make_node("Identity", [x.name], [name])]
        bodies[side] = helper.make_graph(nodes, name, [], [declare(name, x.data)])
    return g.node("If", g.pick(g.input, g.operand)(g.array([], bool)), **bodies)


def loop(g, x):
    """Carries two values, which may change places, and stacks one. Its body may end it early."""
    require(x.dtype == np.float32 and x.data.size < 5000 and x.rank < 5)
    count, go, go_on, a, b, fresh, kept, row = (
        f"{name}{len(g.nodes)}" for name in ("count", "go", "on", "a", "b", "fresh", "kept", "row")
    )
    changed, other = g.sample([a, b], 2)
    nodes = subgraph_chain(g, x, changed, fresh) + [
        helper.make_node("Identity", [source], [result])
        for source, result in [(other, kept), (g.pick(a, b, fresh), row)]
    ]
    if g.one_in(2):
        nodes.append(helper.make_node("Identity", [go], [go_on]))
    else:
        last = g.operand(np.int64(g.randint(0, 9)))
        nodes.append(helper.make_node("Less", [count, last.name], [go_on]))

    def scalar(name, element):
        return helper.make_tensor_value_info(name, element, [])

    body = helper.make_graph(
        nodes,
        "body",
        [scalar(count, TensorProto.INT64), scalar(go, TensorProto.BOOL)]
        + [declare(name, x.data) for name in (a, b)],
        [scalar(go_on, TensorProto.BOOL)] + [declare(name, x.data) for name in (fresh, kept, row)],
    )
    trips = g.integers(g.pick(1, 3, 9, 10))
    condition = g.pick(g.constant(True), None)
    *carried, _ = g.results("Loop", 3, trips, condition, x, g.like(x), body=body, pooled=False)
    g.pool += carried
    return g.choice(carried)
