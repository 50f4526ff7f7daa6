#include "graph/interpreter/compare.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "support/error.h"

namespace ingot {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

struct Tolerance {
  double relative = 0;
  double absolute = 0;
};

Tolerance tolerance_of(DType type) {
  switch (type) {
    case DType::Float64: return {1e-10, 1e-14};
    case DType::Float32: return {1e-4, 3e-7};
    case DType::Float16: return {4e-3, 6e-5};
    case DType::BFloat16: return {3.2e-2, 6e-5};
    default: return {};
  }
}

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

/// SplitMix64. The standard distributions differ between libraries.
double next_fraction(uint64_t& state) {
  uint64_t bits = state += 0x9E3779B97F4A7C15;
  bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB;
  return static_cast<double>((bits ^ (bits >> 31)) >> 11) * 0x1p-53;
}

}  // namespace

Comparison compare(const Tensor& got, const Tensor& want, bool half_precision) {
  if (got.dtype() != want.dtype() || got.extents() != want.extents()) {
    return {false, kInfinity, 0,
            fmt::format("got {} {}, want {} {}", to_string(got.dtype()), to_string(got.extents()),
                        to_string(want.dtype()), to_string(want.extents()))};
  }
  long double squared_error = 0;
  long double squared_norm = 0;
  long double largest = 0;
  int64_t finite = 0;
  int64_t worst = 0;
  for (int64_t i = 0; i < want.count(); ++i) {
    const long double wanted = widen(want.get(i));
    const long double apart = distance(widen(got.get(i)), wanted);
    squared_error += apart * apart;
    if (std::isfinite(wanted)) {
      squared_norm += wanted * wanted;
      ++finite;
    }
    if (apart > largest) {
      largest = apart;
      worst = i;
    }
  }
  const Tolerance tolerance = half_precision && want.dtype() == DType::Float32
                                  ? Tolerance{1e-2, 6e-5}
                                  : tolerance_of(want.dtype());
  Comparison result;
  result.error = static_cast<double>(std::sqrt(squared_error));
  result.allowed = static_cast<double>(tolerance.relative * std::sqrt(squared_norm) +
                                       tolerance.absolute * std::sqrt(finite));
  result.matches = result.error <= result.allowed;
  result.description = fmt::format("error {:.3g}, allowed {:.3g}", result.error, result.allowed);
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

std::vector<Tensor> random_inputs(const Graph& graph, uint64_t seed) {
  std::vector<Tensor> inputs;
  for (const Value& input : graph.body.parameters) {
    inputs.push_back(random_tensor(input.dtype(), input.extents(), seed * 1000 + inputs.size()));
  }
  return inputs;
}

}  // namespace ingot
