"""Integers of 4 and 2 bits, which a file packs several to a byte."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from cases import Fixed, Refused, floats, integers, parse, single_node
from onnx import helper, numpy_helper

TYPES = pytest.mark.parametrize(
    "dtype", [ml_dtypes.int4, ml_dtypes.uint4, ml_dtypes.int2, ml_dtypes.uint2]
)


@TYPES
@pytest.mark.parametrize("has_zero_point", [False, True])
@pytest.mark.parametrize(
    ("shape", "attributes"),
    [
        ((), {}),
        ((7,), {"axis": 1}),
        ((5, 7), {"axis": 0, "block_size": 8}),
        ((35, 3), {"axis": -1, "block_size": 3}),
    ],
    ids=str,
)
def test_dequantized_weights(runner, dtype, has_zero_point, shape, attributes):
    # Rows of 7 start in the middle of a byte, and the last block is short.
    codes, x = integers(dtype, 35, 7), floats(4, 35)
    scale, zero = np.asarray(floats(*shape)), integers(dtype, *shape, seed=1)
    operands = [Fixed(codes), Fixed(scale), Fixed(zero) if has_zero_point else None]
    model, _ = single_node("DequantizeLinear", 25, *operands, outputs=["w"], **attributes)
    model.graph.input.append(helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, x.shape))
    model.graph.node.append(helper.make_node("MatMul", ["x", "w"], ["y"]))
    model.graph.output.append(helper.make_empty_tensor_value_info("y"))

    def spread(parameter):
        if "block_size" in attributes:
            parameter = np.repeat(parameter, attributes["block_size"], attributes["axis"])[:35, :7]
        return parameter.astype(np.float32)

    weights = (codes.astype(np.float32) - spread(zero) * has_zero_point) * spread(scale)
    runner.check(model, [x], [weights, x @ weights])


@TYPES
@pytest.mark.parametrize("storage", ["typed field", "external data"])
def test_other_ways_to_store_them(runner, tmp_path, dtype, storage):
    codes = integers(dtype, 3, 5)
    model, _ = single_node("Cast", 25, Fixed(codes), to=onnx.TensorProto.INT32)
    tensor = model.graph.initializer[0]
    if storage == "typed field":
        tensor.int32_data.extend(tensor.raw_data)
        tensor.ClearField("raw_data")
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, size_threshold=0)
    runner.check(tmp_path / "m.onnx", [], [codes.astype(np.int32)])


@TYPES
@pytest.mark.parametrize("given", ["zero point", "output_dtype"])
def test_quantizing_saturates_at_the_narrow_range(runner, dtype, given):
    code = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    zero = int(given == "zero point")
    quantize = "QuantizeLinear(x, s, z)" if zero else f"QuantizeLinear<output_dtype={code}>(x, s)"
    model = parse(
        f"""g (float[50] x) => (float[50] y) <float s = {{0.125}}> {{
          q = {quantize} y = DequantizeLinear(q, s{", z" * zero}) }}""",
        opset=25,
    )
    model.graph.initializer.append(numpy_helper.from_array(np.array(zero, dtype), "z"))
    x, limits = floats(50), ml_dtypes.iinfo(dtype)
    runner.check(model, [x], [(np.clip(np.round(x * 8) + zero, limits.min, limits.max) - zero) / 8])


def test_too_few_bytes_and_other_readers_are_refused(runner):
    model, _ = single_node("Neg", 25, Fixed(integers(ml_dtypes.int4, 5)))
    with pytest.raises(Refused, match="has the type int4, which is not supported"):
        runner.run(model)
    model.graph.initializer[0].dims[0] = 7
    with pytest.raises(Refused, match="holds 3 bytes"):
        runner.run(model)
