"""Weights of 4 and 8 bits in blocks stay that small, and give the products of their floats."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from cases import Fixed, Runner, floats, integers, microsoft_node, parse, single_node
from onnx import helper

from harness import assert_all_match, assert_matches, reference_session

ROWS = {"rows": (1, 40, 1, 20)}


def with_ranged_rows(model):
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "rows"
    return model


def nbits(depth, width, bits=4, block=32, has_zeros=False):
    blocks = depth // block
    codes = integers(np.uint8, width, blocks, block * bits // 8)
    zeros = Fixed(integers(np.uint8, width, (blocks * bits + 7) // 8)) if has_zeros else None
    operands = floats(1, depth), Fixed(codes), Fixed(floats(width, blocks)), zeros
    return microsoft_node("MatMulNBits", *operands, K=depth, N=width, bits=bits, block_size=block)[
        0
    ]


@pytest.fixture
def runner(tmp_path):
    runner = Runner(tmp_path)
    yield runner
    runner.close()


@pytest.mark.parametrize("seed", range(12))
def test_matmul_nbits_under_random_schedules(runner, seed):
    dice = np.random.default_rng(seed)
    block = int(dice.choice([16, 32, 128]))
    depth, width = block * int(dice.integers(2, 6)), int(dice.integers(5, 150))
    model = with_ranged_rows(nbits(depth, width, (4, 4, 8)[seed % 3], block, seed % 2 == 1))
    session = reference_session(model)
    for rows in (1, 3, 4, 23):
        x = floats(rows, depth)
        got = runner.run(model, [x], engine=f"random {seed}", ranges=ROWS)
        assert_all_match(got, session.run(None, {"x0": x}))


@pytest.mark.parametrize("dtype", [ml_dtypes.int4, ml_dtypes.uint4, np.int8])
@pytest.mark.parametrize("rows", [1, 9])
def test_blocks_through_dequantize_linear(ingot, dtype, rows):
    codes, zeros, scales = integers(dtype, 512, 300), integers(dtype, 16, 300), floats(16, 300)
    operands = map(Fixed, (codes, scales, zeros))
    model, _ = single_node("DequantizeLinear", 21, *operands, outputs=["w"], axis=0, block_size=32)
    x = floats(rows, 512)
    model.graph.input.append(helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, x.shape))
    model.graph.node.append(helper.make_node("MatMul", ["x", "w"], ["y"]))
    model.graph.output[0].name = "y"
    compiled = ingot.compile(model, "--weights", "packed")
    weights = (codes.astype(float) - zeros.astype(float).repeat(32, 0)) * scales.repeat(32, 0)
    assert_matches(ingot.run(compiled, {"x": x})[0], (x @ weights).astype(np.float32))
    assert (compiled / "deploy_param.params").stat().st_size < 1.2 * model.ByteSize()


@pytest.mark.parametrize("weights", ["packed", "compact"])
def test_the_file_keeps_four_bits(ingot, weights):
    model = with_ranged_rows(nbits(1024, 256))
    compiled = ingot.compile(model, "--dim", "rows=1..64", "--weights", weights)
    assert (compiled / "deploy_param.params").stat().st_size < 1.05 * model.ByteSize()
    ingot("verify", ingot.save(model), compiled)


def at_level_four(model):
    model.graph.node[0].attribute.append(helper.make_attribute("accuracy_level", 4))
    return model


def with_bytes_in_blocks(x, block):
    """What accuracy level 4 makes of the data."""
    blocks = x.reshape(len(x), -1, block)
    scales = np.abs(blocks).max(-1, keepdims=True) / 127
    return (np.rint(blocks / scales) * scales).reshape(x.shape)


@pytest.mark.parametrize("seed", range(9))
def test_level_four_multiplies_bytes_under_random_schedules(runner, seed):
    dice = np.random.default_rng(seed)
    block = int(dice.choice([32, 64, 128]))
    depth, width = block * int(dice.integers(2, 6)), int(dice.integers(5, 150))
    model = with_ranged_rows(nbits(depth, width, (4, 4, 8)[seed % 3], block, seed % 2 == 1))
    exact = reference_session(model)
    at_level_four(model)
    for rows in (1, 3, 4, 23):
        x = floats(rows, depth)
        got = runner.run(model, [x], engine=f"random {seed}", ranges=ROWS)
        assert_all_match(got, exact.run(None, {"x0": with_bytes_in_blocks(x, block)}))


@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize("processor", ["x86-64", "x86-64-v3"])
def test_level_four_without_dot_instructions(ingot, processor, bits):
    model = with_ranged_rows(nbits(128, 40, bits, has_zeros=True))
    x = floats(5, 128)
    want = reference_session(model).run(None, {"x0": with_bytes_in_blocks(x, 32)})
    target = f"--target=llvm -mcpu={processor}"
    compiled = ingot.compile(at_level_four(model), "--dim=rows=1..8", target)
    assert_all_match(ingot.run(compiled, {"x0": x}), want)


@pytest.mark.parametrize("words", [600, 1021])
@pytest.mark.parametrize("weights", ["packed", "compact"])
def test_tied_embeddings_are_stored_once(ingot, words, weights):
    model = parse(f"""
        tied (int64[length] ids) => (float[length, {words}] logits) {{
          x = Gather(table, ids)  h = Softmax(x)
          turned = Transpose(table)  logits = MatMul(h, turned)
        }}""")
    table = floats(words, 96)
    model.graph.initializer.append(onnx.numpy_helper.from_array(table, "table"))
    compiled = ingot.compile(model, "--dim=length=1..9", "--weights", weights)
    feed = {"ids": np.array([0, words - 1, -2, 17, words - 16])}
    assert_all_match(ingot.run(compiled, feed), reference_session(model).run(None, feed))
    assert (compiled / "deploy_param.params").stat().st_size < 1.1 * table.nbytes
