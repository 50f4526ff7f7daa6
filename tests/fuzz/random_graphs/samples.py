"""Which elements may change when some samples of a batch do. All others must keep their bits.

A value's *reach* is a bool array of its shape, or None where no element may change. It follows
from what each operator reads, and errs towards more: an operator that is not listed here mixes
everything, and a convolution mixes a whole image, as Winograd's algorithm may.
"""

import functools

import numpy as np

from .case import names_read
from .data import along
from .reference import GROUP, attributes_of, is_float

MAPS = """Abs Add And BitwiseAnd BitwiseNot BitwiseOr BitwiseXor Cast Ceil Celu Clip Div Elu Equal
    Erf Exp Floor Gelu Greater GreaterOrEqual HardSigmoid HardSwish Identity LeakyRelu Less
    LessOrEqual Log Max Min Mish Mod Mul Neg Not Or PRelu Pow Reciprocal Relu Round Selu Sigmoid
    Sign Sin Softplus Softsign Sqrt Sub Tanh Where Xor QLinearAdd QLinearLeakyRelu QLinearMul
    QLinearSigmoid QLinearWhere"""
MAPS_OF_FIRST = "BatchNormalization DequantizeLinear QuantizeLinear"
MOVES = """Compress Concat DepthToSpace Expand Flatten Gather GatherElements GatherND Pad Reshape
    Slice SpaceToDepth Split Squeeze Tile Transpose Trilu Unsqueeze"""
BY_IMAGE = """AveragePool Conv ConvInteger ConvTranspose GlobalAveragePool GlobalMaxPool
    GroupNormalization InstanceNormalization MaxPool QLinearAveragePool QLinearConv
    QLinearGlobalAveragePool Resize"""
ALONG_AXES = """ArgMax ArgMin CumSum LayerNormalization LogSoftmax LpNormalization QLinearSoftmax
    RMSNormalization ReduceL1 ReduceL2 ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceSum
    Softmax TopK"""
# The position of each product's second factor.
PRODUCTS = {"Gemm": 1, "MatMul": 1, "MatMulInteger": 1, "QGemm": 3, "QLinearMatMul": 3}


def is_changeable(array):
    """Wider integers and bools may be indices and sizes."""
    return is_float(array.dtype) or array.dtype.name in ("int8", "uint8")


def reach_of_input(array, axis, choice):
    """Every other sample along `axis`, one, or all but one. A graph makes one `choice`."""
    if array.ndim < 2 or array.shape[axis] < 2 or not is_changeable(array):
        return None
    index = np.arange(array.shape[axis])
    is_chosen = index == choice // 3 % index.size
    changed = [index % 2 == choice % 2, is_chosen, ~is_chosen][choice % 3]
    return np.broadcast_to(along(axis, changed, array.ndim), array.shape)


def reach_of_results(node, arrays, reaches, results, reference):
    """`arrays` and `reaches` are by name, for all that `node` reads. `reference` evaluates it."""
    if node.op_type == "Shape" or all(reach is None for reach in reaches.values()):
        return [None] * len(results)
    full = {n: np.zeros(arrays[n].shape, bool) if r is None else r for n, r in reaches.items()}
    if node.op_type in MOVES.split():
        return _moved(node, arrays, full, results, reference)
    operands = [full.get(name, np.False_) for name in node.input]
    return [np.broadcast_to(_computed(node, arrays, operands, r), r.shape) for r in results]


def _moved(node, arrays, reaches, results, reference):
    """The node itself moves the marks, unless its indices may change."""
    data = {"Concat": node.input, "Pad": node.input[::2]}.get(node.op_type, node.input[:1])
    if any(reach.any() for name, reach in reaches.items() if name not in data):
        return [np.ones(result.shape, bool) for result in results]
    marks = {name: reaches[name].astype(arrays[name].dtype) for name in data if name}
    return [moved.astype(bool) for moved in reference(arrays | marks)]


def _computed(node, arrays, reaches, result):
    if node.op_type == GROUP:
        return True
    op, first = node.op_type, reaches[0]
    attributes = attributes_of(node)
    if op in MAPS.split():
        return functools.reduce(np.logical_or, reaches)
    if op == "QLinearConcat":
        return np.concatenate(reaches[2::3], attributes["axis"])
    if op == "Attention":
        # A mask may have no axis of samples.
        by_sample = [reach for reach in reaches[:3] + reaches[4:] if reach.ndim]
        return _by_sample(by_sample, 0, result, 0) | any(mask.any() for mask in reaches[3:4])
    if op in PRODUCTS:
        second = reaches[PRODUCTS[op]]
        others = reaches[1 : PRODUCTS[op]] + reaches[PRODUCTS[op] + 1 :]
        if min(first.ndim, second.ndim) < 2 or any(reach.any() for reach in others):
            return True
        rows = (first.T if attributes.get("transA") else first).any(-1, keepdims=True)
        return rows | (second.T if attributes.get("transB") else second).any(-2, keepdims=True)
    if any(reach.any() for reach in reaches[1:]):
        return True
    if op in MAPS_OF_FIRST.split():
        return first
    if op in BY_IMAGE.split():
        return _by_sample([first], 0, result, 0)
    if op in ("GRU", "LSTM", "RNN"):
        return _by_sample([first], 1, result, 2)
    if op in ALONG_AXES.split():
        axes = attributes["axis"] if "axis" in attributes else arrays[node.input[1]]
        if op in ("LayerNormalization", "RMSNormalization"):
            axes = range(axes % first.ndim, first.ndim)
        lines = first.any(tuple(np.ravel(axes)), keepdims=True)
        return lines if lines.ndim == result.ndim else lines.reshape(result.shape)
    return True


def _by_sample(reaches, axis, result, result_axis):
    changed = [np.moveaxis(r, axis, 0).reshape(r.shape[axis], -1).any(1) for r in reaches]
    return along(result_axis, np.any(changed, 0), result.ndim)


def with_other_samples(array, reach, seed):
    """Within `reach`, new numbers: ordinary, huge, or with NaNs or infinities among them."""
    if reach is None or not is_changeable(array):
        return array
    numbers = np.random.default_rng([seed, array.size])
    if is_float(array.dtype):
        other = numbers.standard_normal(array.shape) * numbers.choice([1, 1, 1e4, 1e30])
        spots = numbers.random(array.shape) < numbers.choice([0, 0.02, 1])
        other = np.where(spots, numbers.choice([np.nan, np.nan, np.inf, -np.inf]), other)
    else:
        other = numbers.integers(0, 256, array.shape)
    with np.errstate(over="ignore"):
        return np.where(reach, other.astype(array.dtype), array)


def is_partial(reach):
    return reach is not None and reach.any() and not reach.all()


def mixes_samples(case):
    """Whether an operator of `case` reads across the samples that change and the rest."""
    for node in case.nodes:
        result = case.reaches.get(node.output[0])
        if result is None or node.op_type in MAPS.split() + MOVES.split():
            continue
        operands = filter(is_partial, map(case.reaches.get, names_read(node)))
        if any(reach.mean() < result.mean() for reach in operands):
            return True
    return False


def leak(before, after, reach):
    """How an output has changed outside `reach`, or None. All NaNs count as one."""
    if not is_partial(reach):
        return None
    before, after = before[~reach], after[~reach]
    bits = f"u{before.itemsize}"
    differs = (before.view(bits) != after.view(bits)) & ((before == before) | (after == after))
    return f"{differs.sum()} of {differs.size} elements changed" if differs.any() else None
