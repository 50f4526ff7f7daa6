"""Checks that hold for all operators alike, made by varying ONNX's cases of a single node."""

import contextlib
import copy
import functools
import random
import re
import subprocess
from dataclasses import dataclass

import numpy as np
import onnx
import pytest
from cases import BFLOAT16, Failed, Fixed, Refused, reference, single_node
from onnx import defs, helper
from onnx_cases import (
    DATA,
    DECIDING_INPUTS,
    INEXACT,
    REFUSED,
    assert_close,
    files,
    is_in_scope,
    is_random,
    load,
)

from harness import BIN, ROOT, assert_all_match

MANUAL = (ROOT / "docs" / "operators.md").read_text()
OPSETS = {
    name: range(int(first), int(last) + 1)
    for name, first, last in re.findall(r"^\| (\w+) \| (\d+) to (\d+) \|", MANUAL, re.MULTILINE)
}
# ONNX has no such case for these. Each is tested in the file for its subject.
WITHOUT_SAMPLE = {
    "Bernoulli",
    "If",
    "Loop",
    "MaxRoiPool",
    "Multinomial",
    "Scan",
    "SimplifiedLayerNormalization",
} | {name for name in OPSETS if re.search("^Random|^Optional|^Sequence|(From|To)Sequence", name)}
OPERATORS = sorted(OPSETS.keys() - WITHOUT_SAMPLE)


@dataclass
class Sample:
    op: str
    opset: int
    operands: list
    attributes: dict
    outputs: list
    want: list

    def model(self, **more):
        attributes = self.attributes | more
        return single_node(self.op, self.opset, *self.operands, outputs=self.outputs, **attributes)

    def copy(self):
        return copy.deepcopy(self)


@functools.cache
def samples():
    found = {}
    for folder in sorted((DATA / "node").iterdir()):
        case = f"node/{folder.name}"
        if "expanded" in case or is_random(case) or case in REFUSED | INEXACT:
            continue
        model = onnx.load(folder / "model.onnx")
        node = model.graph.node[0]
        if len(model.graph.node) > 1 or not is_in_scope(model):
            continue
        data = folder / "test_data_set_0"
        names = [declared.name for declared in model.graph.input]
        arrays = dict(zip(names, map(load, files(data, "input")), strict=True))
        deciding = DECIDING_INPUTS.get(node.op_type, [])
        operands = [
            Fixed(arrays[name]) if name and i in deciding else arrays.get(name)
            for i, name in enumerate(node.input)
        ]
        attributes = {entry.name: helper.get_attribute_value(entry) for entry in node.attribute}
        want = [load(file) for file in files(data, "output")]
        sample = Sample(
            node.op_type,
            model.opset_import[0].version,
            operands,
            attributes,
            list(node.output),
            want,
        )
        found.setdefault(node.op_type, []).append(sample)
    return found


def is_array(operand):
    return isinstance(operand, np.ndarray)


def is_valid(model):
    """By ONNX's own inference of types and shapes, and its list of each version's attributes."""
    try:
        onnx.checker.check_model(onnx.shape_inference.infer_shapes(model, True, True))
    except onnx.checker.ValidationError as error:
        return "Field 'shape' of 'type' is required" in str(error)
    except onnx.shape_inference.InferenceError:
        return False
    return True


def test_manual_is_up_to_date():
    written = subprocess.check_output([BIN / "case_runner", "--manual"], text=True)
    assert written == MANUAL, "run: build/bin/case_runner --manual > docs/operators.md"


def versions_of(op):
    """Those that ONNX defines. ONNX Runtime takes a few operators in earlier opsets too."""
    return {defs.get_schema(op, opset).since_version for opset in OPSETS[op] if defs.has(op, opset)}


def test_only_operators_on_strings_and_encoded_images_are_missing():
    defined = {schema.name for schema in defs.get_all_schemas() if schema.domain == ""}
    missing = {"ImageDecoder", "RegexFullMatch", "StringConcat", "StringNormalizer", "StringSplit"}
    assert defined - OPSETS.keys() == missing


def in_opset(sample, opset):
    """`sample` with its inputs as attributes, where that version had them so."""
    old, new = defs.get_schema(sample.op, opset), defs.get_schema(sample.op, sample.opset)
    result = sample.copy()
    result.opset = opset
    if new.max_input > len(new.inputs):
        return result
    by_name = {
        {"K": "k", "constant_value": "value"}.get(formal.name, formal.name): operand
        for formal, operand in zip(new.inputs, result.operands, strict=False)
        if operand is not None
    }
    moved = by_name.keys() & old.attributes.keys()
    for name in moved:
        values = getattr(by_name[name], "array", by_name[name]).ravel().tolist()
        is_list = old.attributes[name].type.name.endswith("S")
        result.attributes[name] = values if is_list else values[0]
    if moved:
        result.operands = [operand for name, operand in by_name.items() if name not in moved]
    if sample.op == "Resize" and opset == 10:
        result.operands = result.operands[::2]
        if result.attributes["mode"] == b"cubic":
            result.attributes["mode"] = b"linear"
    if sample.op == "Resize" and opset == 11:
        empty = Fixed([], np.float32)
        result.operands = [empty if operand is None else operand for operand in result.operands]
    if sample.op == "GridSample" and opset < 20 and "mode" in result.attributes:
        result.attributes["mode"] = result.attributes["mode"].replace(b"linear", b"bilinear")
        result.attributes["mode"] = result.attributes["mode"].replace(b"cubic", b"bicubic")
    if sample.op == "RoiAlign" and opset < 16:
        del result.attributes["coordinate_transformation_mode"]
    if sample.op == "MeanVarianceNormalization":
        result.attributes["axes"] = [0, 2, 3]
    if sample.op == "DepthToSpace" and result.attributes["mode"] == b"DCR":
        del result.attributes["mode"]
    if sample.op == "Dropout" and opset < 10:
        result.want = [output.astype(np.float32) for output in sample.want]
    if sample.op == "OneHot" and opset < 11:
        result.operands[0] = sample.operands[0] % sample.operands[1].array.astype(
            sample.operands[0].dtype
        )
    if sample.op == "Split" and opset < 18:
        result.attributes.pop("num_outputs", None)
    return result


def needs_its_own_opset(sample):
    """Whether older versions lack what it uses, or have nothing to judge it by."""
    x = sample.operands[0] if sample.operands else None
    return (
        sample.attributes.get("reduction") == b"mean"
        and sample.op.startswith("Scatter")
        or sample.op == "Mod"
        and x.dtype.kind == "f"
        and not sample.attributes.get("fmod")
        or sample.op == "MeanVarianceNormalization"
        and x.ndim < 4
        # ONNX Runtime leaves the dilation out of this padding, against the specification.
        or sample.op == "AveragePool"
        and {"auto_pad", "dilations"} <= sample.attributes.keys()
        # The old meaning differs, and ONNX Runtime has no kernel to judge it by.
        or sample.op == "LogSoftmax"
        and x.dtype == np.float16
    )


@pytest.mark.parametrize("op", sorted(set(OPERATORS) - {"GroupNormalization"}))
def test_every_version(runner, op):
    """ONNX Runtime judges older versions. Where it has none, the result must not change."""
    for opset in sorted(versions_of(op)):
        checked = 0
        for sample in samples()[op]:
            is_own = defs.get_schema(op, sample.opset).since_version == opset
            if not is_own and needs_its_own_opset(sample):
                continue
            older = in_opset(sample, opset) if not needs_its_own_opset(sample) else sample
            try:
                model, inputs = older.model()
            except ValueError:  # An empty list cannot be an attribute.
                continue
            if opset > sample.opset and checked > 0 or not is_valid(model):
                continue
            want = older.want
            # ONNX Runtime lacks the inverse DFT of half a spectrum, and rounds a small loss to 0.
            if not is_own and op not in ("DFT", "SoftmaxCrossEntropyLoss"):
                with contextlib.suppress(Exception):
                    want = reference(model, inputs)
            assert_close(runner.run(model, inputs, engine="interpreter"), want)
            checked += 1
        assert checked > 0, f"no case fits opset {opset}"


@pytest.mark.parametrize("op", OPERATORS)
def test_unknown_attribute_is_refused(runner, op):
    with pytest.raises(Refused, match="the attribute 'novelty' is not supported"):
        runner.run(*samples()[op][0].model(novelty=1), engine="interpreter")


@pytest.mark.parametrize("op", OPERATORS)
def test_defaults_may_be_spelled_out(runner, op):
    for sample in samples()[op]:
        defaults = {
            name: helper.get_attribute_value(attribute.default_value)
            for name, attribute in defs.get_schema(op, sample.opset).attributes.items()
            if attribute.default_value.type and name not in sample.attributes
        }
        if defaults:
            assert_close(runner.run(*sample.model(**defaults), engine="interpreter"), sample.want)


def retyped(sample, dtype):
    """`sample` with every run-time float32 operand rounded to `dtype`."""
    result = sample.copy()
    result.operands = [
        operand.astype(dtype) if is_array(operand) and operand.dtype == np.float32 else operand
        for operand in sample.operands
    ]
    return result


@pytest.mark.parametrize("op", OPERATORS)
@pytest.mark.parametrize(
    "dtype", [np.float16, BFLOAT16, np.float64], ids=lambda t: np.dtype(t).name
)
@pytest.mark.parametrize(
    "engine", ["interpreter", pytest.param("compiled", marks=pytest.mark.slow)]
)
def test_other_float_types_agree_with_float32(runner, op, dtype, engine):
    for sample in samples()[op][:3]:
        other = retyped(sample, dtype)
        model, inputs = other.model()
        if op in ("BitCast", "QuantizeLinear") or not is_valid(model):
            continue
        wide = other.copy()
        for i, operand in enumerate(sample.operands):
            if is_array(operand):
                wide.operands[i] = other.operands[i].astype(operand.dtype)
        want = runner.run(*wide.model(), engine="interpreter")
        got = runner.run(model, inputs, engine=engine)
        inferred = onnx.shape_inference.infer_shapes(model).graph.output
        for actual, wanted, port in zip(got, want, inferred, strict=True):
            assert port.type.tensor_type.elem_type in (
                0,
                helper.np_dtype_to_tensor_dtype(actual.dtype),
            )
            coarser = min(actual.dtype, wanted.dtype, key=lambda t: t.itemsize)
            assert_all_match([actual.astype(coarser)], [wanted.astype(coarser)])


def with_data_dependent_rows(sample):
    """Each input's rows are picked by a Compress of its own, so their number depends on data."""
    model, inputs = sample.model()
    graph = model.graph
    model.opset_import[0].version = max(sample.opset, 9)
    for position, array in enumerate(list(inputs)):
        if array.ndim == 0 or (position > 0 and array.dtype.kind == "i" and array.ndim == 1):
            continue
        declared = graph.input[position]
        name = declared.name
        junk = np.full(
            (2, *array.shape[1:]), np.nan if array.dtype.kind == "f" else 99, array.dtype
        )
        inputs[position] = np.concatenate([junk, array])
        inputs.append(np.arange(len(array) + 2) >= 2)
        declared.name = f"{name}_all"
        declared.type.tensor_type.shape.dim[0].dim_value += 2
        graph.input.append(
            helper.make_tensor_value_info(f"{name}_kept", onnx.TensorProto.BOOL, None)
        )
        graph.node.insert(
            0, helper.make_node("Compress", [declared.name, f"{name}_kept"], [name], axis=0)
        )
    return model, inputs


@pytest.mark.parametrize("op", OPERATORS)
@pytest.mark.parametrize(
    ("engine", "count"),
    [("interpreter", 100), pytest.param("compiled", 4, marks=pytest.mark.slow)],
)
def test_sizes_that_depend_on_data_are_right_or_refused(runner, op, engine, count):
    for sample in samples()[op][:count]:
        try:
            got = runner.run(*with_data_dependent_rows(sample), engine=engine)
        except Refused as refusal:
            assert re.search("at compile time|depend on data", str(refusal))
            continue
        assert_close(got, sample.want)


def damage(sample, dice):
    numbers = [-(2**63), -(2**40), -9, -2, -1, 0, 1, 2, 3, 7, 2**40, 2**63 - 1]

    def damaged_list(values):
        values = list(values) or [0]
        values[dice.randrange(len(values))] = dice.choice(numbers)
        return dice.choice([values, values, values[1:] or [0], [*values, 1]])

    schema = defs.get_schema(sample.op, sample.opset)
    names = [name for name, entry in sorted(schema.attributes.items()) if "INT" in entry.type.name]
    if names and (dice.random() < 0.4 or not sample.operands):
        name = dice.choice(names)
        is_list = schema.attributes[name].type.name == "INTS"
        old = sample.attributes.get(name, [1, 1])
        sample.attributes[name] = damaged_list(old) if is_list else dice.choice(numbers)
    elif sample.operands:
        position = dice.randrange(len(sample.operands))
        operand = sample.operands[position]
        array = np.zeros(1, np.float32) if operand is None else getattr(operand, "array", operand)
        shape = list(array.shape) or [1]
        shape[dice.randrange(len(shape))] = dice.choice([0, 0, 1, 2, 5])
        options = [
            np.resize(array, shape),
            np.resize(array, shape),
            np.resize(array, shape[1:]),
            array[np.newaxis],
            np.ones(array.shape, dice.choice([bool, np.uint8, np.int64, np.float16])),
        ]
        if array.dtype == np.int64:
            options += [np.array(damaged_list(array.ravel()), np.int64)] * 2
            options += [np.full_like(array, dice.choice(numbers))] * 2
        new = dice.choice(options)
        sample.operands[position] = dice.choice(
            [Fixed(new)] * 8 + [new] * 3 + [None]
            if isinstance(operand, Fixed)
            else [new] * 8 + [Fixed(new)] * 3 + [None]
        )


@pytest.mark.parametrize("op", OPERATORS)
def test_invalid_nodes_are_never_our_bug(runner, op):
    dice = random.Random(op)
    for _ in range(20):
        sample = dice.choice(samples()[op]).copy()
        for _ in range(dice.choice([1, 1, 2])):
            damage(sample, dice)
        model, inputs = sample.model()
        try:
            runner.run(model, inputs, engine="interpreter")
        except (Refused, Failed):
            continue
        except AssertionError as error:
            pytest.fail(f"{error}\n{onnx.printer.to_text(model)}")
