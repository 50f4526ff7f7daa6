"""Ingot behind ONNX's backend interface. This module, or its Backend, is what tools take.

That interface fixes no shapes, so a model is compiled for each set of inputs that it meets.
"""

import re
import tempfile
import threading
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper
from onnx.backend import base

from ingot import compiler, runtime
from ingot._errors import Error
from ingot.runtime import Array

# How the compiler asks for an input whose values decide a shape or an axis.
_ASKS_FOR_VALUES = re.compile(r"--bind (.+?)=FILE\.npy")
_MOST_KEPT = 16


class BackendRep(base.BackendRep):
    """A prepared model. It keeps the executors of the latest sets of inputs."""

    def __init__(self, model: onnx.ModelProto, device: str, options: compiler.Options) -> None:
        kind, _, number = device.partition(":")
        if kind not in ("CPU", "CUDA"):
            raise Error(f"the device {device!r} is unknown; write CPU, CUDA or CUDA:1")
        self._device = int(number or 0)
        self._options: Any = {"target": "cuda" if kind == "CUDA" else None, **options}
        self._content = model.SerializeToString()
        self._constants = dict(self._options.pop("bind", None) or {})
        fixed = {tensor.name for tensor in model.graph.initializer} | self._constants.keys()
        self._names = [port.name for port in model.graph.input if port.name not in fixed]
        self._result = base.namedtupledict("Outputs", [port.name for port in model.graph.output])
        self._deciding: set[str] = set()
        self._executors: dict[Hashable, runtime.Executor] = {}
        self._turn = threading.Lock()

    def run(self, inputs: Any, **_: Any) -> tuple[Any, ...]:
        """The outputs, which can be indexed by position and by name."""
        values = map(np.asarray, runtime.in_order(inputs, self._names))
        arrays = dict(zip(self._names, values, strict=True))
        with self._turn:
            executor = self._executor_for(arrays)
        fed = [arrays[port.name] for port in executor.model.inputs()]
        return self._result(*executor.run(fed))

    def _executor_for(self, arrays: dict[str, Array]) -> runtime.Executor:
        key = tuple(
            (array.shape, array.dtype, array.tobytes() if name in self._deciding else None)
            for name, array in arrays.items()
        )
        try:
            executor = self._executors.pop(key, None) or self._compile(arrays)
        except Error as error:
            asked = set(_ASKS_FOR_VALUES.findall(str(error))) & arrays.keys()
            if asked <= self._deciding:
                raise
            self._deciding |= asked
            return self._executor_for(arrays)
        self._executors[key] = executor
        if len(self._executors) > _MOST_KEPT:
            del self._executors[next(iter(self._executors))]
        return executor

    def _compile(self, arrays: dict[str, Array]) -> runtime.Executor:
        options = self._options | {
            "input_shapes": {name: array.shape for name, array in arrays.items()},
            "bind": self._constants | {name: arrays[name] for name in self._deciding},
        }
        with tempfile.TemporaryDirectory(prefix="ingot-") as folder:
            compiler.compile(self._content, folder, **options)
            return runtime.load(folder, threads=options.get("threads") or 0, device=self._device)


class Backend(base.Backend):
    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> BackendRep:
        """Keywords of ingot.compile() are used. Others, which ONNX's test runner adds, are not."""
        known = {*compiler.Options.__annotations__, "database"}
        options: Any = {key: value for key, value in kwargs.items() if key in known}
        return BackendRep(model, device, options)

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[tuple[np.dtype[Any], tuple[int, ...]]] | None = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """Takes a value for each input that the node names. Outputs' types are worked out."""
        names = [name for name in node.input if name]
        arrays = dict(zip(names, map(np.asarray, runtime.in_order(inputs, names)), strict=True))
        declared = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in arrays.items()
        ]
        outputs = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
        opset = kwargs.pop("opset_version", onnx.defs.onnx_opset_version())
        model = helper.make_model(
            helper.make_graph([node], "node", declared, outputs),
            opset_imports=[helper.make_opsetid("", opset)],
        )
        return cls.run_model(model, arrays, device, **kwargs)

    @classmethod
    def supports_device(cls, device: str) -> bool:
        """For CUDA, whether a small model compiles and runs there."""
        if device == "CPU":
            return True
        try:
            cls.run_node(helper.make_node("Neg", ["x"], ["y"]), [np.ones(1, np.float32)], device)
        except Error:
            return False
        return True


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
