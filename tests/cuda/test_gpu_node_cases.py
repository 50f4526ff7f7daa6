"""ONNX's node cases on the emulator: one of each main family, and with --full all of them."""

import re

import numpy as np
import onnx
import pytest
from cases import Failed, Refused, Runner
from gpu_support import needs_toolkit, use_stand_ins
from onnx.reference import ReferenceEvaluator
from onnx_cases import (
    DATA,
    INEXACT,
    REFUSED,
    assert_close,
    bindable_positions,
    files,
    is_in_scope,
    is_random,
    load,
)

pytestmark = needs_toolkit

QUICK = """add_bcast argmax_keepdims_random attention_4d_causal averagepool_2d_pads
batchnorm_example cast_FLOAT_to_FLOAT16 concat_3d_axis_1 conv_with_strides_padding
convtranspose_pads cumsum_2d_axis_1 einsum_batch_matmul gather_1 gelu_default_1 gemm_all_attributes
gridsample_bilinear gru_defaults if instancenorm_example layer_normalization_4d_axis1 loop11
lstm_defaults matmul_4d matmulinteger maxpool_2d_pads mod_mixed_sign_int8
nonmaxsuppression_two_classes nonzero_example pow qlinearconv reduce_mean_keepdims_random
reflect_pad resize_upsample_scales_linear scan9_sum scatternd_add slice_neg_steps softmax_axis_1
top_k transpose_default unique_sorted_without_axis where_example""".split()  # noqa: SIM905

SHARDS = 8


@pytest.fixture
def emulator(tmp_path, monkeypatch):
    use_stand_ins(monkeypatch)
    runner = Runner(tmp_path)
    yield runner
    runner.close()


def check(case, got):
    data = case / "test_data_set_0"
    inputs, stored = ([load(file) for file in files(data, kind)] for kind in ("input", "output"))
    if re.search("logsoftmax.*float16.*expanded", case.name):
        # Written out, it rounds after each operator. The stored outputs are the whole function's.
        evaluator = ReferenceEvaluator(str(case / "model.onnx"))
        stored = evaluator.run(None, dict(zip(evaluator.input_names, inputs, strict=True)))
    if case.name == "test_attention_4d_causal_fp16_expanded":
        # The fused kernel leaves out roundings that the stored output has, so float64 decides.
        q, k, v = (array.astype(float) for array in inputs)
        powers = np.exp(q @ k.swapaxes(2, 3) / np.sqrt(q.shape[3])) * np.tri(q.shape[2], k.shape[2])
        exact = powers / powers.sum(3, keepdims=True) @ v
        assert np.linalg.norm(got[0] - exact) <= np.linalg.norm(stored[0] - exact)
    else:
        assert_close(got, stored)


def assert_cases_pass(emulator, cases):
    problems = {}
    for case in cases:
        path, data = case / "model.onnx", case / "test_data_set_0"
        bound = bindable_positions(onnx.load(path))
        try:
            got = emulator.run(path, files(data, "input"), bound, "cuda -arch=sm_86")
            check(case, got)
        except (AssertionError, Failed, Refused) as problem:
            problems[case.name] = str(problem)
    assert problems == {}


def test_main_families(emulator):
    assert_cases_pass(emulator, [DATA / "node" / f"test_{name}" for name in QUICK])


@pytest.mark.slow
@pytest.mark.parametrize("shard", range(SHARDS))
def test_all_that_a_cpu_takes(emulator, shard):
    cases = [
        case
        for case in sorted((DATA / "node").iterdir())[shard::SHARDS]
        if f"node/{case.name}" not in REFUSED | INEXACT
        and not is_random(case.name)
        and is_in_scope(onnx.load(case / "model.onnx"))
    ]
    assert len(cases) > 1000 / SHARDS
    assert_cases_pass(emulator, cases)
