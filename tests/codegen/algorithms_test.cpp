// Scan, ArgSort, Scatter and NonMaxSuppression against the interpreter.

#include "codegen/guarded_run.h"
#include "graph/ir/printer.h"

namespace ingot {
namespace {

const std::vector<DType> kNumberTypes = {
    DType::Float32, DType::Float64, DType::Float16, DType::BFloat16, DType::Int8,  DType::Int16,
    DType::Int32,   DType::Int64,   DType::UInt8,   DType::UInt32,   DType::UInt64};

/// A graph together with its inputs.
struct AlgorithmCase {
  explicit AlgorithmCase(uint64_t seed) : dice(seed), options{random_target(dice), {}, seed, {}} {}

  Value given(const Tensor& data) {
    inputs.push_back(data);
    return builder.input(builder.unique_name(), data.dtype(), data.extents());
  }

  Tensor noise(DType type, const Extents& extents, double low, double high) {
    return random_tensor(type, extents, dice.between(0, 1 << 20), low, high);
  }

  /// Mostly `bound` itself, and sometimes a size that only the run knows.
  Dim some_dimension(int64_t bound) {
    if (!dice.one_in(3)) return bound;
    const int64_t size = dice.one_in(6) ? 0 : dice.between(1, bound);
    return builder.dimension(given(integers({}, {size}))({}), bound);
  }

  Value part_of(const Tensor& data, const Shape& shape) {
    return builder.compute(shape, given(data));
  }

  Value some_part_of(const Tensor& data) {
    Shape shape;
    for (const int64_t bound : data.extents()) shape.push_back(some_dimension(bound));
    return part_of(data, shape);
  }

  Extents extents_with_long(int axis) {
    Extents extents = {dice.between(1, 4), dice.between(1, 9), dice.between(1, 4)};
    extents[axis] = dice.pick<int64_t>({1, 2, 3, 17, 130, 300});
    return extents;
  }

  /// Returns the interpreter's outputs.
  std::vector<Tensor> check(const std::vector<Value>& outputs) {
    const Graph graph = finish(builder, outputs);
    const RunResult got = run_guarded(graph, inputs, options);
    std::vector<Tensor> want = interpret(graph, inputs);
    EXPECT_FALSE(got.faulted);
    for (size_t i = 0; i < want.size(); ++i) {
      EXPECT_TRUE(matches(got.outputs[i], want[i])) << to_string(graph) << got.schedules;
    }
    return want;
  }

  bool faults(const std::vector<Value>& outputs) {
    const Graph graph = finish(builder, outputs);
    EXPECT_THROW(interpret(graph, inputs), UserError);
    return run_guarded(graph, inputs, options).faulted;
  }

  Dice dice;
  RunOptions options;
  GraphBuilder builder;
  std::vector<Tensor> inputs;
};

void for_each_case(uint64_t cases, const std::function<void(AlgorithmCase&, DType)>& body) {
  for (uint64_t seed = 1; seed <= cases && !testing::Test::HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    AlgorithmCase c(seed);
    body(c, kNumberTypes[seed % kNumberTypes.size()]);
  }
}

TEST(Algorithms, Scan) {
  for_each_case(22, [](AlgorithmCase& c, DType type) {
    const auto axis = static_cast<int>(c.dice.between(0, 2));
    const Value x = c.some_part_of(c.noise(type, c.extents_with_long(axis), -3, 3));
    const Scan scan{x, axis, c.dice.one_in(3) ? Op::Mul : Op::Add};
    c.check(c.builder.add(scan, {c.builder.declare(type, x.shape())}));
  });
}

TEST(Algorithms, ArgSortWithTiesAndExtremes) {
  for_each_case(44, [](AlgorithmCase& c, DType type) {
    const auto axis = static_cast<int>(c.dice.between(0, 2));
    const Tensor data = c.noise(type, c.extents_with_long(axis), -9, 9);
    for (int64_t i = 0; i < data.count(); i += c.dice.between(1, 6)) {
      data.set(
          i, Scalar::of_float(type, c.dice.pick<double>({kNan, -kNan, kInf, -kInf, 0.0, -0.0, 1})));
    }
    const Value x = c.some_part_of(data);
    Shape shape = x.shape();
    const int64_t wanted =
        c.dice.one_in(2) ? shape[axis].bound : c.dice.between(1, shape[axis].bound);
    shape[axis] = c.builder.dimension(minimum(shape[axis].extent(), wanted), wanted);
    c.check(c.builder.add(ArgSort{x, axis, c.dice.one_in(2)},
                          {c.builder.declare(DType::Int64, shape)}));
  });
}

TEST(Algorithms, AFewOfALongLine) {
  for_each_case(44, [](AlgorithmCase& c, DType type) {
    // From hardly any ties to hardly anything else.
    const auto reach = c.dice.pick<int64_t>({1, 100});
    const Tensor data = c.noise(type, {2, c.dice.between(130, 900)}, -reach, reach);
    for (int64_t i = 0; i < data.count(); i += c.dice.between(1, 60))
      data.set(i, Scalar::of_float(type, c.dice.pick<double>({kNan, kInf, -kInf, -0.0})));
    const Value x = c.some_part_of(data);
    const auto wanted = c.dice.pick<int64_t>({1, 4, 30, 60});
    const Dim kept = c.builder.dimension(minimum(x.shape()[1].extent(), wanted), wanted);
    c.check(c.builder.add(ArgSort{x, 1, c.dice.one_in(2)},
                          {c.builder.declare(DType::Int64, {x.shape()[0], kept})}));
  });
}

/// Updates of a matrix along `axis`, at `targets` that are not negative.
std::vector<Value> scatter_elements(AlgorithmCase& c, DType type, const Tensor& targets, int axis) {
  const Value base = c.given(c.noise(type, {7, 7}, 0, 3));
  const Value where = c.some_part_of(targets);
  const Value updates = c.given(c.noise(type, targets.extents(), 0, 3));
  Scatter scatter{base, make_axes("k", where.shape()), {}, {}, variable("current", type), {}};
  const Indices point = indices_of(scatter.axes);
  scatter.condition = ge(where(point), 0);
  scatter.indices = point;
  scatter.indices[axis] = checked_index(where(point), 7);
  scatter.update = c.dice.one_in(2) ? updates(point) : updates(point) - scatter.current;
  return c.builder.add(scatter, {c.builder.declare(type, base.shape())});
}

TEST(Algorithms, ScatterWithRepeatedIndices) {
  for_each_case(33, [](AlgorithmCase& c, DType type) {
    const Tensor targets =
        c.noise(DType::Int64, {c.dice.between(1, 7), c.dice.between(1, 7)}, -2, 6);
    c.check(scatter_elements(c, type, targets, c.dice.one_in(2) ? 0 : 1));
  });
}

TEST(Algorithms, ScatterOfRowsThatRepeat) {
  for_each_case(22, [](AlgorithmCase& c, DType type) {
    const int64_t width = c.dice.between(4, 70);
    const Value base = c.given(c.noise(type, {5, width}, 0, 3));
    const Value rows = c.given(c.noise(DType::Int64, {9}, 0, 4));
    const Value updates = c.given(c.noise(type, {9, width}, 0, 3));
    const std::vector<Axis> axes = make_axes("k", updates.shape());
    const Indices point = indices_of(axes);
    const Expr current = variable("current", type);
    const Indices target = {checked_index(rows({point[0]}), 5), point[1]};
    const Scatter scatter{base, axes, boolean(true), target, current, updates(point) + current};
    c.check(c.builder.add(scatter, {c.builder.declare(type, base.shape())}));
  });
}

TEST(Algorithms, ScatterOutOfRangeIsAFaultAndNoStrayWrite) {
  AlgorithmCase c(1);
  const Value base = c.given(floats({2}, {1, 2}));
  const Expr target = checked_index(c.given(integers({}, {1 << 20}))({}), 2);
  const Scatter scatter{base, {}, boolean(true), {target}, {}, literal(DType::Float32, 5)};
  EXPECT_TRUE(c.faults(c.builder.add(scatter, {c.builder.declare(DType::Float32, {2})})));
}

std::vector<Value> suppression(AlgorithmCase& c, const Shape& shape, int64_t most, double iou,
                               int64_t room) {
  const Extents n = bounds_of(shape);
  // On a coarse grid, so that scores tie, boxes are empty and overlaps equal the threshold.
  const Tensor boxes =
      floats({n[0], n[2], 4}, c.noise(DType::Int8, {n[0], n[2], 4}, 0, 5).to_floats());
  for (int64_t i = 0; i < boxes.count(); ++i) {
    if (i % 4 >= 2) boxes.data<float>()[i] += boxes.data<float>()[i - 2];
  }
  const Tensor scores = floats(n, c.noise(DType::Int8, n, -5, 20).to_floats());
  scores.data<float>()[0] = static_cast<float>(kNan);
  const NonMaxSuppression nms{c.part_of(boxes, {shape[0], shape[2], 4}), c.part_of(scores, shape),
                              c.given(integers({}, {most})), c.given(floats({}, {iou})),
                              c.given(floats({}, {c.dice.pick<double>({-kInf, 0, 3})}))};
  const Value count = c.builder.declare(DType::Int64, {});
  return c.builder.add(nms, {count, c.builder.declare(DType::Int64, {counted_by(count, room), 3})});
}

TEST(Algorithms, NonMaxSuppression) {
  int64_t selected = 0;
  for_each_case(30, [&](AlgorithmCase& c, DType) {
    const Shape shape = {c.some_dimension(c.dice.between(1, 2)),
                         c.some_dimension(c.dice.between(1, 3)),
                         c.some_dimension(c.dice.pick<int64_t>({1, 8, 33, 150}))};
    const auto most = c.dice.pick<int64_t>({-1, 0, 1, 5, 40, 1 << 30, 1 << 30});
    const int64_t room =
        shape[0].bound * shape[1].bound * std::clamp<int64_t>(most, 0, shape[2].bound);
    const auto iou = c.dice.pick<double>({0, 0.25, 0.5, 1});
    selected += c.check(suppression(c, shape, most, iou, room))[1].extents()[0];
  });
  EXPECT_GT(selected, 300);
}

TEST(Algorithms, MoreBoxesThanRowsIsAFault) {
  AlgorithmCase c(1);
  EXPECT_TRUE(c.faults(suppression(c, {1, 1, 50}, 50, 1, 4)));
}

}  // namespace
}  // namespace ingot
