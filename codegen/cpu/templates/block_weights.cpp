#include "codegen/cpu/templates/block_weights.h"

#include <algorithm>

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

PanelGroups::PanelGroups(int64_t count, int64_t most_per_item, int64_t threads)
    : count_(count), items_(std::min(count, round_up(ceil_div(count, most_per_item), threads))) {}

void PanelGroups::for_each_panel(KernelBuilder& builder, const Expr& item,
                                 const KernelBuilder::EmitAt& body) const {
  const Expr first = builder.let("first", floor_div(item * count_, items_));
  const Expr size = floor_div((item + 1) * count_, items_) - first;
  builder.loop("panel", clamp(size, 0, ceil_div(count_, items_)), [&](const Expr& offset) {
    body(builder.let("panel", minimum(first + offset, count_ - 1)));
  });
}

BlockWeights::BlockWeights(const TemplateContext& context, const Contraction& contraction)
    : builder_(context.builder),
      stage_(*context.task.stages.front().as<Compute>()),
      columns_(contraction.column.dim(), context.lanes_of(kFloat), 1),
      side_(contraction.weight.operand(0) == contraction.column.variable ? 1 : 0),
      position_(contraction.weight.operand(side_)),
      bits_(find_all(stage_.body.operand(0), Op::And).empty() ? 8 : 4),
      blocks_(stage_.body.operand(1).source().extents()[0]),
      block_size_(stage_.axes[side_].bound() / blocks_) {}

void BlockWeights::pack(DType unit) {
  const Expr& steps = stage_.body.operand(0);
  const Expr& scale = stage_.body.operand(1);
  const Expr code = find_all(steps, Op::Load).front();
  const Axis vector("vector", columns_.count());
  const Axis lane("lane", columns_.lanes);
  const auto at = [&](const Expr& expr, const Expr& k) {
    return substitute(expr, {stage_.axes[side_], stage_.axes[1 - side_]},
                      {k, columns_.column_at(vector.index(), 0, lane.index())});
  };
  const Axis word("word", depth() / per_word());
  const Axis member("member", 4 / size_of(unit));
  const int64_t per_unit = per_word() / member.bound();
  Expr bits = integer_literal(unit, 0);
  for (int i = 0; i < per_unit; ++i) {
    const Expr k = word.index() * per_word() + member.index() * per_unit + i;
    bits = bits | binary(Op::Shl, cast(unit, at(code, k)), i * bits_);
  }
  words_ = builder_.packed_input(code.source(), rearranged({vector, word, lane, member}, bits));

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

Expr BlockWeights::scales(const Expr& vector, const Expr& block) const {
  builder_.prefetch(scale_.source(), ((vector + 4) * blocks_ + block) * columns_.lanes);
  return vector_of(scale_, vector, block);
}

Expr BlockWeights::offsets(const Expr& vector, const Expr& block) const {
  return vector_of(offset_, vector, block);
}

std::optional<int64_t> BlockWeights::common_offset() const {
  return cast(DType::Int64, offset_).as_integer();
}

Expr BlockWeights::load_codes(const Expr& vector, const Expr& block, const Expr& word) const {
  const int64_t unit = size_of(words_.dtype());
  const int count = columns_.lanes * static_cast<int>(4 / unit);
  const Expr first = ((vector * blocks_ + block) * (block_size_ / per_word()) + word) * count;
  // A tile may read two vectors side by side, so this reaches past both.
  const int64_t pair = 2 * depth() / per_word() * count;
  builder_.prefetch(words_, first + round_up(kPrefetchBytes / unit, pair));
  return builder_.let("codes", load_lanes(words_, first, count));
}

void BlockWeights::for_each_step(
    const Expr& vector, const Expr& block,
    const std::function<void(const Expr&, int, const Expr&)>& take) const {
  const int64_t words = block_size_ / per_word();
  const Expr offset = builder_.let("offset", offsets(vector, block) - literal(kFloat, kCarrier));
  builder_.loop("word", words, [&](const Expr& word) {
    const Expr codes = load_codes(vector, block, word);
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
    const Expr scale = builder_.let("scale", scales(stored, block));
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
    builder_.assign(
        total, mul_add((sums[0] + sums[1]) + (sums[2] + sums[3]), scales(vector, block), total));
  });
  return total;
}

void BlockWeights::emit_few_rows(const TemplateContext& context,
                                 const Contraction& contraction) const {
  const Value row = builder_.private_scratch("row", kFloat, depth());
  const Epilogue epilogue = make_epilogue(context, contraction, context.task.outputs()[0]);
  // The rows of one group of columns follow each other, and find its codes in the cache.
  const PanelGroups groups(columns_.count(), 32, context.target.threads);
  Indices grid = sizes_of(contraction.rows);
  grid.insert(grid.begin(), groups.items());
  builder_.parallel_blocks(grid, columns_.overlap(), [&](const Indices& item) {
    const Substitution position = fix_axes(contraction.rows, {item.begin() + 1, item.end()});
    const Expr data = substitute(builder_.lower(cast(kFloat, contraction.data)), position);
    emit_nest(context, {contraction.depth, row, position_, data});
    groups.for_each_panel(builder_, item[0], [&](const Expr& vector) {
      epilogue.at(position).store(columns_.first_column(vector),
                                  leading_lanes(emit_sum(vector, row), columns_.used_lanes));
    });
  });
}

}  // namespace ingot::cpu
