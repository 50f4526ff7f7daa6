"""Pack, Unpack and DequantizePacked, against ONNX's reference evaluator."""

import numpy as np
import pytest
from cases import Fixed, Refused, single_node
from onnx import TensorProto
from onnx.reference import ReferenceEvaluator


def evaluated(model, inputs):
    with np.errstate(all="ignore"):
        return ReferenceEvaluator(model).run(None, {"x0": inputs[0]})


@pytest.mark.parametrize("word", [TensorProto.UINT8, TensorProto.UINT32])
@pytest.mark.parametrize(
    "coding",
    [{"bits": bits} for bits in (1, 3, 8)]
    + [{"radix": radix, "group_size": size} for radix, size in [(3, 5), (3, 39), (255, 7)]],
    ids=str,
)
def test_pack_and_unpack(runner, word, coding):
    radix = coding.get("radix") or 2 ** coding["bits"]
    codes = np.random.default_rng(radix).integers(0, radix, (83, 2), np.uint8)
    packing = single_node("Pack", 29, codes, axis=0, output_type=word, **coding)
    (words,) = evaluated(*packing)
    runner.check(*packing, [words])
    runner.check(*single_node("Unpack", 29, words, Fixed(83), axis=0, **coding), [codes])


# The elements and the bytes of a block.
FORMATS = {
    "q1_0": (128, 18), "q2_0": (64, 18), "q4_0": (32, 18), "q4_1": (32, 20), "q5_0": (32, 22),
    "q5_1": (32, 24), "q8_0": (32, 34), "q8_1": (32, 36), "q2_k": (256, 84), "q3_k": (256, 110),
    "q4_k": (256, 144), "q5_k": (256, 176), "q6_k": (256, 210), "q8_k": (256, 292),
    "iq4_nl": (32, 18), "iq4_xs": (256, 136), "tq1_0": (256, 54), "tq2_0": (256, 66),
    "mxfp4": (32, 17), "nvfp4": (64, 36),
}  # fmt: skip


@pytest.mark.parametrize("name", FORMATS)
def test_gguf_format(runner, name):
    elements, size = FORMATS[name]
    blocks = np.random.default_rng(size).integers(0, 256, (64, size), np.uint8)
    # These make zeros, subnormal numbers and NaN of the scales.
    blocks[:4] = np.uint8([0, 1, 127, 255])[:, None]
    shape = [32, 2 * elements]
    node = single_node("DequantizePacked", 29, blocks.ravel(), format=f"gguf:{name}", shape=shape)
    (want,) = evaluated(*node)
    compiled, *interpreted = runner.every_way(*node)
    for (got,) in interpreted:
        np.testing.assert_array_equal(got, want)
    # A kernel may fuse the last product with its sum.
    np.testing.assert_allclose(compiled[0], want, rtol=1e-4)


def test_format_with_a_codebook_is_refused(runner):
    node = single_node(
        "DequantizePacked", 29, np.zeros(66, np.uint8), format="gguf:iq2_xxs", shape=[256]
    )
    with pytest.raises(Refused, match="not supported. Quantise the weights to one of: gguf:"):
        runner.run(*node)
