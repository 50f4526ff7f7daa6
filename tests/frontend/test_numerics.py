"""Large offsets, empty tensors, exact integers, and random numbers."""

import math

import numpy as np
import onnx
import pytest
from cases import Fixed, floats, parse, single_node

from harness import assert_all_match


def test_shared_cases(runner, shared):
    paths = sorted((shared / "cases").glob("*.onnx"))
    assert paths
    for path in paths:
        print(path.name)
        graph, arrays = onnx.load(path).graph, np.load(path.with_suffix(".npz"))
        inputs = [arrays[port.name] for port in graph.input]
        runner.check(path, inputs, [arrays[port.name] for port in graph.output])


def standardized(x, axes):
    x = x.astype(np.float64)
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 1e-5)


def test_normalizations_beside_a_large_offset(runner):
    # Multiples of 1/4, so that the input and its sums are exact in float32.
    x = np.round(floats(2, 4, 16) * 4) / 4 + 8192
    ones, zeros = np.ones(4, np.float32), np.zeros(4, np.float32)
    by_row = standardized(x, 2).astype(np.float32)
    runner.check(*single_node("LayerNormalization", 17, x, np.ones(16, np.float32)), [by_row])
    runner.check(*single_node("InstanceNormalization", 22, x, ones, zeros), [by_row])
    by_group = standardized(x.reshape(2, 2, 32), 2).reshape(x.shape).astype(np.float32)
    runner.check(*single_node("GroupNormalization", 21, x, ones, zeros, num_groups=2), [by_group])
    # Opset 18 has a scale and a bias for each group.
    scale = np.array([2, 3], np.float32)
    scaled = by_group * scale.repeat(2)[:, None]
    runner.check(
        *single_node("GroupNormalization", 18, x, scale, zeros[:2], num_groups=2), [scaled]
    )


@pytest.mark.parametrize(
    "dtype", ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]
)
def test_integer_arithmetic_is_exact(runner, dtype):
    info = np.iinfo(dtype)
    x = np.array([info.max, info.max - 1, info.min, info.min + 7, 0, 9], dtype)
    y = np.array([3, info.max, 5, 2, 1, info.min + 4], dtype)
    model = parse(f"""
        g ({dtype}[6] x, {dtype}[6] y) => ({dtype}[6] a, {dtype}[6] b, {dtype}[6] c, {dtype}[6] d,
                                           {dtype}[6] e, {dtype}[6] f, bool[6] less) {{
          a = Add(x, y) b = Mul(x, y) c = Div(x, y) d = Mod(x, y) e = Mod<fmod=1>(x, y)
          f = Max(x, y) less = Less(x, y)
        }}""")
    truncated = (x - np.fmod(x, y)) // y
    runner.check(
        model, [x, y], [x + y, x * y, truncated, x % y, np.fmod(x, y), np.maximum(x, y), x < y]
    )


def test_powers(runner):
    base, exponent = np.array([3, -3, 2, -1, 5, 0]), np.array([39, 39, -1, -3, 0, 0])
    runner.check(
        *single_node("Pow", 15, base, exponent), [np.array([3**39, -(3**39), 0, -1, 1, 1])]
    )
    x = np.array([-np.inf, -1, 0, 4, np.inf], np.float32)
    roots = np.array([np.inf, np.nan, 0, 2, np.inf], np.float32)
    runner.check(*single_node("Pow", 15, x, Fixed(0.5, np.float32)), [roots])


def test_quantizing_rounds_to_even_and_saturates(runner):
    x = np.array([0.5, 1.5, 2.5, -0.5, -1.5, 1e20, -1e20, np.inf], np.float32)
    want = np.array([1, 3, 3, 1, -1, 127, -128, 127], np.int8)
    runner.check(*single_node("QuantizeLinear", 21, x, np.float32(1), np.int8(1)), [want])


@pytest.mark.parametrize(
    "nodes",
    ["b = Max(a, e) y = Div(a, b)", "b = Add(a, e) y = Log(b)", "b = Add(a, e) y = Sqrt(b)"],
)
def test_zeros_of_a_convolution_stay_exact_before_an_epsilon(runner, nodes):
    model = parse(f"""g (float[1,32,24,24] x) => (float[1,32,24,24] y) <float e = {{1e-12}}> {{
        s = Conv<pads = [1, 1, 1, 1]>(x, w) a = Abs(s) {nodes} }}""")
    model.graph.initializer.append(onnx.numpy_helper.from_array(floats(32, 32, 3, 3) / 16, "w"))
    x = floats(1, 32, 24, 24)
    x[..., 9:] = 0
    (got,), (want,) = (runner.run(model, [x], engine=e) for e in ("compiled", "interpreter"))
    np.testing.assert_allclose(got[..., 10:], want[..., 10:], 1e-5)


EMPTY = floats(0, 3, 4)


@pytest.mark.parametrize(
    ("op", "operands", "attributes"),
    [
        ("Add", [EMPTY, floats(3, 1)], {}),
        ("ArgMax", [EMPTY], {"axis": 1}),
        ("Concat", [EMPTY, floats(2, 3, 4), EMPTY], {"axis": 0}),
        ("Concat", [EMPTY, EMPTY], {"axis": 1}),
        ("Conv", [EMPTY, floats(2, 3, 3)], {}),
        ("CumSum", [EMPTY, Fixed(0)], {}),
        ("Expand", [floats(3, 1), Fixed([0, 1, 4])], {}),
        ("Flatten", [EMPTY], {}),
        ("Gather", [floats(3, 2), np.zeros(0, np.int64)], {}),
        ("LayerNormalization", [EMPTY, floats(4)], {}),
        ("MatMul", [floats(2, 0), floats(0, 3)], {}),
        ("MaxPool", [EMPTY], {"kernel_shape": [2]}),
        ("NonZero", [EMPTY], {}),
        ("Pad", [EMPTY, Fixed([1, 0, 0, 1, 0, 0])], {}),
        ("ReduceSum", [EMPTY, Fixed([0])], {}),
        ("Reshape", [EMPTY, Fixed([-1, 6])], {}),
        ("ScatterND", [floats(3, 2), np.zeros((0, 1), np.int64), floats(0, 2)], {}),
        ("Slice", [EMPTY, Fixed([-1]), Fixed([-9]), Fixed([0]), Fixed([-1])], {}),
        ("Softmax", [EMPTY], {}),
        ("Tile", [floats(2, 3), Fixed([0, 2])], {}),
        ("Transpose", [EMPTY], {}),
        ("Where", [np.array(True), EMPTY, np.float32(1)], {}),
    ],
)
def test_empty_tensors(runner, op, operands, attributes):
    runner.check(*single_node(op, 18, *operands, **attributes))


@pytest.mark.parametrize("p", [1, 2, 3])
def test_global_lp_pool(runner, p):
    runner.check(*single_node("GlobalLpPool", 2, floats(2, 3, 4, 5), p=p))


def test_determinant_of_a_matrix_too_large_to_unroll(runner):
    x = floats(3, 12, 12)
    x[2, 5] = 0
    runner.check(*single_node("Det", 22, x), [np.linalg.det(x)])


DRAWS = 20_000
LIKE = np.zeros(DRAWS, np.float32)


@pytest.mark.parametrize(
    ("op", "operands", "attributes", "below", "share"),
    [
        (
            "RandomUniform",
            [],
            {"shape": [DRAWS], "low": -1.0, "high": 3.0},
            [-1, 0, 2, 3],
            [0, 0.25, 0.75, 1],
        ),
        ("RandomUniformLike", [LIKE], {"seed": 4.0}, [0, 0.1, 0.5, 1], [0, 0.1, 0.5, 1]),
        (
            "RandomNormal",
            [],
            {"shape": [DRAWS], "mean": 5.0, "scale": 2.0},
            [1, 5, 7],
            [0.0228, 0.5, 0.8413],
        ),
        ("RandomNormalLike", [LIKE], {}, [-1, 0, 2], [0.1587, 0.5, 0.9772]),
        ("Bernoulli", [LIKE + 0.3], {}, [0, 1, 2], [0, 0.7, 1]),
        (
            "Multinomial",
            [np.log([[1, 3, 4]], dtype=np.float32)],
            {"sample_size": DRAWS},
            [1, 2, 3],
            [0.125, 0.5, 1],
        ),
        ("Dropout", [LIKE + 1, np.float32(0.2), np.array(True)], {}, [1.24, 1.26], [0.2, 1]),
    ],
)
def test_distribution(runner, op, operands, attributes, below, share):
    model, inputs = single_node(op, 22, *operands, **attributes)
    got = runner.run(model, inputs)
    assert_all_match(got, runner.run(model, inputs, engine="interpreter"))
    draws = got[0].ravel()
    for limit, wanted in zip(below, share, strict=True):
        assert abs((draws < limit).mean() - wanted) <= 4 * math.sqrt(wanted * (1 - wanted) / DRAWS)
    assert abs(np.corrcoef(draws[1:], draws[:-1])[0, 1]) < 4 / math.sqrt(DRAWS)


def test_nodes_and_iterations_draw_apart(runner):
    model = parse("""
        g () => (float[20,4] rows, float[4] a, float[4] b) <int64 n = {20}, bool go = {1}> {
          a = RandomUniform<shape=[4]>()
          b = RandomUniform<shape=[4]>()
          rows = Loop(n, go) <body = l (int64 i, bool c) => (bool d, float[4] row) {
            d = Identity(c)
            row = RandomUniform<shape=[4]>()
          }>
        }""")
    assert len(np.unique(np.vstack(runner.run(model)))) == 88


@pytest.mark.parametrize("least", [-127, 0, 120])
@pytest.mark.parametrize("group", [1, 64])
def test_integer_convolution_is_exact_on_both_sides_of_what_float32_holds(runner, least, group):
    numbers = np.random.default_rng(0)
    x = numbers.integers(245, 256, (1, 64, 16, 16), np.uint8)
    weights = numbers.integers(least, 128, (64, 64 // group, 3, 3), np.int8)
    windows = np.lib.stride_tricks.sliding_window_view(x.astype(np.int32) - 3, (3, 3), (2, 3))
    equation = "nchwij,ocij->nohw" if group == 1 else "nohwij,ocij->nohw"
    want = np.einsum(equation, windows, weights.astype(np.int32))
    operands = [x, Fixed(weights), np.uint8(3)]
    runner.check(*single_node("ConvInteger", 13, *operands, group=group), [want])


@pytest.mark.parametrize("depth", [512, 1024])
def test_integer_product_is_exact_on_both_sides_of_what_float32_holds(runner, depth):
    numbers = np.random.default_rng(0)
    x = numbers.integers(200, 256, (40, depth), np.uint8)
    weights = numbers.integers(101, 128, (depth, 48), np.int8)
    want = x.astype(np.int32) @ weights.astype(np.int32)
    assert (want.max() > 2**24) == (depth == 1024)
    runner.check(*single_node("MatMulInteger", 13, x, Fixed(weights)), [want])


def test_rounding_by_a_large_addend_survives_a_scaled_product(runner):
    model = parse("""g (float[8,2] x) => (float[8,4] y)
        <float[2,4] w = {1, 0, 1, 1, 0, 1, 1, -1}, float[4] s = {1, 2, 1, 2},
         float m = {12582912}> {
        p = MatMul(x, w) q = Mul(p, s) r = Add(q, m) y = Sub(r, m) }""")
    x = np.arange(16, dtype=np.float32).reshape(8, 2) * 0.203125
    w = np.array([[1, 0, 1, 1], [0, 1, 1, -1]], np.float32)
    runner.check(model, [x], [np.round(x @ w * np.float32([1, 2, 1, 2]))])


@pytest.mark.parametrize("dtype", ["int32", "uint32"])
def test_quotients_beside_whole_numbers_are_exact(runner, dtype):
    random, largest = np.random.default_rng(0), np.iinfo(dtype).max
    y = (largest >> random.integers(0, 31, 600)) - random.integers(0, 2, 600) | 1
    x = largest // y * y - random.integers(0, 2, 600)
    x, y = x.astype(dtype), y.astype(dtype)
    runner.check(*single_node("Div", 14, x, y), [x // y])


@pytest.mark.parametrize("length", [256, 400, 1021, 1028, 6000])
@pytest.mark.parametrize(
    ("parts", "inverse", "onesided"), [(1, 0, 1), (2, 0, 0), (2, 1, 0), (2, 1, 1)]
)
def test_long_fourier_transforms(runner, length, parts, inverse, onesided):
    # An input that is too short is padded with zeros.
    x = floats(3, length // 2 - 5, parts)
    numbers = x.astype(np.float64) @ np.array([1, 1j][:parts])
    transforms = [[np.fft.fft, np.fft.rfft], [np.fft.ifft, np.fft.irfft]]
    y = transforms[inverse][onesided](numbers, length)
    want = np.stack([y.real, y.imag] if np.iscomplexobj(y) else [y], -1).astype(np.float32)
    size = Fixed(np.array(length))
    runner.check(*single_node("DFT", 20, x, size, inverse=inverse, onesided=onesided), [want])


@pytest.mark.parametrize("spread", [1, 2**59])
def test_grams_are_counted_in_a_large_pool(runner, spread):
    random = np.random.default_rng(0)
    rows = random.integers(-3, 9, (3, 50))
    words = [(word,) for word in random.permutation(np.arange(-5, 8))]
    pairs = [(code // 12 - 3, code % 12 - 3) for code in random.permutation(144)[:77]]
    grams = words + pairs
    want = np.zeros((3, len(grams)), np.float32)
    for counts, row in zip(want, rows, strict=True):
        seen = [*zip(row), *zip(row, row[1:], strict=False), *zip(row, row[2:], strict=False)]
        counts[:] = [seen.count(gram) for gram in grams]
    node = single_node(
        "TfIdfVectorizer",
        9,
        rows * spread,
        mode="TF",
        min_gram_length=1,
        max_gram_length=2,
        max_skip_count=1,
        ngram_counts=[0, len(words)],
        ngram_indexes=range(len(grams)),
        pool_int64s=[int(token) * spread for gram in grams for token in gram],
    )
    runner.check(*node, [want])
