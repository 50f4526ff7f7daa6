"""Judges cases, and shrinks and saves those that fail."""

import json
import shutil
from collections import Counter

import numpy as np
import onnx
from cases import Failed, Refused

from bench.match import mismatch

from . import samples
from .case import shrink
from .generator import generate
from .reference import is_float, ungrouped
from .rounding import expected_given

COUNTED = ("operators", "types", "templates", "choices", "checks", "quantised", "ranges")


def first_problem(case, check, *lists):
    """`check` takes an item of each of `lists`, which have one for each output."""
    problems = ((name, check(*items)) for name, *items in zip(case.outputs, *lists, strict=True))
    return next((f"{name}: {problem}" for name, problem in problems if problem), None)


def first_mismatch(case, got, want):
    return first_problem(case, mismatch, got, want)


def with_special_value(array, options, seed):
    if not is_float(array.dtype) or array.size < 16:
        return array
    numbers, changed = np.random.default_rng([seed, array.size]), array.copy()
    changed.flat[numbers.integers(array.size)] = numbers.choice(options)
    return changed


class Hunt:
    """`seen` counts what the cases have reached."""

    def __init__(self, runner, on_gpu=False, motifs="all"):
        self.runner = runner
        self.on_gpu = on_gpu
        self.motifs = motifs
        self.compiled = runner.folder / "compiled"
        # Those of the latest run.
        self.inputs = {}
        self.remark = ""
        self.seen = {kind: Counter() for kind in COUNTED}

    def fault_in(self, case, seed):
        """What is wrong with the results of `case` under the schedules of `seed`, or None."""
        try:
            for label, problem in self._checks(case, seed):
                self.seen["checks"][label] += 1
                if problem:
                    return f"{label}: {problem}"
        except (Refused, Failed, AssertionError) as error:
            return f"{type(error).__name__}: {error}"
        return None

    def _checks(self, case, seed):
        """Yields the name of each check, and its problem or None."""
        inputs = case.inputs()
        interpreted = self._run(case, inputs, "interpreter")
        yield "interpreter against reference", self._inaccuracy(case, interpreted, "interpreter")

        # Odd seeds try every fast algorithm, whose accuracy is promised only on plain data.
        bold = self._engine(seed, "all" if seed % 2 else "safe")
        engine = self._engine(seed, "safe") if case.is_delicate else bold
        compiled = self._run(case, inputs, engine)
        if not case.rounded:
            yield "compiled against interpreter", first_mismatch(case, compiled, interpreted)
        yield "compiled against reference", self._inaccuracy(case, compiled, engine)

        reaches = [case.reaches.get(name) for name in case.outputs]
        if any(map(samples.is_partial, reaches)):
            # Strassen's algorithm may pair whatever the model mixes, even for another output.
            apart = self._engine(seed, "safe") if samples.mixes_samples(case) else bold
            before = compiled if engine == apart else self._run(case, inputs, apart)
            changed = {
                name: samples.with_other_samples(array, case.reaches.get(name), seed)
                for name, array in inputs.items()
            }
            after = self._run(case, changed, apart)
            yield "with other samples", first_problem(case, samples.leak, before, after, reaches)

        # The docs allow fast algorithms and ConvTranspose to spread a NaN further.
        spreads = any(node.op_type == "ConvTranspose" for node in case.nodes)
        if seed % 4 == 0 and not spreads and not case.rounded:
            # On realistic data an exponential underflows, to 0 or nearly, and infinity tells which.
            options = [np.nan] if case.is_delicate else [np.nan, np.nan, np.inf, -np.inf]
            special = {name: with_special_value(a, options, seed) for name, a in inputs.items()}
            interpreted = self._run(case, special, "interpreter")
            compiled = self._run(case, special, self._engine(seed, "none"))
            yield "with special values", first_mismatch(case, compiled, interpreted)

    def _inaccuracy(self, case, got, engine):
        """How `got`, from the inputs of `case`, fails to be right."""
        problem = first_mismatch(case, got, expected_given(case, got))
        shown = case.showing(case.rounded)
        if not problem or shown.outputs == case.outputs:
            return problem
        # A quantised tensor that is no output may have been rounded the other way. That explains
        # `got` if a model that shows them all is right, and gives the same.
        everything = self._run(shown, case.inputs(), engine)
        if wrong := first_mismatch(shown, everything, expected_given(shown, everything)):
            return wrong
        if first_mismatch(case, got, everything[: len(got)]):
            # Leaves the files of the model that is wrong.
            self._run(case, case.inputs(), engine)
            return f"{problem}, but right with all quantised tensors as outputs"
        self.seen["quantised"]["explained by hidden rounding"] += 1
        return None

    def _engine(self, seed, fast_algorithms):
        if self.on_gpu:
            return f"random {seed} gpu"
        return f"random {seed}" + {"none": " direct", "safe": "", "all": " all"}[fast_algorithms]

    def _run(self, case, inputs, engine):
        shutil.rmtree(self.compiled, ignore_errors=True)
        self.inputs = inputs
        return self.runner.run(case.model(), inputs.values(), engine=engine, keep=self.compiled)

    def check(self, seed, failures, case=None):
        """None, or a report on the shrunk case, which is saved in a folder within `failures`."""
        case = case or generate(seed, self.motifs, self.on_gpu)
        fault = self.fault_in(case, seed)
        if fault is None:
            self._count(case)
            return None
        kind = fault.split(":")[0]
        # Has counts of its own, which are dropped.
        again = type(self)(self.runner, self.on_gpu)
        small = shrink(case, lambda part: (again.fault_in(part, seed) or "").startswith(kind))
        fault = again.fault_in(small, seed) or f"only sometimes: {fault}"
        folder = failures / str(seed)
        again._save(small, folder)
        return (
            f"seed {seed}: {fault} {again.remark}\n"
            f"  shrunk from {len(case.nodes)} nodes to {len(small.nodes)}, in {folder}: "
            + " ".join(node.op_type for node in ungrouped(small.nodes))
        )

    def _count(self, case):
        self.seen["operators"].update(node.op_type for node in ungrouped(case.nodes))
        self.seen["types"].update(case.values[node.output[0]].dtype.name for node in case.nodes)
        rounded = [node.output[0] for node in case.nodes if node.output[0] in case.rounded]
        self.seen["quantised"].update("shown" if n in case.outputs else "hidden" for n in rounded)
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
        # Where the failing run had other inputs, these are the ones that the outputs belong to.
        np.savez(folder / "original_inputs.npz", **case.inputs())
        for position, array in enumerate(case.expected()):
            np.save(folder / f"expected_{position}.npy", array)
