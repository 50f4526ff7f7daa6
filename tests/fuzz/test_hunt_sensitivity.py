"""The random graphs notice the faults that they are meant to, and nothing that is allowed.

A fault is imitated by changing the model on its way to the compiler.
"""

from contextlib import closing, suppress
from dataclasses import replace

import numpy as np
import pytest
from cases import Runner
from onnx import helper, numpy_helper
from onnxruntime.capi import onnxruntime_pybind11_state as ort_errors
from random_graphs.builder import Builder
from random_graphs.generator import generate
from random_graphs.hunt import Hunt, first_mismatch
from random_graphs.quantised import BYTES, INTEGER_FORMS, LAYERS, Network, integer_sums
from random_graphs.quantised_reference import QuantisedReference
from random_graphs.reference import attributes_of, make_model
from random_graphs.rounding import expected_given

from harness import reference_session


class TamperingRunner(Runner):
    """`tamper` takes a graph and a node, may change the node, and gives nodes to put before it."""

    def __init__(self, folder, tamper):
        super().__init__(folder)
        self.tamper = tamper

    def run(self, model, inputs, engine, keep):
        if engine != "interpreter":
            graph = model.graph
            nodes = [new for node in graph.node for new in (*self.tamper(graph, node), node)]
            graph.CopyFrom(
                helper.make_graph(nodes, "g", graph.input, graph.output, graph.initializer)
            )
        return super().run(model, inputs, engine=engine, keep=keep)


@pytest.fixture
def hunt_with(tmp_path):
    runners = []

    def make(tamper):
        runners.append(TamperingRunner(tmp_path, tamper))
        return Hunt(runners[-1])

    yield make
    for runner in runners:
        runner.close()


def cases_with(motifs, accept, count):
    """The first `count` seeds and cases in which `accept` takes a node that an output needs."""
    found = []
    for seed in range(1000):
        case = generate(seed, motifs)
        case = case.with_outputs(case.outputs)
        if any(accept(node, case) for node in case.nodes):
            found.append((seed, case))
        if len(found) == count:
            return found
    raise AssertionError("the generator no longer makes such graphs")


def constant(graph, data):
    name = f"tampered{len(graph.initializer)}"
    graph.initializer.append(numpy_helper.from_array(np.asarray(data), name))
    return name


def through(node, *steps):
    """Nodes that pass the first input of `node` through each operator, with further operands."""
    nodes = []
    for op, *operands in steps:
        name = f"{node.output[0]}_{len(nodes)}"
        nodes.append(helper.make_node(op, [node.input[0], *operands], [name]))
        node.input[0] = name
    return nodes


def test_samples_that_mix_only_by_rounding_are_noticed(hunt_with):
    def add_and_subtract_the_mean(graph, node):
        if node.op_type not in ("MatMul", "Gemm", "LSTM", "GRU"):
            return []
        mean = f"{node.output[0]}_mean"
        averaging = helper.make_node("ReduceMean", [node.input[0]], [mean])
        return [averaging, *through(node, ("Add", mean), ("Sub", mean))]

    hunt = hunt_with(add_and_subtract_the_mean)
    for op in ("MatMul", "Gemm", "LSTM"):
        ((seed, case),) = cases_with(
            "numerics", lambda node, case, op=op: node.op_type == op and not case.is_delicate, 1
        )
        assert hunt.fault_in(case, seed).startswith("with other samples")


def test_winograd_is_noticed_where_the_default_must_avoid_it(tmp_path):
    def filters_an_image(node, case):
        return node.op_type == "Conv" and case.values[node.input[1]].shape[2:] == (3, 3)

    with closing(Runner(tmp_path)) as runner:
        hunt = Hunt(runner)
        # With an odd seed, a case that is not delicate gets every fast algorithm.
        faults = (
            hunt.fault_in(replace(case, is_delicate=False), seed | 1)
            for seed, case in cases_with("numerics", filters_an_image, 12)
        )
        assert any(fault and fault.startswith("compiled") for fault in faults)


def test_a_causal_mask_that_ignores_the_cache_is_noticed(hunt_with):
    def is_causal_with_padding(node, case):
        is_causal = node.op_type == "Attention" and attributes_of(node)["is_causal"]
        return is_causal and len(node.input) == 7 and not node.input[3]

    def mask_from_the_top_left(graph, node):
        queries, keys = (case.values[name].shape[-2] for name in node.input[:2])
        node.input[3] = constant(graph, np.tri(queries, keys, dtype=bool))
        next(a for a in node.attribute if a.name == "is_causal").i = 0
        return []

    ((seed, case),) = cases_with("numerics", is_causal_with_padding, 1)
    assert hunt_with(mask_from_the_top_left).fault_in(case, seed).startswith("compiled")


def test_some_rows_of_attention_see_nothing():
    def has_such_a_row(node, case):
        return node.op_type == "Attention" and not case.values[node.output[0]].any(-1).all()

    assert cases_with("numerics", has_such_a_row, 3)


def quantises_within(node, case):
    return node.op_type == "QuantizeLinear" and node.output[0] in case.rounded - set(case.outputs)


def scale_before_quantising(factor):
    def tamper(graph, node):
        is_quantiser = node.op_type == "QuantizeLinear"
        return through(node, ("Mul", constant(graph, np.float32(factor)))) if is_quantiser else []

    return tamper


def test_rounding_the_other_way_near_halfway_is_allowed(hunt_with):
    hunt = hunt_with(scale_before_quantising(1 + 4e-5))
    for seed, case in cases_with("quantised", quantises_within, 4):
        assert hunt.fault_in(case, seed) is None
    assert hunt.seen["quantised"]["explained by hidden rounding"] > 0


def test_an_error_of_under_a_step_is_noticed(hunt_with):
    hunt = hunt_with(scale_before_quantising(1.003))
    for seed, case in cases_with("quantised", quantises_within, 2):
        assert hunt.fault_in(case, seed).startswith("compiled")


def test_what_follows_a_rounding_difference_is_judged_from_it():
    g = Builder(0)
    x, scale = g.input(np.float32([[2.5, 7.3]])), g.constant(1, np.float32)
    steps = g.node("QuantizeLinear", x, scale, rounds=True)
    g.node("MatMulInteger", steps, g.constant([[100], [-3]], np.int8))
    case = g.finish()

    def is_right(sums, steps):
        got = [np.int32([[sums]]), np.uint8([steps])]
        return first_mismatch(case, got, expected_given(case, got)) is None

    assert is_right(179, [2, 7])
    assert is_right(279, [3, 7])
    assert not is_right(179, [3, 7])
    assert not is_right(280, [3, 7])
    assert not is_right(176, [2, 8])


def every_integer_form(seed):
    g = Builder(seed)
    net = Network(g)
    net.has_integer_forms = True
    q = net.source([2, 4, 5, 6])
    for layer in LAYERS:
        with g.attempt():
            layer(net, q)
    with g.attempt():
        integer_sums(g, q.steps, q.zero)
    return g.finish()


def test_the_integer_definitions_agree_with_onnx_runtime():
    unchecked = {*INTEGER_FORMS.values(), "ConvInteger", "MatMulInteger"}
    for case in map(every_integer_form, range(100)):
        for node in (node for node in case.nodes if node.op_type in unchecked):
            inputs = {name: case.values[name] for name in node.input if name}
            # Its products saturate on factors of more than seven bits.
            inputs |= {n: a // 2 for n, a in inputs.items() if a.ndim > 1 and a.dtype in BYTES}
            # It lacks some mixes of types, and of zero points for each channel.
            with suppress(ort_errors.NotImplemented, ort_errors.Fail, ort_errors.RuntimeException):
                session = reference_session(make_model([node], inputs, node.output))
                (theirs,), (ours,) = session.run(None, inputs), QuantisedReference(node)(inputs)
                difference = np.abs(theirs.astype(np.float64) - ours)
                assert difference.max() <= (node.output[0] in case.rounded), node.op_type
                assert np.mean(difference) < 0.2, node.op_type
                unchecked.remove(node.op_type)
        if not unchecked:
            break
    assert not unchecked
