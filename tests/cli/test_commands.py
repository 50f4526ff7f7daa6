"""compile, run, bench, verify, profile and inspect, as a user meets them."""

import io
import json
import resource
import struct
import subprocess

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper
from small_models import contents, model_of, negation, two_convolutions

from harness import BIN, assert_all_match, reference_session

COMMANDS = ["compile", "tune", "run", "bench", "verify", "profile", "inspect", "doctor"]


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_has_help_with_an_example(ingot, command):
    assert f"  {command} " in ingot("--help").stdout
    assert f"\n  ingot {command}" in ingot(command, "--help").stdout


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("", "Usage: ingot COMMAND"),
        ("compyle", "there is no command 'compyle'"),
        ("compile", "MODEL is missing"),
        ("compile m.onnx", "--output is required"),
        ("compile m.onnx -o a -o b", "more than once"),
        ("compile m.onnx extra -o a", "unexpected argument 'extra'"),
        ("compile m.onnx -o a --thread 2", "unrecognised option"),
        ("compile m.onnx -o a --threads 0", "from 1 to 4096"),
        ("compile m.onnx -o a --input-shape 1x3", "lacks a name"),
        ("compile m.onnx -o a --input-shape x=1x-3", "'-3' is not a whole number"),
        ("compile m.onnx -o a --max-weight-growth 0.5", "1 or more"),
        ("tune m.onnx", "--database is required"),
        ("tune m.onnx --database d --time soon", "such as 90s"),
        ("tune m.onnx --database d --time 99999999999999999999h", "such as 90s"),
        ("compile m.onnx -o a --input-shape x=1,,3", "'' is not a whole number"),
        ("bench out --runs many", "not 'many'"),
    ],
)
def test_a_malformed_command_line_has_status_2(ingot, words, message):
    result = ingot(*words.split(), status=2)
    assert message in result.stderr
    assert result.stdout == ""


def test_the_whole_way_of_a_model(ingot):
    model = ingot.save(two_convolutions())
    folder = ingot.folder / "dossier à créer" / "出力"
    ingot("compile", model, "-o", folder, "--emit", "graph,loops", "--emit", "llvm,asm")
    assert len(contents(folder)) == 7
    three = contents(ingot.compile(model))
    assert three.items() <= contents(folder).items(), "the same input gives the same bytes"

    x = np.random.default_rng(1).normal(size=(1, 16, 24, 24)).astype(np.float32)
    want = reference_session(model).run(None, {"x": x})
    assert_all_match(ingot.run(folder, {"x": x}, "--threads", 3), want)
    assert "matches" in ingot("verify", model, folder).stdout

    bench = json.loads(ingot("bench", folder, "--runs", 4, "--threads", 1, "--json").stdout)
    assert (bench["runs"], bench["threads"]) == (4, 1)
    assert 0 < bench["min_ms"] <= bench["median_ms"] <= bench["p99_ms"]
    assert bench["load_ms"] > 0

    kernels = json.loads(ingot("profile", folder, "--runs", 3, "--json").stdout)["kernels"]
    assert sum(kernel["share"] for kernel in kernels) == pytest.approx(1, abs=1e-4)
    assert "first (Conv)" in {node for kernel in kernels for node in kernel["nodes"]}
    assert "second (Conv)" in ingot("profile", folder, "--runs", 1, "--steps").stdout

    assert "x: float32[1x16x24x24]" in ingot("inspect", folder).stdout
    assert "Conv 2, Relu 1" in ingot("inspect", model).stdout


def test_verify_names_the_first_kernel_that_differs(ingot):
    compiled = ingot.compile(two_convolutions())
    result = ingot("verify", ingot.save(two_convolutions(1.01)), compiled, status=1)
    assert "DIFFERS y" in result.stdout
    assert "nodes: second (Conv)" in result.stdout
    other = ingot.save(negation([1, 16, 24, 24], "x"))
    assert "DIFFERS" in ingot("verify", other, compiled, status=1).stdout


def test_verify_sees_an_error_that_larger_values_would_hide(ingot):
    def detector(factor):
        nodes = [
            helper.make_node("Mul", ["x", "large"], ["boxes"]),
            helper.make_node("MatMul", ["x", "w"], ["scores"]),
            helper.make_node("Concat", ["boxes", "scores"], ["y"], axis=0),
        ]
        weights = {"large": np.float32(1e4), "w": np.full((8, 8), factor, np.float32)}
        return model_of(nodes, {"x": [4, 8]}, {"y": [8, 8]}, weights)

    result = ingot("verify", ingot.save(detector(1.01)), ingot.compile(detector(1)), status=1)
    assert "ok      y" in result.stdout
    assert "DIFFERS scores" in result.stdout


def test_limits_on_algorithms_reach_the_templates(ingot):
    def parameter_bytes(*options):
        return len(contents(ingot.compile(two_convolutions(), *options))["deploy_param.params"])

    direct = parameter_bytes("--no-fast-algorithms")
    assert parameter_bytes("--max-weight-growth", 1.2) == direct < parameter_bytes()


def test_several_shapes_share_a_library(ingot):
    model = ingot.save(negation(["batch", 3]))
    assert "--dim" in ingot("compile", model, "-o", "out", status=1).stderr
    assert "cannot be listed" in ingot("inspect", model).stderr
    assert "unknown" in ingot("inspect", model, "--target", "z80", status=1).stderr
    compiled = ingot.compile(model, "--dim", "batch=1, 4")
    assert contents(compiled) == contents(ingot.compile(model, "--input-shape", "x=1x3,4x3"))
    assert contents(compiled) == contents(
        ingot.compile(model, "--input-shape", "x=1,3", "--input-shape", "x=[4, 3]")
    )
    for batch in (4, 1):
        x = np.arange(3 * batch, dtype=np.float32).reshape(batch, 3)
        np.testing.assert_array_equal(ingot.run(compiled, {"x": x})[0], -x)
    wrong = ingot.tensor_options("--input", {"x": np.zeros((2, 3), np.float32)})
    assert "compiled for 1x3, 4x3" in ingot("run", compiled, *wrong, "-o", "o", status=1).stderr
    assert "Plan 1" in ingot("verify", model, compiled).stdout
    ingot("bench", compiled, "--plan", 1, "--runs", 1)
    assert "no plan 2" in ingot("bench", compiled, "--plan", 2, status=1).stderr


@pytest.mark.parametrize(
    ("shapes", "spellings"),
    [
        ([[2, 3]], ["2X3", "2*3", "2×3", "2 x 3", "2, 3", "2 3", "[2 3]", "(2, 3)", "{2,3}"]),
        ([[2, 3], [4, 5]], ["2x3, 4x5", "2x3 4x5", "[2,3],[4,5]", "[(2, 3), (4, 5)]"]),
        ([[7]], ["7", "(7,)"]),
        ([[]], ["", "()", "scalar"]),
    ],
)
def test_shapes_as_people_type_them(ingot, shapes, spellings):
    model = ingot.save(negation(None))
    for spelling in spellings:
        files = contents(ingot.compile(model, "--input-shape", f"x={spelling}"))
        plans = json.loads(files["deploy_graph.json"])["metadata"]["plans"]
        assert [plan["inputs"][0]["shape"] for plan in plans] == shapes, spelling


def test_verify_names_the_inputs_that_do_not_agree(ingot):
    model = model_of(
        [helper.make_node("Reshape", ["x", "to"], ["y"])],
        {"x": [6], "to": ["rank"]},
        {"y": None},
        dtype=TensorProto.INT64,
    )
    path = ingot.save(model)
    bind = ingot.tensor_options("--bind", {"to": np.array([2, 3])})
    compiled = ingot.compile(path, *bind)
    assert "repeat that here: --bind to=FILE" in ingot("verify", path, compiled, status=1).stderr
    bind += ingot.tensor_options("--bind", {"x": np.arange(6)})
    assert "leave out its --bind" in ingot("verify", path, compiled, *bind, status=1).stderr
    other = ingot.save(negation([6], "z"))
    assert (
        "lacks the compiled model's input 'x'" in ingot("verify", other, compiled, status=1).stderr
    )


def test_a_bound_input_is_a_constant(ingot):
    node = helper.make_node("Sub", ["x", "k=v"], ["y"])
    model = ingot.save(model_of([node], {"x": [2], "k=v": [2]}, {"y": [2]}))
    bind = ingot.tensor_options("--bind", {"k=v": np.array([1.0, 2.0])})
    compiled = ingot.compile(model, *bind)
    assert ingot.run(compiled, {"x": np.array([5, 5], np.float32)})[0].tolist() == [4, 3]
    ingot("verify", model, compiled, *bind)
    assert "--bind k=v=FILE" in ingot("verify", model, compiled, status=1).stderr


def npy_bytes(array, version=None):
    file = io.BytesIO()
    np.lib.format.write_array(file, array, version)
    return file.getvalue()


def test_tensor_files_in_every_ordinary_form(ingot):
    compiled = ingot.compile(negation([2, 3, 4]))
    x = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
    forms = {
        "v1.npy": npy_bytes(x, (1, 0)),
        "v2.npy": npy_bytes(x, (2, 0)),
        "v3.npy": npy_bytes(x, (3, 0)),
        "fortran.npy": npy_bytes(np.asfortranarray(x)),
        "big endian.npy": npy_bytes(x.astype(">f4")),
        "all=three.npy": npy_bytes(np.asfortranarray(x.astype(">f8"))),
        "tensor.pb": numpy_helper.from_array(x).SerializeToString(),
        "TENSOR.PB": numpy_helper.from_array(x).SerializeToString(),
    }
    for name, content in forms.items():
        (ingot.folder / name).write_bytes(content)
        result = ingot("run", compiled, "--input", name, "-o", "out")
        np.testing.assert_array_equal(np.load(ingot.folder / "out/output_0.npy"), -x, name)
        assert ("from float64 to float32" in result.stderr) == (name == "all=three.npy")


def test_bad_tensor_files_are_named(ingot):
    compiled = ingot.compile(negation([1, 3, 4, 5], dtype=TensorProto.INT8))
    good = npy_bytes(np.zeros((1, 3, 4, 5), np.int8))
    archive = io.BytesIO()
    np.savez(archive, x=np.zeros(1))
    too_deep = str({"descr": "|i1", "fortran_order": False, "shape": (1,) * 65}).encode()
    cases = [
        (b"", "is empty"),
        (b"1,2,3", "not an .npy file"),
        (archive.getvalue(), "perhaps an .npz"),
        (good[:30], "cut short in its header"),
        (good[:-1], "59 bytes of data"),
        (good.replace(b"shape", b"shope"), "damaged .npy header"),
        (good.replace(b"5), }" + b" " * 18, b"9" * 18 + b"), } "), "does not fit"),
        (good[:8] + struct.pack("<H", len(too_deep)) + too_deep + b"\0", "damaged .npy header"),
        (npy_bytes(np.zeros(2, np.complex64)), "type '<c8'"),
        (npy_bytes(np.zeros((1, 3, 4, 5), np.float32)), "must be int8, not float32"),
        (npy_bytes(np.full((1, 3, 4, 5), 200)), "cannot hold its value 200"),
        (npy_bytes(np.zeros((1, 4, 5, 3), np.int8)), "channels-last"),
    ]
    for content, message in cases:
        (ingot.folder / "x.npy").write_bytes(content)
        assert message in ingot("run", compiled, "--input", "x=x.npy", "-o", "o", status=1).stderr
    assert "--input x=FILE" in ingot("run", compiled, "-o", "o", status=1).stderr
    assert "it has 'x'" in ingot("run", compiled, "--input", "z=x.npy", "-o", "o", status=1).stderr
    assert not (ingot.folder / "o").exists()


def test_a_failed_compile_leaves_the_folder_as_it_was(ingot):
    compiled = ingot.compile(negation([2]))
    (compiled / "mine.txt").write_text("mine")
    before = contents(compiled)
    model = ingot.save(two_convolutions())
    (ingot.folder / "cut.onnx").write_bytes(model.read_bytes()[:5000])
    (ingot.folder / "page.onnx").write_text("<!DOCTYPE html>")
    for name in ["absent.onnx", "cut.onnx", "page.onnx"]:
        assert name in ingot("compile", name, "-o", compiled, status=1).stderr
    for option in ["--input-shape=x=1x3", "--target=llvm -mcpu=z80", "--emit=pdf", "--database=no"]:
        ingot("compile", model, "-o", compiled, option, status=1)

    result = subprocess.run(
        [BIN / "ingot", "compile", model, "-o", compiled],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)),
        capture_output=True,
        text=True,
    )
    assert result.returncode == 1
    assert "File too large" in result.stderr
    assert contents(compiled) == before


def test_names_from_a_model_stay_text(ingot):
    name = 'a"\\\x1b[2J\x9b;é'
    model = ingot.save(negation([2], name))
    compiled = ingot.compile(model)
    for words in [("inspect", model), ("inspect", compiled), ("profile", compiled, "--runs=1")]:
        shown = ingot(*words).stdout
        assert 'a"\\\\x1b[2J\\xc2\\x9b;é' in shown
    profile = json.loads(ingot("profile", compiled, "--runs=1", "--json").stdout)
    assert profile["kernels"][0]["nodes"] == [f"negate {name} (Neg)"]


def test_the_files_have_tvms_layout(ingot):
    files = contents(ingot.compile(two_convolutions()))
    graph = json.loads(files["deploy_graph.json"])
    assert list(graph)[-1] == "metadata"
    assert len(graph["node_row_ptr"]) == len(graph["nodes"]) + 1
    assert {len(values) for _, values in graph["attrs"].values()} == {graph["node_row_ptr"][-1]}
    for position, node in enumerate(graph["nodes"]):
        assert (node["op"] == "null") == (position in graph["arg_nodes"]) == (not node["inputs"])
        assert all(source < position for source, _, _ in node["inputs"])

    stream = io.BytesIO(files["deploy_param.params"])

    def read(layout):
        return struct.unpack("<" + layout, stream.read(struct.calcsize("<" + layout)))

    magic, _, count = read("3Q")
    names = [stream.read(*read("Q")).decode() for _ in range(count)]
    assert (magic, *read("Q")) == (0xF7E58D4F05049CB7, len(set(names)))
    places = {}
    for name in names:
        magic, _, device, _, rank, _, bits, lanes = read("2Q3i2BH")
        *shape, size = read(f"{rank + 1}q")
        assert (magic, device, lanes, 8 * size) == (0xDD5E40F096B4A13F, 1, 1, np.prod(shape) * bits)
        places[name] = (stream.tell(), len(stream.read(size)))
    assert stream.read() == b""
    assert graph["metadata"]["parameters"]
    for parameter in graph["metadata"]["parameters"]:
        assert places[parameter["name"]] == (parameter["offset"], parameter["bytes"])
        assert parameter["offset"] % 64 == 0


def test_inspect_shortens_long_metadata(ingot):
    model = negation([2])
    model.producer_name = "p" * 5000
    entries = {"labels": "é\n" * 3000, "k" * 5000: "short", "fits": "é" * 80}
    helper.set_model_props(model, entries)
    for path in (ingot.save(model), ingot.compile(model)):
        lines = ingot("inspect", path).stdout.splitlines()
        assert len(lines) < 25 and max(map(len, lines)) < 200
        assert f"Metadata    labels = {'é ' * 40}... (9.00 kB)" in lines
        assert f"Metadata    fits = {'é' * 80}" in lines


def test_verify_tries_the_whole_range_of_bytes_and_of_indices(ingot):
    def model(op, dtype, constant):
        node = helper.make_node(op, ["c", "x"], ["y"])
        result = model_of([node], {"x": [500]}, {"y": [500]}, {"c": constant}, dtype)
        result.graph.output[0].type.tensor_type.elem_type = result.graph.initializer[0].data_type
        return result

    table = np.arange(40, dtype=np.float32)
    for op, dtype, right, wrong in [
        ("Min", TensorProto.UINT8, np.uint8(255), np.uint8(127)),
        ("Gather", TensorProto.INT64, table, table.clip(0, 38)),
    ]:
        path = ingot.save(model(op, dtype, right))
        ingot("verify", path, ingot.compile(path))
        ingot("verify", path, ingot.compile(model(op, dtype, wrong)), status=1)
