"""What an executor keeps from one run to the next."""

import numpy as np
import pytest
from cases import floats, parse
from gpu_support import needs_toolkit, use_stand_ins

import ingot as package
from harness import assert_all_match, assert_matches, reference_session

# `extra` fails the run where it is not 0, after the cache has been written.
DECODER = """
    decoder (float[1, 2, length, 8] x, float[1, 2, past, 8] "past.key", float[2] count, int64 extra)
        => (float[1, 2, ?, 8] "present.key", float[1, 2, ?, 8] y, float[2] new_count)
        <float[2] one = {1, 1}, int64[1] first = {0}> {
      %s
      turned = Transpose<perm = [0, 1, 3, 2]>("present.key")
      scores = MatMul(x, turned)  weights = Softmax(scores)  mixed = MatMul(weights, "present.key")
      index = Add(first, extra)  y = Gather(mixed, index)
      new_count = Add(count, one)
    }"""
WAYS = {
    "extended in place": '"present.key" = Concat<axis = 2>("past.key", x)',
    "copied": 'all = Concat<axis = 2>("past.key", x)  "present.key" = Neg(all)',
}
FLAGS = ["--state", "present.*=past.*", "--state", "new_count=count", "--dim", "past=0..40"]


def decoder(way):
    return parse(DECODER % WAYS[way])


def feed(length, seed=0, extra=0):
    return {"x": floats(1, 2, length, 8, seed=seed), "extra": np.array(extra)}


@pytest.fixture(params=WAYS)
def way(request):
    return request.param


@pytest.fixture
def executor(ingot, way):
    return package.load(ingot.compile(decoder(way), *FLAGS, "--dim", "length=1..33"))


def assert_follows_reference(executor, way, lengths):
    session = reference_session(decoder(way))
    states = {"past.key": floats(1, 2, 0, 8), "count": np.zeros(2, np.float32)}
    for seed, length in enumerate(lengths):
        states["past.key"], y, states["count"] = session.run(None, feed(length, seed) | states)
        assert_all_match(executor.run(feed(length, seed)), [y])
        assert_all_match([executor.state(name) for name in states], states.values())


def test_each_run_goes_on_from_the_last(executor, way):
    assert [port.name for port in executor.model.inputs()] == ["x", "extra"]
    assert [port.name for port in executor.model.outputs()] == ["y"]
    assert [port.name for port in executor.model.states()] == ["past.key", "count"]
    assert_follows_reference(executor, way, [20, 1, 1, 3, 9])
    executor.reset_states()
    assert executor.state("past.key").shape == (1, 2, 0, 8)
    assert_follows_reference(executor, way, [1, 33])


def test_plans_share_the_states(ingot, way):
    compiled = ingot.compile(decoder(way), *FLAGS, "--dim", "length=1,2..9")
    assert_follows_reference(package.load(compiled), way, [5, 1, 1, 4, 1])


@needs_toolkit
def test_on_the_emulated_gpu(ingot, way, monkeypatch):
    use_stand_ins(monkeypatch)
    target = ["--target", "cuda -arch=sm_86", "--dim", "length=1..4"]
    ingot("verify", ingot.save(decoder(way)), ingot.compile(decoder(way), *FLAGS, *target))


def test_a_state_is_set_and_cut_back(executor):
    executor.run(feed(6))
    saved = executor.state("past.key")
    (want,) = executor.run(feed(2, seed=1))
    executor.set_state("past.key", np.concatenate([saved, floats(1, 2, 5, 8)], 2))
    executor.truncate_states(6)
    assert_matches(executor.run(feed(2, seed=1))[0], want)
    longer = executor.state("past.key")
    executor.truncate_states(3, "past")
    assert_matches(executor.state("past.key"), longer[:, :, :3])
    with pytest.raises(package.Error, match="length of 4, since it has 3"):
        executor.truncate_states(4)
    with pytest.raises(package.Error, match="no state has a range called 'length'"):
        executor.truncate_states(1, "length")
    with pytest.raises(package.Error, match=r"0\.\.40"):
        executor.set_state("past.key", floats(1, 2, 41, 8))


def test_a_failed_run_leaves_the_states(executor):
    executor.run(feed(4))
    before = [executor.state(name) for name in ("past.key", "count")]
    with pytest.raises(package.Error, match="out of range"):
        executor.run(feed(3, extra=5))
    assert_all_match([executor.state(name) for name in ("past.key", "count")], before)


def test_a_full_cache_is_an_error_and_can_be_cut(executor):
    executor.run(feed(30))
    executor.run(feed(30))
    with pytest.raises(package.Error, match=r"the state 'past\.key' is full"):
        executor.run(feed(1))
    assert executor.state("past.key").shape == (1, 2, 60, 8)
    executor.truncate_states(40)
    executor.run(feed(1))


def test_the_commands_take_a_model_with_states(ingot, way):
    model = ingot.save(decoder(way))
    assert "--state 'present*=past*'" in ingot("inspect", model).stdout
    compiled = ingot.compile(model, *FLAGS, "--dim", "length=1..33")
    assert way in " ".join(ingot("inspect", compiled).stdout.split())
    ingot("verify", model, compiled)
    ingot("bench", compiled, "--runs", 50, *ingot.tensor_options("--input", feed(3)))
    _, cache, count = ingot.run(compiled, feed(3))
    assert (cache.shape, count.tolist()) == ((1, 2, 3, 8), [1, 1])


@pytest.mark.parametrize(
    ("state", "message"),
    [
        ({"present.*": "past.key"}, "one * on each side"),
        ({"absent": "count"}, "fits no output"),
        ({"present.*": "old.*"}, "'old.key', which is no input"),
        ({"y": "count"}, "cannot be the next 'count'"),
        ({"y": "past.key", "present.key": "past.key"}, "into two pairs"),
    ],
)
def test_bad_pairs_are_refused(tmp_path, state, message):
    with pytest.raises(package.Error) as caught:
        package.compile(decoder("copied"), tmp_path, dims={"past": 3, "length": 1}, state=state)
    assert message in str(caught.value)


MERGED = """
    merged (float[1, length, 8] x, float[1, past, 8] "past.key", bool[1] use_cache_branch)
        => (float[1, ?, 8] "present.key", float[1, ?, 8] y) {
      "present.key", y = If(use_cache_branch) <
        then_branch = later () => (float[1, ?, 8] all, float[1, ?, 8] a) {
          key = Neg(x)  all = Concat<axis = 1>("past.key", key)
          turned = Transpose<perm = [0, 2, 1]>(all)  scores = MatMul(x, turned)
          a = MatMul(scores, all)
        },
        else_branch = first () => (float[1, ?, 8] fresh, float[1, ?, 8] b) {
          fresh = Neg(x)  b = Mul(x, fresh)
        }>
    }"""


def test_a_merged_decoder_extends_its_cache_in_place(ingot):
    model = parse(MERGED)
    compiled = ingot.compile(
        model, "--state=present.*=past.*", "--dim=past=0..9", "--dim=length=1..4"
    )
    assert "extended in place" in " ".join(ingot("inspect", compiled).stdout.split())
    executor, session = package.load(compiled), reference_session(model)
    cache = floats(1, 0, 8)
    for seed, (length, goes_on) in enumerate(
        [(3, False), (1, True), (2, True), (2, False), (1, True)]
    ):
        given = {"x": floats(1, length, 8, seed=seed), "use_cache_branch": np.array([goes_on])}
        cache, y = session.run(None, given | {"past.key": cache})
        assert_all_match([*executor.run(given), executor.state("past.key")], [y, cache])
