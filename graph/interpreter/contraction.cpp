#include "graph/interpreter/contraction.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "graph/analysis/iteration_space.h"
#include "graph/interpreter/matrix_product.h"
#include "graph/interpreter/strided.h"
#include "graph/ir/traverse.h"
#include "support/arithmetic.h"

namespace ingot {
namespace {

/// Rows of an operand that are unfolded at a time, which bounds the memory that this takes.
constexpr size_t kBlock = 256;

/// Splits an axis that `term` divides by a constant, as a grouped convolution does its channels,
/// into quotient and remainder. The order of the points stays. False if there is no such axis.
bool split_divided_axis(std::vector<Axis>& axes, Expr& term) {
  for (const Expr& quotient : find_all(term, Op::FloorDiv)) {
    const int64_t divisor = quotient.operand(1).as_integer().value_or(0);
    const auto axis = std::find_if(axes.begin(), axes.end(), [&](const Axis& candidate) {
      return candidate.variable == quotient.operand(0);
    });
    if (axis == axes.end() || divisor < 2 || axis->bound() % divisor != 0) continue;
    const Axis outer("group", axis->bound() / divisor);
    const Axis inner("member", divisor);
    term =
        substitute(term, Substitution{{axis->variable, outer.index() * divisor + inner.index()}});
    *axis = inner;
    axes.insert(axis, outer);
    return true;
  }
  return false;
}

struct Operand {
  /// Float32 or float64, after the factor's cast.
  Tensor data;
  StridedAccess access;

  /// One row of `depth.size()` elements for each of `rows`.
  void unfold(int64_t start, std::span<const int64_t> rows, const std::vector<int64_t>& depth,
              std::vector<double>& matrix) const {
    matrix.resize(rows.size() * depth.size());
    const auto copy = [&](const auto* elements) {
      double* next = matrix.data();
      for (const int64_t row : rows) {
        for (const int64_t k : depth) *next++ = elements[access.offset + start + row + k];
      }
    };
    data.dtype() == DType::Float32 ? copy(data.data<float>()) : copy(data.data<double>());
  }

  double largest_magnitude() const {
    double largest = 0;
    for (const double element : data.to_floats()) largest = std::max(largest, std::abs(element));
    return largest;
  }
};

std::optional<Operand> match_operand(const ValueStore& store, const Expr& factor,
                                     const std::vector<Axis>& axes) {
  const Expr& load = factor.op() == Op::Cast ? factor.operand(0) : factor;
  if (load.op() != Op::Load) return std::nullopt;
  const std::optional<StridedAccess> access = strided_access(load, axes);
  if (!access) return std::nullopt;
  const Tensor& source = store[load.source()];
  if (is_float(factor.dtype()) && source.dtype() == factor.dtype()) return Operand{source, *access};
  const Tensor converted(DType::Float64, source.extents());
  for (int64_t i = 0; i < source.count(); ++i) {
    converted.set(i, cast(factor.dtype(), source.get(i)));
  }
  return Operand{converted, *access};
}

/// The axes that play one part in the matrix products, with each point's position in the two
/// operands and the result.
struct Part {
  Extents extents;
  std::array<Extents, 3> strides;

  std::vector<int64_t> positions(size_t tensor) const {
    return strided_positions(extents, strides[tensor]);
  }
};

struct Parts {
  Part batch, rows, columns, depth;
};

Parts assign_parts(const Extents& outer, const Extents& inner, const Operand& a, const Operand& b) {
  Parts parts;
  const Extents result_strides = row_major_strides(outer);
  for (size_t axis = 0; axis < outer.size() + inner.size(); ++axis) {
    const int64_t in_a = a.access.strides[axis];
    const int64_t in_b = b.access.strides[axis];
    const bool summed = axis >= outer.size();
    Part& kept = in_b == 0 ? parts.rows : in_a == 0 ? parts.columns : parts.batch;
    Part& part = summed ? parts.depth : kept;
    part.extents.push_back(summed ? inner[axis - outer.size()] : outer[axis]);
    part.strides[0].push_back(in_a);
    part.strides[1].push_back(in_b);
    part.strides[2].push_back(summed ? 0 : result_strides[axis]);
  }
  return parts;
}

std::span<const int64_t> block_of(const std::vector<int64_t>& positions, size_t first) {
  return std::span(positions).subspan(first, std::min(kBlock, positions.size() - first));
}

void store_sum(const Tensor& result, int64_t position, double sum) {
  if (result.dtype() == DType::Float32) {
    result.data<float>()[position] = static_cast<float>(sum);
  } else if (result.dtype() == DType::Float64) {
    result.data<double>()[position] = sum;
  } else {
    result.set(position, Scalar::of_integer(DType::Int64, static_cast<int64_t>(sum)));
  }
}

void multiply(const Parts& parts, const Operand& a, const Operand& b, const Tensor& result) {
  const std::array batches = {parts.batch.positions(0), parts.batch.positions(1),
                              parts.batch.positions(2)};
  const std::array rows = {parts.rows.positions(0), parts.rows.positions(2)};
  const std::array columns = {parts.columns.positions(1), parts.columns.positions(2)};
  const std::array depth = {parts.depth.positions(0), parts.depth.positions(1)};
  std::vector<double> left;
  std::vector<double> right;
  std::vector<double> sums;
  const auto multiply_block = [&](size_t batch, size_t first_row, size_t first_column) {
    const auto result_rows = block_of(rows[1], first_row);
    const auto result_columns = block_of(columns[1], first_column);
    if (first_row == 0 || columns[0].size() > kBlock) {
      b.unfold(batches[1][batch], block_of(columns[0], first_column), depth[1], right);
    }
    sums.resize(result_rows.size() * result_columns.size());
    multiply_by_transpose(std::ssize(result_rows), std::ssize(result_columns), std::ssize(depth[0]),
                          left.data(), right.data(), sums.data());
    const double* sum = sums.data();
    for (const int64_t row : result_rows) {
      for (const int64_t column : result_columns) {
        store_sum(result, batches[2][batch] + row + column, *sum++);
      }
    }
  };
  for (size_t batch = 0; batch < batches[0].size(); ++batch) {
    for (size_t row = 0; row < rows[0].size(); row += kBlock) {
      a.unfold(batches[0][batch], block_of(rows[0], row), depth[0], left);
      for (size_t column = 0; column < columns[0].size(); column += kBlock) {
        multiply_block(batch, row, column);
      }
    }
  }
}

}  // namespace

std::optional<Tensor> contract(const ValueStore& store, const std::vector<Axis>& axes,
                               const Expr& reduction) {
  const DType type = reduction.dtype();
  const std::vector<Axis> summed = reduction_axes(reduction);
  const Extents depth = bounds_of(summed);
  Expr term = reduction.operand(0);
  if (reduction.combiner() != Op::Add || is_half(type) || type == DType::Bool ||
      !are_static(summed) || product(depth) == 0) {
    return std::nullopt;
  }
  std::vector<Axis> all = axes;
  while (split_divided_axis(all, term)) {
  }
  if (term.op() != Op::Mul) return std::nullopt;
  const Extents outer = bounds_of(all);
  all.insert(all.end(), summed.begin(), summed.end());
  const std::optional<Operand> a = match_operand(store, term.operand(0), all);
  const std::optional<Operand> b = a ? match_operand(store, term.operand(1), all) : std::nullopt;
  if (!a || !b) return std::nullopt;
  const auto terms = static_cast<double>(product(depth));
  if (is_integer(type) && a->largest_magnitude() * b->largest_magnitude() * terms >= 0x1p53) {
    return std::nullopt;
  }
  Tensor result(type, bounds_of(axes));
  multiply(assign_parts(outer, depth, *a, *b), *a, *b, result);
  return result;
}

}  // namespace ingot
