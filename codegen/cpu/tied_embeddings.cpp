#include "codegen/cpu/tied_embeddings.h"

#include <algorithm>
#include <cstring>

#include "codegen/cpu/templates/panels.h"
#include "codegen/cpu/templates/templates.h"
#include "codegen/schedule/nest.h"
#include "graph/interpreter/recipes.h"

namespace ingot::cpu {
namespace {

// A smaller table is not worth its scattered reads.
constexpr int64_t kFewestElements = int64_t{1} << 15;

/// Packed weights, [panel][step][column of the panel][group], as a table with a row for each
/// column.
class PackedTable {
 public:
  PackedTable(Value packed, const Value& table, int register_lanes)
      : packed_(std::move(packed)),
        columns_(table.shape()[0], register_lanes, 1),
        steps_(packed_.extents()[1]),
        group_(table.count() / columns_.columns / steps_),
        width_(packed_.count() / packed_.extents()[0] / steps_ / std::max<int64_t>(group_, 1)) {}

  const Value& packed() const { return packed_; }

  Expr element(const Expr& row, const Expr& position) const {
    const Expr place = first_of(row) + floor_div(position, group_) * width_ * group_;
    return packed_(unflatten(place + floor_mod(position, group_), packed_.extents()));
  }

  bool holds(const Value& table) const {
    if (packed_.dtype() != table.dtype() || columns_.columns * steps_ * group_ != table.count() ||
        packed_.extents()[0] * width_ < columns_.count() * columns_.lanes) {
      return false;
    }
    const Tensor ours = evaluate_constant(packed_);
    const Tensor theirs = evaluate_constant(table);
    const int64_t size = size_of(table.dtype());
    const std::byte* wanted = theirs.bytes().data();
    for (int64_t row = 0; row < columns_.columns; ++row) {
      const std::byte* first = ours.bytes().data() + first_of(row).constant().as_integer() * size;
      for (int64_t step = 0; step < steps_; ++step, wanted += group_ * size) {
        if (std::memcmp(first + step * width_ * group_ * size, wanted, group_ * size) != 0)
          return false;
      }
    }
    return true;
  }

 private:
  Expr first_of(const Expr& row) const {
    const Expr vector = floor_div(row, columns_.lanes);
    const Expr slot = vector * columns_.lanes + row - columns_.first_column(vector);
    return (floor_div(slot, width_) * steps_ * width_ + floor_mod(slot, width_)) * group_;
  }

  Value packed_;
  ColumnPanels columns_;
  int64_t steps_;
  int64_t group_;
  int64_t width_;
};

bool gathers_from(const Task& task, const Value& table) {
  if (!(task.is<Loops>() || task.is<Rows>()) || !table.is_constant() || table.rank() < 2 ||
      table.count() < kFewestElements) {
    return false;
  }
  return std::ranges::any_of(task.stages, [&](const Node& stage) {
    return std::ranges::any_of(find_all(stage.as<Compute>()->body, Op::Load),
                               [&](const Expr& load) {
                                 return load.source() == table && depends_on_data(load.operand(0));
                               });
  });
}

std::vector<KernelInput> inputs_of_kernel(const Task& task, const Target& target) {
  KernelBuilder builder(task);
  Chooser defaults;
  const AlgorithmLimits limits{FastAlgorithms::None};
  const Packing free;
  TemplateContext context{task, target, limits, defaults, builder, free};
  emit_contraction(context);
  return std::move(builder).finish().inputs;
}

// Marks each product whose packed weights hold `table`.
std::optional<PackedTable> tie_products_to(const Value& table, Program& program,
                                           const Target& target) {
  std::optional<PackedTable> found;
  for_each_task(program.body, [&](Task& task) {
    const auto* product = std::get_if<Contraction>(&task.structure);
    if (product == nullptr || product->column.dim() != table.shape()[0] || !product->batch.empty())
      return;
    Task tied = task;
    tied.has_tied_weights = tied.needs_direct_sums = true;
    for (const KernelInput& input : inputs_of_kernel(tied, target)) {
      if (!input.packed || input.packed.rank() < 3) continue;
      const PackedTable candidate(input.packed, table, target.vector_bytes / 4);
      if (!candidate.holds(table)) continue;
      found = candidate;
      task = tied;
      return;
    }
  });
  return found;
}

void read_packed(Task& task, const Value& table, const PackedTable& packed) {
  const Extents strides = row_major_strides({table.extents().begin() + 1, table.extents().end()});
  for (Node& stage : task.stages) {
    Expr& body = std::get<Compute>(stage.primitive).body;
    body = rewrite(body, [&](const Expr& part) {
      if (part.op() != Op::Load || part.source() != table) return part;
      const Indices& at = part.operands();
      return packed.element(at[0], flatten({at.begin() + 1, at.end()}, strides));
    });
  }
  std::ranges::replace(task.inputs, table, packed.packed());
  task.strides.erase(table);
  task.strides[packed.packed()] = dense_strides(sizes_of(packed.packed().shape()));
}

}  // namespace

void tie_embeddings(Program& program, const Target& target) {
  std::unordered_map<Value, std::optional<PackedTable>> ties;
  for_each_task(program.body, [&](Task& task) {
    for (const Value& table : std::vector(task.inputs)) {
      if (!gathers_from(task, table)) continue;
      if (!ties.contains(table)) ties[table] = tie_products_to(table, program, target);
      if (const auto& packed = ties.at(table)) read_packed(task, table, *packed);
    }
  });
}

}  // namespace ingot::cpu
