"""Language and speech models, each compiled once."""

import numpy as np
import pytest

import ingot as package
from bench.decoding import Decoder
from harness import assert_all_match, assert_matches, exported, reference_session

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("name", ["smollm2", "whisper-tiny-decoder", "t5-small-decoder"])
def test_greedy_tokens_are_onnx_runtimes(name, tmp_path):
    for step in Decoder(exported(name)[0], tmp_path, 1).steps(12):
        assert_matches(*step.logits)
        assert step.agrees


@pytest.mark.parametrize("name", ["smollm2-int4", "smollm2-genai"])
def test_four_bits_stay_small_and_as_close_to_the_float_model(name, tmp_path):
    model, _ = exported(name)
    ours, theirs = next(Decoder(model, tmp_path / "int4", 1).steps(1)).logits
    _, exact = next(Decoder(exported("smollm2")[0], tmp_path / "float", 1).steps(1)).logits
    # Both are about equally far off, since the weights' error outweighs any other.
    assert np.linalg.norm(ours - exact) < 1.01 * np.linalg.norm(theirs - exact)
    assert (tmp_path / "int4" / "deploy_param.params").stat().st_size < 1.2 * model.stat().st_size


def test_piper_speaks_texts_of_any_length(tmp_path):
    model, feed = exported("piper")
    dims = {"batch_size": 1, "phonemes": package.Range(1, 512)}
    executor = package.load(package.compile(model, tmp_path, dims=dims, max_size=2048))
    for length in (37, 1, 8):
        cut = feed | {"input": feed["input"][:, :length], "input_lengths": np.array([length])}
        assert_all_match(executor.run(cut), reference_session(model).run(None, cut))


def test_a_reranker_from_onnx_runtimes_optimiser(tmp_path):
    model, feed = exported("reranker-optimised")
    shapes = {name: array.shape for name, array in feed.items()}
    executor = package.load(package.compile(model, tmp_path, input_shapes=shapes))
    assert_all_match(executor.run(feed), reference_session(model).run(None, feed))


def test_quantized_kokoro_speaks_for_as_long(tmp_path):
    """Its waveform hangs on roundings: in ONNX Runtime it is twice as loud as the float model's."""
    model, feed = exported("kokoro-quantized")
    shapes = {name: array.shape for name, array in feed.items()}
    executor = package.load(package.compile(model, tmp_path, input_shapes=shapes, max_size=256))
    (got,), (want,) = executor.run(feed), reference_session(model).run(None, feed)
    assert got.size == pytest.approx(want.size, rel=0.05)
    assert np.isfinite(got).all() and got.any()
