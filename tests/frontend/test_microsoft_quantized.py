"""ONNX Runtime's operators on quantised weights with float data, against ONNX Runtime."""

import ml_dtypes
import numpy as np
import pytest
from cases import Fixed, Refused, floats, integers, microsoft_node, reference

from harness import assert_all_match


def scales(*shape, dtype=np.float32):
    return Fixed(np.asarray(np.abs(floats(*shape)) / 50 + 0.002, dtype))


def small_weights(dtype, *shape):
    """Without VNNI, ONNX Runtime's sums of two products saturate on the whole range of int8."""
    return Fixed(integers(dtype, *shape) // (2 if dtype == np.int8 else 1))


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
@pytest.mark.parametrize("per_column", [(), (1,), (21,)])
@pytest.mark.parametrize("has_optional", [False, True])
class TestProductsOfBytes:
    def weights(self, dtype, per_column, has_optional):
        zero = Fixed(np.asarray(integers(dtype, *per_column) // 4)) if has_optional else None
        bias = Fixed(floats(21)) if has_optional else None
        return small_weights(dtype, 33, 21), scales(*per_column), zero, bias

    def test_dynamic_quantize_matmul(self, runner, dtype, per_column, has_optional):
        weights = self.weights(dtype, per_column, has_optional)
        runner.check(*microsoft_node("DynamicQuantizeMatMul", floats(2, 3, 33), *weights))

    def test_matmul_integer_to_float(self, runner, dtype, per_column, has_optional):
        weights, scale, zero, bias = self.weights(dtype, per_column, has_optional)
        x, x_zero = integers(dtype, 2, 3, 33), dtype(9) if has_optional else None
        operands = [x, weights, np.float32(0.03), scale, x_zero, zero, bias]
        runner.check(*microsoft_node("MatMulIntegerToFloat", *operands))


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
@pytest.mark.parametrize(
    ("steps", "optional", "attributes"),
    [
        (3, "", {}),
        (12, "B h c P per-column", {"direction": "bidirectional"}),
        (4, "B h", {"direction": "reverse", "clip": 0.6}),
        (4, "c", {"input_forget": 1}),
        (4, "lengths B", {"direction": "bidirectional"}),
        (
            4,
            "",
            {
                "activations": ["HardSigmoid", "Tanh", "Softsign"],
                "activation_alpha": [0.3],
                "activation_beta": [0.4],
            },
        ),
    ],
    ids=str,
)
def test_dynamic_quantize_lstm(runner, dtype, steps, optional, attributes):
    ways, batch, hidden = 2 if attributes.get("direction") == "bidirectional" else 1, 2, 8
    given = {
        "B": Fixed(floats(ways, 8 * hidden)),
        "lengths": np.int32([steps, 2]),
        "h": floats(ways, batch, hidden) / 2,
        "c": floats(ways, batch, hidden, seed=1),
        "P": Fixed(floats(ways, 3 * hidden)),
    }
    shape = (ways, 4 * hidden) if "per-column" in optional else (ways,)
    grid = [
        Fixed(scales(*shape).array / 4),
        Fixed(np.full(shape, 120 * (dtype == np.uint8), dtype)),
    ]
    weights = [small_weights(dtype, ways, depth, 4 * hidden) for depth in (5, hidden)]
    operands = [floats(steps, batch, 5), *weights]
    operands += [value if name in optional.split() else None for name, value in given.items()]
    node = microsoft_node(
        "DynamicQuantizeLSTM", *operands, *grid, *grid, outputs=3, hidden_size=hidden, **attributes
    )
    runner.check(*node)


def nbits_operands(bits, block, depth, zero_points, dtype=np.float32):
    blocks, width = -(-depth // block), 10
    zero = {
        "packed": Fixed(integers(np.uint8, width, -(-blocks * bits // 8))),
        "float": Fixed(floats(width, blocks, dtype=dtype) + 2 ** (bits - 1)),
    }.get(zero_points)
    weights = Fixed(integers(np.uint8, width, blocks, block * bits // 8))
    operands = [floats(2, 3, depth, dtype=dtype), weights, scales(width, blocks, dtype=dtype), zero]
    return operands, {"K": depth, "N": width, "bits": bits, "block_size": block}


@pytest.mark.parametrize(
    ("bits", "zero_points"),
    [(bits, form) for bits in (2, 4, 8) for form in ("none", "packed")] + [(4, "float")],
)
@pytest.mark.parametrize(("block", "depth"), [(32, 64), (16, 41)])
def test_matmul_nbits(runner, bits, zero_points, block, depth):
    operands, attributes = nbits_operands(bits, block, depth, zero_points)
    runner.check(*microsoft_node("MatMulNBits", *operands, **attributes))


@pytest.mark.parametrize("case", ["bias", "flat", "g_idx", "float16", "inputs", "omitted"])
def test_matmul_nbits_in_other_forms(runner, case):
    dtype = np.float16 if case == "float16" else np.float32
    operands, attributes = nbits_operands(4, 16, 48, "packed", dtype)
    if case in ("bias", "omitted"):
        operands += [None, Fixed(floats(10))]
    if case == "omitted":
        operands[1] = Fixed(np.zeros((0, 3, 8), np.uint8))
    if case == "flat":
        operands[2:] = [Fixed(operand.array.ravel()) for operand in operands[2:]]
    if case == "g_idx":
        # With packed zero points, even a g_idx that moves nothing changes ONNX Runtime's result.
        operands[3:] = [
            None,
            Fixed(np.random.default_rng(0).permutation(48).astype(np.int32) // 16),
        ]
    if case == "inputs":
        operands = [getattr(operand, "array", operand) for operand in operands]
    runner.check(*microsoft_node("MatMulNBits", *operands, **attributes))


@pytest.mark.parametrize("level", [1, 4])
def test_no_accuracy_level_is_less_exact_than_onnx_runtime(runner, level):
    operands, attributes = nbits_operands(4, 32, 64, "none")
    (exact,) = reference(*microsoft_node("MatMulNBits", *operands, **attributes))
    node = microsoft_node("MatMulNBits", *operands, accuracy_level=level, **attributes)
    (got,), (theirs,) = runner.run(*node), reference(*node)
    assert np.abs(got - exact).max() <= np.abs(theirs - exact).max() + 1e-6


def test_weights_packed_for_a_gpu_are_refused(runner):
    operands, attributes = nbits_operands(4, 32, 64, "none")
    with pytest.raises(Refused, match="without prepacking"):
        runner.run(*microsoft_node("MatMulNBits", *operands, weight_prepacked=1, **attributes))


ROWS = np.array([[0, 6, -1], [-7, 7, -8]])


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("has_zero_points", [False, True])
def test_gather_from_packed_bytes(runner, bits, has_zero_points):
    table = Fixed(integers(np.uint8, 7, 48 * bits // 8))
    zero = Fixed(integers(np.uint8, 7, -(-3 * bits // 8))) if has_zero_points else None
    operands = [table, ROWS, scales(7, 3), zero]
    runner.check(*microsoft_node("GatherBlockQuantized", *operands, bits=bits, block_size=16))


@pytest.mark.parametrize("dtype", [ml_dtypes.int4, ml_dtypes.uint4])
@pytest.mark.parametrize("has_zero_points", [False, True])
@pytest.mark.parametrize(
    ("shape", "blocks", "attributes"),
    [
        ((7, 131), (7, 2), {}),
        ((35, 7, 3), (3, 7, 3), {"gather_axis": 1, "quantize_axis": 0, "block_size": 16}),
        ((3, 35), (3, 3), {"gather_axis": -1, "quantize_axis": -1, "block_size": 16}),
    ],
    ids=str,
)
def test_gather_from_a_4_bit_type(runner, dtype, has_zero_points, shape, blocks, attributes):
    zero = Fixed(integers(dtype, *blocks)) if has_zero_points else None
    operands = [Fixed(integers(dtype, *shape)), ROWS.astype(np.int32), scales(*blocks), zero]
    runner.check(*microsoft_node("GatherBlockQuantized", *operands, **attributes))


@pytest.mark.parametrize(("dtype", "width"), [(np.uint8, 64), (ml_dtypes.int4, 128)])
def test_gathered_table_stays_packed(ingot, dtype, width):
    operands = [Fixed(integers(dtype, 2000, width)), ROWS, scales(2000, 1, dtype=np.float16)]
    model, inputs = microsoft_node("GatherBlockQuantized", *operands)
    compiled = ingot.compile(model)
    assert (compiled / "deploy_param.params").stat().st_size < 1.1 * model.ByteSize()
    assert_all_match(ingot.run(compiled, {"x1": ROWS}), reference(model, inputs))
