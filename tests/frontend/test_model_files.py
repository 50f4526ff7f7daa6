"""Files as exporters write them, and as people pass them by mistake."""

import contextlib
import gzip
import io
import subprocess
import zipfile

import numpy as np
import onnx
import pytest
from cases import Failed, Fixed, Refused, floats, parse, single_node
from onnx import TensorProto, helper, numpy_helper

from harness import BIN, assert_all_match

X = floats(3)
WEIGHTS = floats(3, seed=1)


def adding_model():
    return single_node("Add", 18, X, Fixed(WEIGHTS))[0]


def refusal(runner, model, inputs=(X,)):
    with pytest.raises(Refused) as caught:
        runner.run(model, inputs, engine="interpreter")
    return str(caught.value)


def zipped(name):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr(name, "content")
    return content.getvalue()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (adding_model().SerializeToString()[:40], "truncated"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", "git lfs pull"),
        (b"\n\n<!DOCTYPE html><html></html>", "web page"),
        (onnx.printer.to_text(adding_model()).encode(), "onnx.load('model.onnxtxt')"),
        (str(adding_model()).encode(), "onnx.load('model.textproto')"),
        (b'{\n  "ir_version": "10"}', "onnx.load('model.json')"),
        (gzip.compress(b"content", mtime=0), "gzip"),
        (zipped("model.onnx"), "zip archive"),
        (zipped("archive/data.pkl"), "torch.onnx.export"),
        (b"\x80\x02\x8a\x0al\xfc\x9cF\xf9 j\xa8P\x19.", "torch.onnx.export"),
        (b"\x1c\x00\x00\x00TFL3\x00\x00", "TFLite"),
        (b"Some notes.\n", "not an ONNX model"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_file_that_is_not_a_model(runner, tmp_path, content, cause):
    (tmp_path / "given.onnx").write_bytes(content)
    message = refusal(runner, tmp_path / "given.onnx")
    assert message.startswith(f"{tmp_path}/given.onnx: ")
    assert cause in message.removeprefix(str(tmp_path))


def test_path_that_is_not_a_file(runner, tmp_path):
    assert "No such file" in refusal(runner, tmp_path / "absent.onnx")
    assert "not a file" in refusal(runner, tmp_path)


@pytest.mark.parametrize(
    "command", ["compile -o out", "compile -o out --target portable", "inspect", "verify out"]
)
def test_model_from_a_pipe(ingot, command):
    name, *options = command.split()
    if name == "verify":
        ingot("compile", ingot.save(adding_model()), "-o", "out", "--target", "portable")
    result = subprocess.run(
        [BIN / "ingot", name, "/dev/stdin", *options],
        input=adding_model().SerializeToString(),
        cwd=ingot.folder,
        capture_output=True,
    )
    assert result.returncode == 0, result.stderr
    if name == "inspect":
        assert b"FLOP in all" in result.stdout
    else:
        assert_all_match(ingot.run(ingot.folder / "out", {"x0": X}), [X + WEIGHTS])


def test_initializer_given_twice(runner):
    model = adding_model()
    model.graph.initializer.append(helper.make_tensor("x1", TensorProto.FLOAT, [3], WEIGHTS))
    runner.check(model, [X], [X + WEIGHTS])
    model.graph.initializer[1].float_data[2] += 1
    assert "'x1' is defined twice, with different contents" in refusal(runner, model)


@pytest.mark.parametrize(
    ("domain", "op", "remedy"),
    [
        ("com.microsoft", "QAttention", "QuantFormat.QDQ"),
        ("com.microsoft", "MatMulBnb4", "QuantFormat.QDQ"),
        ("com.microsoft.nchwc", "Conv", "layout of one machine"),
        ("ai.onnx.ml", "TreeEnsembleRegressor", "no ai.onnx.ml operators"),
        ("", "StringSplit", "no strings"),
    ],
)
def test_advice_fits_the_operator(runner, domain, op, remedy):
    model, _ = single_node(op, 20, X, domain=domain)
    message = refusal(runner, model)
    assert remedy in message and "without ONNX Runtime's optimiser" not in message


def test_every_truncation_is_refused(runner, tmp_path):
    whole = adding_model().SerializeToString()
    for length in range(len(whole)):
        (tmp_path / "cut.onnx").write_bytes(whole[:length])
        refusal(runner, tmp_path / "cut.onnx")


def test_damaged_bytes_are_never_our_bug(runner, tmp_path):
    model = parse("""
        g (float[3] x) => (float[] y) <float[3] w = {1, 2, 3}, int64 n = {3}, bool go = {1}> {
          y = Loop(n, go, x) <body = b (int64 i, bool c, float[3] v) => (bool d, float[3] u) {
            d = Identity(c) t = Mul(v, w) u = Softmax<axis=0>(t)
          }>
        }""")
    whole = model.SerializeToString()
    for position, byte in enumerate(whole):
        for other in (0, byte ^ 1, byte ^ 8, byte ^ 128):
            (tmp_path / "m.onnx").write_bytes(
                whole[:position] + bytes([other]) + whole[position + 1 :]
            )
            with contextlib.suppress(Refused, Failed):
                runner.run(tmp_path / "m.onnx", [X], engine="interpreter")


@pytest.mark.parametrize(
    ("nodes", "cause"),
    [
        ("a = Add(x, b) b = Neg(a) y = Neg(b)", "cycle"),
        ("y = Add(x, y)", "cycle"),
        ("y = Add(x, nowhere)", "'nowhere' is used but never defined"),
        ("a = Neg(x)", "'y' is used but never defined"),
        ("y = Neg(x) y = Abs(x)", "'y' is defined twice"),
        ("x = Constant<value_float=1.0>() y = Neg(x)", "'x' is defined twice"),
        ("y = Neg(x, x)", "one more than the operator takes"),
        ("y = Add(x)", "input 1 must be a tensor, but is missing"),
        ("y, z = Neg(x)", "has 2 outputs"),
        ("i = Cast<to=7>(x) y = Add(x, i)", "is int64, but must be float32"),
        ("y = Cast<to=7>(x)", "declared as float32, but the graph computes int64"),
        ('y = Elu<alpha="big">(x)', "'alpha' must be a float"),
        (
            "s = Constant<value_ints=[4294967296, 4294967296]>() y = ConstantOfShape(s)",
            "past the limit",
        ),
        ("s = Constant<value_ints=[1,1,1,1,1,1,1,1,1,1,1,1,3]>() y = Reshape(x, s)", "limit is 12"),
    ],
)
def test_invalid_graph(runner, nodes, cause):
    assert cause in refusal(runner, parse(f"g (float[3] x) => (float[] y) {{ {nodes} }}"))


@pytest.mark.parametrize(
    ("dims", "cause"),
    [
        ([4], "holds 12 bytes"),
        ([-3], "negative"),
        ([2**62, 4], "past the limit"),
        ([0, 2**62], "past the limit"),
    ],
)
def test_tensor_whose_data_does_not_fit(runner, dims, cause):
    model = adding_model()
    model.graph.initializer[0].dims[:] = dims
    assert cause in refusal(runner, model)


@pytest.mark.parametrize(
    "name",
    [
        "BOOL",
        "INT8",
        "UINT16",
        "INT64",
        "UINT32",
        "UINT64",
        "FLOAT16",
        "BFLOAT16",
        "FLOAT",
        "DOUBLE",
    ],
)
def test_tensor_in_its_typed_field(runner, name):
    element = getattr(TensorProto, name)
    want = np.array([0, 1, -3 if name[0] in "IFD" else 3]).astype(
        helper.tensor_dtype_to_np_dtype(element)
    )
    tensor = helper.make_tensor("w", element, [3], want)
    assert not tensor.raw_data
    runner.check(*single_node("Constant", 18, value=tensor), [want])


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
def test_sparse_tensor(runner, indices):
    values = numpy_helper.from_array(np.array([7, 8], np.float32), "w")
    sparse = helper.make_sparse_tensor(values, numpy_helper.from_array(np.array(indices)), [2, 3])
    want = np.array([[0, 7, 0], [0, 0, 8]], np.float32)
    runner.check(*single_node("Constant", 18, sparse_value=sparse), [want])


def test_untidy_but_valid_model(runner):
    odd = 'a:0 "é/\n'
    nodes = [
        helper.make_node("Clip", ["sum", "", "top"], ["y"]),
        helper.make_node("Add", [odd, "w"], ["sum"], domain="ai.onnx"),
        helper.make_node("Constant", [], ["top"], value_float=0.5),
    ]

    def port(name, shape=(3,)):
        return helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)

    words = helper.make_tensor("unused", TensorProto.STRING, [1], [b"text"])
    graph = helper.make_graph(
        nodes,
        "g",
        [port("w"), port(odd, [-1])],
        [port("y", [99]), port(odd), port("w"), port("y")],
        [numpy_helper.from_array(WEIGHTS, "w"), words],
        value_info=[port("sum", [7, 7])],
    )
    opsets = [helper.make_opsetid(*entry) for entry in [("", 18), ("com.microsoft", 1), ("", 18)]]
    y = np.minimum(X + WEIGHTS, np.float32(0.5))
    runner.check(helper.make_model(graph, opset_imports=opsets), [X], [y, X, WEIGHTS, y])


def test_unsupported_operators_are_listed_together(runner):
    model = parse(
        """g (float[3] x) => (float[3] y) {
          a = com.microsoft.BiasSoftmax(x) b = com.microsoft.BiasSoftmax(a)
          c = Upsample(b, x) y = Imagined(c)
        }""",
        imports=', "com.microsoft" : 1',
    )
    model.graph.node[0].name = "\x1b[2J"
    message = refusal(runner, model)
    assert "BiasSoftmax (com.microsoft, opset 1): 2 nodes, such as node '\\x1b[2J'" in message
    assert "Imagined (ai.onnx, opset 18): 1 node" in message
    assert "Upsample is supported in opsets 7 to 9" in message
    assert "without ONNX Runtime's optimiser" in message
    assert "opset 29 or lower" in refusal(runner, single_node("Neg", 30, X)[0])


FUNCTION = '<domain: "local", opset_import: ["" : %d, "local" : 1]>\n'


def test_functions(runner):
    model = parse(
        """g (float[2,2,2] x) => (float[] a, float[] b, float[] c) {
          a = local.Outer<slope=0.5>(x) b = local.Outer(x) c = local.Inner(x)
        }"""
        + FUNCTION % 18
        + "Outer <slope: float = 0.25> (p) => (q) { q = local.Inner<by: float = @slope>(p) }"
        + FUNCTION % 11
        + "Inner <by> (p, low) => (q) { r = LeakyRelu<alpha: float = @by>(p)"
        + " s = Clip(r, low) q = Softmax(s) }",
        imports=', "local" : 1',
    )
    x = floats(2, 2, 2)
    # The inner function's opset makes Softmax span both trailing dimensions.
    powers = [np.exp(np.where(x < 0, x * np.float32(slope), x)) for slope in (0.5, 0.25, 0.01)]
    runner.check(model, [x], [p / p.sum((1, 2), keepdims=True) for p in powers])


def test_function_overloads(runner):
    text = "g (float[3] x) => (float[] a, float[] b) { a = local.F(x) b = local.F(x) }"
    text += "".join(FUNCTION % 18 + f"F (p) => (q) {{ q = {op}(p) }}" for op in ("Neg", "Abs"))
    model = parse(text, imports=', "local" : 1')
    model.graph.node[1].overload = model.functions[1].overload = "second"
    runner.check(model, [X], [-X, np.abs(X)])


def test_recursive_function(runner):
    text = "g (float[3] x) => (float[] y) { y = local.F(x) }" + FUNCTION % 18
    model = parse(text + "F (p) => (q) { q = local.F(p) }", imports=', "local" : 1')
    assert "nested past the limit" in refusal(runner, model)


def test_deep_chain_in_reverse_order(runner):
    model, _ = single_node("Identity", 18, np.arange(3))
    model.graph.node[0].input[0] = "v0"
    names = [f"v{i}" for i in range(10_000)] + ["x0"]
    model.graph.node.extend(
        helper.make_node("Add", [b, "x0"], [a]) for a, b in zip(names, names[1:], strict=False)
    )
    assert runner.run(model, [np.arange(3)], engine="interpreter")[0].tolist() == [
        0,
        10_001,
        20_002,
    ]


def save_with_external_data(path, **entries):
    model = adding_model()
    tensor = model.graph.initializer[0]
    tensor.ClearField("raw_data")
    tensor.data_location = TensorProto.EXTERNAL
    tensor.external_data.extend(
        onnx.StringStringEntryProto(key=k, value=str(v)) for k, v in entries.items()
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(model.SerializeToString())
    return path


@pytest.mark.parametrize("offset", [0, 3, 2**32 + 8])
def test_external_data(runner, tmp_path, offset):
    (tmp_path / "data").mkdir()
    with (tmp_path / "data" / "weights").open("wb") as file:
        file.seek(offset)
        file.write(WEIGHTS.tobytes())
    model = save_with_external_data(
        tmp_path / "m.onnx", location="data/weights", offset=offset, length=12
    )
    runner.check(model, [X], [X + WEIGHTS])


def test_external_data_in_a_cache_of_links(runner, tmp_path):
    save_with_external_data(tmp_path / "blobs" / "1a", location="m.data")
    (tmp_path / "blobs" / "2b").write_bytes(WEIGHTS.tobytes())
    (snapshot := tmp_path / "snapshots" / "main").mkdir(parents=True)
    (snapshot / "m.onnx").symlink_to("../../blobs/1a")
    (snapshot / "m.data").symlink_to("../../blobs/2b")
    runner.check(snapshot / "m.onnx", [X], [X + WEIGHTS])


@pytest.mark.parametrize(
    ("entries", "cause"),
    [
        ({"location": "absent"}, "'absent' is missing"),
        ({"location": "../beside"}, "outside the model's folder"),
        ({"location": "{folder}/beside"}, "outside the model's folder"),
        ({"location": "link"}, "outside the model's folder"),
        ({"location": "weights", "offset": 4}, "has only 12 bytes"),
        ({"location": "weights", "offset": 2**64 - 1}, "has only 12 bytes"),
        ({"location": "weights", "offset": "-1"}, "not a number"),
        ({"location": "weights", "length": 8}, "holds 8 bytes"),
    ],
)
def test_bad_external_data(runner, tmp_path, entries, cause):
    entries = entries | {"location": entries["location"].format(folder=tmp_path)}
    model = save_with_external_data(tmp_path / "model" / "m.onnx", **entries)
    (tmp_path / "beside").write_bytes(WEIGHTS.tobytes())
    (model.parent / "weights").write_bytes(WEIGHTS.tobytes())
    (model.parent / "link").symlink_to(tmp_path / "beside")
    assert cause in refusal(runner, model)
