#include "graph/precision/integer_sums.h"

#include <algorithm>

#include "graph/analysis/iteration_space.h"
#include "graph/analysis/patterns.h"
#include "graph/interpreter/recipes.h"
#include "graph/ir/traverse.h"

namespace ingot {
namespace {

constexpr int64_t kLargestExactFloat = int64_t{1} << 24;

Expr as_int32(const Expr& expr) { return cast(DType::Int32, expr); }

bool varies_along(const Expr& expr, const std::vector<Axis>& axes) {
  return expr.has_value() && std::ranges::any_of(axes, [&](const Axis& axis) {
           return depends_on(expr, axis.variable);
         });
}

Expr with_recipes_inlined(const Expr& expr) {
  return rewrite(expr, [](const Expr& part) {
    const Compute* recipe = part.op() == Op::Load ? part.source().recipe() : nullptr;
    if (recipe == nullptr) return part;
    return substitute(with_recipes_inlined(recipe->body), recipe->axes, part.operands());
  });
}

/// A constant operand as `steps` times `scale`.
struct Weight {
  /// Over the constant's own axes, as int32.
  Compute steps;
  /// Where the sum loads it, and its scale there. An integer operand has none.
  Indices index;
  Expr scale;
  int64_t lowest = 0;
  int64_t highest = 0;

  Expr load_as(DType type, const std::string& name) const {
    return derived_constant(name, {steps.axes, cast(type, steps.body)})(index);
  }
};

std::optional<Weight> match_weight(const Expr& load) {
  const std::vector<Axis> axes = make_axes("i", load.source().shape());
  const Expr element = with_recipes_inlined(load.source()(indices_of(axes)));
  Weight weight{.steps = {axes, element}, .index = load.operands()};
  if (load.dtype() == DType::Float32) {
    const auto form = match_dequantized(element);
    if (!form) return std::nullopt;
    weight.steps.body = as_int32(form->bytes) - form->zero_point;
    weight.scale = substitute(form->scale, axes, weight.index);
  }
  const Tensor steps = evaluate_constant(derived_constant("steps", weight.steps));
  const auto [lowest, highest] =
      std::ranges::minmax(std::span(steps.data<int32_t>(), steps.count()));
  weight.lowest = lowest;
  weight.highest = highest;
  if (lowest < -UINT8_MAX || highest > UINT8_MAX) return std::nullopt;
  return weight;
}

class SumRewriter {
 public:
  SumRewriter(const Node& node, const SumContext& context)
      : context_(context),
        compute_(*node.as<Compute>()),
        name_(node.output().name()),
        reduction_(reduction_of(compute_)),
        depth_(reduction_axes(reduction_)),
        multiplies_bytes_(context.byte_type && match_contraction(compute_)) {}

  std::optional<Expr> run() const {
    Expr left = reduction_.operand(0).operand(0);
    Expr right = reduction_.operand(0).operand(1);
    if (left.source().is_constant()) std::swap(left, right);
    const auto data = operand(left);
    if (!data) return std::nullopt;
    if (!right.source().is_constant()) {
      const auto other = operand(right);
      if (!other || !multiplies_bytes_ || !fits_int32(UINT8_MAX)) return std::nullopt;
      const Expr sum = reduce(Op::Add, depth_, centred(left) * centred(right));
      return scaled(sum, data->scale, other->scale);
    }
    const auto weight = match_weight(right);
    if (!weight || varies_along(weight->scale, depth_)) return std::nullopt;
    const auto sum =
        multiplies_bytes_ ? sum_in_int32(*data, *weight) : sum_in_float(*data, *weight);
    if (!sum) return std::nullopt;
    return scaled(*sum, data->scale, weight->scale);
  }

 private:
  std::optional<Dequantized> operand(const Expr& load) const {
    auto form = context_.as_dequantized(load);
    if (!form || varies_along(form->zero_point, depth_) || varies_along(form->scale, depth_)) {
      return std::nullopt;
    }
    return form;
  }

  // An int32 sum wraps just as the model's own does.
  bool fits_int32(int64_t largest_weight) const {
    return reduction_.dtype() == DType::Int32 ||
           count_points(depth_) * UINT8_MAX * largest_weight <= INT32_MAX;
  }

  Expr centred(const Expr& load) const {
    return as_int32(context_.mapped(load, [&](const Expr& element) {
      const Dequantized form = context_.as_dequantized(element).value();
      return cast(DType::Int16, as_int32(form.bytes) - form.zero_point);
    }));
  }

  // A load of a table of `expr`, where that is known ahead and has a number for each column at
  // most.
  Expr tabulated(const std::string& suffix, const Expr& expr) const {
    const std::vector<Expr> loads = find_all(expr, Op::Load);
    std::vector<Axis> axes = compute_.axes;
    std::erase_if(axes, [&](const Axis& axis) { return !depends_on(expr, axis.variable); });
    int64_t largest = 1;
    for (const Expr& load : loads) {
      if (!load.source().is_constant()) return expr;
      largest = std::max(largest, load.source().count());
    }
    if (loads.empty() || count_points(axes) > largest) return expr;
    const Value recipe = derived_constant(name_ + suffix, {axes, expr});
    return Value(name_ + suffix, evaluate_constant(recipe))(indices_of(axes));
  }

  // What the data's zero point adds to the sum.
  Expr excess(const Expr& zero_point, const Expr& steps, DType type) const {
    if (zero_point.as_integer() == 0) return literal(type, 0);
    const Expr totals = tabulated(".totals", reduce(Op::Add, depth_, as_int32(steps)));
    return tabulated(".excess", cast(type, zero_point * totals));
  }

  std::optional<Expr> sum_in_int32(Dequantized data, const Weight& weight) const {
    if (!fits_int32(std::max(-weight.lowest, weight.highest))) return std::nullopt;
    const DType wanted = context_.byte_type.value();
    if (const int shift = lowest_byte(wanted) - lowest_byte(data.bytes.dtype()); shift != 0) {
      data.bytes = context_.mapped(data.bytes, [&](const Expr& byte) {
        return bitcast(wanted, binary(Op::Xor, byte, integer_literal(byte.dtype(), INT8_MIN)));
      });
      data.zero_point = data.zero_point + shift;
    }
    const bool are_bytes = weight.lowest >= INT8_MIN && weight.highest <= INT8_MAX;
    const Expr steps = weight.load_as(are_bytes ? DType::Int8 : DType::Int16, name_ + ".steps");
    return reduce(Op::Add, depth_, as_int32(data.bytes) * as_int32(steps)) -
           excess(data.zero_point, steps, DType::Int32);
  }

  // Without an instruction for bytes, float32 multiplies faster than int32, and short sums are
  // exact.
  std::optional<Expr> sum_in_float(const Dequantized& data, const Weight& weight) const {
    const Expr steps = weight.load_as(DType::Int16, name_ + ".steps");
    std::vector<Axis> columns = compute_.axes;
    std::erase_if(columns, [&](const Axis& axis) { return !depends_on(steps, axis.variable); });
    const Expr reach = reduce(Op::Add, depth_, unary(Op::Abs, cast(DType::Int64, steps)));
    const Tensor reaches = evaluate_constant(derived_constant("reach", {columns, reach}));
    if (std::ranges::max(reaches.to_integers()) * UINT8_MAX > kLargestExactFloat)
      return std::nullopt;
    // Integer weights keep a contraction from the algorithms that round.
    const Expr factor = match_contraction(compute_)
                            ? cast(DType::Float32, steps)
                            : weight.load_as(DType::Float32, name_ + ".steps");
    return reduce(Op::Add, depth_, cast(DType::Float32, data.bytes) * factor) -
           excess(data.zero_point, steps, DType::Float32);
  }

  Expr scaled(const Expr& sum, const Expr& a, const Expr& b) const {
    const Expr result = cast(reduction_.dtype(), sum);
    return a.has_value() ? result * tabulated(".scale", a * b) : result;
  }

  const SumContext& context_;
  const Compute& compute_;
  std::string name_;
  Expr reduction_;
  std::vector<Axis> depth_;
  bool multiplies_bytes_;
};

}  // namespace

std::optional<Expr> integer_sum(const Node& node, const SumContext& context) {
  const Expr reduction = reduction_of(*node.as<Compute>());
  if (!reduction.has_value() || reduction.combiner() != Op::Add ||
      !are_static(reduction_axes(reduction))) {
    return std::nullopt;
  }
  const Expr& term = reduction.operand(0);
  const auto is_plain_load = [](const Expr& factor) {
    return factor.op() == Op::Load && factor.source().count() > 0 &&
           find_all(factor, Op::Load).size() == 1 && find_all(factor, Op::CheckedIndex).empty();
  };
  if (term.op() != Op::Mul || !std::ranges::all_of(term.operands(), is_plain_load) ||
      (!context.byte_type && term.dtype() != DType::Int32)) {
    return std::nullopt;
  }
  return SumRewriter(node, context).run();
}

}  // namespace ingot
