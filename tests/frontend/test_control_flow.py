"""Branches, loops, sequences, and sizes that depend on data."""

import numpy as np
import pytest
from cases import Failed, Fixed, Refused, floats, parse, single_node

ENGINES = ["compiled", "interpreter"]


@pytest.mark.parametrize("condition", [True, False])
def test_branches_of_different_shapes(runner, condition):
    model = parse("""
        g (bool c, float[4,3] x) => (float[?,?] y, int64[2] s) {
          t = If(c) <
            then_branch = a () => (float[?,?] p) { p = Concat<axis=0>(x, x) },
            else_branch = b () => (float[?,?] q) { q = Transpose(x) }>
          y = Relu(t)
          s = Shape(y)
        }""")
    runner.check(model, [np.array(condition), floats(4, 3)])


def test_branch_that_does_not_fit_fails_only_when_taken(runner):
    model = parse("""
        g (bool c, float[?] x) => (float[?] y) <int64[1] five = {5}> {
          y = If(c) <
            then_branch = a () => (float[?] p) { p = Neg(x) },
            else_branch = b () => (float[?] q) { q = Reshape(x, five) }>
        }""")
    x = floats(6)
    runner.check(model, [np.array(True), x], [-x])
    for engine in ENGINES:
        with pytest.raises(Failed):
            runner.run(model, [np.array(False), x], engine=engine)


@pytest.mark.parametrize("size", [1, 6])
def test_branch_that_does_not_fit_is_named_in_the_error(runner, size):
    model = parse("""
        g (bool c, float[?] x) => (float[?] y) <int64[1] five = {5}> {
          [choice] y = If(c) <
            then_branch = a () => (float[?] p) { p = Neg(x) },
            else_branch = b () => (float[?] q) { q = Reshape(x, five) }>
        }""")
    with pytest.raises(Failed, match=r"choice \(If\), whose else_branch does not fit") as caught:
        runner.run(model, [np.array(False), floats(size)])
    assert "Neg" not in str(caught.value)


def test_branches_of_different_ranks_need_a_known_condition(runner):
    model = parse("""
        g (bool c, float[2,3] x) => (float[] y) <int64[1] six = {6}> {
          y = If(c) <
            then_branch = a () => (float[] p) { p = Neg(x) },
            else_branch = b () => (float[] q) { q = Reshape(x, six) }>
        }""")
    inputs = [np.array(False), floats(2, 3)]
    with pytest.raises(Refused, match="rank must be known.*--bind"):
        runner.run(model, inputs)
    assert runner.run(model, inputs, bound=[0])[0].shape == (6,)


DOUBLING = """
    g (int64 n, bool go, float[3] x, float limit) => (float[3] last, float[?,3] all) {
      last, all = Loop(n, go, x) <body = b (int64 i, bool c, float[3] v)
          => (bool more, float[3] w, float[3] row) {
        w = Add(v, v)
        number = Cast<to=1>(i)
        row = Add(w, number)
        top = ReduceMax<keepdims=0>(w)
        more = Less(top, limit)
      }>
    }"""


@pytest.mark.parametrize(
    ("trips", "go", "limit"),
    [(5, True, 1e9), (50, True, 100), (0, True, 9), (4, False, 9), (-1, True, 9)],
)
def test_loop_ends_by_count_or_condition(runner, trips, go, limit):
    x = np.array([1, 2, -3], np.float32)
    rows, last = [], x
    while go and len(rows) < trips and (not rows or last.max() < limit):
        last = last * 2
        rows.append(last + len(rows))
    inputs = [np.array(trips), np.array(go), x, np.float32(limit)]
    runner.check(parse(DOUBLING), inputs, [last, np.array(rows, np.float32).reshape(-1, 3)])


def test_loop_past_the_room_for_its_stack_fails(runner):
    inputs = [np.array(70_000), np.array(True), np.zeros(3, np.float32), np.float32(1)]
    with pytest.raises(Failed, match="iteration"):
        runner.run(parse(DOUBLING), inputs)


@pytest.mark.parametrize("trips", ["few", "many", "n", '""'])
def test_loop_without_a_first_condition_obeys_its_body(runner, trips):
    model = parse(f"""
        g (int64 n, float x) => (float y, float[?] all)
            <int64 few = {{7}}, int64 many = {{20}}, float one = {{1}}, float limit = {{5}}> {{
          y, all = Loop({trips}, "", x) <body = b (int64 i, bool c, float v)
              => (bool more, float w, float row) {{
            w = Add(v, one)
            row = Identity(w)
            more = Less(w, limit)
          }}>
        }}""")
    runner.check(model, [np.array(30), np.float32(1)], [np.float32(5), np.float32([2, 3, 4, 5])])


COUNTED = """
    g (float[40,2] x) => (float[?,?,?] y, float[?] ones)
        <{type}{shape} first = {{0}}, {type}{shape} step = {{{step}}},
         {type}{shape} end = {{{end}}}, int64 trips = {{{trips}}},
         int64[1] zero = {{0}}, int64[1] one = {{1}}, float[1,2,3] kernel = {{1, 2, 3, 4, 5, 6}}> {{
      go = Less(first, end)
      last, limit, rows = Loop(trips, go, first, end)
          <body = b (int64 i, bool c, {type}{shape} j, {type}{shape} most)
              => (bool{shape} more, {type}{shape} next, {type}{shape} same, float[2] row) {{
        row = Gather(x, i)
        next = Add(j, step)
        same = Identity(most)
        more = Less(next, most)
      }}>
      columns = Transpose(rows)
      image = Unsqueeze(columns, zero)
      y = Conv(image, kernel)
      count = Cast<to=7>(last)
      size = Reshape(count, one)
      ones = ConstantOfShape<value = float[1] {{1}}>(size)
    }}"""


@pytest.mark.parametrize(
    ("type", "shape", "step", "end", "trips"),
    [
        ("int32", "", 1, 9, 9),
        ("int32", "", 1, 12, 30),
        ("int64", "[1]", 3, 100, 20),
        ("float", "", 2, 31, 10_000),
        ("int64", "", 1, 25, 2**63 - 1),
    ],
)
def test_loop_that_counts_has_a_known_length(runner, type, shape, step, end, trips):
    model = parse(COUNTED.format(type=type, shape=shape, step=step, end=end, trips=trips))
    x = floats(40, 2)
    steps = min(-(-end // step), trips)
    kernel = np.arange(1, 7).reshape(2, 3)
    y = [(x[k : k + 3].T * kernel).sum() for k in range(steps - 2)]
    runner.check(model, [x], [np.float32([[y]]), np.ones(steps * step, np.float32)])


def test_counter_that_data_moves_gives_no_known_length(runner):
    text = COUNTED.format(type="float", shape="", step=1, end=12, trips=30)
    text = text.replace(
        "next = Add(j, step)", "top = ReduceMax<keepdims=0>(row) next = Add(j, top)"
    )
    with pytest.raises(Refused, match="depends on data"):
        runner.run(parse(text), [floats(40, 2)])


GROWING = """
    g (int64 n, float[1] x, float limit) => (float[?] y) <bool go = {1}> {
      y = Loop(n, go, x) <body = b (int64 i, bool c, float[?] v) => (bool more, float[?] w) {
        total = ReduceSum<keepdims=1>(v)
        w = Concat<axis=0>(v, total)
        sum = Squeeze(total)
        more = Less(sum, limit)
      }>
    }"""


def test_value_that_grows_in_a_loop_needs_a_trip_count(runner):
    inputs = [np.array(30), np.ones(1, np.float32), np.float32(10)]
    for engine in ENGINES:
        (y,) = runner.run(parse(GROWING), inputs, bound=[0], engine=engine)
        assert y.tolist() == [1, 1, 2, 4, 8, 16]
    with pytest.raises(Refused, match="grows with each iteration.*--bind"):
        runner.run(parse(GROWING), inputs)


def test_nested_loops_read_values_from_outside(runner):
    model = parse("""
        g (int64 n, float[12,4] x) => (float[4] y) <bool go = {1}, float[4] zero = {0,0,0,0}> {
          y = Loop(n, go, zero) <body = outer (int64 i, bool c, float[4] a)
              => (bool c2, float[4] b) {
            c2 = Identity(c)
            b = Loop(i, go, a) <body = inner (int64 j, bool d, float[4] p)
                => (bool d2, float[4] q) {
              d2 = Identity(d)
              row = Gather(x, j)
              q = Add(p, row)
            }>
          }>
        }""")
    runner.check(model, [np.array(11), floats(12, 4)])


def test_loop_that_fills_a_sequence_is_unrolled(runner):
    model = parse("""
        g (float[20,2] x) => (float[?,?] y) <bool go = {1}, int64 n = {20}> {
          empty = SequenceEmpty()
          rows = Loop(n, go, empty) <body = b (int64 i, bool c, seq(float[2]) s)
              => (bool d, seq(float[2]) t) {
            d = Identity(c)
            row = Gather(x, i)
            t = SequenceInsert(s, row)
          }>
          y = ConcatFromSequence<axis=1, new_axis=1>(rows)
        }""")
    runner.check(model, [floats(20, 2)])


@pytest.mark.parametrize("length", [3, 13])
def test_scan_axes_and_directions(runner, length):
    model = parse("""
        g (float[2] s, float[2,?] x, float[?,2] z) => (float[2] last, float[?,?] y) {
          last, y = Scan(s, x, z) <num_scan_inputs=2, scan_input_axes=[-1,0],
            scan_input_directions=[0,1], scan_output_axes=[1], scan_output_directions=[1],
            body = b (float[2] a, float[2] p, float[2] q) => (float[2] n, float[2] o) {
              m = Mul(p, q)
              n = Add(a, m)
              o = Neg(n)
            }>
        }""")
    runner.check(model, [floats(2), floats(2, length), floats(length, 2)])


@pytest.mark.parametrize("position", [-3, 1])
def test_sequence_operators(runner, position):
    model = parse("""
        g (float[6,2] x, int64 at) => (float[?,?] picked, float[?,?] rest, int64 n, bool has)
            <int64 two = {2}> {
          pieces = SplitToSequence(x, two)
          negated = SequenceMap(pieces, x) <body = b (float[2,2] p, float[6,2] all)
              => (float[2,2] q) {
            top = ReduceMax(all)
            q = Sub(top, p)
          }>
          boxed = Optional(negated)
          has = OptionalHasElement(boxed)
          unboxed = OptionalGetElement(boxed)
          picked = SequenceAt(unboxed, at)
          fewer = SequenceErase(unboxed)
          n = SequenceLength(fewer)
          rest = ConcatFromSequence<axis=-1>(fewer)
        }""")
    runner.check(model, [floats(6, 2), np.array(position)])


SELECTED = """
    g (float[9,4] x, bool[9] keep) => (%s)
      <int64[1] zero = {0}, int64[1] one = {1}, int64[1] open = {-1}, int64[1] nine = {9},
       int64 o = {0}, int64 step = {1}> {
      rows = Compress<axis=0>(x, keep)
      shape = Shape(rows)
      count = Gather(shape, zero)
      %s
    }"""


@pytest.mark.parametrize("kept", [0, 1, 5, 9])
@pytest.mark.parametrize(
    "nodes",
    [
        "y = Reshape(rows, open)",
        "t = Transpose(rows) y = Reshape(t, open)",
        "y = Concat<axis=0>(rows, x, rows)",
        "t = Transpose(rows) p = MatMul(t, rows) y = Tanh(p)",
        "n = Squeeze(count) r = Range(o, n, step) y = Gather(x, r)",
        "gap = Sub(nine, count) pads = Concat<axis=0>(gap, zero, zero, zero) y = Pad(rows, pads)",
        "y = Slice(rows, one, open, zero)",
        "s = Softmax<axis=0>(rows) y = CumSum(s, o)",
        "y = ConstantOfShape<value = float[1] {3}>(shape)",
        "a = Cast<to=6>(count) b = Add(a, a) c = Cast<to=7>(b) y = ConstantOfShape(c)",
        "again = Compress<axis=0>(x, keep) y = Mul(rows, again)",
    ],
)
def test_what_follows_a_size_that_depends_on_data(runner, nodes, kept):
    keep = np.random.default_rng(kept).permutation(9) < kept
    runner.check(parse(SELECTED % ("float[] y", nodes)), [floats(9, 4), keep])


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(
    "nodes",
    [
        "y = Add(rows, x)",
        "s = Add(nine, nine) t = Add(s, s) y = Reshape(rows, t)",
        "y = Gather(rows, nine)",
        "y = Squeeze(rows, zero)",
    ],
)
def test_size_that_does_not_fit_fails_the_run(runner, nodes, engine):
    with pytest.raises(Failed):
        runner.run(
            parse(SELECTED % ("float[] y", nodes)), [floats(9, 4), np.arange(9) < 3], engine=engine
        )


@pytest.mark.parametrize("index", [-4, 3, 2**40, -(2**63)])
@pytest.mark.parametrize(
    "op", ["Gather", "GatherElements", "GatherND", "ScatterElements", "ScatterND"]
)
def test_index_out_of_range(runner, op, index):
    indices = np.full((1, 1) if op.endswith("ND") else (1,), index)
    updates = [floats(1)] if op.startswith("Scatter") else []
    with pytest.raises(Failed, match="index"):
        runner.run(*single_node(op, 18, floats(3), indices, *updates))
    with pytest.raises(Refused, match="outside a dimension of size 3"):
        runner.run(*single_node(op, 18, floats(3), Fixed(indices), *updates))


def test_shape_from_an_input_names_the_flag(runner):
    model = parse("g (float[6] x, int64[2] s) => (float[] y) { t = Abs(s) y = Reshape(x, t) }")
    with pytest.raises(Refused, match="--bind s=FILE.npy"):
        runner.run(model, [floats(6), np.array([2, 3])])


def test_advice_names_every_input_that_decides(runner):
    model = parse("""
        g (float[6] x, int64[1] rows, int64[1] columns) => (float[] y) {
          s = Concat<axis=0>(rows, columns) y = Reshape(x, s)
        }""")
    inputs = [floats(6), np.array([2]), np.array([3])]
    with pytest.raises(Refused, match="--bind rows=FILE.npy --bind columns=FILE.npy"):
        runner.run(model, inputs)
    assert runner.run(model, inputs, bound=[1, 2])[0].shape == (2, 3)


@pytest.mark.parametrize(
    "nodes",
    [
        "top = ReduceMax<keepdims=0>(photo)",
        "table = Flatten(photo) rows = Gather(table, text) top = ReduceMax<keepdims=0>(rows)",
    ],
    ids=["photo", "text"],
)
def test_no_advice_to_bind_a_models_data(runner, nodes):
    model = parse(f"""
        g (float[3,9,9] photo, int64[5] text) => (float[] y)
            <float zero = {{0}}, float one = {{1}}> {{
          {nodes}
          y = Range(zero, top, one)
        }}""")
    with pytest.raises(Refused, match="--max-size y=N") as caught:
        runner.run(model, [floats(3, 9, 9), np.zeros(5, np.int64)], bound=[0] * ("text" in nodes))
    assert "--bind" not in str(caught.value)


FIRST_SELECTED = """
    g (float[1,40,4] boxes, float[1,2,40] scores) => (int64[?,3] first%s)
        <int64[1] zero = {0}, int64[1] end = {%d}, int64[1] most = {999}, float[1] iou = {0.5},
         float[1] least = {%f}> {
      all = NonMaxSuppression(boxes, scores, most, iou, least)
      first = Slice(all, zero, end, zero)
      size = Shape(all)
    }"""


@pytest.mark.parametrize("also", ["", ", int64[2] size", ", int64[?,3] all"])
@pytest.mark.parametrize(("end", "least"), [(5, -9), (5, 1.2), (12, 1.2), (-2, -9)])
def test_suppression_stops_early_only_where_that_cannot_show(runner, also, end, least):
    inputs = [floats(1, 40, 4), floats(1, 2, 40)]
    runner.check(parse(FIRST_SELECTED % (also, end, least)), inputs)
