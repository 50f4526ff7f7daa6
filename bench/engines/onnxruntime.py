"""ONNX Runtime's CPU provider, with every graph optimisation."""

import onnxruntime

from bench.engines import Job, Run

onnxruntime.disable_telemetry_events()
VERSION: str = onnxruntime.__version__


def prepare(job: Job) -> None:
    """It reads the ONNX file itself."""


def load(job: Job) -> Run:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = job.threads
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    session = onnxruntime.InferenceSession(job.model, options, providers=["CPUExecutionProvider"])
    return lambda: session.run(None, job.inputs)
