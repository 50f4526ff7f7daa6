"""Seeded sweeps over the operators with index arithmetic: odd sizes, ties and negative numbers."""

import random

import numpy as np
import pytest
from cases import Fixed, Refused, floats, reference, single_node

from harness import assert_all_match


def sizes(dice, count, low, high):
    return [dice.randint(low, high) for _ in range(count)]


def resize(dice):
    x = floats(1, 2, *sizes(dice, 2, 2, 11))
    mode = dice.choice(["nearest", "nearest", "linear", "cubic"])
    coordinates = dice.choice(["half_pixel", "asymmetric", "pytorch_half_pixel", "align_corners"])
    attributes = {"mode": mode, "coordinate_transformation_mode": coordinates}
    if mode == "nearest":
        attributes["nearest_mode"] = dice.choice(
            ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]
        )
    if mode == "cubic":
        attributes |= {"exclude_outside": dice.randint(0, 1), "cubic_coeff_a": -0.5}
    # ONNX Runtime rounds a ratio of sizes to float32, which moves ties.
    if coordinates == "align_corners" or (mode != "nearest" and dice.random() < 0.5):
        target = (
            [size * 2 - 1 for size in x.shape[2:]] if mode == "nearest" else sizes(dice, 2, 2, 17)
        )
        return single_node("Resize", 19, x, None, None, Fixed([1, 2, *target]), **attributes)
    scales = [dice.choice([0.5, 0.6, 0.75, 1.5, 1.7, 2, 2.5, 3]) for _ in range(2)]
    return single_node("Resize", 19, x, None, Fixed([1, 1, *scales], np.float32), **attributes)


def old_resize(dice):
    op, opset = dice.choice([("Upsample", 9), ("Resize", 10)])
    choices = [1.5, 2, 2.5, 3] + ([0.5, 0.6] if opset == 10 else [])
    scales = Fixed([1, 1, dice.choice(choices), dice.choice(choices)], np.float32)
    return single_node(
        op,
        opset,
        floats(1, 2, *sizes(dice, 2, 2, 9)),
        scales,
        mode=dice.choice(["nearest", "linear"]),
    )


def window(dice, rank, dilates=True):
    kernel = sizes(dice, rank, 1, 4)
    attributes = {"kernel_shape": kernel, "strides": sizes(dice, rank, 1, 3)}
    if dice.random() < 0.3:
        attributes["strides"] = [
            min(pair) for pair in zip(attributes["strides"], kernel, strict=True)
        ]
        return attributes | {"auto_pad": dice.choice(["SAME_UPPER", "SAME_LOWER", "VALID"])}
    attributes["pads"] = [dice.randrange(size) for size in kernel * 2]
    return attributes | ({"dilations": sizes(dice, rank, 1, 2)} if dilates else {})


def pool(dice):
    rank = dice.randint(1, 3)
    op = dice.choice(["MaxPool", "AveragePool", "AveragePool", "LpPool"])
    attributes = window(dice, rank)
    if "pads" in attributes:
        attributes["ceil_mode"] = dice.randint(0, 1)
    extra = {"MaxPool": "storage_order", "AveragePool": "count_include_pad", "LpPool": "p"}[op]
    attributes[extra] = dice.randint(1, 3) if op == "LpPool" else dice.randint(0, 1)
    x = floats(2, 3, *sizes(dice, rank, 7, 10))
    return single_node(op, 22, x, outputs=2 if op == "MaxPool" else 1, **attributes)


def convolution(dice):
    rank = dice.randint(1, 3)
    groups, inner, outer = sizes(dice, 3, 1, 3)
    attributes = window(dice, rank) | {"group": groups}
    x = floats(2, groups * inner, *sizes(dice, rank, 7, 9))
    weights = floats(groups * outer, inner, *attributes["kernel_shape"])
    return single_node("Conv", 22, x, weights, floats(groups * outer), **attributes)


def transposed_convolution(dice):
    rank = dice.randint(1, 2)
    groups, inner, outer = sizes(dice, 3, 1, 3)
    attributes = window(dice, rank) | {"group": groups}
    if "pads" in attributes:
        attributes["output_padding"] = [dice.randrange(stride) for stride in attributes["strides"]]
    x = floats(2, groups * inner, *sizes(dice, rank, 5, 7))
    weights = floats(groups * inner, outer, *attributes["kernel_shape"])
    return single_node("ConvTranspose", 22, x, Fixed(weights), floats(groups * outer), **attributes)


def quantized_convolution(dice):
    groups, inner, outer = sizes(dice, 3, 1, 3)
    attributes = window(dice, 2) | {"group": groups}
    numbers = np.random.default_rng(dice.randrange(99))
    x = numbers.integers(0, 256, (1, groups * inner, 8, 9), np.uint8)
    weights = numbers.integers(
        0, 256, (groups * outer, inner, *attributes["kernel_shape"]), np.uint8
    )
    if dice.random() < 0.5:
        return single_node("ConvInteger", 13, x, weights, np.uint8(9), np.uint8(131), **attributes)
    # Powers of two, so that no rounding of a scale decides a tie.
    scales = np.float32(2.0) ** numbers.integers(-9, -6, groups * outer).astype(np.float32)
    zeros = np.full(groups * outer, 120, np.uint8)
    bias = numbers.integers(-999, 999, groups * outer, np.int32)
    operands = [
        x,
        np.float32(0.5),
        np.uint8(99),
        weights,
        scales,
        zeros,
        np.float32(2),
        np.uint8(128),
        bias,
    ]
    return single_node("QLinearConv", 13, *operands, **attributes)


def slicing(dice):
    axes = [axis - dice.choice([0, 3]) for axis in dice.sample(range(3), 2)]
    starts, ends = ([dice.choice([*range(-9, 10), -(2**63), 2**62]) for _ in axes] for _ in "se")
    steps = [dice.choice([-3, -2, -1, 1, 2, 3]) for _ in axes]
    return single_node(
        "Slice", 13, floats(5, 6, 7), np.array(starts), np.array(ends), Fixed(axes), Fixed(steps)
    )


def padding(dice):
    mode = dice.choice(["constant", "reflect", "edge", "wrap"])
    pads = sizes(dice, 6, -1 if mode != "wrap" else 0, 2)
    return single_node("Pad", 19, floats(5, 6, 7), Fixed(pads), np.float32(-7), mode=mode)


def gathering(dice):
    x, axis = floats(3, 4, 5), dice.randint(-3, 2)
    numbers = np.random.default_rng(dice.randrange(99))
    size = x.shape[axis]
    op = dice.choice(["Gather", "GatherElements", "ScatterElements", "GatherND", "ScatterND"])
    if op == "Gather":
        indices = numbers.integers(-size, size, sizes(dice, dice.randint(0, 2), 1, 3), np.int32)
        return single_node(op, 18, x, indices, axis=axis)
    reduction = dice.choice(["add", "mul", "max", "min"])
    if op.endswith("Elements"):
        indices = numbers.integers(-size, size, sizes(dice, 3, 1, 3))
        if op == "GatherElements":
            return single_node(op, 18, x, indices, axis=axis)
        return single_node(
            op, 18, x, indices, floats(*indices.shape), axis=axis, reduction=reduction
        )
    indices = numbers.integers(-3, 3, (3, 2, dice.randint(1, 2)))
    if op == "GatherND":
        return single_node(op, 18, x, indices, batch_dims=dice.randint(0, 1))
    return single_node(
        op, 18, x, indices, floats(3, 2, *x.shape[indices.shape[-1] :]), reduction=reduction
    )


def recurrence(dice):
    op, gates, states = dice.choice([("RNN", 1, 1), ("GRU", 3, 1), ("LSTM", 4, 2)])
    direction = dice.choice(["forward", "reverse", "bidirectional"])
    ways, steps, hidden = 1 + (direction == "bidirectional"), dice.choice([1, 3, 12]), 5
    width = gates * hidden
    lengths = np.array(sizes(dice, 2, 1, steps), np.int32) if dice.random() < 0.5 else None
    operands = [
        floats(steps, 2, 3),
        floats(ways, width, 3),
        floats(ways, width, hidden) / 3,
        floats(ways, 2 * width),
        lengths,
    ]
    operands += [floats(ways, 2, hidden, seed=state) for state in range(states)]
    attributes = {"direction": direction, "hidden_size": hidden}
    if dice.random() < 0.3:
        attributes["clip"] = 0.75
    if op == "GRU":
        attributes["linear_before_reset"] = dice.randint(0, 1)
    if op == "LSTM":
        operands.append(floats(ways, 3 * hidden))
        attributes["input_forget"] = dice.randint(0, 1)
    if op != "RNN" and dice.random() < 0.4:
        attributes["activations"] = ["HardSigmoid", "Softsign", "Tanh"][: states + 1] * ways
        attributes |= {"activation_alpha": [0.25] * ways, "activation_beta": [0.4] * ways}
    return single_node(op, 14, *operands, outputs=1 + states, **attributes)


def einsum(dice):
    equation, *shapes = dice.choice(
        [
            ("bhqd,bhkd->bhqk", (2, 3, 4, 5), (2, 3, 6, 5)),
            ("...ij,...jk", (2, 1, 3, 4), (1, 5, 4, 2)),
            ("ij,jk,kl->li", (2, 3), (3, 4), (4, 5)),
            ("iij->j", (3, 3, 2)),
            ("ba", (2, 3)),
            ("i,j->", (3,), (4,)),
            ("a...b,b->...a", (2, 3, 4, 5), (5,)),
        ]
    )
    return single_node("Einsum", 12, *(floats(*shape) for shape in shapes), equation=equation)


def sampling(dice):
    x = floats(2, 3, *sizes(dice, 2, 3, 7))
    if dice.random() < 0.5:
        mode = dice.choice(["linear", "nearest", "cubic"])
        # For cubic, ONNX Runtime also moves the coordinate inside, which PyTorch does not.
        paddings = ["zeros", "reflection"] + (["border"] if mode != "cubic" else [])
        attributes = {
            "mode": mode,
            "padding_mode": dice.choice(paddings),
            "align_corners": dice.randint(0, 1),
        }
        return single_node("GridSample", 20, x, floats(2, 4, 5, 2) * 1.5, **attributes)
    corners = floats(4, 2, seed=dice.randrange(99)) * 3
    regions = np.hstack([corners, corners + np.abs(floats(4, 2)) * 6])
    if dice.random() < 0.4:
        regions = np.hstack([np.float32([[0], [1], [1], [0]]), regions])
        return single_node("MaxRoiPool", 16, x, regions, pooled_shape=[2, 3], spatial_scale=0.75)
    attributes = {
        "output_height": 2,
        "output_width": 3,
        "sampling_ratio": dice.randint(0, 2),
        "spatial_scale": 0.75,
    }
    return single_node(
        "RoiAlign", dice.choice([10, 16]), x, regions, np.array([0, 1, 1, 0]), **attributes
    )


def selection(dice):
    x = np.round(floats(*sizes(dice, 2, 2, 11), seed=dice.randrange(99))) + 0
    axis, flag = dice.randint(-2, 1), dice.randint(0, 1)
    return dice.choice(
        [
            single_node("TopK", 11, x, np.array([2]), outputs=2, axis=axis, largest=flag),
            single_node("ArgMax", 13, x, axis=axis, select_last_index=flag),
            single_node("Unique", 11, x, outputs=4, sorted=flag),
            single_node("Unique", 11, np.sign(x) ** 2, outputs=4, sorted=flag, axis=axis),
            single_node("NonZero", 13, x),
            single_node("CumSum", 14, x, Fixed(axis), exclusive=flag, reverse=dice.randint(0, 1)),
        ]
    )


SWEEPS = [
    resize,
    old_resize,
    pool,
    convolution,
    transposed_convolution,
    quantized_convolution,
    slicing,
    padding,
    gathering,
    recurrence,
    einsum,
    sampling,
    selection,
]


@pytest.mark.parametrize("sweep", SWEEPS)
@pytest.mark.parametrize(
    "seeds", [range(8), pytest.param(range(8, 60), marks=pytest.mark.slow)], ids=["few", "many"]
)
def test_compiled(runner, sweep, seeds):
    for seed in seeds:
        print("seed", seed)
        runner.check(*sweep(random.Random(seed)))


@pytest.mark.parametrize("sweep", SWEEPS)
def test_imported(runner, sweep):
    """Many more cases, with the inputs as constants and as they are, for the importer alone."""
    for seed in range(100, 200):
        print("seed", seed)
        model, inputs = sweep(random.Random(seed))
        bound = range(len(inputs)) if seed % 2 else ()
        assert_all_match(runner.run(model, inputs, bound, "interpreter"), reference(model, inputs))


def test_corners_of_a_fractional_size_are_aligned_as_pytorch_means(runner):
    attributes = {"mode": "linear", "coordinate_transformation_mode": "align_corners"}
    model, inputs = single_node(
        "Resize", 19, floats(3), None, Fixed([1.9], np.float32), **attributes
    )
    with pytest.raises(Refused, match="ambiguous"):
        runner.run(model, inputs)
    model.producer_name = "pytorch"
    want = np.interp([0, 0.5, 1, 1.5, 2], [0, 1, 2], inputs[0]).astype(np.float32)
    runner.check(model, inputs, [want])
