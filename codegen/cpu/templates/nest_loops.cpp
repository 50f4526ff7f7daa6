#include "codegen/cpu/templates/nest_loops.h"

#include <algorithm>
#include <bit>
#include <set>

#include "codegen/cpu/templates/nest_plan.h"
#include "graph/analysis/iteration_space.h"
#include "graph/ir/linear_form.h"
#include "support/arithmetic.h"

namespace ingot::cpu {
namespace {

// A longer float32 sum would lose digits, so it is kept in float64.
constexpr int64_t kLongestNarrowSum = int64_t{1} << 14;
// A map this large gains nothing from unrolling but compile time.
constexpr int64_t kLargestUnrolledWork = 12;
// In elements.
constexpr int64_t kLargestNearBuffer = int64_t{1} << 17;
constexpr int64_t kStoreDistance = 64;

using EmitGroup = std::function<void(const std::vector<Lanes>&)>;

std::vector<Axis> without(std::vector<Axis> axes, size_t position) {
  axes.erase(axes.begin() + static_cast<ptrdiff_t>(position));
  return axes;
}

// Covers `axis` from `first` on with groups of up to `unroll` vectors. The last may be short.
void for_each_group(KernelBuilder& builder, const Axis& axis, const Expr& first, const Expr& extent,
                    int lanes, int64_t unroll, const EmitGroup& emit) {
  const auto group = [&](const Expr& start, int64_t count) {
    std::vector<Lanes> vectors;
    for (int64_t done = 0; done < count; done += lanes) {
      vectors.push_back({axis.variable, first + start + done,
                         static_cast<int>(std::min<int64_t>(lanes, count - done))});
    }
    emit(vectors);
  };
  for_each_piece(builder, axis.variable.name(), extent, lanes * unroll, group);
}

// The places along `axis` where a comparison in `value` that depends on it alone changes.
std::set<int64_t> find_cuts(const Expr& value, const Axis& axis) {
  std::set<int64_t> cuts;
  for_each_subexpression(value, [&](const Expr& expr) {
    if ((expr.op() != Op::Lt && expr.op() != Op::Le) || expr.operand(0).dtype() != DType::Int64 ||
        !expr.operand(0).range().is_bounded() || !expr.operand(1).range().is_bounded()) {
      return;
    }
    // The comparison holds where factor * variable + constant < 0.
    const LinearForm form(expr.operand(0) - expr.operand(1) - (expr.op() == Op::Le ? 1 : 0));
    const int64_t factor = form.factor_of(axis.variable);
    if (factor == 0 || form.terms().size() != 1) return;
    const int64_t cut =
        factor > 0 ? ceil_div(-form.constant(), factor) : floor_div(form.constant(), -factor) + 1;
    if (cut > 0 && cut < axis.bound()) cuts.insert(cut);
  });
  return cuts.size() <= 4 ? cuts : std::set<int64_t>();
}

bool runs_along_output(const NestPlan& plan) {
  return plan.kind == NestPlan::Kind::Output || plan.kind == NestPlan::Kind::Folded;
}

// Combines the lanes of each of `vectors`, whose count is their number of lanes, into one lane
// each.
Expr fold(KernelBuilder& builder, Op combiner, std::vector<Expr> vectors) {
  std::vector<int> even;
  std::vector<int> odd;
  for (int lane = 0; lane < vectors[0].lanes(); ++lane) {
    even.push_back(2 * lane);
    odd.push_back(2 * lane + 1);
  }
  for (size_t count = vectors.size() / 2; count > 0; count /= 2) {
    for (size_t i = 0; i < count; ++i) {
      const Expr& a = vectors[2 * i];
      const Expr& b = vectors[2 * i + 1];
      vectors[i] = builder.let("folded", binary(combiner, shuffle(a, b, even), shuffle(a, b, odd)));
    }
  }
  return vectors[0];
}

class NestEmitter {
 public:
  NestEmitter(KernelBuilder& builder, const NestPlan& plan, int64_t unroll)
      : builder_(builder), plan_(plan), unroll_(unroll) {}

  void emit(const Nest& nest) {
    using Kind = NestPlan::Kind;
    std::vector<Axis> outer = nest.axes;
    const bool takes_last = plan_.kind == Kind::Transposed || plan_.kind == Kind::Interleaved;
    if (takes_last) outer.pop_back();
    if (takes_last || runs_along_output(plan_)) outer = without(outer, plan_.axis);
    // The reduction is set aside, since at a fixed point it may simplify to another form.
    Nest shell = nest;
    if (const auto reductions = find_all(nest.value, Op::Reduce); !reductions.empty()) {
      reduction_ = reductions[0];
      result_ = variable("result", reduction_.dtype());
      shell.value = substitute(nest.value, {{reduction_, result_}});
    }
    builder_.loops(outer, [&](const Indices& point) {
      const auto here = [&](const Expr& expr) { return substitute(expr, outer, point); };
      const Nest inner{nest.axes, nest.buffer, here(shell.index), here(shell.value)};
      if (plan_.kind == Kind::Transposed) {
        emit_transposed(inner);
      } else if (plan_.kind == Kind::Interleaved) {
        emit_interleaved(inner);
      } else if (plan_.kind == Kind::Folded) {
        emit_folded(inner, here(reduction_.operand(0)));
      } else if (reduction_.has_value()) {
        emit_reduction(inner, here(reduction_.operand(0)));
      } else if (plan_.kind == Kind::Output) {
        emit_row(inner);
      } else {
        builder_.store(inner.buffer, inner.index, inner.value);
      }
    });
  }

 private:
  void emit_row(const Nest& nest) {
    const Axis& axis = nest.axes[plan_.axis];
    const int64_t unroll = estimate_work(nest.value) <= kLargestUnrolledWork ? unroll_ : 1;
    const auto emit_range = [&](const Expr& value, const Expr& first, const Expr& extent) {
      for_each_group(builder_, axis, first, extent, plan_.lanes, unroll, [&](const auto& vectors) {
        for (const Lanes& lanes : vectors) {
          store_lanes(builder_, nest.buffer, nest.index, lanes, vectorize(value, lanes));
        }
      });
    };
    // Padding is decided once per row, and along the row by where each loop ends.
    if (nest.value.op() == Op::Guard && !depends_on(nest.value.operand(0), axis.variable)) {
      builder_.when(
          nest.value.operand(0), [&] { emit_range(nest.value.operand(1), 0, axis.extent); },
          [&] { emit_range(nest.value.operand(2), 0, axis.extent); });
      return;
    }
    int64_t first = 0;
    for (const int64_t cut : axis.is_static() ? find_cuts(nest.value, axis) : std::set<int64_t>()) {
      emit_range(nest.value, first, cut - first);
      first = cut;
    }
    emit_range(nest.value, first, axis.extent - first);
  }

  void emit_interleaved(const Nest& nest) {
    const Axis& axis = nest.axes[plan_.axis];
    const Axis& last = nest.axes.back();
    const auto width = static_cast<int>(last.bound());
    for_each_group(builder_, axis, 0, axis.extent, plan_.lanes, 1, [&](const auto& vectors) {
      const Lanes& lanes = vectors[0];
      if (lanes.count == 1) {
        builder_.loop("column", width, [&](const Expr& i) {
          const Substitution here = {{axis.variable, lanes.first}, {last.variable, i}};
          builder_.store(nest.buffer, substitute(nest.index, here), substitute(nest.value, here));
        });
        return;
      }
      std::vector<Expr> columns;
      for (int i = 0; i < width; ++i) {
        const Expr value = substitute(nest.value, {{last.variable, i}});
        columns.push_back(builder_.let("column", vectorize(value, lanes)));
      }
      columns.resize(std::bit_ceil(columns.size()), columns[0]);
      std::vector<int> pattern(static_cast<size_t>(width) * lanes.count);
      for (int i = 0; i < std::ssize(pattern); ++i)
        pattern[i] = i % width * lanes.count + i / width;
      const Expr all = concatenate(columns);
      builder_.store(nest.buffer,
                     substitute(nest.index, {{axis.variable, lanes.first}, {last.variable, 0}}),
                     shuffle(all, all, pattern));
    });
  }

  void emit_transposed(const Nest& nest) {
    const std::vector<Axis> axes = {nest.axes[plan_.axis], nest.axes.back()};
    builder_.when(
        ge(axes[0].extent, plan_.lanes) & ge(axes[1].extent, plan_.lanes),
        [&] { emit_transposed_tiles(nest); },
        [&] {
          builder_.loops(axes, [&](const Indices& point) {
            builder_.store(nest.buffer, substitute(nest.index, axes, point),
                           substitute(nest.value, axes, point));
          });
        });
  }

  void emit_transposed_tiles(const Nest& nest) {
    const Axis& computed = nest.axes[plan_.axis];
    const Axis& stored = nest.axes.back();
    const int size = plan_.lanes;
    const auto for_each_tile = [&](const Axis& axis, const KernelBuilder::EmitAt& body) {
      builder_.loop("tile", ceil_div(axis.extent, size), [&](const Expr& tile) {
        body(builder_.let("start", maximum(block_start(tile, size, axis.extent), 0)));
      });
    };
    for_each_tile(computed, [&](const Expr& row) {
      for_each_tile(stored, [&](const Expr& column) {
        std::vector<Expr> tile;
        for (int i = 0; i < size; ++i) {
          const Expr value = substitute(nest.value, {{stored.variable, column + i}});
          tile.push_back(builder_.let("row", vectorize(value, {computed.variable, row, size})));
        }
        tile = transpose(builder_, std::move(tile));
        for (int i = 0; i < size; ++i) {
          const Expr index = substitute(nest.index, {{computed.variable, row + i}});
          store_lanes(builder_, nest.buffer, index, {stored.variable, column, size}, tile[i]);
          // The rows are more streams than the processor follows by itself.
          if (nest.buffer.count() > kLargestNearBuffer) {
            builder_.prefetch(nest.buffer,
                              substitute(index, {{stored.variable, column}}) + kStoreDistance);
          }
        }
      });
    });
  }

  void emit_folded(const Nest& nest, const Expr& term) {
    const Axis& axis = nest.axes[plan_.axis];
    const Axis depth = reduction_axes(reduction_)[0];
    const Op combiner = reduction_.combiner();
    const int lanes = plan_.lanes;
    builder_.loop("tile", ceil_div(axis.extent, lanes), [&](const Expr& tile) {
      const Lanes outputs{axis.variable,
                          builder_.let("start", block_start(tile, lanes, axis.extent)), lanes};
      std::vector<Expr> totals;
      for (int i = 0; i < lanes; ++i) {
        const Expr here = substitute(term, {{axis.variable, outputs.first + i}});
        Expr total = vectorize(here, {depth.variable, 0, lanes});
        for (int64_t first = lanes; first < depth.bound(); first += lanes)
          total = accumulate(combiner, total, vectorize(here, {depth.variable, first, lanes}));
        totals.push_back(builder_.let("total", total));
      }
      // The identity makes a sum of negative zeros positive, as in the other plans.
      const Expr result =
          binary(combiner, broadcast(Expr(identity_of(combiner, term.dtype())), lanes),
                 fold(builder_, combiner, totals));
      store_lanes(builder_, nest.buffer, nest.index, outputs,
                  vectorize(nest.value, outputs, {{result_, result}}));
    });
  }

  DType sum_type() const {
    const bool is_long_sum = reduction_.combiner() == Op::Add && is_float(reduction_.dtype()) &&
                             count_points(reduction_axes(reduction_)) > kLongestNarrowSum;
    return is_long_sum ? DType::Float64 : reduction_.dtype();
  }

  Expr new_total(int lanes) {
    return builder_.local("total",
                          broadcast(Expr(identity_of(reduction_.combiner(), sum_type())), lanes));
  }

  void add_to(const Expr& total, const Expr& term) {
    builder_.assign(total, accumulate(reduction_.combiner(), total, cast(total.dtype(), term)));
  }

  void emit_reduction(const Nest& nest, const Expr& term) {
    const std::vector<Axis> depth = reduction_axes(reduction_);
    const auto emit_outputs = [&](const std::vector<Lanes>& vectors) {
      std::vector<Expr> totals;
      for (const Lanes& lanes : vectors) totals.push_back(new_total(lanes.count));
      if (plan_.kind == NestPlan::Kind::Reduction) {
        reduce_along_lanes(totals[0], term, depth);
      } else {
        builder_.loops(depth, [&](const Indices& point) {
          const Expr here = substitute(term, depth, point);
          for (size_t i = 0; i < vectors.size(); ++i)
            add_to(totals[i], vectorize(here, vectors[i]));
        });
      }
      for (size_t i = 0; i < vectors.size(); ++i) {
        const Expr result = cast(reduction_.dtype(), totals[i]);
        store_lanes(builder_, nest.buffer, nest.index, vectors[i],
                    vectorize(nest.value, vectors[i], {{result_, result}}));
      }
    };
    if (plan_.kind == NestPlan::Kind::Output) {
      const Axis& axis = nest.axes[plan_.axis];
      for_each_group(builder_, axis, 0, axis.extent, plan_.lanes, unroll_, emit_outputs);
    } else {
      emit_outputs({{index_variable("none", 1), 0, 1}});
    }
  }

  void reduce_along_lanes(const Expr& total, const Expr& term, const std::vector<Axis>& depth) {
    const Op combiner = reduction_.combiner();
    const Axis& axis = depth[plan_.axis];
    const std::vector<Axis> outer = without(depth, plan_.axis);
    const auto lanes = static_cast<int>(std::min<int64_t>(plan_.lanes, axis.bound()));
    std::vector<Expr> partial;
    while (std::ssize(partial) < std::min(unroll_, axis.bound() / lanes)) {
      partial.push_back(new_total(lanes));
    }
    builder_.loops(outer, [&](const Indices& point) {
      const Expr here = substitute(term, outer, point);
      for_each_group(builder_, axis, 0, axis.extent, lanes, unroll_, [&](const auto& vectors) {
        for (size_t i = 0; i < vectors.size(); ++i) {
          const Expr values = vectorize(here, vectors[i]);
          if (vectors[i].count == lanes) {
            add_to(partial[i], values);
          } else {
            add_to(total, horizontal(combiner, values));
          }
        }
      });
    });
    Expr combined = partial[0];
    for (size_t i = 1; i < partial.size(); ++i) combined = binary(combiner, combined, partial[i]);
    add_to(total, horizontal(combiner, combined));
  }

  KernelBuilder& builder_;
  NestPlan plan_;
  int64_t unroll_;
  Expr reduction_;
  /// Stands for the reduction's value in the expression around it.
  Expr result_;
};

// The extents of one work item: whole vectors, then as many inner points as the grain takes.
Extents choose_chunk(const TemplateContext& context, const Nest& nest, const NestPlan& plan,
                     const NestSchedule& schedule) {
  Extents bounds = typical_extents(nest.axes);
  Extents chunk(bounds.size(), 1);
  std::vector<size_t> order;
  for (size_t d = bounds.size(); d-- > 0;) order.push_back(d);
  if (runs_along_output(plan)) chunk[plan.axis] = plan.lanes * schedule.unroll;
  if (plan.kind == NestPlan::Kind::Transposed || plan.kind == NestPlan::Kind::Interleaved) {
    chunk[plan.axis] = chunk.back() = std::max(2 * plan.lanes, kWidestShuffledStride);
    std::erase(order, plan.axis);
    order.insert(order.begin(), plan.axis);
  }
  for (size_t d = 0; d < chunk.size(); ++d) {
    chunk[d] = std::min(chunk[d], nest.axes[d].bound());
    if (!nest.axes[d].is_static()) bounds[d] = round_up(bounds[d], chunk[d]);
  }

  // Below this an item costs more to hand to a thread than to do.
  constexpr int64_t kLeastGrain = int64_t{1} << 14;
  const int64_t work = estimate_work(nest.value);
  const int64_t share = product(bounds) * work / context.wanted_items();
  const int64_t points = std::min(schedule.grain, std::max(share, kLeastGrain)) / work;
  for (const size_t d : order) {
    const int64_t largest = chunk[d] * std::max<int64_t>(points / product(chunk), 1);
    chunk[d] =
        std::min(bounds[d], round_up(ceil_div(bounds[d], ceil_div(bounds[d], largest)), chunk[d]));
  }
  return chunk;
}

// Normalising splits an axis that a load divides, as in DepthToSpace. The innermost one may then be
// too short to transpose into, and is better left whole.
NestPlan normalize_and_plan(const TemplateContext& context, Nest& nest) {
  Nest whole = nest;
  std::erase_if(whole.axes, [](const Axis& axis) { return axis.extent == Expr(1); });
  const bool may_stay =
      !whole.axes.empty() && are_static(nest.axes) && find_all(nest.value, Op::Reduce).empty();
  for (const Axis& axis : nest.axes) {
    if (axis.extent != Expr(1)) continue;
    whole.index = substitute(whole.index, {{axis.variable, 0}});
    whole.value = substitute(whole.value, {{axis.variable, 0}});
  }
  nest = normalize(std::move(nest));
  const NestPlan plan = plan_nest(context, nest);
  if (!may_stay || plan.kind == NestPlan::Kind::Transposed) return plan;
  const NestPlan other = plan_nest(context, whole);
  if (other.kind != NestPlan::Kind::Transposed || other.cost >= plan.cost) return plan;
  nest = std::move(whole);
  return other;
}

}  // namespace

void emit_nest(const TemplateContext& context, Nest nest, const NestSchedule& schedule) {
  if (count_points(nest.axes) == 0) return;
  nest = normalize(std::move(nest));
  NestEmitter(context.builder, plan_nest(context, nest), schedule.unroll).emit(nest);
}

void emit_parallel_nest(const TemplateContext& context, Nest nest, const NestSchedule& schedule) {
  if (count_points(nest.axes) == 0) return;
  const NestPlan plan = normalize_and_plan(context, nest);
  const Extents chunk = choose_chunk(context, nest, plan, schedule);
  Indices blocks;
  bool overlap = false;
  for (size_t d = 0; d < chunk.size(); ++d) {
    blocks.push_back(ceil_div(nest.axes[d].extent, chunk[d]));
    overlap |= nest.axes[d].is_static() && nest.axes[d].bound() % chunk[d] != 0;
  }

  KernelBuilder& builder = context.builder;
  builder.parallel_blocks(blocks, overlap, [&](const Indices& block) {
    Nest part = nest;
    Indices indices;
    for (size_t d = 0; d < chunk.size(); ++d) {
      const auto [start, axis] = block_of(builder, nest.axes[d], block[d], chunk[d]);
      part.axes[d] = axis;
      indices.push_back(start + axis.variable);
    }
    part.index = substitute(nest.index, nest.axes, indices);
    part.value = substitute(nest.value, nest.axes, indices);
    NestEmitter(builder, plan, schedule.unroll).emit(part);
  });
}

}  // namespace ingot::cpu
