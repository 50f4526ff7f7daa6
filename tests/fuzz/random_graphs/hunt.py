"""Judges cases, and shrinks and saves those that fail."""

import json
import shutil
from collections import Counter

import numpy as np
import onnx
from cases import Failed, Refused

from bench.match import mismatch

from .builder import is_float
from .case import shrink
from .generator import generate


def first_mismatch(case, got, want):
    problems = (
        (name, mismatch(*pair)) for name, *pair in zip(case.outputs, got, want, strict=True)
    )
    return next((f"{name}: {problem}" for name, problem in problems if problem), None)


def with_special_value(array, seed):
    if not is_float(array.dtype) or array.size < 16:
        return array
    numbers, changed = np.random.default_rng([seed, array.size]), array.copy()
    changed.flat[numbers.integers(array.size)] = numbers.choice([np.nan, np.nan, np.inf, -np.inf])
    return changed


class Hunt:
    """`seen` counts the operators, types, templates and choices that the cases have reached."""

    def __init__(self, runner, on_gpu=False):
        self.runner = runner
        self.on_gpu = on_gpu
        self.compiled = runner.folder / "compiled"
        # Those of the latest run.
        self.inputs = {}
        self.seen = {kind: Counter() for kind in ("operators", "types", "templates", "choices")}

    def fault_in(self, case, seed):
        """What is wrong with the results of `case` under the schedules of `seed`, or None."""
        try:
            for label, got, want in self._comparisons(case, seed):
                if problem := first_mismatch(case, got, want):
                    return f"{label}: {problem}"
        except (Refused, Failed, AssertionError) as error:
            return f"{type(error).__name__}: {error}"
        return None

    def _comparisons(self, case, seed):
        def run(inputs, engine):
            shutil.rmtree(self.compiled, ignore_errors=True)
            return self.runner.run(model, inputs.values(), engine=engine, keep=self.compiled)

        model, self.inputs = case.model(), case.inputs()
        interpreted = run(self.inputs, "interpreter")
        yield "interpreter against ONNX Runtime", interpreted, case.expected()
        compiled = run(self.inputs, f"random {seed}" + (" gpu" if self.on_gpu else ""))
        yield "compiled against interpreter", compiled, interpreted
        yield "compiled against ONNX Runtime", compiled, case.expected()
        # The docs allow fast algorithms and ConvTranspose to spread a NaN further.
        if seed % 4 == 0 and all(node.op_type != "ConvTranspose" for node in case.nodes):
            self.inputs = {n: with_special_value(a, seed) for n, a in self.inputs.items()}
            interpreted = run(self.inputs, "interpreter")
            compiled = run(self.inputs, f"random {seed} {'gpu' if self.on_gpu else 'direct'}")
            yield "with special values", compiled, interpreted

    def check(self, seed, failures, case=None):
        """None, or a report on the shrunk case, which is saved in a folder within `failures`."""
        case = case or generate(seed)
        fault = self.fault_in(case, seed)
        if fault is None:
            self._count(case)
            return None
        kind = fault.split(":")[0]
        small = shrink(case, lambda part: (self.fault_in(part, seed) or "").startswith(kind))
        fault = self.fault_in(small, seed) or f"only sometimes: {fault}"
        folder = failures / str(seed)
        self._save(small, folder)
        return (
            f"seed {seed}: {fault}\n"
            f"  shrunk from {len(case.nodes)} nodes to {len(small.nodes)}, in {folder}: "
            + " ".join(node.op_type for node in small.nodes)
        )

    def _count(self, case):
        self.seen["operators"].update(node.op_type for node in case.nodes)
        self.seen["types"].update(case.values[node.output[0]].dtype.name for node in case.nodes)
        graph = json.loads((self.compiled / "deploy_graph.json").read_text())
        for kernel in graph["metadata"]["kernels"]:
            template, *answers = kernel["schedule"].split()
            self.seen["templates"][template] += 1
            self.seen["choices"].update(a.split("=")[0] for a in answers if not a.endswith("=0"))

    def _save(self, case, folder):
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        for file in self.compiled.glob("deploy_*"):
            shutil.copy(file, folder)
        onnx.save(case.model(), folder / "model.onnx")
        for name, array in self.inputs.items():
            np.save(folder / f"{name}.npy", array)
        for position, array in enumerate(case.expected()):
            np.save(folder / f"expected_{position}.npy", array)
