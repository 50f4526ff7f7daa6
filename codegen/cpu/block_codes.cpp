#include "codegen/cpu/block_codes.h"

#include <algorithm>

#include "graph/analysis/iteration_space.h"
#include "graph/interpreter/recipes.h"
#include "graph/ir/traverse.h"
#include "graph/precision/quantized_forms.h"

namespace ingot::cpu {
namespace {

constexpr DType kFloat = DType::Float32;
constexpr int64_t kLargestBlock = 512;
constexpr int64_t kSmallestBlock = 16;

Expr inlined_down_to_bytes(const Expr& expr) {
  return rewrite(expr, [](const Expr& part) {
    const Compute* recipe =
        part.op() == Op::Load && size_of(part.dtype()) == 4 ? part.source().recipe() : nullptr;
    return recipe != nullptr
               ? inlined_down_to_bytes(substitute(recipe->body, recipe->axes, part.operands()))
               : part;
  });
}

// The longest blocks of `k` within which the parameters stay the same. None if they never change.
std::optional<int64_t> find_block(const Dequantized& weight, const Axis& k) {
  if (!depends_on(weight.scale, k.variable)) return std::nullopt;
  for (int64_t size = kLargestBlock; size >= kSmallestBlock; size /= 2) {
    if (k.bound() % size != 0) continue;
    const Axis block("block", k.bound() / size);
    const Axis member("member", size);
    const auto moves = [&](const Expr& parameter) {
      return depends_on(
          substitute(parameter, {{k.variable, block.index() * size + member.index()}}),
          member.variable);
    };
    if (!moves(weight.scale) && !moves(weight.zero_point)) return size;
  }
  return std::nullopt;
}

bool fits_four_bits(const Value& codes, int lowest) {
  const Tensor data = evaluate_constant(codes);
  return std::ranges::all_of(data.bytes(), [&](std::byte code) {
    return static_cast<uint8_t>(static_cast<int>(code) - lowest) < 16;
  });
}

std::optional<Node> dequantizing_stage(const Contraction& c) {
  const Value& source = c.weight.source();
  if (source.recipe() == nullptr || source.rank() != 2 || source.dtype() != kFloat ||
      !c.batch.empty() || !c.window_axes.empty() || !c.column.is_static() || !are_static(c.depth) ||
      c.weight.has_symbols() || source.count() != c.column.bound() * count_points(c.depth)) {
    return std::nullopt;
  }
  const int columns = c.weight.operand(0) == c.column.variable ? 0 : 1;
  if (c.weight.operand(columns) != c.column.variable ||
      source.extents()[columns] != c.column.bound())
    return std::nullopt;
  const std::vector<Axis> axes = make_axes("i", source.shape());
  const Axis& k = axes[1 - columns];
  const Axis& n = axes[columns];
  const auto weight = match_dequantized(inlined_down_to_bytes(source(indices_of(axes))));
  if (!weight || !weight->scale.has_value() || weight->bytes.op() != Op::Load) return std::nullopt;
  const std::optional<int64_t> size = find_block(*weight, k);
  if (!size) return std::nullopt;

  const auto by_block = [&](const char* name, const Expr& parameter) {
    const Axis block("block", k.bound() / *size);
    return derived_constant(
        name, {{block, n}, substitute(parameter, {{k.variable, block.index() * *size}})})(
        {floor_div(k.index(), *size), n.index()});
  };
  const DType type = weight->bytes.dtype();
  const bool is_narrow = fits_four_bits(weight->bytes.source(), lowest_byte(type) / 16);
  const int lowest = lowest_byte(type) / (is_narrow ? 16 : 1);
  const Expr code = derived_constant(
      "codes",
      {axes, cast(DType::UInt8, cast(DType::Int32, weight->bytes) - lowest)})(indices_of(axes));
  const Expr zero = weight->zero_point.op() == Op::Const
                        ? weight->zero_point
                        : by_block("zeros", cast(type, weight->zero_point));
  const Expr steps = cast(kFloat, is_narrow ? code & 15 : code) - (cast(kFloat, zero) - lowest);
  return Node{Compute{axes, steps * by_block("scales", weight->scale)},
              {Value(source.name(), kFloat, source.shape())},
              {}};
}

}  // namespace

void keep_block_codes(Program& program) {
  for_each_task(program.body, [](Task& task) {
    const auto* contraction = std::get_if<Contraction>(&task.structure);
    const std::optional<Node> stage =
        contraction != nullptr ? dequantizing_stage(*contraction) : std::nullopt;
    if (!stage) return;
    const Value weight = contraction->weight.source();
    task = replace_inputs(std::move(task), [&](const Value& input) {
      return input == weight ? stage->output() : input;
    });
    std::erase(task.inputs, stage->output());
    task.strides.erase(stage->output());
    for (const Value& input : inputs_of(*stage)) {
      task.inputs.push_back(input);
      task.strides[input] = dense_strides(sizes_of(input.shape()));
    }
    task.stages.insert(task.stages.begin(), *stage);
    task.decodes_weights = true;
  });
}

}  // namespace ingot::cpu
