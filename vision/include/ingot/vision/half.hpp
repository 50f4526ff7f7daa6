// For models exported with half=True. C++17 has no float16, so it travels as its bits.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>

namespace ingot::vision {

/// The two types' exponents differ by this factor, so a shift and a product convert between them.
inline constexpr float kHalfExponentGap = 0x1p112F;

inline float from_half(uint16_t half) {
  if ((half & 0x7C00) == 0x7C00) return NAN;  // Infinities too: no use here has a meaning for them.
  const uint32_t bits = (half & 0x8000U) << 16 | (half & 0x7FFFU) << 13;
  float value = 0;
  std::memcpy(&value, &bits, sizeof(value));
  return value * kHalfExponentGap;
}

/// For values from 0 to 1.
inline uint16_t to_half(float value) {
  value /= kHalfExponentGap;
  uint32_t bits = 0;
  std::memcpy(&bits, &value, sizeof(bits));
  return (bits + (1 << 12)) >> 13;
}

}  // namespace ingot::vision
