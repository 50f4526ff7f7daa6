"""Which templates take the work of whole models. A lost match is still right, and only slow."""

import re
import subprocess
from collections import Counter

import numpy as np
import onnx
import onnx.parser
import pytest

from harness import BIN, exported

UNITS = {"": 1, "k": 1e3, "M": 1e6, "G": 1e9}


def work_by_template(ingot, model, *options):
    """The calls that each template gets, and its share of the arithmetic."""
    listing = ingot("inspect", model, *options).stdout
    calls, flop = Counter(), Counter()
    row = r"^ *\d+ +(\d+) +([\d.]+) ?([kMG]?)  \w.*?  +(\w+)"
    for count, amount, unit, template in re.findall(row, listing, re.MULTILINE):
        calls[template] += int(count)
        flop[template] += int(count) * float(amount) * UNITS[unit]
    return calls, {template: amount / flop.total() for template, amount in flop.items()}


# The ways in which exporters write attention between q, k and v, each [1, heads, tokens, depth].
ATTENTION = {
    "divided scores": """
        kt = Transpose<perm = [0, 1, 3, 2]>(k)  raw = MatMul(q, kt)  s = Div(raw, root)
        masked = Add(s, bias)  p = Softmax<axis = -1>(masked)  heads = MatMul(p, v)""",
    "scaled operands": """
        kt = Transpose<perm = [0, 1, 3, 2]>(k)  qs = Mul(q, scale)  ks = Mul(kt, scale)
        s = MatMul(qs, ks)  masked = Add(s, bias)  p = Softmax<axis = -1>(masked)
        heads = MatMul(p, v)""",
    "masked by Where": """
        kt = Transpose<perm = [0, 1, 3, 2]>(k)  raw = MatMul(q, kt)  s = Div(raw, root)
        keep = Cast<to = 9>(wide)  masked = Where(keep, s, lowest)
        p = Softmax<axis = -1>(masked)  same = Cast<to = 1>(p)  heads = MatMul(same, v)""",
    "with its NaNs replaced": """
        kt = Transpose<perm = [0, 1, 3, 2]>(k)  s = MatMul(q, kt)  masked = Add(s, bias)
        p = Softmax<axis = -1>(masked)  bad = IsNaN(p)  zero = Sub(one, one)
        good = Where(bad, zero, p)  heads = MatMul(good, v)""",
    "Einsum": """
        s = Einsum<equation = "bhqd,bhkd->bhqk">(q, k)  p = Softmax<axis = -1>(s)
        heads = Einsum<equation = "bhqk,bhkd->bhqd">(p, v)""",
    "one node": "heads = Attention<is_causal = 1>(q, k, v)",
}


def encoder_layer(attention):
    projections = "".join(
        f"{n}1 = MatMul(h, w{n})  {n}2 = Reshape({n}1, split)"
        f"  {n} = Transpose<perm = [0, 2, 1, 3]>({n}2)  "
        for n in "qkv"
    )
    model = onnx.parser.parse_model(f"""
        <ir_version: 11, opset_import: ["": 23]>
        layer (float[1, 64, 128] x, int64[1, 64] mask) => (float[1, 64, 128] y)
        <int64[4] split = {{1, 64, 4, 32}}, int64[3] merge = {{1, 64, 128}},
         int64[2] axes = {{1, 2}}, float one = {{1}}, float root = {{5.657}},
         float scale = {{0.42}}, float lowest = {{-3e38}}>
        {{
            wide = Unsqueeze(mask, axes)  ones = Cast<to = 1>(wide)  holes = Sub(one, ones)
            bias = Mul(holes, lowest)
            h = LayerNormalization(x, gain)
            {projections} {attention}
            tokens = Transpose<perm = [0, 2, 1, 3]>(heads)  merged = Reshape(tokens, merge)
            o = MatMul(merged, wo)  r = Add(x, o)
            up = MatMul(r, wu)  g = Gelu(up)  down = MatMul(g, wd)  y = Add(r, down)
        }}""")
    shapes = {f"w{n}": (128, 128) for n in "qkvo"} | {"wu": (128, 256), "wd": (256, 128)}
    random = np.random.default_rng(0)
    for name, shape in (shapes | {"gain": (128,)}).items():
        weight = random.standard_normal(shape, np.float32) / 10
        model.graph.initializer.append(onnx.numpy_helper.from_array(weight, name))
    return model


@pytest.mark.parametrize("spelling", ATTENTION)
def test_a_transformer_layer_keeps_its_kernels(ingot, spelling):
    calls, shares = work_by_template(ingot, ingot.save(encoder_layer(ATTENTION[spelling])))
    # Q, K and V are one contraction.
    assert (calls["attention"], calls["contraction"], calls["rows"]) == (1, 4, 1)
    assert shares.get("generic", 0) < 0.001


def assert_yolo11n_has_its_kernels(ingot, model):
    calls, shares = work_by_template(ingot, model)
    # Seven depthwise convolutions and three pools. Which are in chains depends on the cache.
    assert calls["attention"] == 1
    assert 8 <= calls["window"] <= 10
    assert calls["contraction"] + calls["window"] + 2 * calls["chain"] >= 90
    assert shares["generic"] < 0.001


def test_built_in_yolo_keeps_its_kernels(ingot, tmp_path):
    subprocess.run([BIN / "ingot-yolo11n", tmp_path / "m.onnx"], check=True, capture_output=True)
    assert_yolo11n_has_its_kernels(ingot, tmp_path / "m.onnx")


def test_ultralytics_yolo_keeps_its_kernels(ingot, shared):
    assert_yolo11n_has_its_kernels(ingot, shared / "models" / "yolo11n.onnx")


@pytest.mark.slow
@pytest.mark.parametrize(("name", "layers"), [("minilm", 6), ("minilm-published", 6), ("vit", 12)])
def test_an_exported_transformer_keeps_its_kernels(ingot, name, layers):
    model, feed = exported(name)
    shapes = [f"--input-shape={port}={list(array.shape)}" for port, array in feed.items()]
    calls, shares = work_by_template(ingot, model, *shapes)
    assert calls["attention"] == layers
    assert calls["contraction"] >= 4 * layers
    assert calls["rows"] >= 2 * layers
    assert shares.get("generic", 0) < 0.001
