"""ingot.backend, as ONNX's tools call it. tests/frontend runs the whole of ONNX's cases."""

import re
import unittest
import warnings

import numpy as np
import onnx.backend.test
import pytest
from onnx import helper
from small_models import negation

import ingot
from ingot import backend


@pytest.fixture
def compilations(monkeypatch):
    """The options of each compilation that succeeded."""
    calls, real = [], ingot.compiler.compile

    def record(*arguments, **options):
        real(*arguments, **options)
        calls.append(options)

    monkeypatch.setattr(ingot.compiler, "compile", record)
    return calls


def test_a_model_is_compiled_once_for_each_shape(compilations):
    prepared = backend.prepare(negation(["n"], name="in:0"), threads=1)
    for size in (2, 5, 2, 5):
        x = np.arange(size, dtype=np.float32)
        outputs = prepared.run([x])
        np.testing.assert_array_equal(outputs["y"], -x)
        assert outputs[0] is outputs.y
    assert [call["input_shapes"] for call in compilations] == [{"in:0": (2,)}, {"in:0": (5,)}]


def test_only_inputs_that_decide_a_shape_become_constants(compilations):
    x = np.arange(6, dtype=np.float32)
    node = helper.make_node("Reshape", ["x", "shape"], ["y"])
    np.testing.assert_array_equal(backend.run_node(node, [x, np.int64([2, 3])])[0], x.reshape(2, 3))
    assert [list(call["bind"]) for call in compilations] == [["shape"]]

    model = negation([6])
    model.graph.node[0].CopyFrom(node)
    model.graph.input.append(helper.make_tensor_value_info("shape", onnx.TensorProto.INT64, [2]))
    model.graph.output[0].type.tensor_type.ClearField("shape")
    prepared = backend.prepare(model)
    for shape in ([2, 3], [3, 2], [2, 3]):
        assert prepared.run({"x": x, "shape": np.int64(shape)}).y.shape == tuple(shape)
    assert len(compilations) == 3


def test_run_node_follows_the_opset():
    x, node = np.zeros((1, 2, 2), np.float32), helper.make_node("Softmax", ["x"], ["y"])
    assert (backend.run_node(node, [x], opset_version=11).y == 0.25).all()
    assert (backend.run_node(node, [x]).y == 0.5).all()


def test_what_it_cannot_do_is_refused():
    assert backend.supports_device("CPU")
    assert not backend.supports_device("TPU")
    with pytest.raises(ingot.Error, match="Invented"):
        backend.run_node(helper.make_node("Invented", ["x"], ["y"]), [np.float32([1])])


@pytest.mark.slow
def test_onnxs_own_runner_drives_it():
    chosen = r"test_(add|conv_|gemm_|if$|loop11|nonmax|range_|reduce_sum_|reshape|slice|top_k)"
    with warnings.catch_warnings(action="ignore"):
        tests = onnx.backend.test.BackendTest(backend).tests
    names = [name for name in dir(tests) if re.match(chosen, name.removesuffix("_cpu"))]
    cases = [tests(name) for name in names if name.endswith("_cpu")]
    result = unittest.TestSuite(cases).run(unittest.TestResult())
    assert not result.errors + result.failures + result.skipped
    assert result.testsRun > 100
