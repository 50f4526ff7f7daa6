"""ONNX Runtime's own attention operators, against ONNX Runtime."""

import numpy as np
import pytest
from cases import Failed, Fixed, Refused, floats, microsoft_node, reference
from onnx import TensorProto, helper

import ingot as package
from harness import assert_all_match

BATCH, HEADS, SIZE = 2, 4, 16
WIDTH = HEADS * SIZE


def mask_of(form, queries, keys):
    dice = np.random.default_rng(keys)
    return {
        "ends": np.int32([keys, keys - 2]),
        "ends and starts": np.int32([keys, keys - 1, 1, 0]),
        "ends and offsets": np.int32([keys, keys - 2, 0, queries, 2 * queries, 0, keys, 2 * keys]),
        "keys": np.int32(np.arange(keys) < [[keys - 2], [keys]]),
        "scores": np.int32(dice.random((BATCH, queries, keys)) > 0.3) | np.eye(1, keys, dtype="i"),
    }.get(form)


@pytest.mark.parametrize(
    ("options", "attributes"),
    [
        ({}, {}),
        ({"time": 40, "mask": "keys"}, {}),
        ({"mask": "ends"}, {"scale": 0.1}),
        ({"mask": "ends and starts"}, {"mask_filter_value": -2.0}),
        ({"mask": "ends and offsets"}, {}),
        ({"mask": "scores", "bias": (1, HEADS)}, {"unidirectional": 1}),
        ({"bias": (BATCH, 1)}, {"qkv_hidden_sizes": [48, 48, 96]}),
        ({"past": 3, "mask": "keys"}, {"unidirectional": 1}),
        ({"past": 6, "time": 1}, {"unidirectional": 1}),
        ({"past": 0}, {"do_rotary": 0, "past_present_share_buffer": 0}),
    ],
    ids=str,
)
def test_attention(runner, options, attributes):
    time, past = options.get("time", 5), options.get("past")
    keys = time + (past or 0)
    operands = [
        floats(BATCH, time, 24),
        Fixed(floats(24, 3 * WIDTH) / 5),
        Fixed(floats(3 * WIDTH)),
        mask_of(options.get("mask"), time, keys),
        None if past is None else floats(2, BATCH, HEADS, past, SIZE),
        floats(*options["bias"], time, keys) if "bias" in options else None,
    ]
    outputs = 1 if past is None else 2
    runner.check(
        *microsoft_node("Attention", *operands, outputs=outputs, num_heads=HEADS, **attributes)
    )


def test_attention_without_a_bias(runner):
    operands = [floats(BATCH, 5, 24), Fixed(floats(24, 3 * WIDTH) / 5)]
    zeros = Fixed(np.zeros(3 * WIDTH, np.float32))
    want = reference(*microsoft_node("Attention", *operands, zeros, num_heads=HEADS))
    runner.check(*microsoft_node("Attention", *operands, num_heads=HEADS), want)


@pytest.mark.parametrize(
    ("options", "attributes"),
    [
        ({}, {}),
        ({"time": 40, "keys": 40, "mask": "keys"}, {"unidirectional": 1}),
        ({"projection bias": True, "value width": 24}, {"scale": 0.1}),
        ({"by heads": True, "projection bias": True}, {}),
        ({"mask": "ends"}, {"mask_filter_value": -2.0}),
        ({"mask": "ends and offsets"}, {}),
        ({"mask": "scores", "bias": (1, 1)}, {}),
        ({"keys": 5, "past": 3, "outputs": 3, "projection bias": True}, {"unidirectional": 1}),
        ({"time": 1, "keys": 1, "past": 6, "outputs": 3, "mask": "keys"}, {}),
        ({"keys": 5, "past": 2, "outputs": 4, "bias": (BATCH, HEADS)}, {}),
        ({"dtype": np.float16, "projection bias": True}, {}),
    ],
    ids=str,
)
def test_multi_head_attention(runner, options, attributes):
    time, new, past = options.get("time", 5), options.get("keys", 7), options.get("past", 0)
    value_width, dtype = options.get("value width", WIDTH), options.get("dtype", np.float32)
    shapes = [(BATCH, new, WIDTH), (BATCH, new, value_width)]
    if "by heads" in options:
        shapes = [(BATCH, HEADS, new, SIZE)] * 2
    operands = [
        floats(BATCH, time, WIDTH, dtype=dtype),
        *(floats(*shape, seed=seed + 1, dtype=dtype) for seed, shape in enumerate(shapes)),
        Fixed(floats(2 * WIDTH + value_width, dtype=dtype))
        if "projection bias" in options
        else None,
        mask_of(options.get("mask"), time, past + new),
        floats(*options["bias"], time, past + new) if "bias" in options else None,
        *(floats(BATCH, HEADS, past, SIZE, seed=seed) if past else None for seed in (1, 2)),
    ]
    attributes = attributes | {"outputs": options.get("outputs", 1), "num_heads": HEADS}
    model, inputs = microsoft_node("MultiHeadAttention", *operands, **attributes)
    for output in model.graph.output[3:]:
        output.type.CopyFrom(helper.make_tensor_type_proto(TensorProto.FLOAT, None))
    runner.check(model, inputs)


@pytest.mark.parametrize("packed", [2, 3])
def test_packed_inputs_mean_the_same(runner, packed):
    """ONNX Runtime has these forms only on a GPU."""
    apart = [floats(BATCH, 5, WIDTH, seed=seed) for seed in range(3)]
    together = np.stack([x.reshape(BATCH, 5, HEADS, SIZE) for x in apart[-packed:]], 3)
    bias = Fixed(floats(3 * WIDTH))
    want = reference(*microsoft_node("MultiHeadAttention", *apart, bias, num_heads=HEADS))
    operands = [*apart[:-packed], together, None, None][:3]
    runner.check(*microsoft_node("MultiHeadAttention", *operands, bias, num_heads=HEADS), want)


def rotary_tables(pairs, rows=64):
    angles = floats(rows, pairs) * 3
    return [Fixed(np.cos(angles)), Fixed(np.sin(angles))]


@pytest.mark.parametrize("shape", [(BATCH, 5, WIDTH), (BATCH, HEADS, 5, SIZE)])
@pytest.mark.parametrize("ids", [[3], [[4, 0, 9, 9, 1], [0, 1, 2, 3, 63]]], ids=["start", "each"])
@pytest.mark.parametrize(
    "attributes",
    [
        {},
        {"interleaved": 1, "num_heads": HEADS},
        {"rotary_embedding_dim": 6, "num_heads": HEADS},
        {"scale": 2.0, "is_packed_batching": 1},
    ],
    ids=str,
)
def test_rotary_embedding(runner, shape, ids, attributes):
    tables = rotary_tables(attributes.get("rotary_embedding_dim", SIZE) // 2)
    operands = [floats(*shape), np.array(ids), *tables]
    runner.check(*microsoft_node("RotaryEmbedding", *operands, **attributes))


SHARED = 2
INPUTS = """query key value past_key past_value seqlens_k total cos sin position_ids bias head_sink
k_scale v_scale q_norm k_norm query_seqlens""".split()  # noqa: SIM905


def grouped(time, room, totals, outputs=3, **changes):
    """A GroupQueryAttention on `time` new tokens, with a cache of `room`. `totals` are the samples'
    lengths after it. `changes` are inputs and attributes."""
    batch = len(totals)
    cache = (batch, SHARED, room or 0, SIZE)
    inputs = {
        "query": floats(batch, time, WIDTH),
        "key": floats(batch, time, SHARED * SIZE, seed=1),
        "value": floats(batch, time, SHARED * SIZE, seed=2),
        "past_key": None if room is None else floats(*cache, seed=3),
        "past_value": None if room is None else floats(*cache, seed=4),
        "seqlens_k": np.int32(totals) - 1,
        "total": Fixed(max(totals), np.int32),
    }
    if changes.get("do_rotary"):
        inputs["cos"], inputs["sin"] = rotary_tables(changes.pop("pairs", SIZE // 2))
    operands = [changes.pop(name, inputs.get(name)) for name in INPUTS]
    while operands[-1] is None:
        operands.pop()
    heads = {"num_heads": HEADS, "kv_num_heads": SHARED}
    return microsoft_node("GroupQueryAttention", *operands, outputs=outputs, **heads, **changes)


def test_grouped_cache_as_a_state_grows_in_place(ingot):
    model, _ = grouped(2, 3, [5], total=np.int32(5))
    ports = [port.name for port in model.graph.input]
    for port, axis, name in [
        (0, 1, "new"),
        (1, 1, "new"),
        (2, 1, "new"),
        (3, 2, "old"),
        (4, 2, "old"),
    ]:
        model.graph.input[port].type.tensor_type.shape.dim[axis].dim_param = name
    states = ["--state", f"y1={ports[3]}", "--state", f"y2={ports[4]}"]
    compiled = ingot.compile(model, "--dim", "new=1..9", "--dim", "old=0..20", *states)
    assert "extended in place" in ingot("inspect", compiled).stdout
    executor, cache, seen = package.load(compiled), [floats(1, SHARED, 0, SIZE)] * 2, 0
    for new in (7, 1, 1):
        _, inputs = grouped(new, seen, [seen + new], total=np.int32(seen + new))
        y, *cache = reference(model, inputs[:3] + cache + inputs[-2:])
        assert_all_match(executor.run(inputs[:3] + inputs[-2:]), [y])
        assert_all_match([executor.state(name) for name in ports[3:5]], cache)
        seen += new
    with pytest.raises(package.Error, match="takes no padding"):
        executor.run([*inputs[:3], np.int32([3]), inputs[-1]])


STEPS = {
    "prompt": (5, None, [5, 5]),
    "long prompt": (40, 0, [40]),
    "padded prompt": (5, 0, [3, 5]),
    "token": (1, 6, [7, 7]),
    "ragged token": (1, 6, [3, 7]),
    "chunk": (3, 4, [7]),
    "token in a larger cache": (1, 12, [4, 9]),
}


@pytest.mark.parametrize("step", STEPS)
@pytest.mark.parametrize("attributes", [{}, {"do_rotary": 1, "local_window_size": 3}], ids=str)
def test_group_query_attention_steps(runner, step, attributes):
    runner.check(*grouped(*STEPS[step], **attributes))


@pytest.mark.parametrize("step", ["prompt", "chunk"])
@pytest.mark.parametrize(
    "feature",
    [
        "scale",
        "softcap",
        "not causal",
        "smooth",
        "head_sink",
        "interleaved",
        "position_ids",
        "unused tables",
        "packed",
        "bias",
        "total at run time",
        "scores",
        "weights",
    ],
)
def test_group_query_attention_features(runner, step, feature):
    time, _, totals = STEPS[step]
    batch, total = len(totals), max(totals)
    changes = {
        "scale": {"scale": 0.1},
        "softcap": {"softcap": 0.7},
        "not causal": {"causal": 0},
        "smooth": {"smooth_softmax": 1},
        "head_sink": {"head_sink": floats(HEADS) * 3},
        "interleaved": {"do_rotary": 1, "rotary_interleaved": 1},
        "position_ids": {
            "do_rotary": 1,
            "position_ids": np.arange(batch * time).reshape(batch, -1) * 3 + 2,
        },
        "unused tables": dict(zip(["cos", "sin"], rotary_tables(SIZE // 2), strict=True)),
        "packed": {
            "query": floats(batch, time, WIDTH + 2 * SHARED * SIZE),
            "key": None,
            "value": None,
        },
        "bias": {"bias": floats(batch, 1, time, total), "softcap": 2.0},
        "total at run time": {"total": np.int32(total)},
        "scores": {
            "qk_output": 1,
            "local_window_size": 3,
            "outputs": 4,
            "bias": floats(1, HEADS, time, total),
        },
        "weights": {"qk_output": 2, "outputs": 4},
    }[feature]
    runner.check(*grouped(*STEPS[step], **changes))


def test_group_query_attention_turns_part_of_a_head(runner):
    wide = {
        name: floats(*shape[:-1], 2 * shape[-1])
        for name, shape in [("query", (1, 5, WIDTH)), ("key", (1, 5, 32)), ("value", (1, 5, 32))]
    }
    runner.check(*grouped(5, None, [5], do_rotary=1, pairs=8, **wide))


def test_group_query_attention_on_padded_chunks(runner):
    valid = np.int32([1, 3])
    node = grouped(3, 12, [5, 9], do_rotary=1, query_seqlens=valid, total=Fixed(12, np.int32))
    want = reference(*node)
    for got in runner.every_way(*node):
        # The rows past a sample's own are unspecified.
        for sample, (rows, total) in enumerate([(1, 5), (3, 9)]):
            assert_all_match([got[0][sample, :rows]], [want[0][sample, :rows]])
            assert_all_match(*([x[sample, :, :total] for x in both[1:]] for both in (got, want)))


@pytest.mark.parametrize("epsilons", [{}, {"qk_norm_epsilon": 0.5, "k_norm_epsilon": 0.1}], ids=str)
def test_group_query_attention_normalises_heads(runner, epsilons):
    """ONNX Runtime does that only on a GPU, so it is given normalised inputs."""
    raw = {"query": floats(1, 3, WIDTH), "key": floats(1, 3, SHARED * SIZE, seed=1)}
    weights = {"q_norm": floats(SIZE), "k_norm": floats(SIZE, seed=1)}
    normalised = {}
    for (name, x), weight in zip(raw.items(), weights.values(), strict=True):
        epsilon = epsilons.get(f"{name[0]}_norm_epsilon", epsilons.get("qk_norm_epsilon", 1e-6))
        heads = x.reshape(1, 3, -1, SIZE)
        unit = heads / np.sqrt((heads**2).mean(-1, keepdims=True) + np.float32(epsilon))
        normalised[name] = (unit * weight).reshape(x.shape)
    want = reference(*grouped(*STEPS["chunk"], do_rotary=1, **normalised))
    runner.check(*grouped(*STEPS["chunk"], do_rotary=1, **raw, **weights, **epsilons), want)


def test_stale_rows_of_a_cache_are_never_read(runner):
    model, inputs = grouped(*STEPS["token in a larger cache"])
    want = reference(model, inputs)
    for cache in inputs[3:5]:
        cache[0, :, 3:] = cache[1, :, 8:] = np.nan
    runner.check(model, inputs, want)


@pytest.mark.parametrize("last", [-1, 7, 2**31 - 1])
def test_length_that_the_cache_cannot_hold_fails_the_run(runner, last):
    with pytest.raises(Failed, match="index"):
        runner.run(*grouped(1, 6, [7], seqlens_k=np.int32([last])))


@pytest.mark.parametrize(
    ("attributes", "remedy"),
    [({"sliding_window_cache": 1}, "full cache"), ({"k_quant_type": "PER_TENSOR"}, "float cache")],
)
def test_other_kinds_of_cache_are_refused(runner, attributes, remedy):
    with pytest.raises(Refused, match=remedy):
        runner.run(*grouped(*STEPS["token"], **attributes))
