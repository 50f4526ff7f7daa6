#include "codegen/schedule/nest.h"

#include <algorithm>
#include <bit>

#include "graph/analysis/iteration_space.h"

namespace ingot {
namespace {

IterationSpace in_memory_order(IterationSpace space, size_t address) {
  space = refine_axes(std::move(space));
  std::unordered_map<Expr, double> strides;
  for (const Axis& axis : space.axes) {
    strides[axis.variable] = mean_stride(space.expressions[address], axis);
  }
  std::stable_sort(space.axes.begin(), space.axes.end(), [&](const Axis& a, const Axis& b) {
    return strides[a.variable] > strides[b.variable];
  });
  return coalesce_axes(std::move(space));
}

Expr normalize_reduction(const Expr& reduction) {
  const Expr& term = reduction.operand(0);
  const Expr address = largest_address(term);
  const IterationSpace space = in_memory_order({reduction_axes(reduction), {term, address}}, 1);
  return reduce(reduction.combiner(), space.axes, space.expressions[0]);
}

}  // namespace

Expr largest_address(const Expr& lowered) {
  Expr address = 0;
  int64_t largest = 0;
  for (const Expr& load : find_all(lowered, Op::Load)) {
    if (load.source().count() <= largest) continue;
    largest = load.source().count();
    address = load.operand(0);
  }
  return address;
}

Nest normalize(Nest nest) {
  const IterationSpace space = in_memory_order({nest.axes, {nest.index, nest.value}}, 0);
  const Expr value = rewrite(space.expressions[1], [](const Expr& expr) {
    return expr.op() == Op::Reduce ? normalize_reduction(expr) : expr;
  });
  return {space.axes, nest.buffer, space.expressions[0], value};
}

Substitution fix_axes(const std::vector<Axis>& axes, const Indices& indices) {
  Substitution position;
  for (size_t d = 0; d < axes.size(); ++d) position.emplace(axes[d].variable, indices[d]);
  return position;
}

bool depends_on_data(const Expr& index) {
  return !find_all(index, Op::Load).empty() || !find_all(index, Op::CheckedIndex).empty();
}

Expr accumulate(Op combiner, const Expr& total, const Expr& term) {
  if (combiner == Op::Add && term.op() == Op::Mul) {
    return mul_add(term.operand(0), term.operand(1), total);
  }
  // A float minimum or maximum tests its first operand for NaN. With the term first, that test
  // does not wait for the previous step's total.
  if (combiner == Op::Min || combiner == Op::Max) return binary(combiner, term, total);
  return binary(combiner, total, term);
}

AxisBlock block_of(KernelBuilder& builder, const Axis& whole, const Expr& number, int64_t size) {
  Axis axis(whole.variable.name(), size);
  if (whole.is_static()) return {block_start(number, size, whole.bound()), axis};
  if (floor_mod(whole.extent, size) != Expr(0)) {
    axis.extent = builder.let("extent", clamp(whole.extent - number * size, 1, size));
  }
  return {number * size, axis};
}

void for_each_piece(KernelBuilder& builder, const std::string& name, const Expr& extent,
                    int64_t size, const std::function<void(const Expr&, int64_t)>& emit) {
  builder.loop(name, floor_div(extent, size), [&](const Expr& piece) { emit(piece * size, size); });
  const Expr rest = floor_mod(extent, size);
  if (const auto known = rest.as_integer()) {
    if (*known != 0) emit(extent - rest, *known);
    return;
  }
  for (auto count = static_cast<int64_t>(std::bit_floor<uint64_t>(rest.range().high)); count > 0;
       count /= 2) {
    const Expr left = floor_mod(rest, 2 * count);
    builder.when(ge(left, count), [&] {
      emit(builder.let("first", clamp(extent - left, 0, extent.range().high - count)), count);
    });
  }
}

Nest nest_of(KernelBuilder& builder, const Node& stage, std::vector<Axis> axes,
             const Indices& indices) {
  const Compute& compute = *stage.as<Compute>();
  for (Axis& axis : axes) axis.extent = builder.lower(axis.extent);
  const KernelBuilder::Location location = builder.locate(stage.output(), indices);
  return {std::move(axes), location.buffer, location.index,
          builder.lower(substitute(compute.body, compute.axes, indices))};
}

}  // namespace ingot
