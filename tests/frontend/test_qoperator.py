"""The operators of ONNX Runtime's quantiser, against ONNX Runtime."""

import numpy as np
import pytest
from cases import Fixed, Refused, floats, integers, microsoft_node, reference
from PIL import Image

BYTES = pytest.mark.parametrize("dtype", [np.uint8, np.int8])


def grid(dtype, scale, zero):
    """A scale and a zero point. `zero` counts from the middle of the type; None leaves it out."""
    middle = 128 if dtype == np.uint8 else 0
    return [Fixed(scale, np.float32), None if zero is None else Fixed(middle + zero, dtype)]


def operand(dtype, shape, scale=0.031, zero=7):
    return [integers(dtype, *shape, seed=int(scale * 1e4)), *grid(dtype, scale, zero)]


def check(runner, model, inputs, want=None):
    """ONNX Runtime orders its arithmetic otherwise, so a near tie may round the other way."""
    (want,) = want or reference(model, inputs)
    assert len(np.unique(want)) > min(want.size, 40) // 4, "the case saturates"
    for (got,) in runner.every_way(model, inputs):
        assert (got.dtype, got.shape) == (want.dtype, want.shape)
        steps = np.abs(got.astype(int) - want)
        assert steps.max() <= 1 and steps.mean() < 0.02


@BYTES
@pytest.mark.parametrize(("op", "scale"), [("QLinearAdd", 0.047), ("QLinearMul", 0.11)])
@pytest.mark.parametrize(("other", "zero"), [((2, 5, 19), -9), ((5, 1), None), ((), 3)])
def test_arithmetic(runner, dtype, op, scale, other, zero):
    def node(zero):
        operands = operand(dtype, (2, 5, 19), zero=zero) + operand(dtype, other, 0.017, zero)
        return microsoft_node(op, *operands, *grid(dtype, scale, zero))

    # ONNX Runtime wants the zero points that its documentation lets a node leave out.
    spelled_out = zero or -128 * (dtype == np.uint8)
    check(runner, *node(zero), reference(*node(spelled_out)))


@BYTES
@pytest.mark.parametrize("zero", [-20, None])
@pytest.mark.parametrize(
    ("op", "scale", "attributes"),
    [
        ("QLinearSigmoid", 0.0081, {}),
        ("QLinearLeakyRelu", 0.037, {}),
        ("QLinearLeakyRelu", 0.037, {"alpha": 0.3}),
    ],
)
def test_activation_of_every_byte(runner, dtype, zero, op, scale, attributes):
    x = np.arange(256).astype(dtype)
    operands = [x, *grid(dtype, 0.031, zero), *grid(dtype, scale, zero)]
    check(runner, *microsoft_node(op, *operands, **attributes))


@BYTES
@pytest.mark.parametrize("axis", [1, -2])
def test_concat(runner, dtype, axis):
    pieces = operand(dtype, (2, 3, 9)) + operand(dtype, (2, 1, 9), 0.013, -30)
    pieces += operand(dtype, (2, 4, 9), 0.07)
    check(runner, *microsoft_node("QLinearConcat", *grid(dtype, 0.031, 7), *pieces, axis=axis))


@BYTES
@pytest.mark.parametrize(
    "attributes",
    [
        {"kernel_shape": [3]},
        {"kernel_shape": [3, 2], "strides": [2, 1], "pads": [1, 0, 1, 1]},
        {"kernel_shape": [3, 3], "pads": [1, 1, 1, 1], "count_include_pad": 1},
        {"kernel_shape": [3, 3], "strides": [2, 2], "ceil_mode": 1},
        {"kernel_shape": [2, 2], "auto_pad": "SAME_LOWER"},
        {"kernel_shape": [3, 2], "strides": [2, 2], "channels_last": 1},
        {"kernel_shape": [2, 2, 2], "channels_last": 1},
    ],
    ids=str,
)
def test_average_pool(runner, dtype, attributes):
    shape = (2, 5, 8, 7, 4)[: 2 + len(attributes["kernel_shape"])]
    operands = operand(dtype, shape) + grid(dtype, 0.0193, -4)
    check(runner, *microsoft_node("QLinearAveragePool", *operands, **attributes))


@BYTES
@pytest.mark.parametrize("channels_last", [0, 1])
def test_global_average_pool(runner, dtype, channels_last):
    operands = operand(dtype, (3, 6, 4, 5)) + grid(dtype, 0.00971, -4)
    node = microsoft_node("QLinearGlobalAveragePool", *operands, channels_last=channels_last)
    check(runner, *node)


@BYTES
@pytest.mark.parametrize(
    "attributes",
    [{"opset": 13}, {"opset": 13, "axis": 1}, {"opset": 11, "axis": 1}, {"opset": 11}],
    ids=str,
)
def test_softmax(runner, dtype, attributes):
    operands = operand(dtype, (9, 3, 4)) + grid(dtype, 1 / 256, -128)
    check(runner, *microsoft_node("QLinearSoftmax", *operands, **attributes))


@BYTES
def test_where(runner, dtype):
    sides = operand(dtype, (4, 1, 9)) + operand(dtype, (5, 9), 0.013, -30)
    condition = floats(4, 5, 1) > 0
    check(runner, *microsoft_node("QLinearWhere", condition, *sides, *grid(dtype, 0.029, 2)))


@pytest.mark.parametrize(
    ("data", "weights"), [(np.uint8, np.uint8), (np.uint8, np.int8), (np.int8, np.int8)]
)
@pytest.mark.parametrize("attributes", [{}, {"transA": 1, "alpha": 0.7}, {"transB": 1}], ids=str)
@pytest.mark.parametrize(("per_column", "bias"), [(False, None), (True, (21,)), (False, (6, 1))])
@pytest.mark.parametrize("is_quantised", [False, True])
def test_gemm(runner, data, weights, attributes, per_column, bias, is_quantised):
    a, w = integers(data, 6, 33), integers(weights, 33, 21)
    if weights == np.int8:
        # Without VNNI, ONNX Runtime's sums of two products saturate.
        w //= 2
    spread = np.arange(21) if per_column else 0
    operands = [
        a.T.copy() if "transA" in attributes else a,
        *grid(data, 0.031, 7),
        Fixed(w.T.copy() if "transB" in attributes else w),
        Fixed(0.002 + 1e-4 * np.asarray(spread, np.float32), np.float32),
        Fixed(np.asarray(128 * (weights == np.uint8) + spread - 3, weights)),
        bias and Fixed(integers(np.int16, *bias).astype(np.int32)),
    ]
    if is_quantised:
        check(runner, *microsoft_node("QGemm", *operands, *grid(data, 0.05, 5), **attributes))
    else:
        runner.check(*microsoft_node("QGemm", *operands, **attributes))


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.uint16, np.int16])
@pytest.mark.parametrize("axis", [None, 0, -1])
def test_quantize_and_dequantize(runner, dtype, axis):
    shape = () if axis is None else (4,)
    scale, zero = Fixed(np.asarray(np.abs(floats(*shape)) / 99)), Fixed(integers(dtype, *shape))
    runner.check(*microsoft_node("QuantizeLinear", floats(4, 3, 4), scale, zero, axis=axis))
    runner.check(
        *microsoft_node("DequantizeLinear", integers(dtype, 4, 3, 4), scale, zero, axis=axis)
    )


def test_parameters_may_be_inputs(runner):
    operands = operand(np.uint8, (40,)) + operand(np.uint8, (40,), 0.017) + grid(np.uint8, 0.047, 0)
    check(runner, *microsoft_node("QLinearAdd", *(getattr(o, "array", o) for o in operands)))


def test_scale_with_several_elements_is_refused(runner):
    operands = [integers(np.uint8, 2), Fixed([1, 2], np.float32), None, *grid(np.uint8, 1, 0)]
    with pytest.raises(Refused, match="must have one element"):
        runner.run(*microsoft_node("QLinearSigmoid", *operands))


@pytest.mark.slow
def test_quantised_detector_finds_the_same_objects(ingot, shared):
    """The float model judges. Without VNNI, ONNX Runtime's own sums saturate on this file."""
    compiled = ingot.compile(shared / "models" / "yolov8n-int8-qoperator.onnx")
    path = shared / "models" / "yolov8n-trained.onnx"
    for photo, name in [("astronaut", 0), ("chelsea", 15), ("coffee", 41)]:
        pixels = Image.open(shared / "photos" / f"{photo}.png").convert("RGB").resize((640, 640))
        images = (np.asarray(pixels) / np.float32(255)).transpose(2, 0, 1)[None]
        ((got,),), ((want,),) = ingot.run(compiled, {"images": images}), reference(path, [images])
        ours, theirs = (rows[:, rows[4 + name].argmax()] for rows in (got, want))
        assert ours[4:].argmax() == name
        assert ours[4 + name] == pytest.approx(theirs[4 + name], abs=0.1)
        np.testing.assert_allclose(ours[:4], theirs[:4], atol=16)
