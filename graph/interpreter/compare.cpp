#include "graph/interpreter/compare.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "graph/analysis/integer_limits.h"
#include "graph/interpreter/store.h"
#include "support/error.h"

namespace ingot {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

struct ToleranceRow {
  std::string_view type;
  double relative;
  double absolute;
};

constexpr auto kTolerances = std::to_array<ToleranceRow>({
#include "graph/interpreter/tolerances.inc"
});

/// Long double holds every 64-bit integer, and the square of every double.
long double widen(Scalar value) {
  if (is_float(value.dtype())) return value.as_float();
  if (value.dtype() == DType::UInt64) return static_cast<uint64_t>(value.bits());
  return value.bits();
}

long double distance(long double got, long double want) {
  if (got == want || (std::isnan(got) && std::isnan(want))) return 0;
  return std::isfinite(got) && std::isfinite(want) ? std::abs(got - want) : kInfinity;
}

std::string describe_position(int64_t position, const Extents& extents) {
  std::string text;
  for (const int64_t stride : row_major_strides(extents)) {
    text += fmt::format("{}{}", text.empty() ? "" : ", ", position / stride);
    position %= stride;
  }
  return "[" + text + "]";
}

/// Errors are given as shares of the result, so that they can be read beside its values.
std::string describe_error(const Comparison& comparison, int64_t finite) {
  if (std::isinf(comparison.error)) return "NaNs or infinities differ";
  const bool is_zero = comparison.norm == 0;
  const double root = std::sqrt(std::max<int64_t>(finite, 1));
  const double unit = is_zero ? root : comparison.norm;
  const std::string allowed = std::isinf(comparison.allowed)
                                  ? ""
                                  : fmt::format(", allowed {:.2g},", comparison.allowed / unit);
  return fmt::format("{} error {:.2g}{} on values of {}{:.3g}", is_zero ? "typical" : "relative",
                     comparison.error / unit, allowed, is_zero ? "" : "about ",
                     comparison.norm / root);
}

/// SplitMix64. The standard distributions differ between libraries.
uint64_t next_bits(uint64_t& state) {
  uint64_t bits = state += 0x9E3779B97F4A7C15;
  bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB;
  return bits ^ (bits >> 31);
}

double next_fraction(uint64_t& state) {
  return static_cast<double>(next_bits(state) >> 11) * 0x1p-53;
}

}  // namespace

Tolerance tolerance_of(DType type, bool half_precision) {
  if (half_precision && type == DType::Float32) {
    return {1e-2, tolerance_of(DType::Float16).absolute};
  }
  const auto* row = std::ranges::find(kTolerances, to_string(type), &ToleranceRow::type);
  return row != kTolerances.end() ? Tolerance{row->relative, row->absolute} : Tolerance{};
}

Comparison compare(const Tensor& got, const Tensor& want, bool half_precision) {
  return compare(got, want, tolerance_of(want.dtype(), half_precision));
}

Comparison compare(const Tensor& got, const Tensor& want, Tolerance tolerance) {
  if (got.dtype() != want.dtype() || got.extents() != want.extents()) {
    return {false, kInfinity, 0,
            fmt::format("got {} {}, want {} {}", to_string(got.dtype()), to_string(got.extents()),
                        to_string(want.dtype()), to_string(want.extents()))};
  }
  long double squared_error = 0;
  long double squared_norm = 0;
  long double largest = 0;
  int64_t finite = 0;
  int64_t differing = 0;
  int64_t worst = 0;
  for (int64_t i = 0; i < want.count(); ++i) {
    const long double wanted = widen(want.get(i));
    const long double apart = distance(widen(got.get(i)), wanted);
    squared_error += apart * apart;
    differing += static_cast<int64_t>(apart > 0);
    if (std::isfinite(wanted)) {
      squared_norm += wanted * wanted;
      ++finite;
    }
    if (apart > largest) {
      largest = apart;
      worst = i;
    }
  }
  Comparison result;
  result.error = static_cast<double>(std::sqrt(squared_error));
  result.allowed = static_cast<double>(tolerance.relative * std::sqrt(squared_norm) +
                                       tolerance.absolute * std::sqrt(finite));
  result.norm = static_cast<double>(std::sqrt(squared_norm));
  if (std::isinf(tolerance.relative)) result.allowed = kInfinity;
  result.matches = std::isfinite(result.error) && result.error <= result.allowed;
  result.description = tolerance.relative > 0 || is_float(want.dtype())
                           ? describe_error(result, finite)
                           : fmt::format("{} of {} elements differ", differing, want.count());
  if (!result.matches) {
    result.description +=
        fmt::format("; worst at {}: got {}, want {}", describe_position(worst, want.extents()),
                    to_string(got.get(worst)), to_string(want.get(worst)));
  }
  return result;
}

Tensor random_tensor(DType type, const Extents& extents, uint64_t seed, double low, double high) {
  Tensor tensor(type, extents);
  if (!is_float(type)) {
    low = std::max(std::ceil(low), static_cast<double>(widen(Scalar::lowest(type))));
    high = std::min(std::floor(high), static_cast<double>(widen(Scalar::highest(type)))) + 1;
  }
  for (int64_t i = 0; i < tensor.count(); ++i) {
    const double value = low + (high - low) * next_fraction(seed);
    tensor.set(i, Scalar::of_float(DType::Float64, is_float(type) ? value : std::floor(value)));
  }
  return tensor;
}

Tensor random_tensor(DType type, const Extents& extents, uint64_t seed) {
  return random_tensor(type, extents, seed, is_float(type) ? -1 : 0, 1);
}

Tensor random_integers(DType type, const Extents& extents, uint64_t seed) {
  Tensor tensor(type, extents);
  const int64_t width = 8 * size_of(type);
  for (int64_t i = 0; i < tensor.count(); ++i) {
    const uint64_t bits = next_bits(seed);
    const uint64_t shift = 64 - width + (width > 16 ? next_bits(seed) % width : 0);
    tensor.set(
        i, Scalar::of_integer(type, is_signed_integer(type) ? static_cast<int64_t>(bits) >> shift
                                                            : static_cast<int64_t>(bits >> shift)));
  }
  return tensor;
}

InputInventor::InputInventor(const Block& block) : limits_(find_integer_limits(block)) {}

Tensor InputInventor::invent(const Value& input, const Extents& extents, uint64_t seed) const {
  if (!is_integer(input.dtype())) return random_tensor(input.dtype(), extents, seed);
  const auto limit = limits_.find(input);
  if (limit == limits_.end()) return random_integers(input.dtype(), extents, seed);
  return random_tensor(input.dtype(), extents, seed, 0, static_cast<double>(limit->second - 1));
}

std::vector<Tensor> random_inputs(const Graph& graph, uint64_t seed) {
  const InputInventor inventor(graph.body);
  ValueStore sizes;
  for (uint64_t draw = seed * 1000;
       const RangedDimension& dimension : ranged_dimensions(graph.body.parameters)) {
    // Reaching past the ends makes those likely.
    const auto [low, high] = dimension.symbol.range();
    const auto margin = static_cast<double>(high - low) / 6;
    const Tensor drawn =
        random_tensor(DType::Float64, {}, --draw, static_cast<double>(low) - margin,
                      static_cast<double>(high + 1) + margin);
    sizes.set(dimension.symbol.source(),
              Tensor::of_integers(
                  DType::Int64, {},
                  {std::clamp(static_cast<int64_t>(drawn.get(0).as_float()), low, high)}));
  }
  std::vector<Tensor> inputs;
  for (const Value& input : graph.body.parameters) {
    inputs.push_back(
        inventor.invent(input, sizes.true_extents(input), seed * 1000 + inputs.size()));
  }
  return inputs;
}

}  // namespace ingot
