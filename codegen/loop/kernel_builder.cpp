#include "codegen/loop/kernel_builder.h"

#include <algorithm>
#include <utility>

#include "codegen/loop/vector_math.h"
#include "graph/ir/traverse.h"
#include "ingot/kernel_abi.h"
#include "support/arithmetic.h"
#include "support/error.h"

namespace ingot {
namespace {

// The most elements from a tensor's address to its last.
int64_t span_of(const Task& task, const Value& tensor) {
  if (tensor.count() == 0) return 0;
  int64_t span = task.offset_of(tensor).range().high + 1;
  for (int d = 0; d < tensor.rank(); ++d) {
    span += (tensor.extents()[d] - 1) * task.strides.at(tensor)[d].range().high;
  }
  return span;
}

// What only moves a NaN gives the same bits every time, and a bit cast must keep them.
bool may_change_nans(const Task& task) {
  const auto casts_bits = [](const Node& stage) {
    const auto* compute = stage.as<Compute>();
    return compute != nullptr && !find_all(compute->body, Op::Bitcast).empty();
  };
  return count_flop(task) > 0 && std::none_of(task.stages.begin(), task.stages.end(), casts_bits);
}

// A function of padding is folded to a constant at the places of a tile that are known to be
// padding, and computed at the others. Work items that overlap must get the same bits either way.
bool may_be_folded(const Expr& part) {
  if (!is_transcendental(part.op())) return false;
  bool chooses_by_position = false;
  for_each_subexpression(part, [&](const Expr& inner) {
    if (inner.op() != Op::Guard && inner.op() != Op::Select) return;
    const auto is_index = [](const Expr& variable) { return variable.dtype() == DType::Int64; };
    chooses_by_position |= find_all(inner.operand(0), Op::Load).empty() &&
                           std::ranges::all_of(find_all(inner.operand(0), Op::Var), is_index);
  });
  return chooses_by_position;
}

Phase with_items_of_both(Phase a, Phase b) {
  const Expr item = index_variable("item", a.items + b.items);
  a.body.insert(a.body.begin(), {Define{a.item, minimum(item, a.items - 1)}});
  b.body.insert(b.body.begin(), {Define{b.item, maximum(item - a.items, 0)}});
  return {item,
          a.items + b.items,
          {{When{lt(item, a.items), std::move(a.body), std::move(b.body)}}},
          a.unifies_nans || b.unifies_nans};
}

}  // namespace

KernelBuilder::KernelBuilder(const Task& task) : task_(task) {
  for (const Value& output : task.outputs()) {
    const Value buffer(fmt::format("out{}", kernel_.outputs.size()), output.dtype(),
                       {span_of(task, output)});
    kernel_.outputs.push_back(buffer);
    buffers_.emplace(output, buffer);
  }
}

size_t KernelBuilder::position_of_input(const Value& tensor) const {
  const auto found = std::find(task_.inputs.begin(), task_.inputs.end(), tensor);
  INGOT_CHECK(found != task_.inputs.end());
  return found - task_.inputs.begin();
}

Value KernelBuilder::buffer_of(const Value& tensor) {
  if (const auto found = buffers_.find(tensor); found != buffers_.end()) return found->second;
  const size_t source = position_of_input(tensor);
  Value buffer(fmt::format("in{}", source), tensor.dtype(), {span_of(task_, tensor)});
  kernel_.inputs.push_back({buffer, source});
  buffers_.emplace(tensor, buffer);
  return buffer;
}

KernelBuilder::Location KernelBuilder::locate(const Value& tensor, const Indices& indices) {
  if (const auto stage = stage_storage_.find(tensor); stage != stage_storage_.end()) {
    return stage->second(indices);
  }
  return {buffer_of(tensor),
          offset_at(indices, task_.strides.at(tensor)) + task_.offset_of(tensor)};
}

void KernelBuilder::give_storage(const Value& stage_output,
                                 std::function<Location(const Indices&)> locator) {
  stage_storage_[stage_output] = std::move(locator);
}

Value KernelBuilder::shifted(const Value& tensor, Indices offsets) {
  Value view(tensor.name(), tensor.dtype(), tensor.shape());
  shifts_[view] = {tensor, std::move(offsets)};
  return view;
}

Expr KernelBuilder::lower(const Expr& expr) {
  return rewrite(expr, [&](const Expr& part) {
    if (may_be_folded(part)) return expand_math(part);
    if (part.op() != Op::Load) return part;
    const Value& tensor = part.source();
    if (const auto shift = shifts_.find(tensor); shift != shifts_.end()) {
      auto [whole, indices] = shift->second;
      std::ranges::transform(indices, part.operands(), indices.begin(), std::plus());
      return load(whole, indices);
    }
    if (task_.strides.contains(tensor) || stage_storage_.contains(tensor)) {
      const Location location = locate(tensor, part.operands());
      return location.buffer({location.index});
    }
    for (const Node& stage : task_.stages) {
      if (stage.output() != tensor) continue;
      const Compute& compute = *stage.as<Compute>();
      return substitute(lower(compute.body), compute.axes, part.operands());
    }
    return part;  // Already a buffer.
  });
}

void KernelBuilder::store_element(const Value& tensor, const Indices& indices, const Expr& value) {
  const Location location = locate(tensor, indices);
  store(location.buffer, location.index, value);
}

Value KernelBuilder::packed_input(const Value& constant, const Value& packed) {
  INGOT_CHECK(constant.is_constant());
  const size_t source = position_of_input(constant);
  Value buffer(fmt::format("packed{}", source), packed.dtype(), {packed.count()});
  kernel_.inputs.push_back({buffer, source, packed, constant});
  return buffer;
}

Value KernelBuilder::add_scratch(const std::string& name, DType type, int64_t count,
                                 bool is_shared) {
  int64_t& total = is_shared ? kernel_.shared_scratch_bytes : kernel_.thread_scratch_bytes;
  Value buffer(name, type, {count});
  kernel_.scratch.push_back({buffer, is_shared, total});
  total += round_up(count * size_of(type), INGOT_BUFFER_ALIGNMENT);
  return buffer;
}

Value KernelBuilder::private_scratch(const std::string& name, DType type, int64_t count) {
  return add_scratch(name, type, count, false);
}

Value KernelBuilder::shared_scratch(const std::string& name, DType type, int64_t count) {
  return add_scratch(name, type, count, !inlines_phases_);
}

Value KernelBuilder::view_as(const Value& scratch, DType type) {
  ScratchBuffer view = *std::ranges::find(kernel_.scratch, scratch, &ScratchBuffer::buffer);
  view.buffer =
      Value(scratch.name(), type, {scratch.count() * size_of(scratch.dtype()) / size_of(type)});
  kernel_.scratch.push_back(view);
  return view.buffer;
}

Statements KernelBuilder::collect(const Emit& body) {
  open_blocks_.emplace_back();
  if (body) body();
  Statements statements = std::move(open_blocks_.back());
  open_blocks_.pop_back();
  return statements;
}

void KernelBuilder::emit(Statement statement) {
  INGOT_CHECK(!open_blocks_.empty());
  open_blocks_.back().push_back(std::move(statement));
}

void KernelBuilder::parallel(const Indices& sizes, const EmitAtPoint& body) {
  INGOT_CHECK(open_blocks_.empty() != inlines_phases_);
  const Expr count = product_of(sizes);
  if (inlines_phases_) {
    loop("item", count, [&](const Expr& item) { body(let_all("block", point_at(item, sizes))); });
    return;
  }
  const int64_t items = count.range().high;
  if (items == 0) return;
  const Expr item = index_variable("item", items);
  kernel_.phases.push_back(
      {item, items, collect([&] { body(let_all("block", point_at(item, sizes))); })});
  kernel_.phases.back().matrices = std::exchange(matrices_, {});
  if (count.has_symbols()) kernel_.phases.back().true_items = count;
}

void KernelBuilder::parallel_blocks(const Indices& sizes, bool overlap, const EmitAtPoint& body) {
  parallel(sizes, body);
  if (overlap && !inlines_phases_ && product_of(sizes).range().high > 1) {
    kernel_.phases.back().unifies_nans = may_change_nans(task_);
  }
}

void KernelBuilder::inline_phases(const Emit& kernel) {
  inlines_phases_ = true;
  kernel();
  inlines_phases_ = false;
}

void KernelBuilder::side_by_side(size_t count, const std::function<void(size_t)>& kernel) {
  INGOT_CHECK(kernel_.phases.empty());
  std::vector<Phase> joined;
  for (size_t number = 0; number < count; ++number) {
    kernel(number);
    for (size_t i = 0; Phase & phase : std::exchange(kernel_.phases, {})) {
      if (i == joined.size()) {
        joined.push_back(std::move(phase));
      } else {
        joined[i] = with_items_of_both(std::move(joined[i]), std::move(phase));
      }
      ++i;
    }
  }
  kernel_.phases = std::move(joined);
}

void KernelBuilder::variants(const Expr& condition, const Emit& if_true, const Emit& if_false) {
  const auto emit_if = [&](const Expr& wanted, const Emit& variant) {
    if (wanted == boolean(false)) return;
    const size_t first = kernel_.phases.size();
    variant();
    if (wanted == boolean(true)) return;
    for (Phase& phase : std::span(kernel_.phases).subspan(first)) {
      phase.true_items =
          select(wanted, phase.true_items.has_value() ? phase.true_items : phase.items, 0);
    }
  };
  emit_if(condition, if_true);
  emit_if(!condition, if_false);
}

void KernelBuilder::parallel(const Extents& extents, int64_t threads,
                             const std::function<void(const Indices&, const Expr&)>& body) {
  if (product(extents) == 0) return;
  const Expr thread = index_variable("thread", threads);
  parallel(as_sizes(extents), [&](const Indices& block) { body(block, thread); });
  kernel_.phases.back().thread = thread;
  kernel_.phases.back().threads = threads;
}

void KernelBuilder::loop(const std::string& name, const Expr& extent, const EmitAt& body) {
  if (extent.range().high <= 0) return;
  if (extent == Expr(1)) {
    body(0);
    return;
  }
  const Expr index = index_variable(name, extent.range().high);
  emit({For{index, extent, collect([&] { body(index); })}});
}

void KernelBuilder::loops(const std::vector<Axis>& axes, const EmitAtPoint& body) {
  Indices point;
  const std::function<void()> descend = [&] {
    if (point.size() == axes.size()) {
      body(point);
      return;
    }
    const Axis& axis = axes[point.size()];
    loop(axis.variable.name(), lower(axis.extent), [&](const Expr& index) {
      point.push_back(index);
      descend();
      point.pop_back();
    });
  };
  descend();
}

void KernelBuilder::loop_while(const Expr& condition, const Emit& body) {
  emit({While{condition, collect(body)}});
}

void KernelBuilder::when(const Expr& condition, const Emit& then_body, const Emit& else_body) {
  if (const auto known = condition.as_integer()) {
    if (const Emit& taken = *known != 0 ? then_body : else_body) taken();
    return;
  }
  emit({When{condition, collect(then_body), collect(else_body)}});
}

Expr KernelBuilder::let(const std::string& name, const Expr& value) {
  if (value.op() == Op::Const) return value;
  Expr bound = variable(name, value.dtype(), value.lanes(), value.range());
  emit({Define{bound, value, false}});
  return bound;
}

Indices KernelBuilder::let_all(const std::string& name, Indices values) {
  for (Expr& value : values) value = let(name, value);
  return values;
}

Expr KernelBuilder::local(const std::string& name, const Expr& initial) {
  Expr bound = variable(name, initial.dtype(), initial.lanes());
  emit({Define{bound, initial, true}});
  return bound;
}

void KernelBuilder::assign(const Expr& local, const Expr& value) { emit({Assign{local, value}}); }

void KernelBuilder::store(const Value& buffer, const Expr& index, const Expr& value) {
  emit({Store{buffer, index, value}});
}

void KernelBuilder::prefetch(const Value& buffer, const Expr& index) {
  emit({Prefetch{buffer, index}});
}

void KernelBuilder::together(Collective collective) { emit({std::move(collective)}); }

void KernelBuilder::use_matrices(std::vector<MatrixRegister> matrices) {
  INGOT_CHECK(matrices_.empty() || matrices_ == matrices);
  matrices_ = std::move(matrices);
}

void KernelBuilder::matrix_step(MatrixStep step) { emit({std::move(step)}); }

Kernel KernelBuilder::finish() && {
  for (const Expr& symbol : symbols_of(task_)) {
    // A suppression gives its own size.
    if (std::ranges::count(task_.inputs, symbol.source()) == 0) continue;
    kernel_.symbols.push_back({Define{symbol, load(symbol.source(), {})}});
  }
  for (Phase& phase : kernel_.phases) {
    phase.body.insert(phase.body.begin(), kernel_.symbols.begin(), kernel_.symbols.end());
  }
  for (const Value& tensor : task_.unaligned) {
    if (buffers_.contains(tensor)) kernel_.unaligned.push_back(buffers_.at(tensor));
  }
  return std::move(kernel_);
}

}  // namespace ingot
