#include "graph/helpers.h"

namespace ingot {
namespace {

Value scalar_node(GraphBuilder& builder, const Expr& value) {
  return builder.compute({}, [&](const Indices&) { return value; });
}

Tensor truth(bool value) { return Tensor::of_integers(DType::Bool, {}, {value ? 1 : 0}); }

TEST(Interpreter, ScattersInOrderWhereTheConditionHolds) {
  GraphBuilder builder;
  const Value base = builder.input("base", DType::Float32, {3});
  const Value where = builder.input("where", DType::Int64, {4});
  const Axis k("k", 4);
  const Expr current = variable("current", DType::Float32);
  const Expr target = where({k.variable});
  const Scatter scatter{base,          {k},
                        ge(target, 0), {checked_index(target, 3)},
                        current,       current * 10 + cast(DType::Float32, k.variable)};
  const Graph graph = finish(builder, builder.add(scatter, {builder.declare(DType::Float32, {3})}));
  const Tensor start = floats({3}, {1, 2, 3});
  EXPECT_EQ(interpret(graph, {start, integers({4}, {2, -1, 0, 2})})[0].to_floats(),
            Numbers({12, 2, 303}));
  EXPECT_EQ(start.to_floats(), Numbers({1, 2, 3}));
  EXPECT_THROW(interpret(graph, {start, integers({4}, {2, 3, 0, 2})}), UserError);
}

TEST(Interpreter, ScansAlongEitherAxis) {
  GraphBuilder builder;
  const Value x = builder.input("x", DType::Float32, {2, 3});
  const auto scan = [&](int axis, Op op) {
    return builder.add(Scan{x, axis, op}, {builder.declare(x.dtype(), x.shape())})[0];
  };
  const auto results = interpret(finish(builder, {scan(1, Op::Add), scan(0, Op::Mul)}),
                                 {floats({2, 3}, {1, 2, 3, 4, 5, 6})});
  EXPECT_EQ(results[0].to_floats(), Numbers({1, 3, 6, 4, 9, 15}));
  EXPECT_EQ(results[1].to_floats(), Numbers({1, 2, 3, 4, 10, 18}));
}

TEST(Interpreter, SortsStablyWithNanLargest) {
  GraphBuilder builder;
  const Value x = builder.input("x", DType::Float32, {6});
  const auto sort = [&](bool descending, int64_t wanted) {
    return builder.add(ArgSort{x, 0, descending}, {builder.declare(DType::Int64, {wanted})})[0];
  };
  const auto results = interpret(finish(builder, {sort(false, 6), sort(true, 4)}),
                                 {floats({6}, {2, kNan, -1, 2, kInf, -kInf})});
  EXPECT_EQ(results[0].to_floats(), Numbers({5, 2, 0, 3, 4, 1}));
  EXPECT_EQ(results[1].to_floats(), Numbers({1, 4, 0, 3}));
}

TEST(Interpreter, SuppressesOverlappingBoxes) {
  GraphBuilder builder;
  const NonMaxSuppression nms{
      builder.constant(floats({1, 4, 4}, {0, 0, 2, 2, 0, 0, 2, 1, 5, 5, 6, 6, 8, 8, 9, 9})),
      builder.constant(floats({1, 2, 4}, {0.9, 0.8, 0.5, 0.25, 0.5, 0.7, 0.5, 0.1})),
      builder.input("most", DType::Int64, {}), builder.input("iou", DType::Float32, {}),
      builder.constant(floats({}, {0.25}))};
  const Value count = builder.declare(DType::Int64, {});
  const Value rows = builder.declare(DType::Int64, {counted_by(count, 8), 3});
  const Graph graph = finish(builder, {builder.add(nms, {count, rows})[1]});
  const auto selected = [&](int64_t most, double iou) {
    return interpret(graph, {integers({}, {most}), floats({}, {iou})})[0];
  };
  EXPECT_EQ(selected(9, 0.4).to_floats(), Numbers({0, 0, 0, 0, 0, 2, 0, 1, 1, 0, 1, 2}));
  // The first two boxes overlap by exactly a half, which is not above it.
  EXPECT_EQ(selected(2, 0.5).to_floats(), Numbers({0, 0, 0, 0, 0, 1, 0, 1, 1, 0, 1, 0}));
  EXPECT_EQ(selected(0, 0.5).extents(), Extents({0, 3}));
}

TEST(Interpreter, KeepsToSizesThatDependOnData) {
  GraphBuilder builder;
  const Value x = builder.input("x", DType::Float32, {2, 3});
  const Dim n = builder.dimension(builder.input("n", DType::Int64, {})({}), 3);
  const Value front = builder.compute({2, n}, x);
  const Value sums = builder.compute({2}, [&](const Indices& i) {
    return reduce(Op::Add, {n}, [&](const Indices& k) { return x({i[0], k[0]}); });
  });
  const Value order = builder.add(ArgSort{front, 1}, {builder.declare(DType::Int64, {2, n})})[0];
  const Graph graph = finish(builder, {front, sums, order});
  const Tensor data = floats({2, 3}, {2, 1, 3, 4, 5, 6});
  const auto two = interpret(graph, {data, integers({}, {2})});
  EXPECT_TRUE(matches(two[0], floats({2, 2}, {2, 1, 4, 5})));
  EXPECT_EQ(two[1].to_floats(), Numbers({3, 9}));
  EXPECT_EQ(two[2].to_floats(), Numbers({1, 0, 0, 1}));
  const auto none = interpret(graph, {data, integers({}, {0})});
  EXPECT_EQ(none[0].extents(), Extents({2, 0}));
  EXPECT_EQ(none[1].to_floats(), Numbers({0, 0}));
}

TEST(Interpreter, RunsOneBranchWhichMayReadOuterValues) {
  GraphBuilder builder;
  const Value condition = builder.input("condition", DType::Bool, {});
  const Value x = builder.input("x", DType::Int64, {2});
  const Value doubled = builder.compute({2}, [&](const Indices& i) { return x(i) * 2; });
  const auto lookup = [&](const Indices& i) { return x({checked_index(x(i), 2)}); };
  const If branch{condition, builder.block({}, [&] { return std::vector{doubled}; }),
                  builder.block({}, [&] { return std::vector{builder.compute({2}, lookup)}; })};
  const Graph graph = finish(builder, builder.add(branch, {builder.declare(DType::Int64, {2})}));
  EXPECT_EQ(interpret(graph, {truth(true), integers({2}, {5, 6})})[0].to_floats(),
            Numbers({10, 12}));
  EXPECT_EQ(interpret(graph, {truth(false), integers({2}, {1, 0})})[0].to_floats(),
            Numbers({0, 1}));
}

TEST(Interpreter, LoopsUntilTheCountOrTheConditionEnds) {
  // Fibonacci's pair, stacking its first member, while the second is below a limit.
  GraphBuilder builder;
  const Value trips = builder.input("trips", DType::Int64, {});
  const Value limit = builder.input("limit", DType::Int64, {});
  const Value one = builder.constant(integers({}, {1}));
  const auto declare = [&] { return builder.declare(DType::Int64, {}); };
  const Value a = declare();
  const Value b = declare();
  const Block body = builder.block({declare(), a, b}, [&] {
    const Value sum = scalar_node(builder, a({}) + b({}));
    return std::vector{scalar_node(builder, lt(sum({}), limit({}))), b, sum, a};
  });
  const Value count = declare();
  const Graph graph =
      finish(builder, builder.add(Loop{trips, builder.constant(truth(true)), {one, one}, 5, body},
                                  {count, declare(), declare(),
                                   builder.declare(DType::Int64, {counted_by(count, 5)})}));
  const auto run = [&](int64_t most, int64_t below) {
    return interpret(graph, {integers({}, {most}), integers({}, {below})});
  };
  EXPECT_EQ(run(5, 99)[3].to_floats(), Numbers({1, 1, 2, 3, 5}));
  EXPECT_EQ(run(5, 99)[2].to_floats(), Numbers{13});
  EXPECT_EQ(run(99, 5)[3].to_floats(), Numbers({1, 1, 2}));
  EXPECT_EQ(run(0, 99)[1].to_floats(), Numbers{1});
  EXPECT_EQ(run(-1, 99)[3].extents(), Extents{0});
  EXPECT_THROW(run(6, 99), UserError);
}

TEST(Interpreter, ShowsEachValueToTheObserver) {
  GraphBuilder builder;
  const Value x = builder.input("x", DType::Float32, {});
  const Value y = scalar_node(builder, scalar_node(builder, x({}) + 1)({}) * 3);
  Numbers seen;
  interpret(finish(builder, {y}), {floats({}, {1})},
            [&](const Value&, const Tensor& data) { seen.push_back(data.get(0).as_float()); });
  EXPECT_EQ(seen, Numbers({2, 6}));
}

}  // namespace
}  // namespace ingot
