"""OpenVINO's CPU plug-in, set for latency and held to float32."""

import sys

from bench.engines import Job, Run

# Importing OpenVINO reports to its maker, unless this package is missing.
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]

import openvino  # noqa: E402

VERSION: str = openvino.__version__


def prepare(job: Job) -> None:
    model = openvino.Core().read_model(job.model)
    model.reshape({name: list(array.shape) for name, array in job.inputs.items()})
    openvino.save_model(model, job.folder / "model.xml", compress_to_fp16=False)


def load(job: Job) -> Run:
    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_PRECISION_HINT": "f32",
        "INFERENCE_NUM_THREADS": job.threads,
        "ENABLE_HYPER_THREADING": True,
        "ENABLE_CPU_PINNING": False,
    }
    compiled = openvino.Core().compile_model(job.folder / "model.xml", "CPU", settings)
    request = compiled.create_infer_request()
    return lambda: list(request.infer(job.inputs, share_inputs=True, share_outputs=True).values())
