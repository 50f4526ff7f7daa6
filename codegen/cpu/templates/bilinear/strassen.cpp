// One level of Strassen's algorithm. A tile is two neighbouring rows, and the depth and the columns
// are cut in halves.

#include <algorithm>
#include <limits>

#include "codegen/cpu/templates/bilinear/algorithms.h"
#include "codegen/cpu/templates/bilinear/slot_products.h"
#include "codegen/cpu/templates/bilinear/winograd_matrices.h"
#include "codegen/schedule/epilogue.h"
#include "codegen/schedule/nest.h"
#include "codegen/schedule/weight_packing.h"
#include "graph/analysis/iteration_space.h"
#include "support/arithmetic.h"

namespace ingot::cpu {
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

// Pairs lie along the last row axis. A task where that may be a batch needs direct sums.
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
  return (product_cost(sizeof(float), kProducts * depth * columns / 4, tiles) +
          static_cast<double>(tiles) * kTransformCost * (depth + columns) / 2) /
         product_cost(sizeof(float), depth * columns, count_points(c.rows));
}

// Columns share their rounding errors, so a small one would drown beside a large one. Each is
// divided by a power of two, which is exact, to have its largest weight near 1. This gives those
// powers, and 0 for a column of zeros.
Value column_scales(const Contraction& c) {
  const Expr largest = reduce(Op::Max, c.depth, unary(Op::Abs, cast(kFloat, c.weight)));
  const Expr exponent_bits = integer_literal(DType::Int32, 0x7F800000);
  const Expr power = bitcast(kFloat, bitcast(DType::Int32, largest) & exponent_bits);
  const Expr normal =
      clamp(power, literal(kFloat, std::numeric_limits<float>::min()), literal(kFloat, 0x1p127));
  return rearranged({c.column}, select(eq(largest, 0), 0, normal));
}

class StrassenKernel : SlotProducts::Transforms {
 public:
  StrassenKernel(TemplateContext& context, const Contraction& contraction)
      : context_(context),
        builder_(context.builder),
        c_(contraction),
        epilogue_(builder_, c_, context.task.outputs()[0]),
        lanes_(context.lanes_of(kFloat)),
        half_depth_(c_.depth[0].bound() / 2),
        half_columns_(c_.column.bound() / 2) {}

  void emit() {
    const Value scales = column_scales(c_);
    scales_ = builder_.packed_input(c_.weight.source(), scales);
    const Expr scale = scales({c_.column.variable});
    const Value scaled = rearranged({c_.depth[0], c_.column},
                                    cast(kFloat, c_.weight) / select(eq(scale, 0), 1, scale));
    SlotProducts products(context_, form_over(scaled));
    products.emit(products.pack(c_.weight.source()), *this);
  }

 private:
  BilinearForm form_over(const Value& weights) const {
    return {.micro_kernel = plain_micro_kernel(context_, kFloat),
            .tiles = product(grid_of(c_)),
            .depth = half_depth_,
            .columns = half_columns_,
            .slots = kProducts,
            .first_plane = [](const Expr& slot) { return slot; },
            .combination_of = [](const Expr& slot, const Expr&) { return slot; },
            .factors = weight_combinations(),
            .scales = std::vector<double>(kProducts, 1),
            .weight =
                [=, this](const Expr& quadrant, const Expr& k, const Expr& column) {
                  return weights({floor_div(quadrant, 2) * half_depth_ + k,
                                  floor_mod(quadrant, 2) * half_columns_ + column});
                }};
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

bool suits_strassen(const Contraction& c) {
  return c.is_static() && has_transformable_weights(c) && !c.rows.empty() && c.depth.size() == 1;
}

bool emit_strassen(TemplateContext& context, const Contraction& c) {
  const auto halves = [&](const Axis& axis) {
    return axis.bound() % 2 == 0 && axis.bound() / 2 >= context.lanes_of(kFloat);
  };
  const AlgorithmLimits& limits = context.limits;
  if (limits.fast_algorithms != FastAlgorithms::All || limits.max_weight_growth < kProducts / 4.0 ||
      context.task.needs_direct_sums || !suits_strassen(c) || !halves(c.depth[0]) ||
      !halves(c.column) || relative_cost(c) > 1) {
    return false;
  }
  const bool pays = context.shared_or("strassen", relative_cost(c) < 0.94 ? 1 : 0) != 0;
  const bool is_used = context.chooser.choose_flag("strassen", pays);
  context.builder.note_packing("strassen", is_used ? 1 : 0);
  if (!is_used) return false;
  StrassenKernel(context, c).emit();
  return true;
}

}  // namespace ingot::cpu
