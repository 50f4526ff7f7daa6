// The product of two operands that are both integers with a scale for each block of the depth. A
// register tile sums each block exactly, and then adds it, scaled, to its floats.

#include <algorithm>

#include "codegen/cpu/templates/block_weights.h"
#include "codegen/cpu/templates/narrow/epilogue.h"
#include "codegen/cpu/templates/tile_loop.h"
#include "codegen/schedule/nest.h"
#include "graph/precision/quantized_forms.h"

namespace ingot::cpu {
namespace {

constexpr DType kFloat = DType::Float32;
constexpr int kGroup = 4;
// The elements of data that are rounded at once. Every block is a multiple of this.
constexpr int kChunk = 16;
constexpr int64_t kBlockRows = 96;
// So few rows wait for memory, which gives one stream faster than two.
constexpr int64_t kMostStreamingRows = 2;

// The type as which an instruction takes the codes, beside int8 data. None if there is no such.
std::optional<DType> code_type(const Target& target, int bits) {
  if (target.plans_for("dotprod")) return bits == 4 ? std::optional(DType::Int8) : std::nullopt;
  const bool has_instruction = target.plans_for("avx512vnni") || target.plans_for("avxvnni") ||
                               (bits == 4 && target.plans_for("avx2"));
  return has_instruction ? std::optional(DType::UInt8) : std::nullopt;
}

class BlockBytesKernel {
 public:
  BlockBytesKernel(const TemplateContext& context, const Contraction& contraction,
                   const BlockWeights& weights, DType code_type)
      : context_(context),
        builder_(context.builder),
        c_(contraction),
        weights_(weights),
        code_type_(code_type),
        rows_(product_of(sizes_of(c_.rows))),
        columns_(weights.columns()),
        epilogue_(make_epilogue(context, c_, context.task.outputs()[0])) {
    const int64_t most_rows = rows_.range().high;
    bytes_ = builder_.shared_scratch("bytes", DType::Int8, most_rows * weights.depth());
    scales_ = builder_.shared_scratch("scales", kFloat, most_rows * weights.blocks());
    totals_ = builder_.shared_scratch("totals", DType::Int32, most_rows * weights.blocks());
  }

  /// Stores the bytes, and for each block its scale and their total.
  void emit_rounding(const Dequantized& data) {
    const Expr& k = c_.depth[0].variable;
    // A byte of 4-bit codes has two neighbours, so its low halves meet the even elements.
    std::vector<int> order(kChunk);
    for (int i = 0; i < kChunk; ++i) {
      order[i] = weights_.bits() == 8 ? i : i / 8 * 8 + i % kGroup * 2 + i % 8 / kGroup;
    }
    builder_.parallel({rows_}, [&](const Indices& row) {
      const Substitution position = position_of(row[0]);
      const Expr steps = substitute(cast(DType::Int32, data.bytes) - data.zero_point, position);
      builder_.loop("block", weights_.blocks(), [&](const Expr& block) {
        const Expr first = block * weights_.block_size();
        const Expr total = builder_.local("total", literal(DType::Int32, 0, kChunk));
        builder_.loop("chunk", weights_.block_size() / kChunk, [&](const Expr& chunk) {
          const Expr start = first + chunk * kChunk;
          const Expr values = builder_.let("values", vectorize(steps, {k, start, kChunk}));
          const Expr bytes = cast(DType::Int8, values);
          builder_.store(bytes_, row[0] * weights_.depth() + start, shuffle(bytes, bytes, order));
          builder_.assign(total, total + values);
        });
        const Expr place = row[0] * weights_.blocks() + block;
        builder_.store(scales_, place, substitute(substitute(data.scale, position), {{k, first}}));
        builder_.store(totals_, place,
                       horizontal(Op::Add, total) * weights_.common_offset().value_or(1));
      });
    });
  }

  void emit_products() {
    // A tile holds each sum twice: as an integer and as a float.
    const bool has_many_registers = context_.target.vector_registers >= 32;
    columns_.vectors = has_many_registers && columns_.count() > 1 ? 2 : 1;
    const auto height = static_cast<int>(
        context_.chooser.choose("tile_rows", {2, 3, 4}, has_many_registers ? 6 : 4));
    const PanelGroups groups(columns_.count(), 16, context_.target.threads);
    const Indices grid = {groups.items(), ceil_div(rows_, kBlockRows)};
    builder_.parallel_blocks(grid, columns_.overlap(), [&](const Indices& item) {
      const Expr first_row = item[1] * kBlockRows;
      const Expr rows = builder_.let("rows", clamp(rows_ - first_row, 1, kBlockRows));
      groups.for_each_panel(builder_, item[0], [&](const Expr& panel) {
        Indices vectors;
        for (int v = 0; v < columns_.vectors; ++v) {
          vectors.push_back(minimum(panel * columns_.vectors + v, weights_.columns().count() - 1));
        }
        for_each_row_tile(builder_, rows, height, [&](const Expr& first, int64_t count) {
          const Expr row = builder_.let("row", first_row + first);
          if (count > kMostStreamingRows) return emit_tile(row, count, vectors);
          for (const Expr& vector : vectors) emit_tile(row, count, {vector});
        });
      });
    });
  }

 private:
  Substitution position_of(const Expr& row) const {
    return fix_axes(c_.rows, point_at(minimum(row, rows_.range().high - 1), sizes_of(c_.rows)));
  }

  TileSums sum_block(const Expr& first_row, int64_t rows, const Indices& vectors,
                     const Expr& block) {
    TileSums sums(rows);
    for (int64_t r = 0; r < rows; ++r) {
      // What the data would give with codes of 0.
      const Expr total =
          broadcast(totals_({(first_row + r) * weights_.blocks() + block}), columns_.lanes);
      for (const Expr& vector : vectors) {
        const Expr offsets = cast(DType::Int32, weights_.offsets(vector, block));
        sums[r].push_back(
            builder_.local("sum", weights_.common_offset() ? total : total * offsets));
      }
    }
    const auto emit_word = [&](const Expr& word) {
      Indices codes;
      for (const Expr& vector : vectors) codes.push_back(weights_.load_codes(vector, block, word));
      for (int half = 0; half < weights_.per_word() / kGroup; ++half) {
        const Expr k = block * weights_.block_size() + word * weights_.per_word() + half * kGroup;
        for (int64_t r = 0; r < rows; ++r) {
          const Expr data = builder_.let(
              "data", load_lanes(bytes_, (first_row + r) * weights_.depth() + k, kGroup));
          for (size_t v = 0; v < vectors.size(); ++v) {
            const Expr part =
                weights_.bits() == 8 ? codes[v] : binary(Op::Shr, codes[v], 4 * half) & 15;
            builder_.assign(sums[r][v], dot_add(data, cast(code_type_, part), sums[r][v]));
          }
        }
      }
    };
    builder_.loop("word", weights_.block_size() / weights_.per_word(), emit_word);
    return sums;
  }

  void emit_tile(const Expr& first_row, int64_t rows, const Indices& vectors) {
    TileSums results(rows);
    for (std::vector<Expr>& row : results) {
      while (row.size() < vectors.size())
        row.push_back(builder_.local("result", literal(kFloat, 0, columns_.lanes)));
    }
    builder_.loop("block", weights_.blocks(), [&](const Expr& block) {
      const TileSums sums = sum_block(first_row, rows, vectors, block);
      for (size_t v = 0; v < vectors.size(); ++v) {
        const Expr scales = builder_.let("scales", weights_.scales(vectors[v], block));
        for (int64_t r = 0; r < rows; ++r) {
          const Expr scale = scales * scales_({(first_row + r) * weights_.blocks() + block});
          builder_.assign(results[r][v], mul_add(cast(kFloat, sums[r][v]), scale, results[r][v]));
        }
      }
    });
    for (int64_t r = 0; r < rows; ++r) {
      const Epilogue epilogue = epilogue_.at(position_of(first_row + r));
      for (size_t v = 0; v < vectors.size(); ++v) {
        epilogue.store(columns_.first_column(vectors[v]),
                       leading_lanes(results[r][v], columns_.used_lanes));
      }
    }
  }

  const TemplateContext& context_;
  KernelBuilder& builder_;
  const Contraction& c_;
  const BlockWeights& weights_;
  DType code_type_;
  Expr rows_;
  ColumnPanels columns_;
  Epilogue epilogue_;
  /// [row][depth], and twice [row][block]
  Value bytes_;
  Value scales_;
  Value totals_;
};

}  // namespace

bool emit_block_bytes(const TemplateContext& context, const Contraction& contraction,
                      BlockWeights& weights) {
  const std::optional<DType> type = code_type(context.target, weights.bits());
  const auto data = match_dequantized(context.builder.lower(contraction.data));
  if (!type || !data || !data->scale.has_value() ||
      weights.position() != contraction.depth[0].variable ||
      data->zero_point.as_integer() != lowest_byte(data->bytes.dtype()) - INT8_MIN) {
    return false;
  }
  const Axis block("block", weights.blocks());
  const Axis member("member", weights.block_size());
  const Expr k = block.index() * member.bound() + member.index();
  if (depends_on(substitute(data->scale, {{weights.position(), k}}), member.variable)) return false;

  weights.pack(DType::UInt8);
  BlockBytesKernel kernel(context, contraction, weights, *type);
  kernel.emit_rounding(*data);
  kernel.emit_products();
  return true;
}

}  // namespace ingot::cpu
