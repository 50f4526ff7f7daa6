// Stages over shared rows, run a block of rows at a time so that what lies between them stays in
// the first-level cache.

#include <algorithm>
#include <cmath>

#include "codegen/cpu/templates/nest_loops.h"
#include "codegen/cpu/templates/templates.h"
#include "graph/analysis/iteration_space.h"
#include "support/arithmetic.h"

namespace ingot::cpu {
namespace {

// The smallest step in memory that `axis` of `stage` makes in a tensor at the task's edge.
double least_stride(const Task& task, const Node& stage, const Axis& axis) {
  const Compute& compute = *stage.as<Compute>();
  std::vector<Expr> accesses = find_all(compute.body, Op::Load);
  accesses.push_back(stage.output()(indices_of(compute.axes)));
  double least = std::numeric_limits<double>::infinity();
  for (const Expr& access : accesses) {
    const Value& tensor = access.source();
    if (!task.strides.contains(tensor) || tensor.count() < stage.output().count()) continue;
    const double stride = mean_stride(offset_at(access.operands(), task.strides.at(tensor)), axis);
    if (stride > 0) least = std::min(least, stride);
  }
  return least;
}

class RowKernel {
 public:
  RowKernel(TemplateContext& context, std::vector<SharedRow> rows)
      : context_(context), stages_(context.task.stages), rows_(std::move(rows)) {
    // The row that lies closest in memory goes last, and is the one taken in blocks.
    std::stable_sort(rows_.begin(), rows_.end(), [&](const SharedRow& a, const SharedRow& b) {
      return stride_of(a) > stride_of(b);
    });
    for (const SharedRow& row : rows_) axes_.push_back(axis_of(row, stages_.back()));
    extents_ = typical_extents(axes_);
  }

  void emit() {
    Chooser& chooser = context_.chooser;
    // Lanes run across the rows where a row's own elements lie apart, or are too few.
    const int lanes = context_.lanes_of(stages_.back().output().dtype());
    across_rows_ = chooser.choose_flag("across_rows", rows_are_adjacent() || longest_row() < lanes);
    choose_blocks(across_rows_ ? 2 * lanes : 1);
    NestSchedule schedule;
    schedule.unroll = chooser.choose("unroll", {1, 2, 4}, schedule.unroll);

    Indices counts;
    bool overlap = false;
    for (size_t r = 0; r < rows_.size(); ++r) {
      counts.push_back(ceil_div(axes_[r].extent, block_[r]));
      overlap |= axes_[r].is_static() && extents_[r] % block_[r] != 0;
    }
    context_.builder.parallel_blocks(counts, overlap, [&](const Indices& number) {
      std::vector<AxisBlock> blocks;
      for (size_t r = 0; r < rows_.size(); ++r) {
        blocks.push_back(block_of(context_.builder, axes_[r], number[r], block_[r]));
        blocks.back().start = context_.builder.let("row", blocks.back().start);
      }
      for (const Node& stage : stages_) emit_stage(stage, blocks, schedule);
    });
  }

 private:
  static const Axis& axis_of(const SharedRow& row, const Node& stage) {
    return stage.as<Compute>()->axes[row.at(stage.output())];
  }

  // Of the first stage that touches a whole tensor: a task's input weighs more than its output.
  double stride_of(const SharedRow& row) const {
    double stride = std::numeric_limits<double>::infinity();
    for (auto stage = stages_.begin(); stage != stages_.end() && std::isinf(stride); ++stage) {
      stride = least_stride(context_.task, *stage, axis_of(row, *stage));
    }
    return stride;
  }

  bool rows_are_adjacent() const { return stride_of(rows_.back()) <= 1; }

  int64_t longest_row() const {
    int64_t longest = 1;
    for (const Node& stage : stages_) {
      int64_t points = typical_count(stage.output()) / product(extents_);
      for (const Expr& reduction : find_all(stage.as<Compute>()->body, Op::Reduce)) {
        points *= typical_points(reduction_axes(reduction));
      }
      longest = std::max(longest, points);
    }
    return longest;
  }

  // Fills a part of the first-level cache with rows, the closest in memory first.
  void choose_blocks(int64_t least) {
    const int64_t fit = context_.target.l1_cache_bytes / 16 / longest_row();
    const int64_t share = product(extents_) / context_.wanted_items();
    int64_t preferred = least;
    while (2 * preferred <= std::min(fit, share)) preferred *= 2;
    int64_t wanted = context_.chooser.choose(
        "block_rows",
        {std::max(least, preferred / 4), std::max(least, preferred / 2), 2 * preferred}, preferred);
    block_.resize(rows_.size());
    for (size_t r = rows_.size(); r-- > 0;) {
      const int64_t even = ceil_div(extents_[r], ceil_div(extents_[r], wanted));
      block_[r] = std::min(axes_[r].bound(), r + 1 == rows_.size() ? round_up(even, least) : even);
      wanted = std::max<int64_t>(wanted / block_[r], 1);
    }
  }

  void keep_in_scratch(const Value& value, const std::vector<AxisBlock>& blocks) {
    std::vector<int> order;
    for (const SharedRow& row : rows_) order.push_back(row.at(value));
    Extents local = value.extents();
    Indices origin(local.size(), 0);
    for (size_t r = 0; r < rows_.size(); ++r) {
      local[order[r]] = block_[r];
      origin[order[r]] = blocks[r].start;
    }
    for (int d = 0; d < value.rank(); ++d) {
      if (std::count(order.begin(), order.end(), d) > 0) continue;
      order.insert(across_rows_ ? order.end() - 1 : order.end(), d);
    }
    Extents strides(local.size());
    int64_t count = 1;
    for (auto d = order.rbegin(); d != order.rend(); ++d) {
      strides[*d] = count;
      count *= local[*d];
    }
    const Value buffer = context_.builder.private_scratch("rows", value.dtype(), count);
    context_.builder.give_storage(value, [=](const Indices& indices) {
      return KernelBuilder::Location{buffer, flatten(indices, strides) - flatten(origin, strides)};
    });
  }

  void emit_stage(const Node& stage, const std::vector<AxisBlock>& blocks,
                  const NestSchedule& schedule) {
    if (&stage != &stages_.back()) keep_in_scratch(stage.output(), blocks);
    std::vector<Axis> axes = stage.as<Compute>()->axes;
    Indices indices = indices_of(axes);
    for (size_t r = 0; r < rows_.size(); ++r) {
      const int d = rows_[r].at(stage.output());
      axes[d] = Axis("row", blocks[r].axis.dim());
      indices[d] = blocks[r].start + axes[d].index();
    }
    emit_nest(context_, nest_of(context_.builder, stage, axes, indices), schedule);
  }

  TemplateContext& context_;
  const std::vector<Node>& stages_;
  std::vector<SharedRow> rows_;
  /// For each of the rows: its axis, how many there typically are, and how many a work item takes.
  std::vector<Axis> axes_;
  Extents extents_;
  Extents block_;
  bool across_rows_ = false;
};

}  // namespace

bool emit_rows(TemplateContext& context) {
  const auto* structure = std::get_if<Rows>(&context.task.structure);
  if (structure == nullptr) return false;
  turn_gathered_inputs(context);
  RowKernel(context, structure->rows).emit();
  return true;
}

}  // namespace ingot::cpu
