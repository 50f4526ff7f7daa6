"""The peers' int8 files, each made by the peer's own tool and kept for later runs."""

import hashlib
import importlib.metadata
import io
import json
import platform
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx

from bench.samples import Inputs, Kind, read_sample


@dataclass(frozen=True)
class Calibration:
    model: Path
    kind: Kind
    # Those of the timed run, which give each sample its names and shapes.
    inputs: Inputs
    files: list[Path]

    def samples(self) -> Iterator[Inputs]:
        return (read_sample(file, self.kind, self.inputs) for file in self.files)

    def fingerprint(self) -> str:
        digest = hashlib.sha256(repr([array.shape for array in self.inputs.values()]).encode())
        for file in [self.model, *self.files]:
            digest.update(file.read_bytes())
        return digest.hexdigest()


def box_decoding(graph: onnx.GraphProto) -> list[str]:
    """The nodes after a detector's last layers, where pixels and scores would share one scale."""
    filters = {weight.name: weight.dims[0] for weight in graph.initializer if weight.dims}
    from_input = {port.name for port in graph.input} - set(filters)
    for node in graph.node:
        if from_input.intersection(node.input):
            from_input.update(node.output)
    before_a_layer: set[str] = set()
    decoding = []
    for node in reversed(graph.node):
        # A convolution with one filter is no layer: YOLO takes the mean of a distribution with it.
        is_layer = node.op_type == "Conv" and filters.get(node.input[1]) != 1
        if is_layer or before_a_layer.intersection(node.output):
            before_a_layer.update(node.input)
        elif from_input.intersection(node.output):
            decoding.append(node.name)
    return decoding


def float_nodes(model: onnx.ModelProto, kind: Kind) -> list[str]:
    """What a user excludes by hand. Both tools know nodes only by name, so each gets one."""
    for position, node in enumerate(model.graph.node):
        node.name = node.name or f"node {position}"
    return box_decoding(model.graph) if kind.name == "detector" else []


def is_transformer(model: onnx.ModelProto) -> bool:
    operators = [node.op_type for node in model.graph.node]
    return "Softmax" in operators and operators.count("MatMul") > operators.count("Conv")


def sums_can_saturate() -> bool:
    """On x86 without VNNI, ONNX Runtime adds pairs of products in 16 bits."""
    return platform.machine() == "x86_64" and "vnni" not in Path("/proc/cpuinfo").read_text()


def quantise_with_nncf(calibration: Calibration, path: Path) -> None:
    """Writes an ONNX file, or OpenVINO's own form if the path ends in .xml."""
    import nncf
    import openvino

    is_onnx = path.suffix == ".onnx"
    model = onnx.load(calibration.model)
    excluded = float_nodes(model, calibration.kind)
    # NNCF cannot do without samples.
    samples = list(calibration.samples()) or [calibration.inputs]
    quantised = nncf.quantize(
        model if is_onnx else openvino.Core().read_model(io.BytesIO(model.SerializeToString())),
        nncf.Dataset(samples),
        preset=nncf.QuantizationPreset.MIXED,
        subset_size=len(samples),
        model_type=nncf.ModelType.TRANSFORMER if is_transformer(model) else None,
        ignored_scope=nncf.IgnoredScope(names=excluded, validate=False),
    )
    if is_onnx:
        onnx.save(quantised, path)
    else:
        openvino.save_model(quantised, path, compress_to_fp16=False)


def quantise_with_onnxruntime(calibration: Calibration, path: Path) -> None:
    from onnxruntime import quantization

    # A publisher's own file, named as on Hugging Face, is what the model's users run.
    published = calibration.model.with_stem(f"{calibration.model.stem}-quantized")
    if published.exists():
        shutil.copyfile(published, path)
        return

    class Reader(quantization.CalibrationDataReader):  # type: ignore[misc]
        samples = calibration.samples()

        def get_next(self) -> Inputs | None:
            return next(self.samples, None)

    with tempfile.TemporaryDirectory() as folder:
        prepared = Path(folder) / "prepared.onnx"
        quantization.quant_pre_process(calibration.model, prepared, skip_symbolic_shape=True)
        model = onnx.load(prepared)
        # Its manual advises 7-bit weights where sums can saturate, and ranges found at run time
        # for transformers.
        weights = {"per_channel": True, "reduce_range": sums_can_saturate()}
        if is_transformer(model) or not calibration.files:
            quantization.quantize_dynamic(model, path, op_types_to_quantize=["MatMul"], **weights)
            return
        excluded = float_nodes(model, calibration.kind)
        quantization.quantize_static(
            model,
            path,
            Reader(),
            quant_format=quantization.QuantFormat.QDQ,
            activation_type=quantization.QuantType.QUInt8,
            weight_type=quantization.QuantType.QInt8,
            nodes_to_exclude=excluded,
            **weights,
        )


@dataclass(frozen=True)
class Quantiser:
    file_ending: str
    package: str
    quantise: Callable[[Calibration, Path], None]


ORT_QDQ = Quantiser("ort.onnx", "onnxruntime", quantise_with_onnxruntime)
NNCF_QDQ = Quantiser("nncf.onnx", "nncf", quantise_with_nncf)
# On AVX2, OpenVINO gets wrong results from the signed activations of NNCF's ONNX files.
NNCF_OPENVINO = Quantiser("nncf.xml", "nncf", quantise_with_nncf)
BEST_QUANTISERS = {"onnxruntime": ORT_QDQ, "openvino": NNCF_OPENVINO}


def make_once(path: Path, stamp: list[str], make: Callable[[], None]) -> float:
    """Calls `make` unless `path` was made for this stamp. Returns the seconds that it took then."""
    record = path.with_name(f"{path.name}.json")
    if not (path.exists() and record.exists() and json.loads(record.read_text())["stamp"] == stamp):
        print(f"    making {path}", file=sys.stderr)
        path.parent.mkdir(parents=True, exist_ok=True)
        record.unlink(missing_ok=True)
        start = time.perf_counter()
        make()
        record.write_text(json.dumps({"stamp": stamp, "seconds": time.perf_counter() - start}))
    return float(json.loads(record.read_text())["seconds"])


def quantised_file(tool: Quantiser, calibration: Calibration, cache: Path) -> tuple[Path, float]:
    """The file, and the seconds that the tool took."""
    path = cache / f"{calibration.model.stem}-{tool.file_ending}"
    stamp = [calibration.fingerprint(), importlib.metadata.version(tool.package)]
    stamp += ["7-bit weights"] if tool is ORT_QDQ and sums_can_saturate() else []
    return path, make_once(path, stamp, lambda: tool.quantise(calibration, path))


def sample_folder(calibration: Calibration, cache: Path) -> Path:
    """The very tensors that the peers' tools get, as files for `ingot compile --calibrate`."""
    folder = cache / f"{calibration.model.stem}-samples"

    def write() -> None:
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        for position, sample in enumerate(calibration.samples()):
            if len(sample) == 1:
                np.save(folder / f"{position:04}.npy", next(iter(sample.values())))
            else:
                np.savez(folder / f"{position:04}.npz", allow_pickle=False, **sample)

    make_once(folder, [calibration.fingerprint()], write)
    return folder
