#include "codegen/cuda/templates/threads.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "graph/analysis/iteration_space.h"
#include "graph/ir/linear_form.h"
#include "support/arithmetic.h"

namespace ingot::cuda {
namespace {

// A longer float32 sum would lose digits, so it is kept in float64.
constexpr int64_t kLongestNarrowSum = int64_t{1} << 14;
// About as many threads as hide a multiprocessor's latencies.
constexpr int64_t kThreadsPerMultiprocessor = 1024;

Expr reduction_in(const Nest& nest) {
  const std::vector<Expr> reductions = find_all(nest.value, Op::Reduce);
  return reductions.empty() ? Expr() : reductions[0];
}

/// The points of some axes, numbered in row-major order, with `lanes` neighbours counted as one.
class Points {
 public:
  Points(std::vector<Axis> axes, int lanes)
      : axes_(std::move(axes)), extents_(bounds_of(axes_)), lanes_(lanes) {
    if (lanes > 1) extents_.back() /= lanes;
  }

  int64_t count() const { return product(extents_); }

  struct Place {
    Expr exists;
    /// Fixes the axes, except that of the lanes.
    Substitution position;
    Lanes lanes;
  };

  Place at(const Expr& number) const {
    const Indices point = unflatten(number, extents_);
    Place place{lt(number, count()), {}, {index_variable("none", 1), 0, 1}};
    for (size_t d = 0; d < axes_.size(); ++d) {
      if (!axes_[d].is_static()) place.exists = place.exists & lt(point[d], axes_[d].extent);
      if (lanes_ > 1 && d + 1 == axes_.size()) {
        place.lanes = {axes_[d].variable, point[d] * lanes_, lanes_};
      } else {
        place.position.emplace(axes_[d].variable, point[d]);
      }
    }
    return place;
  }

 private:
  std::vector<Axis> axes_;
  Extents extents_;
  int lanes_;
};

// The lanes that access `index` in one piece, along the last of `axes`.
int adjacent_lanes(const std::vector<Axis>& axes, const Expr& index, DType type) {
  if (axes.empty() || !axes.back().is_static() || stride_along(index, axes.back().variable) != 1) {
    return 1;
  }
  return vector_lanes(type, axes.back().bound());
}

// Threads matter more than wide accesses, so vectors are used only if all `threads` stay busy.
Points points_of(const Nest& nest, int64_t threads) {
  int lanes = reduction_in(nest).has_value()
                  ? 1
                  : adjacent_lanes(nest.axes, nest.index, nest.buffer.dtype());
  while (lanes > 1 && count_points(nest.axes) < lanes * threads) lanes /= 2;
  return {nest.axes, lanes};
}

Expr reduce_together(KernelBuilder& builder, const Expr& reduction, const Points::Place& place,
                     const ThreadGroup& group, int64_t sharers) {
  const Op combiner = reduction.combiner();
  const Expr term = substitute(reduction.operand(0), place.position);
  std::vector<Axis> depth = reduction_axes(reduction);
  for (Axis& axis : depth) axis.extent = substitute(axis.extent, place.position);
  const int64_t length = count_points(depth);

  const bool is_long_sum =
      combiner == Op::Add && is_float(term.dtype()) && length / sharers > kLongestNarrowSum;
  const DType type = is_long_sum ? DType::Float64 : accumulator_type(term.dtype());
  const Expr total = builder.local("total", Expr(identity_of(combiner, type)));
  const auto add = [&](const Expr& value) {
    builder.assign(total, accumulate(combiner, total, cast(type, value)));
  };
  const Expr load = largest_load(term);
  int lanes = load.has_value() ? adjacent_lanes(depth, load.operand(0), load.dtype()) : 1;
  while (lanes > 1 && length < lanes * sharers) lanes /= 2;

  builder.when(place.exists, [&] {
    if (sharers == 1 && lanes == 1) {
      builder.loops(depth, [&](const Indices& point) { add(substitute(term, depth, point)); });
      return;
    }
    const Points terms(depth, lanes);
    builder.loop("step", ceil_div(terms.count(), sharers), [&](const Expr& step) {
      const Points::Place at =
          terms.at(builder.let("term", step * sharers + floor_mod(group.member, sharers)));
      builder.when(at.exists, [&] {
        add(horizontal(combiner, vectorize(substitute(term, at.position), at.lanes)));
      });
    });
  });
  combine_totals(builder, combiner, total, group, sharers);
  return cast(reduction.dtype(), total);
}

void emit_points(KernelBuilder& builder, const Nest& nest, const Points& points,
                 const ThreadGroup& group, int64_t sharers) {
  const Expr reduction = reduction_in(nest);
  const int64_t at_once = group.size / sharers;
  builder.loop("round", ceil_div(points.count(), at_once), [&](const Expr& round) {
    Points::Place place =
        points.at(builder.let("point", round * at_once + floor_div(group.member, sharers)));
    place.exists = builder.let("exists", place.exists & group.is_busy);
    if (reduction.has_value()) {
      const Expr result = reduce_together(builder, reduction, place, group, sharers);
      place.position.emplace(reduction, result);
    }
    builder.when(place.exists & eq(floor_mod(group.member, sharers), 0), [&] {
      store_lanes(builder, nest.buffer, substitute(nest.index, place.position), place.lanes,
                  vectorize(substitute(nest.value, place.position), place.lanes));
    });
  });
}

int64_t preferred_sharers(const Gpu& gpu, const Nest& nest) {
  const int64_t useful = next_power_of_two(ceil_div(reduction_length(nest), 4));
  const int64_t idle = gpu.multiprocessors * kThreadsPerMultiprocessor / count_points(nest.axes);
  const int64_t wanted =
      std::max(next_power_of_two(idle), reduces_adjacent_elements(nest) ? kWarp : 1);
  return std::min({useful, wanted, most_threads(gpu)});
}

}  // namespace

int64_t most_threads(const Gpu& gpu) {
  constexpr int64_t kMostRegisters = 256;
  return static_cast<int64_t>(std::bit_floor<uint64_t>(std::min(
      {int64_t{256}, gpu.max_threads_per_block, gpu.registers_per_block / kMostRegisters})));
}

int64_t most_shared_bytes(const Gpu& gpu) {
  return std::min<int64_t>(gpu.max_shared_memory_per_block, 48 << 10);
}

int64_t most_requested_shared_bytes(const Gpu& gpu) {
  const bool is_unlimited = gpu.max_shared_memory_per_block >= Gpu().max_shared_memory_per_block;
  return is_unlimited && gpu.architectures.front() >= 80 ? 96 << 10 : most_shared_bytes(gpu);
}

int64_t next_power_of_two(int64_t value) {
  return static_cast<int64_t>(std::bit_ceil<uint64_t>(value));
}

std::vector<int64_t> powers_of_two(int64_t least, int64_t most) {
  std::vector<int64_t> powers;
  for (int64_t power = least; power <= most; power *= 2) powers.push_back(power);
  return powers;
}

int vector_lanes(DType type, int64_t extent) {
  return static_cast<int>(std::gcd(std::min<int64_t>(16 / size_of(type), 8), extent));
}

Expr some_lanes(const Expr& vector, int first, int count) {
  if (count == vector.lanes()) return vector;
  std::vector<int> pattern(count);
  std::iota(pattern.begin(), pattern.end(), first);
  return shuffle(vector, vector, pattern);
}

Expr largest_load(const Expr& expr) {
  Expr largest;
  for (const Expr& load : find_all(expr, Op::Load)) {
    if (!largest.has_value() || load.source().count() > largest.source().count()) largest = load;
  }
  return largest;
}

void barrier(KernelBuilder& builder) { builder.together({Collective::Kind::Barrier}); }

int64_t choose_block_threads(const TemplateContext& context, const std::string& name,
                             int64_t total) {
  const int64_t most =
      std::clamp(next_power_of_two(total), kWarp, most_threads(*context.target.gpu));
  return context.chooser.choose(name, powers_of_two(kWarp, most), std::min<int64_t>(most, 128));
}

void for_each_thread(const TemplateContext& context, const std::string& choice,
                     const Extents& extents, const KernelBuilder::EmitAtPoint& body) {
  KernelBuilder& builder = context.builder;
  const int64_t total = product(extents);
  const int64_t threads = choose_block_threads(context, choice, total);
  builder.parallel({ceil_div(total, threads)}, threads,
                   [&](const Indices& block, const Expr& thread) {
                     const Expr number = builder.let("point", block[0] * threads + thread);
                     builder.when(lt(number, total),
                                  [&] { body(unflatten(minimum(number, total - 1), extents)); });
                   });
}

void combine_totals(KernelBuilder& builder, Op combiner, const Expr& total,
                    const ThreadGroup& group, int64_t sharers) {
  if (sharers == 1) return;
  const Expr other = builder.local("other", total);
  for (int64_t distance = std::min(sharers, kWarp) / 2; distance > 0; distance /= 2) {
    builder.together({Collective::Kind::Exchange, other, {total, distance}});
    builder.assign(total, binary(combiner, total, other));
  }
  if (sharers <= kWarp) return;

  const Value by_warp =
      builder.private_scratch("by_warp", total.dtype(), group.block_threads / kWarp);
  builder.when(eq(floor_mod(group.thread, kWarp), 0),
               [&] { builder.store(by_warp, floor_div(group.thread, kWarp), total); });
  barrier(builder);
  const int64_t warps = sharers / kWarp;
  const Expr first = floor_div(group.thread, sharers) * warps;
  Expr all = by_warp({first});
  for (int64_t warp = 1; warp < warps; ++warp) all = binary(combiner, all, by_warp({first + warp}));
  builder.assign(total, all);
  barrier(builder);
}

void emit_nest_by(KernelBuilder& builder, const Nest& nest, const ThreadGroup& group,
                  int64_t sharers) {
  emit_points(builder, nest, points_of(nest, group.size), group, sharers);
}

int64_t reduction_length(const Nest& nest) {
  const Expr reduction = reduction_in(nest);
  return reduction.has_value() ? count_points(reduction_axes(reduction)) : 1;
}

bool reduces_adjacent_elements(const Nest& nest) {
  const Expr reduction = reduction_in(nest);
  const Expr load = reduction.has_value() ? largest_load(reduction.operand(0)) : Expr();
  return load.has_value() &&
         stride_along(load.operand(0), reduction_axes(reduction).back().variable) == 1;
}

void emit_grid_nest(const TemplateContext& context, const std::string& prefix, Nest nest) {
  if (count_points(nest.axes) == 0) return;
  nest = normalize(std::move(nest));
  const Gpu& gpu = *context.target.gpu;
  const Points points = points_of(nest, 1);
  const int64_t sharers = context.chooser.choose(
      prefix + "sharers",
      powers_of_two(1, std::min(next_power_of_two(reduction_length(nest)), most_threads(gpu))),
      preferred_sharers(gpu, nest));
  const int64_t total = points.count() * sharers;
  const int64_t threads =
      std::max(sharers, choose_block_threads(context, prefix + "threads", total));
  const int64_t blocks = ceil_div(total, threads);
  context.builder.parallel({blocks}, threads, [&](const Indices& block, const Expr& thread) {
    const ThreadGroup grid{block[0] * threads + thread, blocks * threads, boolean(true), thread,
                           threads};
    emit_points(context.builder, nest, points, grid, sharers);
  });
}

}  // namespace ingot::cuda
