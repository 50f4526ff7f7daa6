// Stages over shared rows in one launch. A group of neighbouring threads takes each row, reduces by
// warp shuffles, and keeps what lies between the stages in shared memory.

#include "codegen/cuda/templates/rows.h"

#include <algorithm>

#include "codegen/cuda/templates/templates.h"
#include "graph/analysis/inlining.h"
#include "support/arithmetic.h"

namespace ingot::cuda {
namespace {

// For the alignment of each buffer, and for what warps hand to each other.
constexpr int64_t kSpareBytesPerStage = 128;

// Whether a reduction runs along the innermost dimension of a tensor from outside.
bool has_adjacent_terms(const Task& task) {
  for (const Node& stage : task.stages) {
    KernelBuilder trial(task);
    const std::vector<Axis>& axes = stage.as<Compute>()->axes;
    if (is_map(stage)) continue;
    const Value nowhere("nowhere", stage.output().dtype(), {1});
    // The first reduction has only maps before it, so it can be lowered without any storage.
    return reduces_adjacent_elements(
        normalize({axes, nowhere, 0, trial.lower(stage.as<Compute>()->body)}));
  }
  return true;
}

class RowKernel {
 public:
  RowKernel(TemplateContext& context, std::vector<SharedRow> rows)
      : context_(context),
        gpu_(*context.target.gpu),
        stages_(context.task.stages),
        rows_(std::move(rows)) {
    const Value& output = stages_.back().output();
    const Indices& strides = context.task.strides.at(output);
    std::stable_sort(rows_.begin(), rows_.end(), [&](const SharedRow& a, const SharedRow& b) {
      return typical(strides[a.at(output)]) > typical(strides[b.at(output)]);
    });
    for (const SharedRow& row : rows_) extents_.push_back(output.extents()[row.at(output)]);
  }

  /// How many rows fit in shared memory. Maps that are not kept are computed again by each reader.
  int64_t capacity(bool keep_maps) const {
    int64_t bytes = 1;
    for (const Node& stage : stages_) {
      if (is_kept(stage, keep_maps))
        bytes += count_per_row(stage, rows_) * size_of(stage.output().dtype());
    }
    return (most_shared_bytes(gpu_) - kSpareBytesPerStage * std::ssize(stages_)) / bytes;
  }

  void emit() {
    Chooser& chooser = context_.chooser;
    const int64_t longest = next_power_of_two(longest_row());
    const int64_t total = product(extents_);
    const bool has_maps = std::any_of(stages_.begin(), stages_.end() - 1, is_map);
    const bool keep_maps =
        has_maps && capacity(true) > 0 && chooser.choose_flag("keep_maps", false);

    const int64_t least = next_power_of_two(ceil_div(kWarp, capacity(keep_maps)));
    const int64_t most = std::clamp(longest, least, most_threads(gpu_));
    const int64_t group_size =
        chooser.choose("row_threads", powers_of_two(least, most),
                       std::clamp(preferred_group_size(longest, total), least, most));
    int64_t threads =
        std::max(group_size, choose_block_threads(context_, "threads", total * group_size));
    while (threads / group_size > capacity(keep_maps)) threads /= 2;
    const int64_t groups = threads / group_size;

    KernelBuilder& builder = context_.builder;
    builder.parallel(
        {ceil_div(total, groups)}, threads, [&](const Indices& block, const Expr& thread) {
          Expr slot = builder.let("group", floor_div(thread, group_size));
          const Expr number = block[0] * groups + slot;
          const Indices row = unflatten(builder.let("row", minimum(number, total - 1)), extents_);
          const ThreadGroup group{floor_mod(thread, group_size), group_size, lt(number, total),
                                  thread, threads};
          for (const Node& stage : stages_) {
            if (!is_kept(stage, keep_maps)) continue;
            keep_rows(builder, stage, rows_, groups, count_per_row(stage, rows_),
                      [=](const Indices&) { return slot; });
            emit_row(builder, stage, rows_, row, group);
            barrier(builder);
          }
          emit_row(builder, stages_.back(), rows_, row, group);
        });
  }

 private:
  bool is_kept(const Node& stage, bool keep_maps) const {
    return &stage != &stages_.back() && (keep_maps || !is_map(stage));
  }

  int64_t longest_row() const {
    int64_t longest = 1;
    for (const Node& stage : stages_) {
      const Compute& compute = *stage.as<Compute>();
      longest = std::max(
          longest, count_per_row(stage, rows_) * reduction_length({{}, {}, {}, compute.body}));
    }
    return longest;
  }

  int64_t preferred_group_size(int64_t longest, int64_t rows) const {
    const int64_t idle = next_power_of_two(gpu_.multiprocessors * 512 / rows);
    return std::min(longest / 4, std::max(idle, has_adjacent_terms(context_.task) ? kWarp : 1));
  }

  TemplateContext& context_;
  const Gpu& gpu_;
  const std::vector<Node>& stages_;
  std::vector<SharedRow> rows_;
  Extents extents_;
};

}  // namespace

void keep_rows(KernelBuilder& builder, const Node& stage, const std::vector<SharedRow>& rows,
               int64_t count, int64_t pitch, std::function<Expr(const Indices&)> slot_of) {
  const Value& value = stage.output();
  Extents strides = row_major_strides(extents_of_one_row(value, rows));
  for (const SharedRow& row : rows) strides[row.at(value)] = 0;
  const Value buffer = builder.private_scratch("rows", value.dtype(), count * pitch);
  builder.give_storage(value, [=, slot_of = std::move(slot_of)](const Indices& at) {
    return KernelBuilder::Location{buffer, slot_of(at) * pitch + flatten(at, strides)};
  });
}

void emit_row(KernelBuilder& builder, const Node& stage, const std::vector<SharedRow>& rows,
              const Indices& row, const ThreadGroup& group) {
  std::vector<Axis> axes = stage.as<Compute>()->axes;
  Indices indices = indices_of(axes);
  for (size_t r = 0; r < rows.size(); ++r) {
    const int d = rows[r].at(stage.output());
    axes[d] = Axis("row", 1);
    indices[d] = row[r];
  }
  const Nest nest = normalize(nest_of(builder, stage, axes, indices));
  const int64_t spare =
      std::max<int64_t>(group.size / next_power_of_two(count_per_row(stage, rows)), 1);
  emit_nest_by(builder, nest, group, std::min(spare, next_power_of_two(reduction_length(nest))));
}

bool emit_rows(TemplateContext& context) {
  const auto* structure = std::get_if<Rows>(&context.task.structure);
  const auto fits = [](const Node& stage) {
    return stage.output().count() > 0 && symbols_of(stage).empty();
  };
  if (structure == nullptr || !std::ranges::all_of(context.task.stages, fits)) return false;
  RowKernel kernel(context, structure->rows);
  if (kernel.capacity(false) == 0) return false;
  kernel.emit();
  return true;
}

}  // namespace ingot::cuda
