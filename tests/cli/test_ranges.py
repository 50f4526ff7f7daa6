"""Sizes that each run chooses, through the command line and through Python."""

import json

import numpy as np
import pytest
from cases import floats, parse
from small_models import two_convolutions

import ingot as package
from harness import assert_all_match, assert_matches, reference_session

RANGES = ("--dim", "batch=1..3", "--dim", "height=4..64:4", "--dim", "width=1..50")
SHAPES = [(1, 16, 4, 1), (3, 16, 64, 50), (2, 16, 20, 7)]

CACHE = parse("""
    cache (float[past, 2] old, float[length, 2] new, float["past + length"] mask) => (float[?, 2] y)
    <int64[1] last = {1}> {
      joined = Concat<axis = 0>(old, new)  column = Unsqueeze(mask, last)  y = Mul(joined, column)
    }""")
COUNTING = parse("""
    counting (int64 n) => (int64[?] y) <int64 zero = {0}, int64 one = {1}> {
      y = Range(zero, n, one)
    }""")


@pytest.fixture
def model():
    model = two_convolutions()
    for port in (model.graph.input[0], model.graph.output[0]):
        for axis, name in [(0, "batch"), (2, "height"), (3, "width")]:
            port.type.tensor_type.shape.dim[axis].dim_param = name
    return model


def test_one_executor_takes_every_shape_in_turn(ingot, model):
    executor = package.load(ingot.compile(model, *RANGES), threads=2)
    for shape in SHAPES + SHAPES[:1]:
        feed = {"x": floats(*shape)}
        assert_all_match(executor.run(feed), reference_session(model).run(None, feed))


def test_ports_and_errors_give_the_ranges(ingot, model):
    compiled = ingot.compile(model, *RANGES)
    assert "1..3x16x4..64:4x1..50" in ingot("inspect", compiled).stdout
    executor = package.load(compiled)
    dimensions = executor.model.inputs()[0].dimensions
    assert dimensions[1:3] == (
        package.Dimension("", 16, 16, 1),
        package.Dimension("height", 4, 64, 4),
    )
    for shape in [(4, 16, 4, 1), (1, 16, 6, 1), (1, 16, 4, 0), (1, 15, 4, 1)]:
        with pytest.raises(package.Error, match=r"4\.\.64:4"):
            executor.run(floats(*shape))


def test_a_free_dimension_is_refused_with_a_range_to_type(ingot, model):
    error = ingot("compile", ingot.save(model), "-o", "out", status=1).stderr
    assert "a range such as 1..512" in error
    assert "--dim height=N" in error


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--input-shape x=1x16x9..4x8", "is not valid"),
        ("--input-shape x=1x16x4..9:2x8", "step must lead"),
        ("--input-shape x=1x16x4..9x8 --typical height=10", "outside the range 4..9"),
        ("--input-shape x=1x16x4..9x8 --typical depth=5", "no dimension"),
    ],
)
def test_bad_ranges_are_refused(ingot, model, flags, message):
    assert (
        message in ingot("compile", ingot.save(model), "-o", "o", *flags.split(), status=1).stderr
    )


def test_a_range_beside_a_listed_shape_in_python(model, tmp_path):
    shapes = [(1, 16, 24, 24), (package.Range(1, 2), 16, package.Range(2, 30, 2), 5)]
    executor = package.load(package.compile(model, tmp_path, input_shapes={"x": shapes}))
    assert executor.model.plan_count == 2
    for shape in [(1, 16, 24, 24), (2, 16, 6, 5)]:
        feed = {"x": floats(*shape)}
        assert_all_match(executor.run(feed), reference_session(model).run(None, feed))


def test_a_name_is_worked_out_from_its_parts(ingot):
    compiled = ingot.compile(CACHE, "--dim", "past=0..9", "--dim", "length=1..4")
    executor = package.load(compiled)
    for past, length in [(0, 1), (9, 4), (3, 2)]:
        old, new, mask = floats(past, 2), floats(length, 2), floats(past + length)
        assert_matches(executor.run([old, new, mask])[0], np.vstack([old, new]) * mask[:, None])
    with pytest.raises(package.Error, match="mask"):
        executor.run([floats(3, 2), floats(2, 2), floats(6)])


def test_profile_counts_the_work_of_the_true_size(ingot, model):
    compiled = ingot.compile(model, *RANGES)

    def work(*shape):
        kernels = json.loads(ingot("profile", compiled, "--json", "--runs", 1, *shape).stdout)
        return sum(kernel["flop"] * kernel["calls"] for kernel in kernels["kernels"])

    assert work("--input-shape", "x=3x16x8x10") == 6 * work("--input-shape", "x=1x16x4x10")
    ingot("bench", compiled, "--runs", 1, "--dim", "height=8")
    assert "4..64:4" in ingot("bench", compiled, "--dim", "height=9", status=1).stderr


def test_verify_tries_both_ends(ingot, model):
    report = ingot("verify", ingot.save(model), ingot.compile(model, *RANGES)).stdout
    assert "x=1x16x4x1" in report
    assert "x64x" in report


def test_a_tuned_range_stays_right(ingot, model):
    flags = [*RANGES, "--typical", "height=16", "--threads", 1, "--database", "db.jsonl"]
    ingot("tune", ingot.save(model), *flags, "--trials", 6, "-o", "tuned")
    for shape in SHAPES:
        feed = {"x": floats(*shape)}
        assert_all_match(ingot.run("tuned", feed), reference_session(model).run(None, feed))


@pytest.mark.parametrize("precision", ["int8", "bf16"])
def test_low_precision_gives_what_a_fixed_shape_does(model, tmp_path, precision):
    options = {"precision": precision}
    if precision == "int8":
        options["calibrate"] = [floats(1, 16, 20, 7, seed=seed) for seed in range(4)]
    ranges = {"batch": 1, "height": package.Range(4, 64, 4), "width": package.Range(1, 50)}
    typical = {"height": 20, "width": 7}
    ranged = package.compile(model, tmp_path / "a", dims=ranges, typical=typical, **options)
    fixed = package.compile(model, tmp_path / "b", dims=typical | {"batch": 1}, **options)
    x = floats(1, 16, 20, 7)
    (got,), (want,) = package.load(ranged).run(x), package.load(fixed).run(x)
    assert np.linalg.norm(got - want) < 1e-2 * np.linalg.norm(want)
    assert package.verify(model, ranged, onnxruntime=False).passed


def test_max_size_bounds_a_size_from_data(ingot):
    assert "--max-size y=N" in ingot("compile", ingot.save(COUNTING), "-o", "o", status=1).stderr
    executor = package.load(ingot.compile(COUNTING, "--max-size", "y=5"))
    with pytest.raises(package.Error, match=r"--max-size"):
        executor.run(np.array(6))
    for count in (5, 0, 2):
        assert executor.run(np.array(count))[0].tolist() == list(range(count))


def test_random_numbers_are_new_in_each_run_and_follow_the_seed(ingot):
    executor = package.load(
        ingot.compile(parse("g (float[9] x) => (float[9] y) { y = RandomNormalLike(x) }"))
    )

    def two_runs(seed):
        executor.set_seed(seed)
        return [executor.run(floats(9))[0].tolist() for _ in range(2)]

    first, second = two_runs(7)
    assert first != second
    assert two_runs(7) == [first, second]
    assert not {*two_runs(8)[0]} & {*first, *second}
