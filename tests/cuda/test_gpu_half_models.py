"""A GPU keeps the intermediate values of a float16 model in float16."""

import numpy as np
from cases import parse
from gpu_support import needs_toolkit, use_stand_ins

pytestmark = needs_toolkit


def test_each_operator_rounds_and_verify_agrees(ingot, monkeypatch):
    use_stand_ins(monkeypatch)
    text = "g (float16[8] x, float16[8] big) => (float16[8] y) { a = Add(x, big) y = Sub(a, big) }"
    path = ingot.save(parse(text))
    compiled = ingot.compile(path, "--target", "cuda -arch=sm_86")
    inputs = {"x": np.ones(8, np.float16), "big": np.full(8, 8192, np.float16)}
    assert ingot.run(compiled, inputs)[0].tolist() == [0] * 8
    ingot("verify", path, compiled, *ingot.tensor_options("--input", inputs))
