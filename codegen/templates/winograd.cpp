// A 3x3 convolution by Winograd's algorithm. For a block of tiles: transform the input, take one
// small matrix product per slot, and transform back through the epilogue.

#include "codegen/templates/winograd.h"

#include <algorithm>

#include "codegen/templates/epilogue.h"
#include "codegen/templates/nest.h"
#include "codegen/templates/register_tile.h"
#include "codegen/templates/row_blocks.h"
#include "codegen/templates/winograd_plan.h"
#include "codegen/templates/winograd_weights.h"
#include "graph/analysis/iteration_space.h"
#include "graph/ir/linear_form.h"
#include "support/arithmetic.h"

namespace ingot {
namespace {

constexpr DType kFloat = DType::Float32;
// One cache line between planes keeps their equal offsets out of the same cache set.
constexpr int64_t kPlanePadding = 16;

// Whether a condition that holds at two opposite corners of a rectangle holds all over it.
bool holds_between_corners(const Expr& condition) {
  if (condition.op() == Op::And) {
    return holds_between_corners(condition.operand(0)) &&
           holds_between_corners(condition.operand(1));
  }
  if ((condition.op() != Op::Lt && condition.op() != Op::Le) ||
      condition.operand(0).dtype() != DType::Int64) {
    return false;
  }
  const LinearForm form(condition.operand(0) - condition.operand(1));
  return form.is_affine() && form.terms().size() == 1;
}

class WinogradKernel {
 public:
  WinogradKernel(TemplateContext& context, const Convolution& convolution, WinogradPlan plan)
      : builder_(context.builder),
        v_(convolution),
        p_(std::move(plan)),
        form_(p_.form),
        epilogue_(context, v_.contraction),
        lanes_(p_.panels.lanes),
        channels_(v_.channel.bound()),
        block_(p_.blocks.rows()),
        input_plane_((p_.shares_input ? product(p_.grid) : block_) * channels_ + kPlanePadding),
        chunk_width_(p_.chunk_panels * p_.panels.width()),
        sum_plane_(block_ * chunk_width_ + kPlanePadding) {}

  void emit() {
    weights_ = pack_winograd_weights(builder_, v_, p_);
    const int64_t input_count = int64_t{form_.products()} * form_.products() * input_plane_;
    inputs_ = p_.shares_input ? builder_.shared_scratch("inputs", kFloat, input_count)
                              : builder_.private_scratch("inputs", kFloat, input_count);
    sums_ = builder_.private_scratch("sums", kFloat, sum_plane_ * form_.slots() * form_.slots());
    half_ = builder_.private_scratch("half", kFloat,
                                     int64_t{form_.products()} * form_.samples() * lanes_);

    const int64_t blocks = p_.blocks.counts()[0];
    const int64_t chunks = p_.panels.count() / p_.chunk_panels;
    const auto first_tile = [&](const Expr& block) {
      return builder_.let("first", p_.blocks.start({block})[0]);
    };
    if (p_.shares_input) {
      builder_.parallel({product(p_.grid)},
                        [&](const Indices& item) { transform_input(item[0], item[0]); });
      builder_.parallel({chunks, blocks}, [&](const Indices& item) {
        const Expr first = first_tile(item[1]);
        emit_chunk(first, first, item[0]);
      });
      return;
    }
    builder_.parallel({blocks}, [&](const Indices& item) {
      const Expr first = first_tile(item[0]);
      builder_.loop("tile", block_, [&](const Expr& t) { transform_input(first + t, t); });
      builder_.loop("chunk", chunks, [&](const Expr& chunk) { emit_chunk(first, 0, chunk); });
    });
  }

 private:
  // The values of the other row axes, and the first output row and column, of a tile.
  struct TilePlace {
    Substitution others;
    Expr y;
    Expr x;
  };

  TilePlace place_of(const Expr& tile) {
    Indices index = unflatten(tile, p_.grid);
    for (Expr& part : index) part = builder_.let("place", part);
    TilePlace place{{}, index.end()[-2] * form_.outputs(), index.back() * form_.outputs()};
    for (size_t d = 0; d < v_.others.size(); ++d)
      place.others.emplace(v_.others[d].variable, index[d]);
    return place;
  }

  Expr half_index(const Expr& row, const Expr& column) const {
    return (row * form_.samples() + column) * lanes_;
  }

  // `row` is where the tile goes among the transformed inputs.
  void transform_input(const Expr& tile, const Expr& row) {
    const TilePlace place = place_of(tile);
    // Tiles may hang over the edge, so these run further than the convolution reads.
    const int64_t stride = v_.y.stride;
    const auto span = [&](int64_t outputs) { return (outputs - 1) * stride + 3; };
    const Expr y = index_variable("y", span(p_.grid.end()[-2] * form_.outputs()));
    const Expr x = index_variable("x", span(p_.grid.back() * form_.outputs()));
    const Expr exists = lt(y, span(v_.y.position.bound())) & lt(x, span(v_.x.position.bound()));
    Indices index = v_.contraction.data.operands();
    index[v_.y.dimension] = y + v_.y.offset;
    index[v_.x.dimension] = x + v_.x.offset;
    const Expr padded = builder_.load(v_.contraction.data.source(), index);
    const Expr anywhere = guard(exists, cast(kFloat, padded), literal(kFloat, 0));

    // Only tiles at the border pay for the padding's conditions.
    const bool is_padding = padded.op() == Op::Guard && holds_between_corners(padded.operand(0)) &&
                            !depends_on(padded.operand(0), v_.channel.variable);
    const Expr inside = substitute(is_padding ? exists & padded.operand(0) : exists, place.others);
    const auto at = [&](const Expr& expr, const Expr& i, const Expr& j) {
      return substitute(expr, {{y, place.y * stride + i}, {x, place.x * stride + j}});
    };
    const int last = form_.samples() - 1;
    const Expr is_interior = builder_.let("interior", at(inside, 0, 0) & at(inside, last, last));

    builder_.loop("vector", ceil_div(channels_, lanes_), [&](const Expr& vector) {
      const Lanes lanes{v_.channel.variable, block_start(vector, lanes_, channels_), lanes_};
      const auto transform_columns = [&](const Expr& sample) {
        const Expr placed = substitute(sample, place.others);
        builder_.loop("column", form_.samples(), [&](const Expr& j) {
          transform(
              form_.input, [&](int i) { return vectorize(at(placed, i, j), lanes); },
              [&](int i, const Expr& value) { builder_.store(half_, half_index(i, j), value); });
        });
      };
      builder_.when(
          is_interior,
          [&] { transform_columns(cast(kFloat, is_padding ? padded.operand(1) : padded)); },
          [&] { transform_columns(anywhere); });
      builder_.loop("row", form_.products(), [&](const Expr& i) {
        transform(
            form_.input, [&](int j) { return load_lanes(half_, half_index(i, j), lanes_); },
            [&](int j, const Expr& value) {
              builder_.store(
                  inputs_,
                  (i * form_.products() + j) * input_plane_ + row * channels_ + lanes.first, value);
            });
      });
    });
  }

  void transform(const Matrix& matrix, const std::function<Expr(int)>& load,
                 const std::function<void(int, const Expr&)>& store) {
    std::vector<Expr> values;
    for (int i = 0; i < std::ssize(matrix[0]); ++i)
      values.push_back(builder_.let("value", load(i)));
    const std::vector<Expr> results = multiply(builder_, matrix, values);
    for (int i = 0; i < std::ssize(results); ++i) store(i, results[i]);
  }

  // The block's first tile is `first_tile`, and is row `first_row` of the transformed inputs.
  void emit_chunk(const Expr& first_tile, const Expr& first_row, const Expr& chunk) {
    builder_.loop("slot_y", form_.slots(), [&](const Expr& a) {
      builder_.loop("slot_x", form_.slots(), [&](const Expr& b) {
        const Expr segments = form_.products_in(a) * form_.products_in(b);
        const Expr before = form_.first_product(a) * form_.products() +
                            form_.products_in(a) * form_.first_product(b);
        builder_.loop("panel", p_.chunk_panels, [&](const Expr& panel) {
          const Expr segment =
              (chunk * form_.products() * form_.products() + before) * p_.chunk_panels +
              panel * segments;
          const Expr first_segment = builder_.let("segment", segment);
          builder_.loop("tile", ceil_div(block_, p_.tile.rows), [&](const Expr& tile) {
            emit_product(a, b, first_row, first_segment, panel, tile);
          });
        });
      });
    });
    builder_.loop("tile", block_,
                  [&](const Expr& t) { transform_output(first_tile + t, t, chunk); });
  }

  void emit_product(const Expr& a, const Expr& b, const Expr& first_row, const Expr& first_segment,
                    const Expr& panel, const Expr& tile) {
    const int64_t width = p_.panels.width();
    const int64_t segment_size = channels_ * width;
    const Expr row = block_start(tile, p_.tile.rows, block_);
    const RegisterTile sums(builder_, p_.tile, kFloat, lanes_);
    builder_.loop("part_y", form_.products_in(a), [&](const Expr& i) {
      builder_.loop("part_x", form_.products_in(b), [&](const Expr& j) {
        const Expr plane =
            (form_.first_product(a) + i) * form_.products() + form_.first_product(b) + j;
        const Expr data =
            builder_.let("data", plane * input_plane_ + (first_row + row) * channels_);
        const Expr weights =
            builder_.let("weights", (first_segment + i * form_.products_in(b) + j) * segment_size);
        const auto multiply_add = [&](const Expr& k) {
          sums.multiply_add([&](int r) { return inputs_({data + r * channels_ + k}); },
                            [&](int v) {
                              return load_lanes(weights_, weights + k * width + v * lanes_, lanes_);
                            });
        };
        // Weights are stored in the order of use. Each tile fetches its share of those to come.
        const int64_t per_step = ceil_div(width, ceil_div(block_, p_.tile.rows));
        const int64_t distance = (form_.doubled_slots > 0 ? 4 : 1) * segment_size;
        unrolled_loop(builder_, channels_, p_.unroll, multiply_add, [&](const Expr& k) {
          if (!p_.prefetches) return;
          prefetch_range(builder_, weights_, weights + distance + (tile * channels_ + k) * per_step,
                         p_.unroll * per_step);
        });
      });
    });
    const Expr first = (a * form_.slots() + b) * sum_plane_ + row * chunk_width_ + panel * width;
    for (int r = 0; r < p_.tile.rows; ++r) {
      for (int v = 0; v < p_.tile.vectors; ++v) {
        builder_.store(sums_, first + r * chunk_width_ + v * lanes_, sums.at(r, v));
      }
    }
  }

  void transform_output(const Expr& tile, const Expr& row, const Expr& chunk) {
    const TilePlace place = place_of(tile);
    const Epilogue epilogue = epilogue_.at(place.others);
    const int64_t vectors = chunk_width_ / lanes_;
    builder_.loop("vector", vectors, [&](const Expr& vector) {
      builder_.loop("column", form_.slots(), [&](const Expr& b) {
        const Expr first = b * sum_plane_ + row * chunk_width_ + vector * lanes_;
        transform(
            form_.output,
            [&](int a) {
              return load_lanes(sums_, first + a * form_.slots() * sum_plane_, lanes_);
            },
            [&](int i, const Expr& value) { builder_.store(half_, half_index(i, b), value); });
      });
      const Expr column = p_.panels.first_column(chunk * vectors + vector);
      builder_.loop(
          "row", minimum(form_.outputs(), v_.y.position.bound() - place.y), [&](const Expr& i) {
            transform(
                form_.output, [&](int b) { return load_lanes(half_, half_index(i, b), lanes_); },
                [&](int j, const Expr& value) {
                  builder_.when(lt(place.x + j, v_.x.position.bound()), [&] {
                    epilogue
                        .at({{v_.y.position.variable, place.y + i},
                             {v_.x.position.variable, place.x + j}})
                        .store(column, builder_.let("output", value));
                  });
                });
          });
    });
  }

  KernelBuilder& builder_;
  const Convolution& v_;
  WinogradPlan p_;
  const WinogradForm& form_;
  Epilogue epilogue_;
  int lanes_;
  int64_t channels_;
  /// Tiles per block.
  int64_t block_;
  int64_t input_plane_;
  int64_t chunk_width_;
  int64_t sum_plane_;

  Value weights_;
  /// [product][product][tile][channel]
  Value inputs_;
  /// [slot][slot][tile][column of the chunk]
  Value sums_;
  /// One vector of one tile, between the two passes of a transform.
  Value half_;
};

}  // namespace

bool emit_winograd(TemplateContext& context, const Contraction& contraction) {
  const auto convolution = match_convolution(context, contraction);
  auto plan = convolution ? choose_winograd_plan(context, *convolution) : std::nullopt;
  if (plan) WinogradKernel(context, *convolution, std::move(*plan)).emit();
  return plan.has_value();
}

}  // namespace ingot
