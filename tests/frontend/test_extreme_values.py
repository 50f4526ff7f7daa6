"""Sizes, counts and constants that a damaged model may hold: a refusal, or the right result."""

import numpy as np
import pytest
from cases import Fixed, Refused, floats, parse, single_node


def refusal(runner, model, inputs=()):
    with pytest.raises(Refused) as caught:
        runner.run(model, inputs, engine="interpreter")
    return str(caught.value)


def filled(**shapes):
    """Nodes that make tensors of these shapes, which take no memory at compile time."""
    return " ".join(
        f"{name}_shape = Constant<value_ints={shape}>() {name} = ConstantOfShape({name}_shape)"
        for name, shape in shapes.items()
    )


@pytest.mark.parametrize(
    ("nodes", "cause"),
    [
        (filled(a=[2**36]) + ' y = Einsum<equation="i,j->">(a, a)', "terms"),
        (filled(a=[1, 1, 2**36]) + f" y = MaxPool<kernel_shape=[{2**35}]>(a)", "terms"),
        (
            filled(a=[1, 2**33, 1], w=[1, 1, 2**33])
            + f' y = DeformConv<offset_group={2**33}, auto_pad="SAME_UPPER">(a, w, a)',
            "past the limit of 68719476736 elements",
        ),
        (
            filled(a=[0]) + " one = Constant<value_ints=[100000000]>()"
            " sizes = ConstantOfShape<value = int64[1] {0}>(one)"
            " s = SplitToSequence(a, sizes) y = ConcatFromSequence<axis=0>(s)",
            "limit of 4096 tensors",
        ),
    ],
    ids=["Einsum", "MaxPool", "DeformConv", "SplitToSequence"],
)
def test_huge_operands(runner, nodes, cause):
    assert cause in refusal(runner, parse(f"g () => (float[] y) {{ {nodes} }}", 22))


NO_KEYS = floats(1, 2, 0, 4)


@pytest.mark.parametrize(
    ("op", "operands", "attributes", "cause"),
    [
        (
            "Attention",
            [floats(1, 2, 3, 4), NO_KEYS, NO_KEYS, None, floats(0), floats(0)],
            {},
            "the cache has the shape 0, but needs 4 dimensions",
        ),
        (
            "Resize",
            [floats(4), Fixed([1e308, -1e308], np.float64), None, Fixed([3])],
            {"coordinate_transformation_mode": "tf_crop_and_resize"},
            "roi holds 1e+308",
        ),
        ("Multinomial", [floats(2, 0)], {}, "no classes"),
        (
            "MelWeightMatrix",
            [Fixed(4), Fixed(-1), Fixed(8000), np.float32(0), np.float32(4000)],
            {},
            "length -1",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_operands(runner, op, operands, attributes, cause):
    assert cause in refusal(runner, *single_node(op, 23, *operands, **attributes))


def test_indices_of_a_size_that_depends_on_data_into_nothing(runner):
    model = parse("""g (float[0,3] x, int64[2,1] all, bool[2] keep) => (float[] y) {
        indices = Compress<axis=0>(all, keep) y = GatherElements<axis=1>(x, indices) }""")
    inputs = [floats(0, 3), np.zeros((2, 1), np.int64), np.ones(2, bool)]
    assert "larger than the data" in refusal(runner, model, inputs)


@pytest.mark.slow
def test_tables_have_a_limit_together(runner):
    nodes = " ".join(f'y{i} = Resize(x, "", "", size)' for i in range(5))
    model = parse(f"g (float[2] x) => (float[] y4) <int64[1] size = {{{2**25}}}> {{ {nodes} }}")
    assert "tables are past the limit" in refusal(runner, model, [floats(2)])


@pytest.mark.parametrize(("op", "want"), [("Max", 3), ("Add", 0), ("Mul", 1)])
def test_int32_arithmetic_that_uses_each_result_twice(runner, op, want):
    nodes = " ".join(f"v{i + 1} = {op}(v{i}, v{i})" for i in range(50))
    model = parse(f"g (int32 v0) => (int64 y) {{ {nodes} y = Cast<to=7>(v50) }}")
    runner.check(model, [np.int32(3)], [np.array(want)])


def long_loop(trips, condition, body_nodes):
    """It carries a sequence. Each iteration negates `body_nodes` times."""
    chain = " ".join(f"v{i + 1} = Neg(v{i})" for i in range(body_nodes))
    return parse(f"""
        g (float[2] x) => (float[] y)
            <int64 n = {{{trips}}}, bool go = {{1}}, int64 last = {{19}}, int64 zero = {{0}}> {{
          first = SequenceConstruct(x)
          rows = Loop(n, go, first) <body = b (int64 i, bool c, seq(float[2]) s)
              => (bool d, seq(float[2]) t) {{
            d = {condition}
            v0 = SequenceAt(s, zero) {chain} t = SequenceConstruct(v{body_nodes})
          }}>
          y = SequenceAt(rows, zero)
        }}""")


@pytest.mark.parametrize(("trips", "sign"), [(4095, -1), (100_000, 1)])
def test_unrolling_gives_up_before_the_limit_on_nodes(runner, trips, sign):
    (got,) = runner.run(long_loop(trips, "Identity(c)", 301), [floats(2)])
    assert got.tolist() == (floats(2) * sign).tolist()


@pytest.mark.parametrize(("condition", "sign"), [("Less(i, last)", 1), ("Not(c)", -1)])
def test_endless_loop_is_unrolled_until_its_condition_ends_it(runner, condition, sign):
    runner.check(long_loop(2**63 - 1, condition, 3), [floats(2)], [floats(2) * sign])


def test_loop_too_long_to_unroll_runs_as_a_loop(runner):
    """Its value changes shape, which would have a shorter loop unrolled."""
    chain = " ".join(f"v{i + 1} = Identity(v{i})" for i in range(300))
    model = parse(f"""
        g (float[1] x, float[2] step) => (float[] y) <int64 n = {{4000}}> {{
          y = Loop(n, "", x) <body = b (int64 i, bool c, float[?] v0) => (bool c, float[2] w) {{
            {chain} w = Add(v300, step)
          }}>
        }}""")
    inputs = [np.float32([1]), np.float32([1, 2])]
    assert runner.run(model, inputs)[0].tolist() == [4001, 8001]


def test_maps_over_sequences_within_each_other(runner):
    model = parse("""
        g (float[4096] x) => (float[] y) {
          s = SplitToSequence(x)
          t = SequenceMap(s) <body = outer (float[1] p) => (float[1] p) {
            u = SequenceMap(s) <body = inner (float[1] q) => (float[1] q) {}>
          }>
          y = ConcatFromSequence<axis=0>(t)
        }""")
    assert "written out for 4096 tensors" in refusal(runner, model, [floats(4096)])


@pytest.mark.parametrize(
    ("name", "shown"),
    [("a" + "é" * 150, "'a" + "é" * 99 + "...'"), ("a\x9b", r"'a\xc2\x9b'")],
    ids=["long", "control"],
)
def test_name_in_a_message_stays_utf8(runner, name, shown):
    model, inputs = single_node("Neg", 18, floats(2), novelty=1)
    model.graph.node[0].name = name
    assert shown in refusal(runner, model, inputs)
