"""Who takes part at a precision, with which file, and what their accuracy is judged against."""

import argparse
import dataclasses

import numpy as np
import onnx

from bench import quantisers
from bench.accuracy import answer_samples
from bench.contest import Entrant, Examination
from bench.samples import calibration_samples, evaluation_samples, kind_of
from bench.workload import Workload, plain_session


def list_entrants(workload: Workload, options: argparse.Namespace) -> list[Entrant]:
    settings = {"precision": options.precision, "avx2": options.avx2}
    ours = [Entrant("ingot", "ingot", **settings)]
    ours += [Entrant("ingot-tuned", "ingot", options.tune, **settings)] if options.tune else []
    peers = [Entrant(p, p, options.tune if p == "tvm" else 0, **settings) for p in options.peers]
    if options.precision != "int8":
        return ours + peers

    inputs = dict(np.load(workload.inputs_file))
    kind = kind_of(inputs, workload.outputs[0])
    files = calibration_samples(options.calibrate, kind)
    calibration = quantisers.Calibration(workload.model, kind, inputs, files)
    cache = options.exported.resolve() / "int8"
    if files:
        folder = quantisers.sample_folder(calibration, cache)
        ours = [dataclasses.replace(entrant, calibration=folder) for entrant in ours]

    def on_file_of(tool: quantisers.Quantiser, entrant: Entrant) -> Entrant:
        file, seconds = quantisers.quantised_file(tool, calibration, cache)
        return dataclasses.replace(entrant, model=file, quantise_seconds=seconds)

    peers = [on_file_of(quantisers.BEST_QUANTISERS[peer.engine], peer) for peer in peers]
    if options.peer_files:
        for name, tool in (("ort", quantisers.ORT_QDQ), ("nncf", quantisers.NNCF_QDQ)):
            ours.append(on_file_of(tool, Entrant(f"ingot-on-{name}", "ingot", avx2=options.avx2)))
        if "openvino" in options.peers:
            entrant = Entrant("openvino-on-nncf", "openvino", **settings)
            peers.append(on_file_of(quantisers.NNCF_QDQ, entrant))
    return ours + peers


def examination_for(workload: Workload, options: argparse.Namespace) -> Examination | None:
    """None in float32, where results must match."""
    if options.precision == "fp32":
        return None
    inputs = dict(np.load(workload.inputs_file))
    kind = kind_of(inputs, workload.outputs[0])
    files = evaluation_samples(options.evaluate, kind)[: options.samples] or [workload.inputs_file]
    session = plain_session(onnx.load(workload.model))
    answers = answer_samples(lambda: session.run(None, inputs), inputs, kind, files)
    return Examination(kind, files, answers)
