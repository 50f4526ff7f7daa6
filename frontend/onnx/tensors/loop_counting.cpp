#include "frontend/onnx/tensors/loop_counting.h"

#include <algorithm>
#include <unordered_set>

#include "frontend/common/limits.h"
#include "graph/interpreter/cost.h"
#include "graph/interpreter/interpreter.h"
#include "support/error.h"

namespace ingot {
namespace {

constexpr int64_t kMostCounterElements = 16;
constexpr double kMostStepsOfSums = 1024;

bool is_small(const Value& value) {
  return value.is_static() && value.count() <= kMostCounterElements;
}

/// The part of a loop's body that reads only constants, the iteration's number and counters. A
/// counter is a small carried value that starts as a constant and is updated by that part.
class CountingPart {
 public:
  explicit CountingPart(const Loop& loop) : body_(loop.body) {
    for (size_t i = 0; i < loop.initial.size(); ++i) {
      if (loop.initial[i].is_constant() && is_small(loop.initial[i])) counters_.push_back(i);
    }
    const auto depends_on_data = [&](size_t i) { return !knows(body_.results[1 + i]); };
    collect_nodes();
    while (std::erase_if(counters_, depends_on_data) > 0) collect_nodes();
  }

  bool knows(const Value& value) const { return value.is_constant() || known_.contains(value); }
  /// Their positions among the carried values.
  const std::vector<size_t>& counters() const { return counters_; }
  const std::vector<Node>& nodes() const { return nodes_; }

 private:
  void collect_nodes() {
    nodes_.clear();
    known_ = {body_.parameters[0]};
    for (const size_t i : counters_) known_.insert(body_.parameters[1 + i]);
    for (const Node& node : body_.nodes) {
      if (blocks_of(node).empty() && std::ranges::all_of(node.outputs, is_small) &&
          std::ranges::all_of(inputs_of(node), [&](const Value& x) { return knows(x); }) &&
          cost_of_sums(node) <= kMostStepsOfSums) {
        nodes_.push_back(node);
        known_.insert(node.outputs.begin(), node.outputs.end());
      }
    }
  }

  const Block& body_;
  std::vector<size_t> counters_;
  std::vector<Node> nodes_;
  std::unordered_set<Value> known_;
};

}  // namespace

std::optional<CountedLoop> count_iterations(const Loop& loop, int64_t& budget) {
  if (!loop.trip_count.is_constant() || !loop.condition.is_constant()) return std::nullopt;
  const CountingPart part(loop);
  if (!part.knows(loop.body.results[0])) return std::nullopt;

  const int64_t cost = 1 + std::ssize(part.nodes());
  Loop counting = {.trip_count = loop.trip_count,
                   .condition = loop.condition,
                   .max_iterations = std::min(kMaxStackedIterations, budget / cost),
                   .body = {{loop.body.parameters[0]}, part.nodes(), {loop.body.results[0]}}};
  std::vector<Value> outputs = {Value("iterations", DType::Int64, Shape())};
  for (const size_t i : part.counters()) {
    counting.initial.push_back(loop.initial[i]);
    counting.body.parameters.push_back(loop.body.parameters[1 + i]);
    counting.body.results.push_back(loop.body.results[1 + i]);
    outputs.emplace_back("counter", loop.initial[i].dtype(), loop.initial[i].shape());
  }
  std::vector<Tensor> results;
  try {
    results = evaluate_constant_node({counting, outputs, {}});
  } catch (const UserError&) {
    // It is too long, or it fails, which is for a run to report.
    budget -= counting.max_iterations * cost;
    return std::nullopt;
  }
  CountedLoop counted = {results[0].get(0).as_integer(), std::vector<Value>(loop.initial.size())};
  budget -= counted.iterations * cost;
  for (size_t k = 0; k < part.counters().size(); ++k) {
    counted.last[part.counters()[k]] = Value("counter", results[1 + k]);
  }
  return counted;
}

}  // namespace ingot
