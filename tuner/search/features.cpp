#include "tuner/search/features.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <unordered_set>

#include "codegen/backends.h"
#include "support/arithmetic.h"

namespace ingot {
namespace {

using Statistics = KernelStatistics;

class Counter {
 public:
  explicit Counter(const Target& target) : target_(target) {}

  Statistics count(const Kernel& kernel) {
    for (const Phase& phase : kernel.phases) {
      const auto items = static_cast<double>(std::max<int64_t>(
          phase.true_items.has_value() ? typical(phase.true_items) : phase.items, 1));
      ++totals_.phases;
      totals_.items += items;
      const auto cores = static_cast<double>(backend_for(target_).parallel_units(target_));
      totals_.balance = std::min(totals_.balance, items / (std::ceil(items / cores) * cores));
      count_block(phase.body, items * static_cast<double>(phase.threads));
    }
    for (const KernelInput& input : kernel.inputs) {
      totals_.input_bytes +=
          static_cast<double>(input.buffer.count() * size_of(input.buffer.dtype()));
    }
    totals_.shared_scratch_bytes = static_cast<double>(kernel.shared_scratch_bytes);
    totals_.thread_scratch_bytes = static_cast<double>(kernel.thread_scratch_bytes);
    return totals_;
  }

 private:
  /// Statements that run equally often. An expression that they share is computed once.
  struct Block {
    double runs = 0;
    std::unordered_set<Expr> seen;
    std::unordered_set<Expr> assigned;
    bool has_loop = false;
  };

  double& tally_for(const Expr& expr) {
    if (expr.op() == Op::Load) {
      if (expr.operand(0).lanes() > 1) return totals_.gathers;
      return expr.lanes() > 1 ? totals_.vector_loads : totals_.scalar_loads;
    }
    if (expr.op() == Op::MulAdd || expr.op() == Op::DotAdd) return totals_.multiply_adds;
    if (expr.op() == Op::Shuffle || expr.op() == Op::Horizontal) return totals_.shuffles;
    return expr.lanes() > 1 ? totals_.vector_operations : totals_.scalar_operations;
  }

  double registers_of(const Expr& expr) const {
    return static_cast<double>(
        ceil_div(expr.lanes() * size_of(expr.dtype()), target_.vector_bytes));
  }

  void count(const Expr& expr, Block& block) {
    if (expr.operands().empty() || !block.seen.insert(expr).second) return;
    for (const Expr& operand : expr.operands()) count(operand, block);
    ++totals_.size;
    if (expr.op() != Op::Broadcast) tally_for(expr) += block.runs * registers_of(expr);
  }

  void count(const Define& statement, Block& block) { count(statement.value, block); }

  void count(const Assign& statement, Block& block) {
    count(statement.value, block);
    if (statement.variable.lanes() > 1) block.assigned.insert(statement.variable);
  }

  void count(const Store& statement, Block& block) {
    count(statement.index, block);
    count(statement.value, block);
    ++totals_.size;
    totals_.stores += block.runs * registers_of(statement.value);
  }

  void count(const Prefetch& /*statement*/, Block& block) { totals_.prefetches += block.runs; }

  // A matrix is about as much work as this many vectors.
  void count(const MatrixStep& step, Block& block) {
    constexpr double kRows = 16;
    ++totals_.size;
    double& tally = step.kind == MatrixStep::Kind::MultiplyAdd ? totals_.multiply_adds
                    : step.kind == MatrixStep::Kind::Load      ? totals_.vector_loads
                                                               : totals_.stores;
    tally += block.runs * kRows;
  }

  void count(const Collective& statement, Block& block) {
    ++totals_.size;
    switch (statement.kind) {
      case Collective::Kind::CloseCopies:
      case Collective::Kind::AwaitCopies: break;
      case Collective::Kind::Arrive:
      case Collective::Kind::Barrier: totals_.branches += block.runs; break;
      case Collective::Kind::Exchange: totals_.shuffles += block.runs; break;
      case Collective::Kind::MultiplyFragments:
        totals_.multiply_adds += block.runs * registers_of(statement.result);
        block.assigned.insert(statement.result);
        break;
      default: totals_.vector_loads += block.runs;
    }
  }

  void count(const For& loop, Block& block) {
    const Interval range = at_ordering_sizes(loop.extent).range();
    count_loop(loop.body, range.is_bounded() ? std::max<int64_t>(range.high, 1) : 1, block);
  }

  void count(const While& loop, Block& block) { count_loop(loop.body, 1, block); }

  // Which way it goes is unknown, so each gets half.
  void count(const When& branch, Block& block) {
    totals_.branches += block.runs;
    for (const Statements* side : {&branch.then_body, &branch.else_body}) {
      block.has_loop = count_block(*side, block.runs / 2).has_loop || block.has_loop;
    }
  }

  void count_loop(const Statements& body, int64_t trips, Block& outer) {
    outer.has_loop = true;
    const double runs = outer.runs * static_cast<double>(trips);
    totals_.iterations += runs;
    const double size_before = totals_.size;
    const Block inner = count_block(body, runs);
    if (inner.has_loop) return;

    double registers = 0;
    for (const Expr& variable : inner.assigned) registers += registers_of(variable);
    totals_.accumulators = std::max(totals_.accumulators, registers);
    const double size = totals_.size - size_before;
    if (runs * size > hottest_) {
      hottest_ = runs * size;
      totals_.hot_loop_trips = static_cast<double>(trips);
      totals_.hot_loop_size = size;
    }
  }

  Block count_block(const Statements& statements, double runs) {
    Block block{runs};
    for (const Statement& statement : statements) {
      std::visit([&](const auto& action) { count(action, block); }, statement.action);
    }
    return block;
  }

  const Target& target_;
  Statistics totals_;
  double hottest_ = 0;
};

double operations_of(const Statistics& s) {
  return s.multiply_adds + s.vector_operations + s.vector_loads + s.scalar_loads + s.gathers +
         s.shuffles + s.stores;
}

double scratch_of(const Statistics& s, const Target& target) {
  return s.shared_scratch_bytes + (s.thread_scratch_bytes * target.threads);
}

}  // namespace

Statistics statistics_of(const Kernel& kernel, const Target& target) {
  return Counter(target).count(kernel);
}

std::optional<std::string> exceeded_limit(const Statistics& candidate, const Statistics& by_default,
                                          const Target& target) {
  constexpr double kMostScratch = 128 << 20;
  constexpr double kLargeCode = 5000;
  // One register must remain for an operand.
  const auto registers = static_cast<double>(backend_for(target).vector_registers(target));
  if (candidate.accumulators > std::max(by_default.accumulators, registers - 1)) {
    return "registers";
  }
  if (scratch_of(candidate, target) > std::max(kMostScratch, scratch_of(by_default, target))) {
    return "scratch memory";
  }
  if (candidate.size > std::max(kLargeCode, 8 * by_default.size)) return "code size";
  return std::nullopt;
}

std::vector<float> features_of(const Task& task, const Statistics& candidate,
                               const Statistics& by_default, const Target& target) {
  std::vector<float> features;
  const auto add_log = [&](double value) {
    features.push_back(static_cast<float>(std::log2(value + 1)));
  };
  const Value& output = task.outputs().front();
  const Indices& strides = task.strides.at(output);
  int64_t contiguous = 1;
  for (int d = 0; d < output.rank(); ++d) {
    if (strides[d] == Expr(1)) contiguous = std::max(contiguous, typical(output.shape()[d]));
  }
  const auto elements = static_cast<double>(std::max<int64_t>(typical_count(output), 1));
  for (const double value :
       {static_cast<double>(count_flop(task)) / elements, elements, static_cast<double>(contiguous),
        elements / static_cast<double>(contiguous), by_default.input_bytes,
        static_cast<double>(target.threads), candidate.accumulators, candidate.hot_loop_trips,
        candidate.hot_loop_size, candidate.items, candidate.balance, candidate.shared_scratch_bytes,
        candidate.thread_scratch_bytes}) {
    add_log(value);
  }

  // Counts enter as their change, in units of all the default's operations.
  const double unit = operations_of(by_default) + 1;
  features.push_back(static_cast<float>((operations_of(candidate) + 1) / unit));
  for (const auto count :
       {&Statistics::multiply_adds, &Statistics::vector_operations, &Statistics::scalar_operations,
        &Statistics::vector_loads, &Statistics::scalar_loads, &Statistics::gathers,
        &Statistics::shuffles, &Statistics::stores, &Statistics::prefetches,
        &Statistics::iterations, &Statistics::branches}) {
    features.push_back(static_cast<float>((candidate.*count - by_default.*count) / unit));
  }
  for (const auto amount :
       {&Statistics::multiply_adds, &Statistics::size, &Statistics::accumulators,
        &Statistics::hot_loop_trips, &Statistics::phases, &Statistics::items, &Statistics::balance,
        &Statistics::input_bytes, &Statistics::shared_scratch_bytes,
        &Statistics::thread_scratch_bytes}) {
    add_log((candidate.*amount + 1) / (by_default.*amount + 1));
  }
  return features;
}

}  // namespace ingot
