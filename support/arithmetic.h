#pragma once

#include <cstdint>
#include <span>

namespace ingot {

/// The quotient rounded towards negative infinity.
constexpr int64_t floor_div(int64_t a, int64_t b) {
  return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

/// The remainder that takes the divisor's sign.
constexpr int64_t floor_mod(int64_t a, int64_t b) {
  const int64_t remainder = a % b;
  return remainder != 0 && (remainder < 0) != (b < 0) ? remainder + b : remainder;
}

/// The quotient rounded towards positive infinity.
constexpr int64_t ceil_div(int64_t a, int64_t b) { return -floor_div(-a, b); }

constexpr int64_t round_up(int64_t value, int64_t multiple) {
  return ceil_div(value, multiple) * multiple;
}

constexpr int64_t product(std::span<const int64_t> factors) {
  int64_t result = 1;
  for (const int64_t factor : factors) result *= factor;
  return result;
}

}  // namespace ingot
