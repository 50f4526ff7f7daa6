#include "codegen/cpu/templates/block_weights.h"

#include <algorithm>

#include "codegen/cpu/block_codes.h"
#include "codegen/cpu/templates/narrow/epilogue.h"
#include "codegen/cpu/templates/nest_loops.h"
#include "codegen/schedule/weight_packing.h"
#include "graph/analysis/iteration_space.h"
#include "support/arithmetic.h"

namespace ingot::cpu {
namespace {

constexpr DType kFloat = DType::Float32;
// A small number in the lowest bits of this float is added to its value, 2^23.
constexpr int64_t kCarrierBits = 0x4B000000;
constexpr double kCarrier = 0x1p23;
constexpr int kSums = 4;
constexpr int64_t kPrefetchBytes = 4096;

}  // namespace

std::optional<BlockWeights> BlockWeights::pack(const TemplateContext& context,
                                               const Contraction& contraction) {
  if (!has_block_codes(context.task)) return std::nullopt;
  return BlockWeights(context, contraction, *context.task.stages.front().as<Compute>());
}

BlockWeights::BlockWeights(const TemplateContext& context, const Contraction& contraction,
                           const Compute& stage)
    : builder_(context.builder), columns_(contraction.column.dim(), context.lanes_of(kFloat), 1) {
  const int side = contraction.weight.operand(0) == contraction.column.variable ? 1 : 0;
  position_ = contraction.weight.operand(side);
  const Expr& steps = stage.body.operand(0);
  const Expr& scale = stage.body.operand(1);
  const Expr code = find_all(steps, Op::Load).front();
  if (!find_all(steps, Op::And).empty()) bits_ = 4;
  blocks_ = scale.source().extents()[0];
  block_size_ = stage.axes[side].bound() / blocks_;

  const Axis vector("vector", columns_.count());
  const Axis lane("lane", columns_.lanes);
  const auto at = [&](const Expr& expr, const Expr& k) {
    return substitute(expr, {stage.axes[side], stage.axes[1 - side]},
                      {k, columns_.column_at(vector.index(), 0, lane.index())});
  };
  const Axis word("word", depth() / per_word());
  Expr bits = integer_literal(DType::UInt32, 0);
  for (int i = 0; i < per_word(); ++i) {
    bits = bits |
           binary(Op::Shl, cast(DType::UInt32, at(code, word.index() * per_word() + i)), i * bits_);
  }
  words_ = builder_.packed_input(code.source(), rearranged({vector, word, lane}, bits));

  const Axis block("block", blocks_);
  place_ = index_variable("place", count_points({vector, block, lane}));
  const auto packed = [&](const Expr& part) {
    if (part.op() != Op::Load) return part;
    return builder_.packed_input(
        part.source(),
        rearranged({vector, block, lane}, at(part, block.index() * block_size_)))({place_});
  };
  scale_ = packed(scale);
  offset_ = rewrite(substitute(steps, {{code, integer_literal(DType::UInt8, 0)}}), packed);
}

Expr BlockWeights::vector_of(const Expr& parameter, const Expr& vector, const Expr& block) const {
  return vectorize(parameter,
                   {place_, (vector * blocks_ + block) * columns_.lanes, columns_.lanes});
}

void BlockWeights::for_each_step(
    const Expr& vector, const Expr& block,
    const std::function<void(const Expr&, int, const Expr&)>& take) const {
  const int lanes = columns_.lanes;
  const int64_t words = block_size_ / per_word();
  const Expr offset =
      builder_.let("offset", vector_of(offset_, vector, block) - literal(kFloat, kCarrier));
  builder_.loop("word", words, [&](const Expr& word) {
    const Expr first = ((vector * blocks_ + block) * words + word) * lanes;
    builder_.prefetch(words_, first + kPrefetchBytes / size_of(words_.dtype()));
    const Expr codes = builder_.let("codes", load_lanes(words_, first, lanes));
    for (int i = 0; i < per_word(); ++i) {
      const Expr carrier = (binary(Op::Shr, codes, i * bits_) & ((1 << bits_) - 1)) | kCarrierBits;
      take((block * words + word) * per_word() + i, i, bitcast(kFloat, carrier) + offset);
    }
  });
}

void BlockWeights::unpack(const Expr& vector,
                          const std::function<void(const Expr&, const Expr&)>& store) const {
  const Expr stored = builder_.let("vector", minimum(vector, columns_.count() - 1));
  builder_.loop("block", blocks_, [&](const Expr& block) {
    const Expr scale = builder_.let("scale", vector_of(scale_, stored, block));
    for_each_step(stored, block, [&](const Expr& k, int /*member*/, const Expr& steps) {
      store(k, steps * scale);
    });
  });
}

Expr BlockWeights::emit_sum(const Expr& vector, const Value& row) const {
  const Expr zeros = literal(kFloat, 0, columns_.lanes);
  Expr total = builder_.local("total", zeros);
  builder_.loop("block", blocks_, [&](const Expr& block) {
    std::vector<Expr> sums;
    while (sums.size() < kSums) sums.push_back(builder_.local("sum", zeros));
    for_each_step(vector, block, [&](const Expr& k, int member, const Expr& steps) {
      const Expr& sum = sums[member % kSums];
      builder_.assign(sum, mul_add(row({k}), steps, sum));
    });
    builder_.assign(total, mul_add((sums[0] + sums[1]) + (sums[2] + sums[3]),
                                   vector_of(scale_, vector, block), total));
  });
  return total;
}

void BlockWeights::emit_few_rows(const TemplateContext& context,
                                 const Contraction& contraction) const {
  const Value row = builder_.private_scratch("row", kFloat, depth());
  const Epilogue epilogue = make_epilogue(context, contraction, context.task.outputs()[0]);
  // The rows of one group of columns follow each other, and find its codes in the cache.
  constexpr int64_t kMostVectors = 32;
  const int64_t group = std::min(ceil_div(columns_.count(), context.target.threads), kMostVectors);
  const int64_t groups = round_up(ceil_div(columns_.count(), group), context.target.threads);
  Indices grid = sizes_of(contraction.rows);
  grid.insert(grid.begin(), groups);
  builder_.parallel_blocks(grid, columns_.overlap(), [&](const Indices& item) {
    const Substitution position = fix_axes(contraction.rows, {item.begin() + 1, item.end()});
    const Expr data = substitute(builder_.lower(cast(kFloat, contraction.data)), position);
    emit_nest(context, {contraction.depth, row, position_, data});
    const auto start_of = [&](const Expr& number) {
      return floor_div(number * columns_.count(), groups);
    };
    const Expr first = builder_.let("first", start_of(item[0]));
    builder_.loop(
        "vector", clamp(start_of(item[0] + 1) - first, 0, group), [&](const Expr& offset) {
          const Expr vector = builder_.let("vector", minimum(first + offset, columns_.count() - 1));
          epilogue.at(position).store(columns_.first_column(vector),
                                      leading_lanes(emit_sum(vector, row), columns_.used_lanes));
        });
  });
}

}  // namespace ingot::cpu
