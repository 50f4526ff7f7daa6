"""The nodes of the sweep: each operator at a few sizes and attribute values that models use."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

RANDOM = np.random.default_rng(0)

# These only name, describe or hold other tensors, or make a small one while compiling.
WITHOUT_WORK = """BlackmanWindow Constant ConstantOfShape EyeLike HammingWindow HannWindow If Loop
    MelWeightMatrix Optional OptionalGetElement OptionalHasElement Range Scan SequenceAt
    SequenceConstruct SequenceEmpty SequenceErase SequenceInsert SequenceLength SequenceMap
    ConcatFromSequence SplitToSequence Shape Size""".split()  # noqa: SIM905
# ONNX Runtime has no kernel for these.
WITHOUT_PEER = """CausalConvWithState DequantizePacked Expm1 GeGLU GroupedMatMul LinearAttention
    Log1p LogCumSumExp Pack SwiGLU Unpack""".split()  # noqa: SIM905


@dataclass(frozen=True)
class Fixed:
    """An operand that is an initializer."""

    array: Any


class Case:
    def __init__(self, op: str, *operands: Any, outputs: int = 1, opset: int = 21, **more: Any):
        self.op, self.outputs, self.opset, self.attributes = op, outputs, opset, more
        self.operands = [Fixed(np.array(x)) if isinstance(x, list | int) else x for x in operands]

    def __str__(self) -> str:
        def text(operand: Any) -> str:
            array = getattr(operand, "array", operand)
            if array.size <= 8 and isinstance(operand, Fixed):
                return str(array.tolist())
            kind = "" if array.dtype == np.float32 else f"{array.dtype} "
            return kind + "x".join(map(str, array.shape))

        shown = [text(operand) for operand in self.operands if operand is not None][:4]
        shown += [f"{name}={value}" for name, value in self.attributes.items()]
        return f"{self.op}({', '.join(shown)})"

    @property
    def feed(self) -> dict[str, Any]:
        return {f"x{i}": x for i, x in enumerate(self.operands) if isinstance(x, np.ndarray)}

    def model(self) -> onnx.ModelProto:
        names = ["" if x is None else f"x{i}" for i, x in enumerate(self.operands)]
        results = [f"y{i}" for i in range(self.outputs)]
        graph = helper.make_graph(
            [helper.make_node(self.op, names, results, **self.attributes)],
            self.op,
            [
                helper.make_tensor_value_info(
                    name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape
                )
                for name, x in self.feed.items()
            ],
            [onnx.ValueInfoProto(name=name) for name in results],
            [
                numpy_helper.from_array(x.array, name)
                for name, x in zip(names, self.operands, strict=True)
                if isinstance(x, Fixed)
            ],
        )
        opsets = [helper.make_opsetid("", self.opset)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def real(*shape: int, low: float = -1, high: float = 1) -> Any:
    return RANDOM.uniform(low, high, shape).astype(np.float32)


def whole(end: int, *shape: int, dtype: Any = np.int64) -> Any:
    return RANDOM.integers(0, end, shape).astype(dtype)


def weight(*shape: int) -> Fixed:
    return Fixed(real(*shape) / 8)


def number(*values: float) -> Fixed:
    return Fixed(np.array(values, np.float32).squeeze())


IMAGE, TOKENS = real(1, 64, 56, 56), real(1, 256, 768)
POSITIVE, FLAGS = abs(TOKENS) + 0.1, TOKENS > 0
BYTES = whole(256, 1, 64, 56, 56, dtype=np.uint8)


def elementwise() -> Iterator[Case]:
    names = """Abs Acos Asin Asinh Atan Atanh Ceil Cos Cosh Dropout Elu Erf Exp Floor Gelu
        HardSigmoid HardSwish Identity IsInf IsNaN LeakyRelu Mish Neg Relu Round Selu Shrink Sigmoid
        Sign Sin Sinh Softplus Softsign Tan Tanh ThresholdedRelu Celu RandomNormalLike
        RandomUniformLike"""
    yield from (Case(op, TOKENS) for op in names.split())
    yield from (Case(op, POSITIVE + 1) for op in ("Acosh", "Log", "Reciprocal", "Sqrt"))
    names = "Add Div Equal Greater GreaterOrEqual Less LessOrEqual Max Mean Min Mul Sub Sum PRelu"
    for op in names.split():
        yield Case(op, TOKENS, POSITIVE)
        yield Case(op, IMAGE, weight(64, 1, 1))
    yield from (Case("Pow", POSITIVE, y) for y in (number(2), number(0.3), TOKENS))
    yield from (Case(op, FLAGS, ~FLAGS) for op in ("And", "Or", "Xor"))
    yield from (Case(op, BYTES, BYTES) for op in ("BitwiseAnd", "BitwiseOr", "BitwiseXor"))
    for dtype in (np.int32, np.int64):
        yield from (Case(op, BYTES.astype(dtype), BYTES.astype(dtype) + 1) for op in ("Mod", "Div"))
    yield from (Case("Cast", POSITIVE, to=to) for to in (2, 7, 10, 11))
    yield Case("Mod", TOKENS, POSITIVE, fmod=1)
    yield Case("Not", FLAGS)
    yield Case("BitwiseNot", BYTES)
    yield Case("BitShift", BYTES, BYTES % 8, direction="LEFT")
    yield Case("BitCast", TOKENS, to=6, opset=26)
    yield Case("CastLike", BYTES, number(0))
    yield Case("Clip", IMAGE, number(0), number(6))
    yield Case("Where", FLAGS, TOKENS, POSITIVE)
    yield Case("Swish", TOKENS, opset=24)
    yield Case("Gelu", TOKENS, approximate="tanh")
    yield Case("Bernoulli", abs(TOKENS))
    yield from (Case(op, shape=[256, 768]) for op in ("RandomNormal", "RandomUniform"))
    yield Case("QuantizeLinear", IMAGE, number(0.01), Fixed(np.uint8(128)))
    yield Case("DequantizeLinear", BYTES, number(0.01), Fixed(np.uint8(128)))
    yield Case("DynamicQuantizeLinear", TOKENS, outputs=3)


def reductions() -> Iterator[Case]:
    names = "L1 L2 LogSum LogSumExp Max Mean Min Prod Sum SumSquare"
    for op in names.split():
        yield from (Case(f"Reduce{op}", POSITIVE, axes) for axes in ([1], [2], [0, 1, 2]))
    for op in ("ArgMax", "ArgMin", "Softmax", "LogSoftmax", "Hardmax", "LpNormalization"):
        yield from (Case(op, TOKENS, axis=2), Case(op, IMAGE, axis=1))
        yield Case(op, real(8400, 16), axis=1)
    for axis in (1, 2):
        yield from (Case("CumSum", TOKENS, axis), Case("CumProd", TOKENS, axis, opset=26))
    for shape, k in [((8400,), 300), ((300, 80), 5), ((50000,), 40), ((2_000_000,), 1_000_000)]:
        yield Case("TopK", real(*shape), [k], outputs=2)
    yield Case("TopK", real(64, 4096), [1024], outputs=2)
    channel, feature = Fixed(real(64, low=0.5)), weight(768)
    yield Case("BatchNormalization", IMAGE, *[channel] * 4)
    yield Case("InstanceNormalization", IMAGE, channel, channel)
    yield Case("GroupNormalization", IMAGE, channel, channel, num_groups=8)
    yield Case("LayerNormalization", TOKENS, feature, feature)
    yield Case("RMSNormalization", TOKENS, feature, opset=23)
    yield Case("SimplifiedLayerNormalization", TOKENS, feature)
    yield Case("MeanVarianceNormalization", IMAGE)
    yield Case("LRN", IMAGE, size=5)
    for op in ("NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss"):
        yield Case(op, TOKENS[0], whole(768, 256))
    yield Case("Multinomial", real(64, 4096), sample_size=4)


def windows() -> Iterator[Case]:
    yield from (Case(f"Global{op}Pool", IMAGE) for op in ("Average", "Lp", "Max"))
    for op in ("MaxPool", "AveragePool", "LpPool"):
        yield Case(op, IMAGE, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
        yield Case(op, IMAGE, kernel_shape=[2, 2], strides=[2, 2])
        yield Case(op, real(1, 1, 480, 640), kernel_shape=[9, 9], pads=[4] * 4)
        yield Case(op, real(1, 256, 20, 20), kernel_shape=[13, 13], pads=[6] * 4)
    yield Case("MaxPool", IMAGE, kernel_shape=[2, 2], strides=[2, 2], outputs=2)
    places = np.arange(IMAGE.size).reshape(IMAGE.shape) * 4
    yield Case("MaxUnpool", IMAGE, places, kernel_shape=[2, 2], strides=[2, 2])
    for dilation in (1, 12, 36):
        x, pads = real(1, 256, 65, 65), [dilation] * 4
        yield Case("Conv", x, weight(256, 256, 3, 3), dilations=pads[:2], pads=pads)
    yield Case("Conv", real(1, 3, 224, 224), weight(64, 3, 7, 7), strides=[2, 2], pads=[3] * 4)
    yield Case("Conv", IMAGE, weight(128, 64, 1, 1))
    yield Case("Conv", IMAGE, weight(64, 1, 7, 7), group=64, pads=[3] * 4)
    yield Case("Conv", IMAGE, weight(64, 4, 3, 3), group=16, pads=[1] * 4)
    yield Case("Conv", IMAGE, weight(1, 64, 3, 3), pads=[1] * 4)
    yield Case("Conv", real(1, 1, 480, 640), weight(1, 1, 5, 5), pads=[2] * 4)
    yield Case("Conv", real(1, 128, 4000), weight(128, 128, 7), pads=[9, 9], dilations=[3])
    yield Case("Conv", real(1, 16, 16, 32, 32), weight(32, 16, 3, 3, 3), pads=[1] * 6)
    yield Case("ConvTranspose", IMAGE, weight(64, 32, 2, 2), strides=[2, 2])
    yield Case("ConvTranspose", IMAGE, weight(64, 32, 4, 4), strides=[2, 2], pads=[1] * 4)
    yield Case("ConvTranspose", real(1, 256, 200), weight(256, 128, 16), strides=[8], pads=[4, 4])
    yield Case("DeformConv", IMAGE, weight(64, 64, 3, 3), real(1, 18, 56, 56), pads=[1] * 4)
    codes = Fixed(whole(60, 64, 64, 3, 3, dtype=np.int8))
    data, filters = (number(0.1), Fixed(np.uint8(9))), (number(0.01), Fixed(np.int8(0)))
    yield Case("ConvInteger", BYTES, codes, pads=[1] * 4)
    yield Case("QLinearConv", BYTES, *data, codes, *filters, *data, pads=[1] * 4)
    rows, matrix = whole(256, 256, 768, dtype=np.uint8), Fixed(whole(60, 768, 768, dtype=np.int8))
    yield Case("MatMulInteger", rows, matrix)
    yield Case("QLinearMatMul", rows, *data, matrix, *filters, *data)
    for hop in (256, 300):
        yield Case("Col2Im", real(1, 1024, 200), [1, 199 * hop + 1024], [1, 1024], strides=[1, hop])
    yield Case("Col2Im", real(1, 32 * 9, 56 * 56), [56, 56], [3, 3], pads=[1] * 4)


def products() -> Iterator[Case]:
    yield Case("MatMul", TOKENS, weight(768, 768))
    yield Case("MatMul", real(12, 256, 64), real(12, 64, 256))
    yield Case("MatMul", real(1024, 1024), real(1024, 1))
    yield Case("MatMul", real(20000, 3), real(3, 3))
    yield Case("Gemm", real(1, 2048), weight(1000, 2048), weight(1000), transB=1)
    yield Case("Gemm", TOKENS[0], TOKENS[0], transA=1)
    yield Case("Einsum", real(4, 128, 64), real(4, 256, 64), equation="bqd,bkd->bqk")
    yield Case("Einsum", real(1, 100, 64), IMAGE, equation="bqc,bchw->bqhw")
    yield Case("Det", real(4000, 3, 3))
    heads = real(1, 12, 256, 64)
    yield from (Case("Attention", heads, heads, heads, is_causal=c, opset=23) for c in (0, 1))
    yield Case("RotaryEmbedding", heads, real(1, 256, 32), real(1, 256, 32), opset=23)
    for op, gates in [("RNN", 1), ("GRU", 3), ("LSTM", 4)]:
        for batch in (1, 16):
            w = weight(1, gates * 256, 256)
            yield Case(op, real(100, batch, 256), w, w, hidden_size=256)
    yield from (Case("DFT", real(64, length, 1)) for length in (400, 1024))
    yield Case("STFT", real(1, 48000, 1), 160, weight(400))
    yield Case("STFT", real(1, 48000, 1), 256, weight(1024))


def sampling() -> Iterator[Case]:
    for mode in ("nearest", "linear", "cubic"):
        yield Case("Resize", IMAGE, None, number(1, 1, 2, 2), mode=mode)
        yield Case("Resize", real(1, 3, 720, 1280), None, None, [1, 3, 384, 640], mode=mode)
        for channels in (3, 32, 128):
            yield Case("GridSample", real(1, channels, 64, 64), real(1, 64, 64, 2), mode=mode)
    yield Case("Resize", IMAGE, None, None, [1, 64, 20, 20], mode="linear", antialias=1)
    yield Case("Upsample", IMAGE, number(1, 1, 2, 2), opset=9)
    yield Case("AffineGrid", real(1, 2, 3), [1, 3, 256, 256])
    boxes = np.hstack([real(100, 2, low=0, high=25), real(100, 2, low=30, high=55)])
    size = {"output_height": 7, "output_width": 7}
    for samples in (0, 2):
        yield Case("RoiAlign", IMAGE, boxes, whole(1, 100), sampling_ratio=samples, **size)
    yield Case("MaxRoiPool", IMAGE, np.pad(boxes, [(0, 0), (1, 0)]), pooled_shape=[7, 7])
    corners = real(1, 8400, 2, low=0, high=600)
    boxes, scores = np.dstack([corners, corners + 40]), real(1, 20, 8400, low=-9)
    yield Case("NonMaxSuppression", boxes, scores, [100], number(0.5), number(0.25))


def movement() -> Iterator[Case]:
    yield from (Case("Transpose", IMAGE, perm=p) for p in ([0, 2, 3, 1], [0, 2, 1, 3]))
    yield Case("Transpose", real(1, 480, 640, 3), perm=[0, 3, 1, 2])
    yield Case("Transpose", BYTES, perm=[0, 2, 3, 1])
    yield from (Case("Concat", IMAGE, IMAGE, axis=axis) for axis in (1, 3))
    yield from (Case("Split", IMAGE, axis=axis, num_outputs=2, outputs=2) for axis in (1, 3))
    yield from (
        Case("Pad", IMAGE, [0, 0, 2, 2] * 2, mode=m) for m in ("constant", "reflect", "edge")
    )
    yield from (Case(op, IMAGE, blocksize=2) for op in ("DepthToSpace", "SpaceToDepth"))
    yield Case("Slice", IMAGE, [0, 0], [56, 56], [2, 3], [2, 2])
    yield from (Case("Flatten", IMAGE), Case("Reshape", IMAGE, [64, -1]))
    yield from (Case("Squeeze", IMAGE, [0]), Case("Unsqueeze", IMAGE, [0]))
    yield from (Case("Expand", TOKENS, [4, 1, 1]), Case("Tile", IMAGE, [1, 1, 2, 2]))
    yield Case("CenterCropPad", IMAGE, [1, 64, 48, 64])
    yield Case("Trilu", TOKENS)
    yield Case("ReverseSequence", real(256, 8, 96), whole(256, 8) + 1)
    yield Case("OneHot", whole(100, 2000), 100, number(0, 1))
    yield Case("Gather", weight(30000, 384), whole(30000, 256))
    yield Case("Gather", TOKENS, whole(768, 400), axis=2)
    yield Case("GatherElements", TOKENS, whole(768, 1, 256, 300), axis=2)
    yield Case("GatherND", TOKENS[0], whole(256, 20000, 2))
    columns = np.argsort(real(256, 768))[:, :200]
    yield Case("Scatter", TOKENS[0], columns, real(256, 200), axis=1, opset=10)
    for reduction in ("none", "add"):
        yield Case(
            "ScatterElements", TOKENS[0], columns, real(256, 200), axis=1, reduction=reduction
        )
        rows = np.arange(0, 256, 2)[:, None]
        yield Case("ScatterND", TOKENS[0], rows, real(128, 768), reduction=reduction)
    yield Case("TensorScatter", real(1, 8, 512, 64), real(1, 8, 4, 64), whole(9, 1), opset=24)
    yield from (Case("NonZero", FLAGS), Case("Compress", TOKENS, FLAGS[0, 0], axis=2))
    words: dict[str, Any] = {"min_gram_length": 1, "max_gram_length": 1, "max_skip_count": 0}
    words |= {"ngram_counts": [0], "ngram_indexes": range(100), "pool_int64s": range(100)}
    yield Case("TfIdfVectorizer", whole(400, 64, 128), mode="TF", **words)
    yield Case("Unique", whole(1000, 20000), outputs=4)


def all_cases() -> Iterator[Case]:
    for group in (elementwise, reductions, windows, products, sampling, movement):
        yield from group()
