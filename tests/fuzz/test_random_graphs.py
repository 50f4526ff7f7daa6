"""A slice of `scripts/fuzz graphs`, and the hunt's own parts."""

import itertools
from contextlib import closing
from dataclasses import replace

import numpy as np
import onnx
import pytest
from cases import Runner
from random_graphs import planted
from random_graphs.builder import Builder
from random_graphs.generator import MOTIFS, generate
from random_graphs.hunt import Hunt
from random_graphs.ranges import RangeHunt

from harness import BIN, ROOT


@pytest.fixture
def hunt(tmp_path):
    with closing(Runner(tmp_path)) as runner:
        yield Hunt(runner)


@pytest.mark.parametrize(
    ("motifs", "first"), [("all", 0), ("all", 20), ("all", 40), ("numerics", 0), ("quantised", 0)]
)
def test_random_graphs_give_right_results(hunt, motifs, first):
    hunt.motifs = motifs
    reports = [hunt.check(seed, BIN.parent / "failures") for seed in range(first, first + 20)]
    assert not any(reports), "\n".join(filter(None, reports))


@pytest.mark.parametrize("first", [0, 20])
def test_random_graphs_with_ranges_give_right_results(hunt, first):
    hunt = RangeHunt(hunt.runner)
    reports = [hunt.check(seed, BIN.parent / "failures") for seed in range(first, first + 20)]
    assert not any(reports), "\n".join(filter(None, reports))
    assert hunt.seen["checks"]["ranged against interpreter"] > 20


def test_a_seed_gives_one_valid_model():
    for seed, motifs in itertools.product(range(10), MOTIFS):
        model = generate(seed, motifs).model()
        assert model == generate(seed, motifs).model()
        onnx.shape_inference.infer_shapes(model, check_type=True, strict_mode=True)


def test_a_wrong_value_is_found_and_shrunk_to_its_node(hunt, tmp_path):
    case = next(case for case in map(generate, range(50)) if len(case.nodes) > 8)
    (name,) = case.nodes[-1].output
    spoiled = np.array(case.values[name])
    spoiled.flat[-1] = 0 if spoiled.flat[-1] else 100
    case = replace(case, values=case.values | {name: spoiled})
    assert f"against reference: {name}" in hunt.check(0, tmp_path, case)
    assert list(onnx.load(tmp_path / "0" / "model.onnx").graph.node) == [case.nodes[-1]]


def test_a_plane_of_one_element_normalises_to_its_bias(hunt):
    g = Builder(0)
    x, scale, bias = (np.float32(values) for values in ([[[5.5566]]], [2.3], [0.4]))
    y = g.node("InstanceNormalization", g.input(x), g.constant(scale), g.constant(bias))
    assert y.data.item() == bias.item()
    assert hunt.fault_in(g.finish(), 1) is None


def test_a_row_of_close_elements_is_judged_by_the_exact_result(hunt):
    g = Builder(0)
    x = np.float32([[2.25, 2.25 + 2**-8]])
    y = g.node(
        "LayerNormalization", g.input(x), g.constant([1, 1], np.float32), axis=-1, epsilon=1e-6
    )
    np.testing.assert_allclose(y.data[0, 1], 2**-9 / np.sqrt(2**-18 + 1e-6), 1e-6)
    assert hunt.fault_in(g.finish(), 1) is None


def test_a_long_row_of_repeated_values_is_judged_by_the_exact_result(hunt):
    g = Builder(0)
    x = np.tile(np.float32([[0.1, 0.1, 2.3]]), 40_000)
    y = g.node("LayerNormalization", g.input(x), g.constant(np.ones_like(x[0])), axis=-1)
    np.testing.assert_allclose(y.data[0, 2], 2**0.5, 1e-5)
    assert hunt.fault_in(g.finish(), 1) is None


@pytest.mark.parametrize("fault", planted.FAULTS, ids=lambda fault: fault.file)
def test_a_planted_fault_still_has_its_line(fault):
    assert (ROOT / fault.file).read_text().count(fault.right) == 1, "rewrite it in planted.py"


@pytest.mark.slow
@pytest.mark.parametrize("fault", planted.FAULTS, ids=lambda fault: fault.file)
def test_a_planted_fault_is_caught(fault, tmp_path):
    assert planted.catch(fault, tmp_path)
