"""The .kernel language, against NumPy."""

import numpy as np
import pytest
from small_models import contents

from harness import ROOT, assert_matches

EXAMPLES = ROOT / "examples" / "kernels"


def random(*shape, dtype=np.float32):
    return np.random.default_rng(sum(shape)).normal(size=shape).astype(dtype)


def source(ingot, text, name="test.kernel"):
    (ingot.folder / name).write_bytes(text.encode())
    return name


def test_the_dense_examples(ingot):
    a = random(128)
    (got,) = ingot.run(ingot.compile(EXAMPLES / "vector_add.kernel"), {"A": a, "B": a * a})
    assert_matches(got, a + a * a)
    a = random(64, 64)
    (got,) = ingot.run(ingot.compile(EXAMPLES / "matmul_64.kernel"), {"A": a, "B": a * a})
    assert_matches(got, a @ (a * a))
    a = random(1024, 1024)
    compiled = ingot.compile(EXAMPLES / "matmul_add_1024.kernel")
    assert_matches(ingot.run(compiled, {"A": a, "B": a * a, "C": 9 * a})[0], a @ (a * a) + 9 * a)


def test_the_block_sparse_example(ingot):
    values, x = random(40960, dtype=np.float64), random(512, dtype=np.float64)
    matrix = np.zeros((512, 512))
    rest = values
    for row, column, rows, columns in [
        (0, 0, 128, 128),
        (64, 320, 192, 64),
        (384, 128, 128, 32),
        (448, 384, 64, 128),
    ]:
        block, rest = np.split(rest, [rows * columns])
        matrix[row : row + rows, column : column + columns] = block.reshape(rows, columns)
    path = EXAMPLES / "block_sparse_matvec.kernel"
    (got,) = ingot.run(ingot.compile(path), {"values": values, "x": x})
    np.testing.assert_allclose(got, matrix @ x, rtol=0, atol=1e-12)
    assert not got[256:384].any()

    bind = ingot.tensor_options("--bind", {"values": values})
    ingot("verify", path, ingot.compile(path, *bind), *bind)


def test_statements_take_effect_in_order(ingot):
    text = """
        input x: float32[4, 6]
        input scale: float32
        local peak: float32[4]
        output softmax: float32[4, 6]
        output y: float32[8]
        output nested: float32
        output untouched: int32[2]
        peak[i] = max(j) x[i, j]
        softmax[i, j] = exp(x[i, j] - peak[i]) / (sum(k) exp(x[i, k] - peak[i]))
        y[i] = i * scale for i in 1..7
        y[i - 1] += x[i / 2, i % 3] for i in 2..5
        y[3] = -2.5e-1
        y[i] = y[7 - i] + (
            1)  # reads y as it was before this statement
        nested = sum(i) peak[i] * min(j) maximum(x[i, j], -1)
    """
    x = random(4, 6)
    compiled = ingot.compile(source(ingot, text))
    softmax, y, nested, untouched = ingot.run(compiled, {"x": x, "scale": np.float32(2)})
    assert_matches(softmax, np.exp(x) / np.exp(x).sum(1, keepdims=True))
    before = np.array([0, 2 + x[1, 2], 4 + x[1, 0], -0.25, 8, 10, 12, 0], np.float32)
    assert_matches(y, before[::-1] + 1)
    assert_matches(nested, (x.max(1) * np.maximum(x, -1).min(1)).sum())
    assert untouched.tolist() == [0, 0]

    windows = source(ingot, "\ufeff" + text.replace("\n", "\r\n"), "WINDOWS.KERNEL")
    assert contents(ingot.compile(windows)) == contents(compiled)


RANGED = """
    size n: 2..40
    size m: 8..64:8
    input x: float32[n, m]
    output mean: float32[m]
    output steps: float32[n - 1]
    output twice: float32[2 * n]
    mean[j] = (sum(i) x[i, j]) / n
    steps[i] = x[i + 1, m - 1] - x[i, 0] for i in 0..n - 1
    twice[i] = x[i / 2, 0]
    twice[n] = 7
"""


def test_sizes_with_ranges(ingot):
    name = source(ingot, RANGED)
    compiled = ingot.compile(name)
    for n, m in [(2, 8), (17, 24), (40, 64)]:
        x = random(n, m)
        mean, steps, twice = ingot.run(compiled, {"x": x})
        assert_matches(mean, x.mean(0))
        assert_matches(steps, x[1:, -1] - x[:-1, 0])
        assert_matches(twice, np.where(np.arange(2 * n) == n, np.float32(7), x[:, 0].repeat(2)))
    ingot("verify", name, compiled)
    ingot("verify", name, ingot.compile(name, "--dim", "n=100", "--typical", "m=16"))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("mean[j] = x[2, j]", "it runs from 2 to 2, and the size is n"),
        ("steps[i] = x[i + 2, 0] for i in 0..n - 1", "index 1 of 'x' is out of bounds"),
        ("steps[i] = 1 for i in 0..n - 2", "empty at some sizes"),
        ("size k: 1..9", "'k' must stand alone as a dimension of an input"),
        ("local t: float32[k]", "declare one as `size k: 1..64`"),
    ],
)
def test_sizes_are_checked_over_their_whole_range(ingot, line, message):
    assert message in ingot("compile", source(ingot, RANGED + line), "-o", "out", status=1).stderr


def test_an_index_may_use_abs(ingot):
    name = source(ingot, "input x: float32[3]\noutput y: float32[5]\ny[i] = x[abs(i - 2)]")
    x = random(3)
    assert ingot.run(ingot.compile(name), {"x": x})[0].tolist() == x[[2, 1, 0, 1, 2]].tolist()


def test_a_bound_array_of_another_float_type_is_converted(ingot):
    bind = ingot.tensor_options("--bind", {"B": np.arange(128.0)})
    result = ingot("compile", EXAMPLES / "vector_add.kernel", "-o", "out", *bind)
    assert "from float64 to float32" in result.stderr
    assert_matches(ingot.run("out", {"A": random(128)})[0], random(128) + np.arange(128, dtype="f"))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("y[i] = x[i", "3:11: expected ']', found the end of the line"),
        ("y[i] = x[i] $ 2", "3:13: unexpected character '$'"),
        ("y[i] x[i]", "3:6: expected '=' or '+=', found 'x'"),
        ("input z: real[3]", "3:10: expected a type such as float32"),
        ("input z: float32[0]", "3:18: a tensor has 1 to"),
        ("input x: float32", "3:7: 'x' is declared twice"),
        ("y[i] = z[i]", "3:8: 'z' is neither a declared tensor nor an index"),
        ("y[i] = x[i, i]", "3:8: 'x' takes 1 indices, not 2"),
        ("y[i] = x[k]", "3:10: 'k' is not an index here"),
        ("y[i] = x[i]", "3:3: 'i' indexes dimensions of different sizes"),
        ("y[i] = sum(k) x[k + 1]", "3:12: 'k' never stands alone"),
        ("y[i] = x[2 * i + 2]", "3:8: index 1 of 'x' is out of bounds: it runs from 2 to 8"),
        ("y[i] = x[i - 1]", "3:8: index 1 of 'x' is out of bounds: it runs from -1 to 2"),
        ("y[i + 1] += 1 for i in 0..4", "3:1: index 1 of 'y' is out of bounds"),
        ("y[2 * i] = 1", "3:5: an index on the left is a name"),
        ("y[i] = x[x[0]]", "3:10: an index is made of"),
        ("y[i] = x[i / 0]", "3:12: an index's divisor must be positive"),
        ("x[i] = 1", "3:1: 'x' is an input"),
        ("y[0] += x[k] for k in 0..8", "3:18: `for` gives each index of the left side"),
        ("y[i] = gelu(1)", "3:8: there is no function 'gelu'"),
        ("y[i] = 1e999", "3:8: 1e999 is beyond the range of float64"),
        ("y[i] = x[i * 1073741824 * 1073741824 * 16]", "3:25: this part of an index can pass"),
        (f"y[i] = sum({', '.join(f'k{n} in 0..2' for n in range(12))}) 1", "3:8: over 12 indices"),
        ("y[i] = " + "(" * 5000, "this statement is too long"),
    ],
    ids=lambda text: text[:30],
)
def test_errors_give_line_and_column(ingot, line, message):
    name = source(ingot, f"input x: float32[8]\noutput y: float32[4]\n{line}\n")
    error = ingot("compile", name, "-o", "out", status=1).stderr
    assert "test.kernel:" in error
    assert message in error
