"""Runs small models through case_runner, and builds them."""

import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
from onnx import helper, numpy_helper

from harness import BIN, assert_all_match, reference_session

BFLOAT16 = helper.tensor_dtype_to_np_dtype(onnx.TensorProto.BFLOAT16)


class Refused(Exception):
    """The compiler turned the model down."""


class Failed(Exception):
    """The run reported an error."""


class Runner:
    """One case_runner process, started again if a case kills it."""

    def __init__(self, folder, program=BIN / "case_runner"):
        self.folder = folder
        self.program = program
        self.process = None

    def close(self):
        if self.process:
            self.process.communicate()
            self.process = None

    def run(self, model, inputs=(), bound=(), engine="compiled", keep=None, ranges=None):
        """The outputs. Inputs are arrays or .pb files; those at positions `bound` are constants.

        `keep` is a new path for the folder of the case's files, which is otherwise deleted.
        `ranges` has the low, high, step and typical size of each of the model's named dimensions.
        """
        folder = Path(tempfile.mkdtemp(dir=self.folder))
        if isinstance(model, onnx.ModelProto):
            (folder / "model.onnx").write_bytes(model.SerializeToString())
            model = folder / "model.onnx"
        fields = [engine, model, folder]
        for position, value in enumerate(inputs):
            path = value if isinstance(value, Path) else folder / f"input_{position}.pb"
            if path is not value:
                onnx.save_tensor(numpy_helper.from_array(np.asarray(value)), path)
            fields.append(f"{'bind' if position in bound else 'feed'}={path}")
        fields += [" ".join(map(str, ["dim", name, *r])) for name, r in (ranges or {}).items()]
        try:
            status, *results = self._ask(fields)
            if status != "ok":
                raise {"refused": Refused, "failed": Failed}.get(status, AssertionError)(*results)
            return [_read(folder / f"{i}.bin", result) for i, result in enumerate(results)]
        finally:
            if keep:
                folder.rename(keep)
            else:
                shutil.rmtree(folder)

    def _ask(self, fields):
        if not self.process:
            pipe = subprocess.PIPE
            self.process = subprocess.Popen(
                [self.program], stdin=pipe, stdout=pipe, text=True, errors="replace"
            )
        print(*fields, sep="\t", file=self.process.stdin, flush=True)
        reply = self.process.stdout.readline()
        if not reply:
            status = self.process.wait()
            self.close()
            raise AssertionError(f"case_runner ended with status {status}")
        return reply.rstrip("\n").split("\t")

    def every_way(self, model, inputs):
        """The outputs as compiled, as interpreted, and with every input folded in."""
        yield self.run(model, inputs)
        yield self.run(model, inputs, engine="interpreter")
        yield self.run(model, inputs, bound=range(len(inputs)), engine="interpreter")

    def check(self, model, inputs, want=None):
        """Every way of running `model` gives `want`, by default ONNX Runtime's outputs."""
        want = reference(model, inputs) if want is None else want
        for got in self.every_way(model, inputs):
            assert_all_match(got, want)


def _read(path, description):
    name, shape = description.split(":")
    dtype = BFLOAT16 if name == "bfloat16" else name
    return np.fromfile(path, dtype).reshape([int(size) for size in re.findall(r"\d+", shape)])


def reference(model, inputs):
    session = reference_session(model)
    names = [declared.name for declared in session.get_inputs()]
    return session.run(None, dict(zip(names, map(np.asarray, inputs), strict=True)))


def parse(text, opset=18, imports=""):
    """A model from ONNX's text form, without its header."""
    header = f'<ir_version: 10, opset_import: ["" : {opset}{imports}]>\n'
    return onnx.parser.parse_model(header + text)


class Fixed:
    """An operand of single_node() that is an initializer."""

    def __init__(self, values, dtype=np.int64):
        self.array = values if isinstance(values, np.ndarray) else np.array(values, dtype)


def single_node(op, opset, /, *operands, outputs=1, **attributes):
    """A model of one node, and its inputs. An operand is an array, Fixed, or None.

    `outputs` is their number, or their names.
    """
    names = ["" if operand is None else f"x{i}" for i, operand in enumerate(operands)]
    declared, initializers, inputs = [], [], []
    for name, operand in zip(names, operands, strict=True):
        if isinstance(operand, Fixed):
            initializers.append(numpy_helper.from_array(operand.array, name))
        elif operand is not None:
            inputs.append(np.asarray(operand))
            element = helper.np_dtype_to_tensor_dtype(inputs[-1].dtype)
            declared.append(helper.make_tensor_value_info(name, element, inputs[-1].shape))
    outputs = [f"y{i}" for i in range(outputs)] if isinstance(outputs, int) else outputs
    results = [helper.make_empty_tensor_value_info(name) for name in outputs if name]
    node = helper.make_node(op, names, outputs, **attributes)
    graph = helper.make_graph([node], op, declared, results, initializers)
    opsets = [helper.make_opsetid("", opset)]
    if node.domain:
        opsets.append(helper.make_opsetid(node.domain, 1))
    return helper.make_model(graph, opset_imports=opsets, ir_version=10), inputs


def microsoft_node(op, *operands, **attributes):
    """As single_node(), for one of ONNX Runtime's own operators."""
    return single_node(op, 21, *operands, domain="com.microsoft", **attributes)


def integers(dtype, *shape, seed=0):
    """Over the whole range of an integer type of at most 16 bits."""
    limits = ml_dtypes.iinfo(dtype)
    dice = np.random.default_rng([seed, *shape])
    return dice.integers(limits.min, limits.max + 1, shape).astype(dtype)


def floats(*shape, seed=0, dtype=np.float32):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(dtype)
