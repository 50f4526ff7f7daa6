// One level of Strassen's algorithm. A tile is two neighbouring rows, and the depth and the columns
// are cut in halves.

#include <algorithm>
#include <cmath>

#include "codegen/cpu/templates/bilinear/algorithms.h"
#include "codegen/cpu/templates/bilinear/slot_products.h"
#include "codegen/cpu/templates/bilinear/winograd_matrices.h"
#include "codegen/cpu/templates/nest.h"
#include "codegen/schedule/epilogue.h"
#include "codegen/schedule/weight_packing.h"
#include "graph/analysis/iteration_space.h"
#include "support/arithmetic.h"

namespace ingot {
namespace {

constexpr DType kFloat = DType::Float32;
constexpr int kProducts = 7;
// What each transform costs per vector of a tile, in multiply-adds.
constexpr double kTransformCost = 24;

// Quadrants are in the order 11, 12, 21, 22.
Matrix data_combinations() {
  return {{1, 0, 0, 1}, {0, 0, 1, 1},  {1, 0, 0, 0}, {0, 0, 0, 1},
          {1, 1, 0, 0}, {-1, 0, 1, 0}, {0, 1, 0, -1}};
}

Matrix weight_combinations() {
  return {{1, 0, 0, 1}, {1, 0, 0, 0}, {0, 1, 0, -1}, {-1, 0, 1, 0},
          {0, 0, 0, 1}, {1, 1, 0, 0}, {0, 0, 1, 1}};
}

Matrix result_combinations() {
  return {
      {1, 0, 0, 1, -1, 0, 1}, {0, 0, 1, 0, 1, 0, 0}, {0, 1, 0, 1, 0, 0, 0}, {1, -1, 1, 0, 0, 1, 0}};
}

// Pairs lie along the last row axis, so that two images or sequences of a batch never mix.
Extents grid_of(const Contraction& c) {
  Extents grid = bounds_of(c.rows);
  grid.back() = ceil_div(grid.back(), 2);
  return grid;
}

// The time that it takes, as a share of the plain product's.
double relative_cost(const Contraction& c) {
  const auto depth = static_cast<double>(c.depth[0].bound());
  const auto columns = static_cast<double>(c.column.bound());
  const int64_t tiles = product(grid_of(c));
  return (product_cost(kProducts * depth * columns / 4, tiles) +
          static_cast<double>(tiles) * kTransformCost * (depth + columns) / 2) /
         product_cost(depth * columns, count_points(c.rows));
}

// Columns share their rounding errors, so a small one would drown beside a large one. Each is
// scaled by a power of two, which is exact, to have its largest weight near 1.
struct ColumnScaling {
  std::vector<int64_t> depth_offsets;
  std::vector<int64_t> column_offsets;

  Tensor scales(const Tensor& weights) const {
    const Tensor source = converted(weights, kFloat);
    const float* data = source.data<float>();
    Tensor result(kFloat, {std::ssize(column_offsets)});
    float* largest = result.data<float>();
    for (const int64_t depth : depth_offsets) {
      for (size_t j = 0; j < column_offsets.size(); ++j) {
        largest[j] = std::max(largest[j], std::abs(data[depth + column_offsets[j]]));
      }
    }
    for (float& x : std::span(largest, column_offsets.size())) {
      if (x != 0) x = std::isfinite(x) ? std::ldexp(1.0F, std::ilogb(x)) : 1;
    }
    return result;
  }

  /// Row-major [depth][column].
  Tensor scaled(const Tensor& weights) const {
    const Tensor source = converted(weights, kFloat);
    const Tensor divisors = scales(source);
    Tensor result(kFloat, {std::ssize(depth_offsets), std::ssize(column_offsets)});
    float* next = result.data<float>();
    for (const int64_t depth : depth_offsets) {
      for (size_t j = 0; j < column_offsets.size(); ++j) {
        const float divisor = divisors.data<float>()[j];
        *next++ = source.data<float>()[depth + column_offsets[j]] / (divisor != 0 ? divisor : 1);
      }
    }
    return result;
  }
};

class StrassenKernel : SlotProducts::Transforms {
 public:
  StrassenKernel(TemplateContext& context, const Contraction& contraction)
      : context_(context),
        builder_(context.builder),
        c_(contraction),
        epilogue_(context, c_),
        lanes_(context.lanes_of(kFloat)),
        half_depth_(c_.depth[0].bound() / 2),
        half_columns_(c_.column.bound() / 2) {}

  void emit() {
    ColumnScaling scaling{element_offsets(c_.weight, c_.depth),
                          element_offsets(c_.weight, {c_.column})};
    for (int64_t& offset : scaling.depth_offsets) offset += first_offset(c_.weight);
    scales_ = builder_.packed_input(c_.weight.source(), kFloat, c_.column.bound(),
                                    std::bind_front(&ColumnScaling::scales, scaling));
    SlotProducts(context_, form())
        .emit(c_.weight.source(), std::bind_front(&ColumnScaling::scaled, scaling), *this);
  }

 private:
  BilinearForm form() const {
    const int64_t width = 2 * half_columns_;
    BilinearForm form{.tiles = product(grid_of(c_)),
                      .depth = half_depth_,
                      .columns = half_columns_,
                      .slots = kProducts,
                      .first_plane = [](const Expr& slot) { return slot; },
                      .factors = weight_combinations(),
                      .term_offsets = {0, half_columns_, half_depth_ * width,
                                       half_depth_ * width + half_columns_}};
    for (int64_t k = 0; k < half_depth_; ++k) form.depth_offsets.push_back(k * width);
    for (int64_t j = 0; j < half_columns_; ++j) form.column_offsets.push_back(j);
    return form;
  }

  // A last row without a partner stands for both.
  Substitution row_of(const Expr& tile, const Expr& row) const {
    Indices index = unflatten(tile, grid_of(c_));
    index.back() = minimum(index.back() * 2 + row, c_.rows.back().bound() - 1);
    Substitution position;
    for (size_t d = 0; d < index.size(); ++d) position.emplace(c_.rows[d].variable, index[d]);
    return position;
  }

  void transform_input(const Expr& tile, const SlotProducts::StorePlane& store) override {
    const Expr data = cast(kFloat, builder_.lower(c_.data));
    builder_.loop("vector", ceil_div(half_depth_, lanes_), [&](const Expr& vector) {
      const Expr first = block_start(vector, lanes_, half_depth_);
      std::vector<Expr> quadrants;
      for (int q = 0; q < 4; ++q) {
        const Lanes lanes{c_.depth[0].variable, first + q % 2 * half_depth_, lanes_};
        quadrants.push_back(
            builder_.let("data", vectorize(substitute(data, row_of(tile, q / 2)), lanes)));
      }
      const std::vector<Expr> planes = multiply(builder_, data_combinations(), quadrants);
      for (int p = 0; p < kProducts; ++p) store(p, first, planes[p]);
    });
  }

  void transform_output(const Expr& tile, const Expr& column,
                        const SlotProducts::LoadSlot& load) override {
    std::vector<Expr> products;
    for (int p = 0; p < kProducts; ++p) products.push_back(builder_.let("product", load(p)));
    const std::vector<Expr> quadrants = multiply(builder_, result_combinations(), products);
    for (int q = 0; q < 4; ++q) {
      const Expr first = column + q % 2 * half_columns_;
      const Expr sums = builder_.let("sums", quadrants[q] * load_lanes(scales_, first, lanes_));
      epilogue_.at(row_of(tile, q / 2)).store(first, sums);
    }
  }

  void announce_input(const Axis& tiles, const Expr& tile, Lookahead& ahead) override {
    const Axis row("row", 2);
    ahead.add({tiles, row, c_.depth[0]},
              substitute(builder_.lower(c_.data), row_of(tile, row.index())));
  }

  void announce_output(const Axis& tiles, const Expr& tile, const Axis& columns, const Expr& column,
                       Lookahead& ahead) override {
    const Axis row("row", 2);
    const Axis half("half", 2);
    Substitution position = row_of(tile, row.index());
    position.emplace(c_.column.variable, half.index() * half_columns_ + column);
    for (const Expr& access : epilogue_.at(position).accesses()) {
      ahead.add({tiles, row, half, columns}, access);
    }
  }

  TemplateContext& context_;
  KernelBuilder& builder_;
  const Contraction& c_;
  Epilogue epilogue_;
  int lanes_;
  int64_t half_depth_;
  int64_t half_columns_;
  Value scales_;
};

}  // namespace

bool emit_strassen(TemplateContext& context, const Contraction& c) {
  const auto halves = [&](const Axis& axis) {
    return axis.bound() % 2 == 0 && axis.bound() / 2 >= context.lanes_of(kFloat);
  };
  if (context.limits.max_weight_growth < kProducts / 4.0 || c.rows.empty() || c.depth.size() != 1 ||
      !halves(c.depth[0]) || !halves(c.column) || relative_cost(c) > 1 ||
      !context.chooser.choose_flag("strassen", relative_cost(c) < 0.94)) {
    return false;
  }
  StrassenKernel(context, c).emit();
  return true;
}

}  // namespace ingot
