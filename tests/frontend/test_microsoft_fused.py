"""What ONNX Runtime's optimiser makes of activations, products and normalisations, against it."""

import numpy as np
import pytest
from cases import Fixed, Refused, floats, microsoft_node, single_node

FLOATS = pytest.mark.parametrize("dtype", [np.float32, np.float16])


@pytest.mark.parametrize(
    ("op", "has_bias", "attributes"),
    [
        ("Gelu", False, {}),
        ("BiasGelu", True, {}),
        ("FastGelu", False, {}),
        ("FastGelu", True, {}),
        ("QuickGelu", False, {}),
        ("QuickGelu", False, {"alpha": 1.0}),
    ],
)
@FLOATS
def test_activation(runner, op, has_bias, attributes, dtype):
    operands = [floats(2, 3, 19, dtype=dtype) * 3] + [floats(19, dtype=dtype)] * has_bias
    runner.check(*microsoft_node(op, *operands, **attributes))


@pytest.mark.parametrize(
    ("activation", "parameters"),
    [
        (None, None),
        ("Relu", None),
        ("Tanh", None),
        ("Sigmoid", None),
        ("LeakyRelu", [0.2]),
        ("Clip", [-0.5, 2.0]),
        ("HardSigmoid", [0.3, 0.4]),
    ],
)
@pytest.mark.parametrize(("has_bias", "has_addend"), [(True, False), (False, True)])
def test_fused_conv(runner, activation, parameters, has_bias, has_addend):
    operands = [
        floats(2, 4, 9, 8),
        Fixed(floats(6, 2, 3, 2)),
        Fixed(floats(6)) if has_bias else None,
    ]
    operands += [floats(2, 6, 4, 7)] * has_addend
    window = {"group": 2, "strides": [2, 1], "pads": [1, 0, 0, 1], "dilations": [1, 2]}
    attributes = {"activation": activation, "activation_params": parameters, **window}
    runner.check(*microsoft_node("FusedConv", *operands, **attributes))


@pytest.mark.parametrize(
    ("activation", "parameters"),
    [(name, {}) for name in ["Relu", "Sigmoid", "Softplus", "Softsign", "Tanh"]]
    + [(name, {"alpha": 0.3}) for name in ["Elu", "LeakyRelu", "ThresholdedRelu"]]
    + [
        (name, {"alpha": 0.3, "beta": 0.6})
        for name in ["HardSigmoid", "ParametricSoftplus", "ScaledTanh"]
    ]
    + [("Selu", {"alpha": 1.5, "gamma": 1.1})],
    ids=str,
)
def test_fused_gemm(runner, activation, parameters):
    attributes = {f"activation_{name}": value for name, value in parameters.items()}
    attributes |= {"alpha": 0.7, "beta": 1.3, "transA": 1, "transB": 1} if parameters else {}
    operands = [floats(5, 5), Fixed(floats(5, 5, seed=1)), floats(5)]
    runner.check(*microsoft_node("FusedGemm", *operands, activation=activation, **attributes))


def test_activation_that_is_unknown_or_lacks_a_parameter(runner):
    for name, cause in [("Novel", "'Novel' is not supported"), ("Clip", "lacks a parameter")]:
        node = microsoft_node("FusedConv", floats(1, 1, 3), floats(1, 1, 2), activation=name)
        with pytest.raises(Refused, match=cause):
            runner.run(*node)


@pytest.mark.parametrize(
    ("left", "right", "attributes"),
    [
        ((2, 3, 5), (5, 4), {"alpha": 0.3}),
        ((2, 5, 3), (2, 4, 5), {"transA": 1, "transB": 1}),
        ((5,), (4, 5), {"transA": 1, "transB": 1}),
        ((3, 2, 6, 5), (2, 6, 5, 4), {"transBatchA": 1}),
        (
            (5, 2, 6, 3),
            (4, 2, 6, 5),
            {"transBatchA": 1, "transBatchB": 1, "transA": 1, "transB": 1},
        ),
    ],
    ids=str,
)
def test_fused_matmul(runner, left, right, attributes):
    runner.check(*microsoft_node("FusedMatMul", floats(*left), floats(*right), **attributes))


@FLOATS
@pytest.mark.parametrize("skip", [(2, 3, 20), (1, 3, 20), (3, 20)])
@pytest.mark.parametrize(
    ("op", "vectors", "attributes"),
    [
        ("SkipLayerNormalization", "g", {}),
        ("SkipLayerNormalization", "gbb", {"epsilon": 0.1}),
        ("SkipLayerNormalization", "g-b", {}),
        ("SkipSimplifiedLayerNormalization", "g", {}),
        ("SkipSimplifiedLayerNormalization", "gb", {"epsilon": 0.1}),
    ],
)
def test_skip_normalization(runner, dtype, skip, op, vectors, attributes):
    operands = [floats(2, 3, 20, dtype=dtype), floats(*skip, seed=1, dtype=dtype)]
    for seed, letter in enumerate(vectors):
        operands.append(None if letter == "-" else Fixed(floats(20, seed=seed, dtype=dtype)))
    runner.check(*microsoft_node(op, *operands, outputs=["y", "", "", "sum"], **attributes))


@pytest.mark.parametrize("op", ["SkipLayerNormalization", "SkipSimplifiedLayerNormalization"])
def test_statistics_of_a_skip_normalization(runner, op):
    operands = [floats(2, 3, 20), floats(2, 3, 20, seed=1), floats(20)]
    runner.check(*microsoft_node(op, *operands, outputs=3))


@pytest.mark.parametrize("attributes", [{}, {"axis": 1, "epsilon": 0.1, "stash_type": 1}], ids=str)
def test_simplified_layer_normalization(runner, attributes):
    scale = floats(*(3, 20)[-2 if attributes else -1 :])
    operands = ["SimplifiedLayerNormalization", 14, floats(2, 3, 20), scale]
    runner.check(*single_node(*operands, outputs=2, **attributes))


@pytest.mark.parametrize("has_segments", [False, True])
@pytest.mark.parametrize("has_mask", [False, True])
@pytest.mark.parametrize("positions", [None, 1, 2])
def test_embed_layer_normalization(runner, has_segments, has_mask, positions):
    dice = np.random.default_rng(0)
    operands = [
        dice.integers(0, 30, (2, 5), np.int32),
        dice.integers(0, 2, (2, 5), np.int32) if has_segments else None,
        Fixed(floats(30, 12)),
        Fixed(floats(9, 12)),
        Fixed(floats(2, 12)) if has_segments else None,
        Fixed(floats(12)),
        Fixed(floats(12, seed=1)),
        np.int32(np.arange(5) < [[3], [5]]) if has_mask else None,
        positions and dice.integers(0, 9, (positions, 5), np.int32),
    ]
    attributes = {"epsilon": 0.1, "mask_index_type": 1} if has_mask else {}
    runner.check(*microsoft_node("EmbedLayerNormalization", *operands, outputs=3, **attributes))
