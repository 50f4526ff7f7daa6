"""Builds a graph node by node, and knows each value as it goes.

A graph is a fair test only if rounding cannot change its results by much. So each value has a
shadow: the same computation with noise of a few roundings added at every inexact operator. A node
whose shadow strays by over a quarter of the tolerance is not added, and an operator with a jump
takes only operands that are exact or far from the jump.
"""

import contextlib
import math
import random
from dataclasses import dataclass

import ml_dtypes
import numpy as np
from onnx import helper

from bench.match import TOLERANCES

from . import samples
from .case import Case, names_read
from .data import KINDS
from .quantised_reference import reference_for, unrounded
from .reference import GROUP, Unsuitable, is_float, is_half

MOST_ELEMENTS = 150_000
NOISE = {"float64": 2e-15, "float32": 2e-6, "float16": 3e-4, "bfloat16": 2.5e-3}

# On exact operands these have one right result, to the bit. Mul is not among them, since a fused
# multiply-add skips its rounding.
EXACT_NAMES = """Abs Add Ceil Clip Compress Concat DepthToSpace Expand Flatten Floor Gather
    GatherElements GlobalMaxPool Identity Max MaxPool Min Neg Pad ReduceMax ReduceMin Relu Reshape
    Round Sign Slice SpaceToDepth Split Sub Tile TopK Transpose Trilu Unsqueeze Where"""
EXACT = set(EXACT_NAMES.split())
SUM_NAMES = """Attention AveragePool BatchNormalization Conv ConvTranspose CumSum Einsum GRU Gemm
    GlobalAveragePool If LSTM Loop MatMul RNN ReduceMean ReduceSum"""
SUMS = set(SUM_NAMES.split())
SMOOTH_ACTIVATIONS = {"Erf", "Gelu", "Mish", "Sigmoid", "Softplus", "Swish", "Tanh"}


def lowest(dtype):
    return ml_dtypes.finfo(dtype).min


def is_masked(array):
    """Where a mask has put minus infinity or the lowest float."""
    if not is_float(array.dtype):
        return np.zeros(array.shape, bool)
    return array <= lowest(array.dtype) / 2


def root_mean_square(array):
    """Without what a mask puts in."""
    array = np.asarray(array)
    return math.sqrt(np.mean(np.square(np.where(is_masked(array), 0, array.astype(np.float64)))))


@dataclass(frozen=True, eq=False)
class Value:
    name: str
    data: np.ndarray
    shadow: np.ndarray

    @property
    def shape(self):
        return list(self.data.shape)

    @property
    def rank(self):
        return self.data.ndim

    @property
    def dtype(self):
        return self.data.dtype

    @property
    def is_exact(self):
        return self.shadow is self.data


def require(condition):
    if not condition:
        raise Unsuitable


class Builder(random.Random):
    """Also the source of all chance in a graph."""

    def __init__(self, seed):
        super().__init__(seed)
        self.numbers = np.random.default_rng(seed)
        self.nodes = []
        self.values = {}
        self.constants = set()
        # What later nodes may read: inputs, and results whose shapes do not depend on data.
        self.pool = []
        self.is_delicate = False
        self._is_precise = False
        self._has_realistic_data = self.one_in(2)
        self._changed_samples = self.getrandbits(16)
        self._reaches = {}
        self._rounded = set()
        self._approximate = set()
        # Results that may well be rounded the other way, and all that depends on them.
        self._unsettled = set()

    def one_in(self, count):
        return self.randrange(count) == 0

    def pick(self, *options):
        return self.choice(options)

    def axis(self, x):
        """One of its axes, spelled from either end."""
        require(x.rank > 0)
        return self.randrange(-x.rank, x.rank)

    def array(self, shape, dtype, scale=1.0, offset=0.0):
        """Normal floats, or integers that are small or span their type."""
        require(math.prod(shape) <= 2 * MOST_ELEMENTS)
        dtype = np.dtype(dtype)
        if is_float(dtype):
            return np.asarray(self.numbers.normal(offset, scale, shape)).astype(dtype)
        if dtype.kind == "b":
            return np.asarray(self.numbers.random(shape) < 0.5)
        limits, reach = np.iinfo(dtype), self.pick(4, 100, 30_000)
        low, high = max(limits.min, -reach), min(limits.max, reach)
        return np.asarray(self.numbers.integers(low, high, shape, dtype, endpoint=True))

    def input(self, data, sample_axis=0):
        require(data.size <= MOST_ELEMENTS)
        value = self._named(data, data)
        self._reaches[value.name] = samples.reach_of_input(data, sample_axis, self._changed_samples)
        self.pool.append(value)
        return value

    def fresh(self, shape, dtype, sample_axis=0):
        """A new input. In half of the graphs, most floats are of one or two realistic kinds."""
        if not (self._has_realistic_data and is_float(dtype) and shape) or self.one_in(4):
            return self.input(self.array(shape, dtype), sample_axis)
        data = self.array(shape, np.float64)
        for kind in self.sample(KINDS, self.pick(1, 1, 2)):
            data = kind(self, data)
        self.is_delicate = True
        return self.input(np.clip(data, -3e4, 3e4).astype(dtype), sample_axis)

    def constant(self, data, dtype=None):
        data = np.asarray(data, dtype)
        value = self._named(data, data)
        self.constants.add(value.name)
        return value

    def integers(self, numbers):
        return self.constant(numbers, np.int64)

    def operand(self, data):
        """Mostly a constant, as weights are."""
        data = np.asarray(data)
        return self._named(data, data) if self.one_in(6) else self.constant(data)

    def weights(self, shape, dtype, scale=1.0, offset=0.0):
        return self.operand(self.array(shape, dtype, scale, offset))

    def like(self, x, accept=None):
        """Another value of the type of `x`, and by default of its shape."""
        accept = accept or (lambda other: other.shape == x.shape)
        others = [v for v in self.pool if v is not x and v.dtype == x.dtype and accept(v)]
        if others and not self.one_in(5):
            return self.choice(others)
        return self.fresh(x.shape, x.dtype)

    def node(self, op, *operands, **options):
        """The one result of a new node. An operand may be None."""
        return self.results(op, 1, *operands, **options)[0]

    def results(self, op, count, *operands, exact=None, pooled=True, rounds=False, **attributes):
        """The `count` results of a new node. Raises Unsuitable, and adds nothing, if unfair.

        `exact` overrides whether exact operands give one right result. `rounds` says that the first
        result is quantised, and is to be judged as rounding.py says.
        """
        names = [f"v{len(self.values) + i}" for i in range(count)]
        node = helper.make_node(op, [v.name if v else "" for v in operands], names, **attributes)
        return self._add(node, op in EXACT if exact is None else exact, pooled, rounds)

    def group(self, nodes):
        """The result of the last of `nodes`. The others' results stay out of sight."""
        name = nodes[-1].output[0] = f"v{len(self.values)}"
        node = helper.make_node(GROUP, [], [name], body=helper.make_graph(nodes, name, [], []))
        return self._add(node, is_exact=False, pooled=True, rounds=False)[0]

    @contextlib.contextmanager
    def attempt(self):
        """A motif that stops halfway leaves a valid graph, and often a near miss."""
        with contextlib.suppress(Unsuitable), np.errstate(all="ignore"):
            yield

    @contextlib.contextmanager
    def unpooled(self):
        """Later motifs do not read what is made within."""
        known = len(self.pool)
        try:
            yield
        finally:
            del self.pool[known:]

    @contextlib.contextmanager
    def precisely(self):
        """Within, each element's error is in proportion to its own terms, so a zero stays one."""
        self.is_delicate = self._is_precise = True
        try:
            with self.unpooled():
                yield
        finally:
            self._is_precise = False

    def finish(self):
        """Most values that nothing reads become outputs, and a few others."""
        read = {name for node in self.nodes for name in names_read(node)}
        made = [name for node in self.nodes for name in node.output]
        outputs = [name for name in made[:-1] if self.random() < (0.04 if name in read else 0.9)]
        outputs += made[-1:]
        if self.one_in(20):
            outputs.append(self.choice(outputs + [self.pool[0].name]))
        return Case(
            nodes=tuple(self.nodes),
            values={name: value.data for name, value in self.values.items()},
            constants=frozenset(self.constants),
            outputs=tuple(outputs),
            reaches=self._reaches,
            rounded=frozenset(self._rounded),
            unsettled=frozenset(self._rounded & self._unsettled),
            is_delicate=self.is_delicate or bool(self._rounded),
        ).showing(self._rounded & self._unsettled)

    def _add(self, node, is_exact, pooled, rounds):
        read = [self.values[name] for name in names_read(node) if name in self.values]
        arrays = {value.name: value.data for value in read}
        reference = reference_for(node, arrays)
        results = reference(arrays)
        require(all(0 < array.size <= MOST_ELEMENTS for array in results))
        shadows = self._shadows(node, read, reference, results, is_exact)
        if rounds:
            shadows[0] = results[0]
        # The reference overflows in a half type, where a CPU keeps the value in float32.
        halves = [pair for pair in zip(results, shadows, strict=True) if is_half(pair[0].dtype)]
        require(all((np.isfinite(half) == np.isfinite(shadow)).all() for half, shadow in halves))
        shadows = [_steady(*pair, pooled) for pair in zip(results, shadows, strict=True)]
        reaches = {name: self._reaches.get(name) for name in arrays}
        reaches = samples.reach_of_results(node, arrays, reaches, results, reference)
        is_approximate = self._is_approximate(node, arrays)
        if is_approximate and not rounds:
            self._approximate.update(node.output)
        may_turn = rounds and (is_approximate or _is_near_halfway(node, read))
        if may_turn or self._unsettled.intersection(arrays):
            self._unsettled.update(node.output)
        if rounds:
            self._rounded.add(node.output[0])
        self._reaches.update(zip(node.output, reaches, strict=True))
        self.nodes.append(node)
        values = [self._named(*pair) for pair in zip(results, shadows, strict=True)]
        self.pool += [v for v in values if pooled and not is_masked(v.data).any()]
        return values

    def _is_approximate(self, node, inputs):
        """An activation before a rounding may be off by a part of a step; see docs/precision.md.

        One that reads a byte directly is exact, as a table would be.
        """
        bytes_read = {n.output[0] for n in self.nodes if n.op_type == "DequantizeLinear"}
        is_activation = node.op_type in SMOOTH_ACTIVATIONS and node.input[0] not in bytes_read
        return is_activation or not self._approximate.isdisjoint(inputs)

    def _shadows(self, node, read, reference, results, is_exact):
        """A half type's shadow is in float32, since a CPU keeps such values so."""
        operands = {value.name: value.shadow for value in read}
        if node.op_type in SUMS and not is_exact:
            # What cancels in a sum leaves its error behind.
            operands = {n: self._with_noise(a, a.dtype, spreads=False) for n, a in operands.items()}
        is_same = all(operands[value.name] is value.data for value in read)
        if is_same and not any(is_half(result.dtype) for result in results):
            shadows = list(results)
        else:
            shadows = reference.before_narrowing(operands)
        pairs = list(zip(results, shadows, strict=True))
        if is_exact and is_same and all(np.array_equal(*pair) for pair in pairs):
            return list(results)
        if is_exact and not (node.op_type in ("Add", "Sub") and is_half(results[0].dtype)):
            return shadows
        return [self._with_noise(s, r.dtype, spreads=not self._is_precise) for r, s in pairs]

    def _named(self, data, shadow):
        value = Value(f"v{len(self.values)}", data, shadow)
        self.values[value.name] = value
        return value

    def _with_noise(self, array, dtype, spreads):
        """Noise that `spreads` is as large in small elements as in typical ones."""
        if not is_float(dtype):
            return array
        wide = array.astype(np.float64)
        size = np.abs(wide)
        # A half type's error is its own rounding.
        if spreads and not is_half(dtype):
            size = np.maximum(size, root_mean_square(array))
        noise = NOISE[dtype.name] * size * self.numbers.standard_normal(array.shape)
        return np.where(is_masked(array), wide, wide + noise).astype(array.dtype)


def is_near_halfway(steps, error):
    """Whether one of `steps` could be rounded the other way, if it is off by about `error`."""
    return bool((np.abs(steps - np.floor(steps) - 0.5) < error).any())


def error_of(real, shadow):
    """A generous guess at how far an engine's `real` is off, for each element."""
    least = NOISE["float32"] / 2 * np.maximum(np.abs(real), root_mean_square(real))
    return np.maximum(least, root_mean_square(shadow - real) / 2)


def _is_near_halfway(node, read):
    steps = unrounded(node, {value.name: value.data for value in read}, with_zero_point=False)
    shadow = steps
    if not all(value.is_exact for value in read):
        shadow = unrounded(
            node, {value.name: value.shadow for value in read}, with_zero_point=False
        )
    return is_near_halfway(steps, error_of(steps, shadow))


def _steady(result, shadow, pooled):
    """The shadow to keep for `result`, if the two are close."""
    require(result.shape == shadow.shape)
    if not is_float(result.dtype):
        require(np.array_equal(result, shadow))
        return result
    wide = result.astype(np.float64)
    size = root_mean_square(result)
    # Tiny values would hide behind the tolerance's absolute term.
    require(size < 1e8 and (size > 1e-2 or not pooled))
    if shadow is not result:
        # One draw of noise says little about a few elements, so they get more room.
        room = 4 if result.size > 16 else 16
        is_same = (shadow == result) | (is_masked(result) & (shadow <= lowest(result.dtype) / 2))
        strayed = root_mean_square(np.where(is_same, 0, shadow.astype(np.float64) - wide))
        require(room * strayed <= TOLERANCES[result.dtype.name][0] * size)
    return shadow
