"""ingot/runtime.h for Python, with NumPy arrays as tensors."""

import contextlib
import ctypes
import functools
import itertools
import math
import os
import threading
import weakref
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ingot import _c_api as c
from ingot._dlpack import DeviceArray, borrow, is_on_gpu
from ingot._errors import Error
from ingot._interrupts import run_interruptibly

if TYPE_CHECKING:
    from typing_extensions import Buffer, Self

Array = NDArray[Any]
# By name, or a list or tuple in the model's order, or the array alone for a model with one input.
Inputs = Mapping[str, ArrayLike] | Sequence[ArrayLike] | ArrayLike


@functools.cache
def _dtype(code: int) -> np.dtype[Any]:
    name = c.text(c.dtype_name(code))
    if name == "bfloat16":
        try:
            import ml_dtypes  # noqa: F401  It teaches NumPy that name.
        except ImportError:
            raise Error("a port of bfloat16 needs the package ml_dtypes; install it") from None
    return np.dtype(name)


@dataclass(frozen=True)
class Dimension:
    """Any of low, low + step and so on up to high. Only a range of the inputs has a name."""

    name: str
    low: int
    high: int
    step: int


@dataclass(frozen=True)
class Port:
    """An input or output. If it is `data_dependent`, its shape is an upper bound."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    data_dependent: bool
    dimensions: tuple[Dimension, ...] = field(default=(), compare=False, repr=False)


class Model:
    """A compiled model's code and weights. Any threads may share it."""

    # For a model from memory: what the runtime reads in place.
    _parameters: Array

    def __init__(
        self, folder: str | os.PathLike[str], *, device: int = 0, level: str | None = None
    ) -> None:
        """Loads the three files in `folder`. `device` counts GPUs.

        Of a library's several levels it takes `level`, or else the best that can run here.
        """
        self._load(c.model_load, os.fsencode(folder), device, level)

    @classmethod
    def from_bytes(
        cls,
        graph: "Buffer",
        library: "Buffer",
        parameters: "Buffer",
        *,
        device: int = 0,
        level: str | None = None,
    ) -> "Self":
        """From the contents of deploy_graph.json, deploy_lib.so and deploy_param.params.

        Each is any buffer. Read-only parameters that are aligned, such as an `mmap`, are held and
        read in place. All else is copied, and may change afterwards.
        """
        model = cls.__new__(cls)
        model._parameters = _aligned_and_private(_bytes_of(parameters))
        contents = _bytes_of(graph), _bytes_of(library), model._parameters
        files = c.ModelFiles(*(n for array in contents for n in (array.ctypes.data, array.size)))
        model._load(c.model_load_from_memory, files, device, level)
        return model

    def _load(self, loader: Any, source: object, device: int, level: str | None) -> None:
        self._handle, self._device = ctypes.c_void_p(), device
        name = None if level is None else level.encode()
        loader(source, c.ModelOptions(ctypes.sizeof(c.ModelOptions), device, name), self._handle)
        # It goes with the handle, which copies share. At exit a daemon thread may still use it.
        weakref.finalize(self._handle, c.model_release, self._handle.value).atexit = False

    @property
    def plan_count(self) -> int:
        """How many sets of input shapes it was compiled for."""
        return int(c.model_plan_count(self._handle))

    def inputs(self, plan: int = 0) -> list[Port]:
        ports = self._describe(c.model_input, c.model_input_count, plan)
        return self._with_dimensions(ports, c.model_input_dimension, plan)

    def outputs(self, plan: int = 0) -> list[Port]:
        ports = self._describe(c.model_output, c.model_output_count, plan)
        return self._with_dimensions(ports, c.model_output_dimension, plan)

    def states(self, plan: int = 0) -> list[Port]:
        """What an executor keeps from one run to the next, under the inputs' names."""
        return [_port(raw) for raw in self._describe(c.model_state, c.model_state_count, plan)]

    @property
    def target(self) -> str:
        return c.text(c.model_target(self._handle))

    @property
    def level(self) -> str:
        """The name in -mcpu of the code in use."""
        return c.text(c.model_level(self._handle))

    @property
    def metadata(self) -> dict[str, str]:
        """The ONNX file's own, such as "names" for a detector's classes."""
        keys = (c.model_metadata_key(self._handle, index) for index in itertools.count())
        return {
            c.text(key): c.text(value)
            for key in itertools.takewhile(lambda key: key is not None, keys)
            # C cannot spell a key that holds a zero byte.
            if (value := c.model_metadata(self._handle, key)) is not None
        }

    def _describe(self, describe: Any, count: Any, plan: int) -> list[c.Port]:
        ports = [c.Port() for _ in range(count(self._handle))]
        for index, port in enumerate(ports):
            describe(self._handle, plan, index, port)
        return ports

    def _with_dimensions(self, ports: list[c.Port], describe: Any, plan: int) -> list[Port]:
        def dimension(index: int, axis: int) -> Dimension:
            raw = c.Dimension()
            describe(self._handle, plan, index, axis, raw)
            return Dimension(c.text(raw.name), raw.low, raw.high, raw.step)

        return [
            _port(port, tuple(dimension(index, axis) for axis in range(port.rank)))
            for index, port in enumerate(ports)
        ]


class Executor:
    """The memory and threads of one run at a time. Calls from several threads take turns.

    To run in parallel, make several over one Model. A child of fork() must make its own.
    """

    def __init__(self, model: Model, *, threads: int = 0, pin_threads: bool = False) -> None:
        """0 threads means as many as this process may use."""
        self.model = model
        self._handle = ctypes.c_void_p()
        options = c.ExecutorOptions(ctypes.sizeof(c.ExecutorOptions), threads, pin_threads)
        c.executor_create(model._handle, options, self._handle)
        self._process = os.getpid()
        self._release = weakref.finalize(self, c.executor_release, self._handle)
        self._release.atexit = False
        self._turn = threading.Lock()
        # Keeps close() from freeing what cancel() uses. A signal's handler may take it again.
        self._lifetime = threading.RLock()
        self.threads = int(c.executor_threads(self._handle))
        self._inputs = model.inputs()
        self._codes = [
            port.dtype for port in model._describe(c.model_input, c.model_input_count, 0)
        ]
        self._output_count = len(model.outputs())
        self._has_states = c.model_state_count(model._handle) > 0
        # The latest run's input shapes, and the outputs that follow from them.
        self._shapes: list[tuple[int, ...]] | None = None
        self._outputs: list[Port] = []

    def run(self, inputs: Inputs = (), *, out: Sequence[Any] | None = None) -> list[Any]:
        """The outputs, in the model's order, as arrays that later runs leave alone.

        Dense inputs are read in place. `out` gives arrays to write into instead of new ones, each
        of its port's type and of the shape that follows from the inputs'. Where a size depends on
        data, that has its bound, and what is returned is a view at the true shape.
        Ctrl-C cancels a run on the main thread.

        A model for a GPU also takes tensors that are there, by DLPack. After such an input, each
        output that `out` does not give is a DeviceArray, which the next run overwrites.
        """
        given = in_order(inputs, [port.name for port in self._inputs])
        arrays = list(map(self._input, given, self._inputs))
        stays_on_gpu = any(isinstance(array, DeviceArray) for array in arrays)
        with self._own_turn():
            self._bind_inputs(arrays)
            targets = self._bind_outputs(out, stays_on_gpu)
            run_interruptibly(self._handle)
            return list(itertools.starmap(self._output, enumerate(targets)))

    def set_seed(self, seed: int) -> None:
        """Random operators draw new numbers in each run. The same seed gives the same runs."""
        with self._own_turn():
            c.executor_set_seed(self._handle, seed)

    def reset_states(self) -> None:
        """Makes every state zeros again, or empty along a range that starts at 0."""
        with self._own_turn():
            c.executor_reset_states(self._handle)

    def state(self, name: str) -> Array:
        """A copy of one state."""
        tensor = c.Tensor()
        with self._own_turn():
            c.executor_get_state(self._handle, self._state_index(name), tensor)
            return _copy_of(tensor)

    def set_state(self, name: str, value: ArrayLike) -> None:
        index, port = self._state_index(name), c.Port()
        c.model_state(self.model._handle, 0, index, port)
        array = _as_input(value, _port(port))
        with self._own_turn():
            c.executor_set_state(self._handle, index, _tensor_of(array, port.dtype))

    def truncate_states(self, length: int, dimension: str | None = None) -> None:
        """Cuts the states back along the named range, or else the one that only states have."""
        with self._own_turn():
            name = None if dimension is None else dimension.encode()
            c.executor_truncate_states(self._handle, name, length)

    def cancel(self) -> bool:
        """Makes the run in progress raise an Error of `Status.CANCELLED` before its next kernel.

        It is for any thread, and does not wait. Without a run it returns False and has no effect.
        """
        if os.getpid() != self._process:
            return False
        with self._lifetime:
            return self._release.alive and bool(c.executor_cancel(self._handle))

    def close(self) -> None:
        """Frees its memory and threads now, and not when it is collected."""
        if os.getpid() != self._process:
            # A thread of the parent may have held the locks, and is not here to give them back.
            self._release()
            return
        with self._turn, self._lifetime:
            self._release()

    def __enter__(self) -> "Self":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @contextlib.contextmanager
    def _own_turn(self) -> Iterator[None]:
        if os.getpid() != self._process:
            raise Error("an executor does not survive fork(); make a new one in the child")
        with self._turn:
            if not self._release.alive:
                raise Error("the executor is closed")
            yield

    def _state_index(self, name: str) -> int:
        index = ctypes.c_size_t()
        c.model_find_state(self.model._handle, name.encode(), index)
        return index.value

    def _input(self, value: ArrayLike, port: Port) -> Array | DeviceArray:
        if is_on_gpu(value):
            return borrow(value, port.name, port.dtype, self.model._device)
        return _as_input(value, port)

    def _bind_inputs(self, arrays: list[Array | DeviceArray]) -> None:
        for index, (array, code) in enumerate(zip(arrays, self._codes, strict=True)):
            c.executor_bind_input(self._handle, index, _tensor_of(array, code))
        if (shapes := [array.shape for array in arrays]) != self._shapes or self._has_states:
            ports = [c.Port() for _ in range(self._output_count)]
            for index, port in enumerate(ports):
                c.executor_next_output(self._handle, index, port)
            self._shapes, self._outputs = shapes, [_port(port) for port in ports]

    def _bind_outputs(self, out: Sequence[Any] | None, stays_on_gpu: bool) -> list[Any]:
        ports = self._outputs
        if out is not None and len(out) != len(ports):
            raise Error(f"out has {len(out)} arrays, and the model has {len(ports)} outputs")
        targets = [None] * len(ports) if out is None else list(out)
        for index, (given, port) in enumerate(zip(targets, ports, strict=True)):
            if is_on_gpu(given):
                lent = borrow(given, port.name, port.dtype, self.model._device)
                c.executor_bind_output(
                    self._handle, index, lent.address, lent.nbytes, c.MEMORY_CUDA
                )
            elif given is None and stays_on_gpu:
                c.executor_keep_output_on_device(self._handle, index)
            else:
                target = targets[index] = _as_target(given, port)
                data, size = (None, 0) if target is None else (target.ctypes.data, target.nbytes)
                c.executor_bind_output(self._handle, index, data, size, c.MEMORY_HOST)
        return targets

    def _output(self, index: int, target: Any) -> Any:
        if target is not None and not self._outputs[index].data_dependent:
            return target
        tensor = c.Tensor()
        c.executor_get_output(self._handle, index, tensor)
        shape = tuple(tensor.shape[: tensor.rank])
        if target is not None and shape == tuple(target.shape):
            return target
        if tensor.memory == c.MEMORY_CUDA:
            owner = self if target is None else target
            return DeviceArray(tensor.data, shape, _dtype(tensor.dtype), self.model._device, owner)
        return _copy_of(tensor) if target is None else np.ndarray(shape, target.dtype, target)


def load(
    folder: str | os.PathLike[str], *, threads: int = 0, device: int = 0, level: str | None = None
) -> Executor:
    """An executor of the model in `folder`."""
    return Executor(Model(folder, device=device, level=level), threads=threads)


def in_order(inputs: Inputs, names: Sequence[str]) -> list[ArrayLike]:
    """One value for each name."""
    if isinstance(inputs, Mapping):
        if inputs.keys() != set(names):
            raise Error(f"the model's inputs are {list(names)}, and {list(inputs)} were given")
        return [inputs[name] for name in names]
    values: list[Any] = list(inputs) if isinstance(inputs, list | tuple) else [inputs]
    if len(values) != len(names):
        raise Error(f"the model's inputs are {list(names)}, and {len(values)} were given")
    return values


def _port(raw: c.Port, dimensions: tuple[Dimension, ...] = ()) -> Port:
    shape = tuple(raw.shape[: raw.rank])
    return Port(c.text(raw.name), _dtype(raw.dtype), shape, bool(raw.data_dependent), dimensions)


def _tensor_of(array: Array | DeviceArray, code: int) -> c.Tensor:
    rank = len(array.shape)
    shape = (ctypes.c_int64 * rank)(*array.shape)
    if isinstance(array, DeviceArray):
        return c.Tensor(array.address, shape, rank, code, c.MEMORY_CUDA)
    return c.Tensor(array.ctypes.data, shape, rank, code, c.MEMORY_HOST)


def _copy_of(tensor: c.Tensor) -> Array:
    copy = np.empty(tuple(tensor.shape[: tensor.rank]), _dtype(tensor.dtype))
    ctypes.memmove(copy.ctypes.data, tensor.data, copy.nbytes)
    return copy


def _bytes_of(buffer: "Buffer") -> Array:
    view = memoryview(buffer)
    return np.frombuffer(view if view.c_contiguous else view.tobytes(), np.uint8)


def _aligned_and_private(data: Array) -> Array:
    """`data` where the runtime can read it in place, and no later write changes it."""
    if not data.flags.writeable and data.ctypes.data % c.PARAMETER_ALIGNMENT == 0:
        return data
    copy = _aligned_array(data.shape, data.dtype)
    copy[:] = data
    return copy


def _aligned_array(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    """NumPy's own arrays start within a cache line, so that every vector would straddle two."""
    room = np.empty(math.prod(shape) * dtype.itemsize + c.PARAMETER_ALIGNMENT, np.uint8)
    return np.ndarray(shape, dtype, room, -room.ctypes.data % c.PARAMETER_ALIGNMENT)


def _as_input(value: ArrayLike, port: Port) -> Array:
    array = np.asarray(value)
    if array.dtype != port.dtype and array.dtype.newbyteorder() != port.dtype:
        raise Error(
            f"the input {port.name!r} is {port.dtype}, and {array.dtype} was given; "
            f"convert it with .astype('{port.dtype}')"
        )
    is_ready = array.dtype == port.dtype and array.flags.c_contiguous and array.flags.aligned
    return array if is_ready else np.array(array, port.dtype, order="C")


def _as_target(given: Array | None, port: Port) -> Array | None:
    """Where the output is written. None leaves it to the executor, as a bound may be large."""
    if given is None:
        return None if port.data_dependent else _aligned_array(port.shape, port.dtype)
    if (given.dtype, given.shape) != (port.dtype, port.shape) or not given.flags.carray:
        raise Error(
            f"the array for the output {port.name!r} must be a writable, C-contiguous "
            f"{port.dtype} array of shape {port.shape}"
        )
    return given
