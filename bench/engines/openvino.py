"""OpenVINO's CPU plug-in, set for latency."""

import openvino

from bench.engines import Job, Run

VERSION: str = openvino.__version__


def prepare(job: Job) -> None:
    model = openvino.Core().read_model(job.model)
    model.reshape({name: list(array.shape) for name, array in job.inputs.items()})
    openvino.save_model(model, job.folder / "model.xml", compress_to_fp16=False)


def load(job: Job) -> Run:
    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": job.threads,
        "ENABLE_HYPER_THREADING": True,
        "ENABLE_CPU_PINNING": False,
    }
    # Left alone, it takes bfloat16 where the processor has it. It then fails to compile when it
    # is held to AVX2, and on NNCF's ONNX files.
    is_onnx_int8 = job.precision == "int8" and job.model.suffix == ".onnx"
    if job.precision == "fp32" or job.avx2 or is_onnx_int8:
        settings["INFERENCE_PRECISION_HINT"] = "f32"
    compiled = openvino.Core().compile_model(job.folder / "model.xml", "CPU", settings)
    request = compiled.create_infer_request()
    return lambda: list(request.infer(job.inputs, share_inputs=True, share_outputs=True).values())
