#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace ingot {

enum class DType : uint8_t {
  Bool,  // One byte, 0 or 1.
  Int8,
  Int16,
  Int32,
  Int64,  // Also the type of every index.
  UInt8,
  UInt16,
  UInt32,
  UInt64,
  Float16,
  BFloat16,
  Float32,
  Float64,
};

constexpr bool is_float(DType type) { return type >= DType::Float16; }
constexpr bool is_half(DType type) { return type == DType::Float16 || type == DType::BFloat16; }
constexpr bool is_signed_integer(DType type) { return type >= DType::Int8 && type <= DType::Int64; }
constexpr bool is_integer(DType type) { return type != DType::Bool && !is_float(type); }

/// The type that sums of `type` are kept in: float32 for the two half types, else `type`.
constexpr DType accumulator_type(DType type) { return is_half(type) ? DType::Float32 : type; }

/// Bytes per element.
int64_t size_of(DType type);

/// NumPy's spelling, such as "float32".
std::string_view to_string(DType type);
std::optional<DType> parse_dtype(std::string_view name);

}  // namespace ingot
