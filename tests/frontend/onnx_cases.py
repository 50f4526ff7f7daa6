"""ONNX's own backend test cases, from the installed package."""

import fcntl
import shutil
import warnings
from pathlib import Path

import numpy as np
import onnx
from cases import BFLOAT16
from onnx import TensorProto, numpy_helper


def write_node_case(case, folder):
    """In the layout of the cases that the package stores."""
    data = folder / "test_data_set_0"
    data.mkdir(parents=True)
    onnx.save(case.model, folder / "model.onnx")
    ((inputs, outputs),) = case.data_sets
    for stem, values in [("input", inputs), ("output", outputs)]:
        for position, value in enumerate(values):
            # Sequences and optionals are left out: a model that takes one is refused unread.
            if isinstance(value, np.ndarray | np.generic):
                value = numpy_helper.from_array(np.asarray(value))
            if isinstance(value, TensorProto):
                onnx.save_tensor(value, data / f"{stem}_{position}.pb")


def folder_of_cases():
    """The package has its node cases only as code, so they are written out, once per version."""
    folder = Path(__file__).resolve().parents[2] / "build" / f"onnx-cases-{onnx.__version__}"
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "complete").exists():
            from onnx.backend.test import loader

            shutil.rmtree(folder / "node", ignore_errors=True)
            shutil.copytree(loader.DATA_DIR, folder, dirs_exist_ok=True)
            with warnings.catch_warnings(action="ignore"):
                for case in loader.load_model_tests(kind="node"):
                    write_node_case(case, folder / "node" / case.name)
            (folder / "complete").touch()
    return folder


DATA = folder_of_cases()

_LINES = (Path(__file__).parent / "refused_cases.txt").read_text().splitlines()
REFUSED = {line for line in _LINES if line and not line.startswith("#")}
# The stored results have 1.9e-7 where the exact one is 0, which is more than the measure allows.
# The conformance test judges them by that measure against the transform in float64.
INEXACT_TRANSFORMS = {"node/test_dft_inverse", "node/test_dft_inverse_opset19"}
# This one counts as padding what ceil_mode lets a window overhang, though the node has no pads.
# ONNX Runtime and onnx 1.22's stored result do not, and the conformance test follows them.
OVERHANGING_POOL = (
    "node/test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"
)
INEXACT = INEXACT_TRANSFORMS | {OVERHANGING_POOL}

TYPES = {
    getattr(TensorProto, name)
    for name in ["FLOAT", "DOUBLE", "FLOAT16", "BFLOAT16", "BOOL"]
    + [f"{sign}INT{bits}" for sign in ["", "U"] for bits in [8, 16, 32, 64]]
}

# The inputs that decide a shape or an axis. Only a model input that flows into one may be bound.
REDUCTIONS = "L1 L2 LogSum LogSumExp Max Mean Min Prod Sum SumSquare"
DECIDING_INPUTS = {f"Reduce{name}": [1] for name in REDUCTIONS.split()} | {
    "AffineGrid": [1],
    "BlackmanWindow": [0],
    "CenterCropPad": [1],
    "Col2Im": [1, 2],
    "ConstantOfShape": [0],
    "CumProd": [1],
    "CumSum": [1],
    "DFT": [1, 2],
    "Expand": [1],
    "HammingWindow": [0],
    "HannWindow": [0],
    "MaxUnpool": [2],
    "MelWeightMatrix": [0, 1],
    "OneHot": [1],
    "Pad": [1, 3],
    "Range": [0, 1, 2],
    "Reshape": [1],
    "Resize": [2, 3],
    "STFT": [1, 3],
    "Slice": [3, 4],
    "Split": [1],
    "SplitToSequence": [1],
    "Squeeze": [1],
    "Tile": [1],
    "Unpack": [1],
    "Unsqueeze": [1],
    "Upsample": [1],
}


def all_nodes(graph):
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from all_nodes(attribute.g)
        yield node


def true_inputs(model):
    initialized = {tensor.name for tensor in model.graph.initializer}
    return [declared for declared in model.graph.input if declared.name not in initialized]


def bindable_positions(model):
    deciding = set()
    for node in reversed(list(all_nodes(model.graph))):
        positions = DECIDING_INPUTS.get(node.op_type, [])
        deciding.update(name for i, name in enumerate(node.input) if i in positions)
        if deciding.intersection(node.output) - {""} and node.op_type not in ("Shape", "Size"):
            deciding.update(node.input[:1] if node.op_type == "CastLike" else node.input)
            deciding.update(port.name for entry in node.attribute for port in entry.g.output)
    return [i for i, declared in enumerate(true_inputs(model)) if declared.name in deciding]


def is_in_scope(model):
    """Whether it uses only the default domain, and tensors of the supported types."""
    ports = [*model.graph.input, *model.graph.output]
    return all(entry.domain in ("", "ai.onnx") for entry in model.opset_import) and all(
        port.type.tensor_type.elem_type in TYPES for port in ports
    )


def is_random(case):
    return "bernoulli" in case or ("training_dropout" in case and "zero_ratio" not in case)


def files(folder, stem):
    return sorted(folder.glob(f"{stem}_*.pb"), key=lambda path: int(path.stem.split("_")[-1]))


def load(path):
    return numpy_helper.to_array(onnx.load_tensor(path))


def assert_close(got, want):
    """By the measure of ONNX's own runner."""
    assert [(a.dtype, a.shape) for a in got] == [(a.dtype, a.shape) for a in want]
    for actual, wanted in zip(got, want, strict=True):
        if wanted.dtype == BFLOAT16:
            np.testing.assert_allclose(*(a.astype(np.float32) for a in (actual, wanted)), 2**-6)
        elif wanted.dtype.kind == "f":
            np.testing.assert_allclose(actual, wanted, rtol=1e-3, atol=1e-7)
        else:
            np.testing.assert_array_equal(actual, wanted)
