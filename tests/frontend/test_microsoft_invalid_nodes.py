"""ONNX Runtime's own operators with damaged shapes, types and attributes."""

import random

import ml_dtypes
import numpy as np
import onnx
import pytest
from cases import Failed, Fixed, Refused, floats, integers, microsoft_node

SCALE, ZERO = np.float32(0.1), np.uint8(3)
BYTES = [integers(np.uint8, 2, 3, 4), SCALE, ZERO]
MATRIX = [integers(np.uint8, 4, 4), SCALE, ZERO]
X, ROW, CACHE, TABLE = floats(2, 3, 8), floats(8), floats(2, 2, 1, 4), floats(9, 2)
IDS = np.ones((2, 3), np.int32)
LSTM_WEIGHTS = [integers(np.uint8, 1, 8, 8), integers(np.uint8, 1, 2, 8)]

NODES = {
    "Attention": (
        [X, floats(8, 24), floats(24), np.int32([4, 3]), floats(2, 2, 2, 1, 4)],
        {"num_heads": 2, "qkv_hidden_sizes": [8, 8, 8]},
    ),
    "BiasGelu": ([X, ROW], {}),
    "DequantizeLinear": ([Fixed(integers(ml_dtypes.int4, 3, 4)), floats(4)], {"axis": 1}),
    "DynamicQuantizeLSTM": (
        [X, *LSTM_WEIGHTS, None, np.int32([2, 1, 2]), None, None, None]
        + [floats(1), np.uint8([3])] * 2,
        {"hidden_size": 2},
    ),
    "DynamicQuantizeMatMul": ([X, integers(np.uint8, 8, 8), ROW, ZERO, ROW], {}),
    "EmbedLayerNormalization": ([IDS, IDS, *[floats(5, 8)] * 3, ROW, ROW, IDS, IDS], {}),
    "FusedConv": ([X, floats(3, 3, 1), floats(3), X], {"group": 1, "strides": [1]}),
    "FusedGemm": ([floats(8, 8), floats(8, 8), ROW], {"transA": 1}),
    "FusedMatMul": ([floats(2, 2, 8), floats(2, 8, 3)], {"transBatchA": 1, "transB": 0}),
    "GatherBlockQuantized": (
        [integers(np.uint8, 5, 16), IDS, floats(5, 2), integers(np.uint8, 5, 1)],
        {"bits": 4, "block_size": 16, "gather_axis": 0, "quantize_axis": 1},
    ),
    "GroupQueryAttention": (
        [
            X,
            X,
            X,
            CACHE,
            CACHE,
            np.int32([3, 3]),
            Fixed(4, np.int32),
            TABLE,
            TABLE,
            IDS,
            floats(1, 1, 3, 4),
            floats(2),
        ],
        {"num_heads": 2, "kv_num_heads": 2, "do_rotary": 1, "local_window_size": 2, "qk_output": 1},
    ),
    "MatMulIntegerToFloat": ([BYTES[0], MATRIX[0], SCALE, floats(4), ZERO, ZERO, floats(4)], {}),
    "MatMulNBits": (
        [
            X,
            integers(np.uint8, 8, 1, 8),
            floats(8, 1),
            integers(np.uint8, 8, 1),
            np.zeros(8, np.int32),
            ROW,
        ],
        {"K": 8, "N": 8, "bits": 4, "block_size": 16},
    ),
    "MultiHeadAttention": (
        [X, X, X, floats(24), np.ones((2, 4), np.int32), floats(1, 1, 3, 4), CACHE, CACHE],
        {"num_heads": 2},
    ),
    "QGemm": ([*MATRIX, *MATRIX, np.ones(4, np.int32), SCALE, ZERO], {"transB": 1}),
    "QLinearAdd": ([*BYTES, *BYTES, SCALE, ZERO], {}),
    "QLinearAveragePool": ([*BYTES, SCALE, ZERO], {"kernel_shape": [2], "channels_last": 1}),
    "QLinearConcat": ([SCALE, ZERO, *BYTES, *BYTES], {"axis": 1}),
    "QLinearSoftmax": ([*BYTES, SCALE, ZERO], {"axis": 1, "opset": 13}),
    "QLinearWhere": ([np.ones(4, bool), *BYTES, *BYTES, SCALE, ZERO], {}),
    "RotaryEmbedding": ([X, IDS, TABLE, TABLE], {"num_heads": 2, "rotary_embedding_dim": 4}),
    "SkipLayerNormalization": ([X, X, ROW, ROW, ROW], {}),
}
NUMBERS = [-(2**63), -2, -1, 0, 1, 3, 2**40, 2**63 - 1]


def damaged(operand, dice):
    array = np.asarray(0.0 if operand is None else getattr(operand, "array", operand))
    shape = list(array.shape) or [1]
    shape[dice.randrange(len(shape))] = dice.choice([0, 0, 1, 2, 5])
    dtype = dice.choice([bool, np.int8, np.int64, np.float16, np.float64])
    options = [
        np.resize(array, shape),
        np.resize(array, shape[1:]),
        array[np.newaxis],
        np.ones(array.shape, dtype),
    ]
    new = dice.choice(options)
    return dice.choice([new, new, Fixed(new), None])


@pytest.mark.parametrize("op", NODES)
def test_invalid_nodes_are_never_our_bug(runner, op):
    dice = random.Random(op)
    runner.run(*microsoft_node(op, *NODES[op][0], **NODES[op][1]), engine="interpreter")
    for _ in range(80):
        operands, attributes = list(NODES[op][0]), dict(NODES[op][1])
        for _ in range(dice.choice([1, 1, 2])):
            if attributes and dice.random() < 0.3:
                name, number = dice.choice(list(attributes)), dice.choice(NUMBERS)
                old = attributes[name]
                attributes[name] = [number, *old[1:]] if isinstance(old, list) else number
            else:
                position = dice.randrange(len(operands))
                operands[position] = damaged(operands[position], dice)
        model, inputs = microsoft_node(op, *operands, **attributes)
        try:
            runner.run(model, inputs, engine="interpreter")
        except (Refused, Failed):
            continue
        except AssertionError as error:
            pytest.fail(f"{error}\n{onnx.printer.to_text(model)}")
