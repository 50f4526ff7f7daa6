"""Attention's masks, against the specification's formula in float64."""

import numpy as np
import pytest
from cases import floats, single_node

from harness import assert_all_match


def attend(q, k, v, seen):
    """`seen` says which keys each query sees."""
    scores = q.astype(np.float64) @ np.nan_to_num(k).swapaxes(-1, -2) / np.sqrt(q.shape[-1])
    powers = np.where(seen, np.exp(scores), 0)
    return (powers / np.maximum(powers.sum(-1, keepdims=True), 1e-300) @ v).astype(np.float32)


# The larger sizes get the fused kernel.
SIZES = pytest.mark.parametrize(("queries", "keys"), [(1, 10), (5, 7), (40, 48)])


@SIZES
@pytest.mark.parametrize(
    "attributes",
    [
        {"is_causal": 1},
        {"is_causal": 1, "left_window_size": 2},
        {"left_window_size": 1, "right_window_size": 2},
        {"right_window_size": 0},
    ],
    ids=str,
)
def test_queries_are_the_last_valid_positions_of_a_static_cache(runner, queries, keys, attributes):
    q, k, v = floats(3, 2, queries, 16), floats(3, 2, keys, 16), floats(3, 2, keys, 16, seed=1)
    lengths = np.array([keys - 1, queries // 2, 0])
    valid = lengths.reshape(3, 1, 1, 1)
    ahead = np.arange(keys) - (np.arange(queries)[:, None] + valid - queries)
    seen = (np.arange(keys) < valid) & (ahead <= attributes.get("right_window_size", 0))
    seen &= -ahead <= attributes.get("left_window_size", keys)
    opset = 24 if attributes == {"is_causal": 1} else 25
    node = single_node("Attention", opset, q, k, v, None, None, None, lengths, **attributes)
    runner.check(*node, [attend(q, k, v, seen)])


@SIZES
@pytest.mark.parametrize("is_additive", [False, True])
def test_left_padding_gives_zeros_and_harms_no_other_row(runner, queries, keys, is_additive):
    q, k, v = floats(2, 2, queries, 16), floats(2, 2, keys, 16), floats(2, 2, keys, 16, seed=1)
    k[0, :, :3] = np.nan
    kept = np.arange(keys) >= np.array([3, 0]).reshape(2, 1, 1, 1)
    kept = np.broadcast_to(kept, (2, 1, queries, keys))
    mask = np.where(kept, 0, -np.inf).astype(np.float32) if is_additive else kept
    want = attend(q, k, v, kept & np.tri(queries, keys, dtype=bool))
    assert not want[0, :, :3].any()
    runner.check(*single_node("Attention", 23, q, k, v, mask, is_causal=1), [want])


def test_window_that_passes_the_last_key_gives_zeros(runner):
    q, k, v = floats(1, 1, 6, 4), floats(1, 1, 3, 4), floats(1, 1, 3, 4, seed=1)
    seen = np.arange(3) >= np.arange(6)[:, None] - 1
    runner.check(
        *single_node("Attention", 25, q, k, v, left_window_size=1), [attend(q, k, v, seen)]
    )


@SIZES
def test_a_row_that_sees_nothing_still_multiplies_the_values_by_zero(runner, queries, keys):
    q, k, v = floats(1, 2, queries, 16), floats(1, 2, keys, 16), floats(1, 2, keys, 16, seed=1)
    v[0, 0, 3, 5] = np.nan
    seen = np.tri(queries, keys, -1, dtype=bool)
    runner.check(*single_node("Attention", 23, q, k, v, seen), [attend(q, k, v, seen)])


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("late_value", [1, np.nan])
def test_blocks_of_keys_that_a_causal_mask_hides(runner, seed, late_value):
    """They are skipped, unless a NaN in them must show in every row."""
    q, k, v = (floats(1, 2, 600, 16, seed=part) for part in range(3))
    v[0, 1, 590, 3] = late_value
    model, inputs = single_node("Attention", 23, q, k, v, is_causal=1)
    got = runner.run(model, inputs, engine=f"random {seed}" if seed else "compiled")
    assert_all_match(got, [attend(q, k, v, np.tri(600, dtype=bool))])
