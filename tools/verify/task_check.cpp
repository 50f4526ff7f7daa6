#include "tools/verify/task_check.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "graph/interpreter/interpreter.h"
#include "graph/ir/traverse.h"

namespace ingot {
namespace {

/// How near to a tie, in steps, a value must be for float32's errors to decide it.
constexpr double kNearTie = 1. / 256;
/// A kernel that truncates where it should round is off by one in half of the elements.
constexpr double kMostShareOffByOne = 1. / 3;

bool is_rounding(const Expr& expr) {
  return expr.op() == Op::Round || expr.op() == Op::Floor || expr.op() == Op::Ceil;
}

/// One place where a task rounds to whole numbers.
struct Rounding {
  size_t node = 0;
  Expr expr;
  /// Whether more than float32's errors can come before it.
  bool is_approximate = false;
  /// Whether a sum takes its results, so that each output gets many of its ties.
  bool is_summed = false;
};

/// Makes a node of each reduction whose result is rounded, so that it is worked out only once.
std::vector<Node> split_off_reductions(const std::vector<Node>& stages) {
  std::vector<Node> nodes;
  for (const Node& stage : stages) {
    const auto* compute = stage.as<Compute>();
    const Expr reduction = compute != nullptr ? reduction_of(*compute) : Expr();
    bool rounds = false;
    if (reduction.has_value() && reduction != compute->body) {
      for_each_subexpression(compute->body, [&](const Expr& e) { rounds |= is_rounding(e); });
    }
    if (!rounds) {
      nodes.push_back(stage);
      continue;
    }
    const Value sums("sums", reduction.dtype(), stage.output().shape());
    const Substitution loaded = {{reduction, sums(indices_of(compute->axes))}};
    nodes.push_back({Compute{compute->axes, reduction}, {sums}, stage.origins});
    nodes.push_back(
        {Compute{compute->axes, substitute(compute->body, loaded)}, stage.outputs, stage.origins});
  }
  return nodes;
}

std::vector<Rounding> find_roundings(const std::vector<Node>& nodes) {
  struct History {
    bool is_approximate = false;
    /// Those that the value has passed through.
    std::unordered_set<size_t> roundings;
  };
  std::vector<Rounding> roundings;
  std::unordered_map<Value, History> of_values;
  for (size_t position = 0; position < nodes.size(); ++position) {
    const auto* compute = nodes[position].as<Compute>();
    if (compute == nullptr) continue;
    std::unordered_map<Expr, History> histories;
    for_each_subexpression(compute->body, [&](const Expr& expr) {
      History history = expr.op() == Op::Load ? of_values[expr.source()] : History();
      for (const Expr& operand : expr.operands()) {
        const History& before = histories.at(operand);
        history.is_approximate |= before.is_approximate;
        history.roundings.insert(before.roundings.begin(), before.roundings.end());
      }
      history.is_approximate |= is_transcendental(expr.op());
      if (expr.op() == Op::Reduce) {
        for (const size_t number : history.roundings) roundings[number].is_summed = true;
        history.is_approximate |= !history.roundings.empty();
      } else if (is_rounding(expr)) {
        history.roundings.insert(roundings.size());
        roundings.push_back({position, expr, std::exchange(history.is_approximate, false)});
      }
      histories.emplace(expr, std::move(history));
    });
    of_values[nodes[position].output()] = histories.at(compute->body);
  }
  return roundings;
}

/// Interprets a task as it is defined, and again with one of its roundings pushed up or down.
class Reference {
 public:
  Reference(const Task& task, const std::vector<Tensor>& inputs)
      : nodes_(split_off_reductions(task.stages)), results_(task.outputs()) {
    auto next = inputs.begin();
    for (const Value& input : task.inputs) {
      if (!input.is_constant()) known_.emplace_back(input, *next++);
    }
    known_before_.push_back(known_.size());
    for (const Node& node : nodes_)
      known_before_.push_back(known_before_.back() + node.outputs.size());
    outputs_ = run_from(0, nodes_, [&](const Value& value, const Tensor& tensor) {
      known_.emplace_back(value, tensor);
    });
  }

  const std::vector<Node>& nodes() const { return nodes_; }
  const std::vector<Tensor>& outputs() const { return outputs_; }

  /// Output number `output`, if `steps` were added before `rounding`. Float32's errors grow with a
  /// value, so the push does too.
  Tensor pushed(size_t output, const Rounding& rounding, double steps) const {
    const Expr& value = rounding.expr.operand(0);
    const DType type = value.dtype();
    const double growth = std::copysign(tolerance_of(DType::Float32).relative / 8, steps);
    const Expr push = literal(type, steps) + unary(Op::Abs, value) * literal(type, growth);
    std::vector<Node> nodes = nodes_;
    Expr& body = std::get<Compute>(nodes[rounding.node].primitive).body;
    body = substitute(body, Substitution{{rounding.expr, unary(rounding.expr.op(), value + push)}});
    return run_from(rounding.node, nodes, {})[output];
  }

 private:
  std::vector<Tensor> run_from(size_t first, const std::vector<Node>& nodes,
                               const ValueObserver& observer) const {
    Graph graph{{{}, {nodes.begin() + first, nodes.end()}, results_}};
    std::vector<Tensor> arguments;
    for (size_t i = 0; i < known_before_[first]; ++i) {
      graph.body.parameters.push_back(known_[i].first);
      arguments.push_back(known_[i].second);
    }
    return interpret(graph, arguments, observer);
  }

  std::vector<Node> nodes_;
  std::vector<Value> results_;
  /// The inputs, and then the nodes' outputs in order.
  std::vector<std::pair<Value, Tensor>> known_;
  /// For each node, how many of those come before its own.
  std::vector<size_t> known_before_;
  std::vector<Tensor> outputs_;
};

/// How a task uses 16-bit floats.
struct HalfUse {
  /// The coarser type, if it rounds to any.
  std::optional<DType> type;
  /// Whether it does arithmetic in that type, where a kernel may keep more digits.
  bool has_arithmetic = false;
};

HalfUse half_use_of(const Task& task) {
  HalfUse use;
  for (const Node& stage : task.stages) {
    const auto* compute = stage.as<Compute>();
    if (compute == nullptr) continue;
    for_each_subexpression(compute->body, [&](const Expr& expr) {
      const bool is_arithmetic = is_unary(expr.op()) || is_binary(expr.op());
      if (!is_half(expr.dtype()) || !(is_arithmetic || expr.op() == Op::Cast)) return;
      use.has_arithmetic |= is_arithmetic;
      if (use.type != DType::BFloat16) use.type = expr.dtype();
    });
  }
  return use;
}

Tolerance tolerance_for(const Task& task, DType type, std::optional<DType> half_operands) {
  const HalfUse use = half_use_of(task);
  if (!is_float(type) || !(half_operands || use.type)) return tolerance_of(type);
  const Tolerance whole =
      tolerance_of(use.type == DType::BFloat16 || !half_operands ? *use.type : *half_operands);
  // That is for eight roundings. Attention needs them all, since a softmax amplifies its scores'.
  if (use.has_arithmetic || task.is<Attention>()) return whole;
  const int roundings = half_operands ? 3 : 2;
  return {whole.relative * roundings / 8, whole.absolute};
}

/// For each element of an output, how far it moves when roundings go the other way.
class Leeway {
 public:
  explicit Leeway(const Tensor& want) : want_(want.to_floats()), reach_(want_.size()) {}

  void add(const Tensor& up, const Tensor& down) {
    const std::vector<double> above = up.to_floats();
    const std::vector<double> below = down.to_floats();
    for (size_t i = 0; i < want_.size(); ++i) {
      const double move = std::max(std::abs(above[i] - want_[i]), std::abs(below[i] - want_[i]));
      if (std::isfinite(move)) reach_[i] += move;
    }
  }

  /// `want`, with each element moved as far towards that of `got` as it may.
  Tensor nearest_to(const Tensor& got, const Tensor& want) const {
    Tensor nearest(want.dtype(), want.extents());
    std::ranges::copy(want.bytes(), nearest.bytes().begin());
    for (int64_t i = 0; i < want.count(); ++i) {
      if (reach_[i] == 0) continue;
      const double gap = cast(DType::Float64, got.get(i)).as_float() - want_[i];
      if (std::isnan(gap)) continue;
      const double moved = want_[i] + std::clamp(gap, -reach_[i], reach_[i]);
      // The sum of reaches is exact only to a rounding.
      nearest.set(
          i, std::abs(gap) <= reach_[i] ? got.get(i) : Scalar::of_float(DType::Float64, moved));
    }
    return nearest;
  }

  double norm() const {
    double sum = 0;
    for (const double reach : reach_) sum += reach * reach;
    return std::sqrt(sum);
  }

 private:
  std::vector<double> want_;
  std::vector<double> reach_;
};

int64_t count_differences(const Tensor& a, const Tensor& b) {
  int64_t count = 0;
  for (int64_t i = 0; i < a.count(); ++i) count += static_cast<int64_t>(a.get(i) != b.get(i));
  return count;
}

/// For a result that does not match as it stands. Each rounding costs two more interpretations, so
/// they are tried one by one, the last first.
Comparison compare_with_leeway(const Reference& reference, size_t output, const Tensor& got,
                               Tolerance tolerance, Comparison comparison) {
  const Tensor& want = reference.outputs()[output];
  std::vector<Rounding> roundings = find_roundings(reference.nodes());
  std::ranges::reverse(roundings);
  Leeway leeway(want);
  Tensor nearest = want;
  const auto allow = [&](const Rounding& rounding, double steps) {
    leeway.add(reference.pushed(output, rounding, steps),
               reference.pushed(output, rounding, -steps));
    nearest = leeway.nearest_to(got, want);
    Tolerance widened = tolerance;
    // In a sum, the ties that the kernel turned may add up where those of a push cancel.
    if (rounding.is_summed && is_float(want.dtype()) && comparison.norm > 0) {
      widened.relative += leeway.norm() / comparison.norm;
    }
    comparison = compare(got, nearest, widened);
    tolerance = widened;
  };
  for (const Rounding& rounding : roundings) {
    allow(rounding, kNearTie);
    if (comparison.matches) return comparison;
  }

  const int64_t off = count_differences(got, nearest);
  for (const Rounding& rounding : roundings) {
    if (rounding.is_approximate && !rounding.is_summed && !comparison.matches) allow(rounding, 1);
  }
  const double most = std::ceil(kMostShareOffByOne * static_cast<double>(want.count()));
  if (comparison.matches && static_cast<double>(off) > most) {
    comparison.matches = false;
    comparison.description = fmt::format("{} of {} elements are off by a step", off, want.count());
  }
  return comparison;
}

}  // namespace

std::vector<Comparison> check_task(const Task& task, const std::vector<Tensor>& inputs,
                                   const std::vector<Tensor>& outputs,
                                   std::optional<DType> half_operands) {
  const Reference reference(task, inputs);
  std::vector<Comparison> comparisons;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Tensor& want = reference.outputs()[i];
    const Tolerance tolerance = tolerance_for(task, want.dtype(), half_operands);
    const Comparison& plain = comparisons.emplace_back(compare(outputs[i], want, tolerance));
    if (!plain.matches && outputs[i].extents() == want.extents()) {
      comparisons.back() = compare_with_leeway(reference, i, outputs[i], tolerance, plain);
    }
  }
  return comparisons;
}

}  // namespace ingot
