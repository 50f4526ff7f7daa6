#include "codegen/cpu/templates/bilinear/winograd_matrices.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numeric>

#include "support/error.h"

namespace ingot::cpu {
namespace {

using Row = std::vector<double>;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// Small points and their reciprocals keep the rounding error lowest.
Row interpolation_points(int count) {
  constexpr std::array kPoints = {0.0, 1.0, -1.0, 2.0, -2.0, 0.5, -0.5};
  INGOT_CHECK(count - 1 <= std::ssize(kPoints));
  Row points(kPoints.begin(), kPoints.begin() + count - 1);
  points.insert(points.begin() + std::min(count - 1, 3), kInfinity);
  return points;
}

// 1, x, x^2, ... At infinity only the last power counts.
Row powers(double x, int count) {
  Row row;
  for (int i = 0; i < count; ++i)
    row.push_back(std::isinf(x) ? (i + 1 == count ? 1 : 0) : std::pow(x, i));
  return row;
}

// The polynomial whose roots are the finite points but `own`, and its value at `own`.
struct Basis {
  Row coefficients;
  double norm = 1;
};

Basis basis_at(const Row& points, double own) {
  Basis basis{Row(points.size(), 0)};
  Row& c = basis.coefficients;
  c[0] = 1;
  for (const double root : points) {
    if (std::isinf(root) || root == own) continue;
    for (size_t i = c.size(); i-- > 0;) c[i] = (i > 0 ? c[i - 1] : 0) - root * c[i];
    if (!std::isinf(own)) basis.norm *= own - root;
  }
  return basis;
}

// `row` at every second place from `phase`, in a row of `size`.
Row spread(const Row& row, int phase, int size) {
  Row result(size, 0);
  for (size_t i = 0; i < row.size(); ++i) result[2 * i + phase] = row[i];
  return result;
}

bool have_equal_magnitudes(const Row& a, const Row& b) {
  return std::equal(a.begin(), a.end(), b.begin(),
                    [](double x, double y) { return std::abs(x) == std::abs(y); });
}

// The sum of the terms. Starts from one with the factor 1, which needs no multiplication.
Expr combine(Row factors, const std::vector<Expr>& values) {
  Expr sum;
  if (const auto one = std::find(factors.begin(), factors.end(), 1); one != factors.end()) {
    sum = values[one - factors.begin()];
    *one = 0;
  }
  for (size_t i = 0; i < values.size(); ++i) {
    const Expr factor = literal(values[i].dtype(), factors[i]);
    if (factors[i] == 0) continue;
    if (!sum.has_value()) {
      sum = values[i] * factor;
    } else if (std::abs(factors[i]) == 1) {
      sum = factors[i] > 0 ? sum + values[i] : sum - values[i];
    } else {
      sum = mul_add(values[i], factor, sum);
    }
  }
  return sum;
}

// Where two columns differ only in signs, uses their values' sum and difference.
void pair_columns(KernelBuilder& builder, Matrix& matrix, std::vector<Expr>& values) {
  for (size_t a = 0; a + 1 < values.size(); ++a) {
    const size_t b = a + 1;
    const auto are_alike = [&](const Row& row) {
      return row[a] != 0 && std::abs(row[a]) == std::abs(row[b]);
    };
    if (matrix.size() < 3 || !std::all_of(matrix.begin(), matrix.end(), are_alike)) continue;
    const Expr sum = builder.let("sum", values[a] + values[b]);
    values[b] = builder.let("difference", values[a] - values[b]);
    values[a] = sum;
    for (Row& row : matrix) {
      const double factor = row[a];
      const bool agree = row[a] == row[b];
      row[a] = agree ? factor : 0;
      row[b] = agree ? 0 : factor;
    }
  }
}

}  // namespace

WinogradForm::WinogradForm(int outputs, int stride)
    : output(outputs), doubled_slots(stride == 2 ? outputs : 0) {
  const int taps = stride == 1 ? 3 : 2;
  const int samples = (outputs - 1) * stride + 3;
  const Row points = interpolation_points(outputs + taps - 1);
  // The odd samples pass through these slots alone, which takes infinity to be one of them.
  const Row odd_points = interpolation_points(outputs);
  Row order = stride == 2 ? odd_points : points;
  for (const double point : points) {
    if (std::find(order.begin(), order.end(), point) == order.end()) order.push_back(point);
  }

  for (int slot = 0; slot < std::ssize(order); ++slot) {
    const double point = order[slot];
    for (int i = 0; i < outputs; ++i) output[i].push_back(powers(point, outputs)[i]);
    const Basis basis = basis_at(points, point);
    const Row weights = powers(point, taps);
    norms.push_back(basis.norm);
    input.push_back(stride == 1 ? basis.coefficients : spread(basis.coefficients, 0, samples));
    filter.push_back(stride == 1 ? weights : spread(weights, 0, 3));
    if (slot >= doubled_slots) continue;
    const Basis odd = basis_at(odd_points, point);
    input.push_back(spread(odd.coefficients, 1, samples));
    filter.push_back({0, 1, 0});
    norms.push_back(odd.norm);
  }
  weight_of.resize(input.size());
  std::iota(weight_of.begin(), weight_of.end(), 0);
}

void WinogradForm::merge_equal_weights() {
  WinogradForm merged = *this;
  merged.filter.clear();
  merged.norms.clear();
  for (size_t w = 0; w < filter.size(); ++w) {
    if (std::ranges::count(merged.filter, filter[w]) > 0) continue;
    merged.filter.push_back(filter[w]);
    merged.norms.push_back(norms[w]);
  }
  use_weights_of(merged);
}

void WinogradForm::use_weights_of(const WinogradForm& owner) {
  for (int product = 0; product < products(); ++product) {
    const int own = weight_of[product];
    const auto shared = std::ranges::find(owner.filter, filter[own]) - owner.filter.begin();
    INGOT_CHECK(shared < std::ssize(owner.filter));
    for (double& factor : input[product]) factor *= owner.norms[shared] / norms[own];
    weight_of[product] = static_cast<int>(shared);
  }
  filter = owner.filter;
  norms = owner.norms;
}

void WinogradForm::scale_for_integers() {
  // Along both axes, times a byte, this is as much as int16 holds.
  constexpr double kLargestGrowth = 15;
  for (const double norm : norms) gain = std::lcm(gain, std::lround(norm));
  for (int product = 0; product < products(); ++product) {
    double factor = static_cast<double>(gain) / norms[product];
    double reach = 0;
    for (const double tap : filter[product]) reach += std::abs(tap);
    while (std::abs(factor) * reach > kLargestGrowth) {
      INGOT_CHECK(doubled_slots == 0 && std::fmod(factor, 2) == 0);
      factor /= 2;
      for (Row& row : output) row[product] *= 2;
    }
    norms[product] = 1 / factor;
  }
}

std::vector<Expr> multiply(KernelBuilder& builder, Matrix matrix, std::vector<Expr> values) {
  pair_columns(builder, matrix, values);
  std::vector<Expr> results(matrix.size());
  for (size_t a = 0; a < matrix.size(); ++a) {
    if (results[a].has_value()) continue;
    const auto twin =
        std::find_if(matrix.begin() + static_cast<ptrdiff_t>(a) + 1, matrix.end(),
                     [&](const Row& row) { return have_equal_magnitudes(row, matrix[a]); });
    if (twin == matrix.end()) {
      results[a] = combine(matrix[a], values);
      continue;
    }
    // Two rows that differ only in signs are a sum and a difference of the same two parts.
    Row shared = matrix[a];
    Row flipped = matrix[a];
    for (size_t i = 0; i < values.size(); ++i)
      ((*twin)[i] == matrix[a][i] ? flipped : shared)[i] = 0;
    const Expr even = builder.let("even", combine(shared, values));
    const Expr odd = builder.let("odd", combine(flipped, values));
    results[a] = even + odd;
    results[twin - matrix.begin()] = even - odd;
  }
  return results;
}

}  // namespace ingot::cpu
