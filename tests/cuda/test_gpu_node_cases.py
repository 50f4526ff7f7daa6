"""ONNX's node cases on the emulator: one of each main family, and with --full all of them."""

import onnx
import pytest
from cases import Refused, Runner
from gpu_support import needs_toolkit, use_stand_ins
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

CASES = [
    pytest.param(path, id=name, marks=[] if name in QUICK else pytest.mark.slow)
    for path in sorted((DATA / "node").iterdir())
    if f"node/{path.name}" not in REFUSED | INEXACT and not is_random(path.name)
    for name in [path.name.removeprefix("test_")]
]


@pytest.fixture(scope="module")
def emulator(tmp_path_factory):
    runner = Runner(tmp_path_factory.mktemp("gpu_cases"))
    yield runner
    runner.close()


def test_each_quick_case_exists():
    assert set(QUICK) <= {case.id for case in CASES}


@pytest.mark.parametrize("case", CASES)
def test_case(emulator, monkeypatch, case):
    use_stand_ins(monkeypatch)
    model = onnx.load(case / "model.onnx")
    data = case / "test_data_set_0"
    try:
        got = emulator.run(
            case / "model.onnx", files(data, "input"), bindable_positions(model), "cuda -arch=sm_86"
        )
    except Refused:
        assert not is_in_scope(model)
        pytest.skip("no target takes it")
    assert_close(got, [load(file) for file in files(data, "output")])
