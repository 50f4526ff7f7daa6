"""ncnn, with the model converted by pnnx and every reduced precision off."""

import importlib.metadata
import subprocess

import ncnn
import numpy as np

from bench.engines import Job, Run
from bench.match import Array

VERSION: str = ncnn.__version__
SHORT_TYPES = {"float32": "f32", "int64": "i64"}
REDUCED_PRECISION = ["fp16_packed", "fp16_storage", "fp16_arithmetic", "bf16_storage"]


def prepare(job: Job) -> None:
    # The program alone, since the Python package around it needs PyTorch.
    pnnx = str(importlib.metadata.distribution("pnnx").locate_file("pnnx/pnnx"))
    (job.folder / "model.onnx").symlink_to(job.model)
    shapes = ",".join(f"{list(x.shape)}{SHORT_TYPES[x.dtype.name]}" for x in job.inputs.values())
    command = [pnnx, "model.onnx", f"inputshape={shapes.replace(' ', '')}", "fp16=0"]
    subprocess.run(command, cwd=job.folder, check=True)


def load(job: Job) -> Run:
    net = ncnn.Net()
    net.opt.num_threads = job.threads
    net.opt.use_vulkan_compute = False
    for option in REDUCED_PRECISION:
        setattr(net.opt, f"use_{option}", False)
    stem = job.folder / "model.ncnn"
    if net.load_param(f"{stem}.param") != 0 or net.load_model(f"{stem}.bin") != 0:
        raise RuntimeError("ncnn cannot load what pnnx made")
    # ncnn has no batch dimension and no 64-bit integers.
    inputs = [x[0].astype(np.int32) if x.dtype == np.int64 else x[0] for x in job.inputs.values()]
    outputs = sorted(net.output_names())

    def run() -> list[Array]:
        with net.create_extractor() as extractor:
            for position, array in enumerate(inputs):
                extractor.input(f"in{position}", ncnn.Mat(array))
            return [np.array(extractor.extract(name)[1])[None] for name in outputs]

    return run
