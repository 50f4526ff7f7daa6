#include "graph/ir/scalar.h"

#include <Eigen/Core>
#include <cmath>
#include <cstring>
#include <limits>

#include "support/arithmetic.h"
#include "support/error.h"

namespace ingot {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr double kInfinity = std::numeric_limits<double>::infinity();

int width_of(DType type) { return static_cast<int>(size_of(type)) * 8; }

int64_t wrap(DType type, uint64_t bits) {
  const int unused = 64 - width_of(type);
  return is_signed_integer(type) ? static_cast<int64_t>(bits << unused) >> unused
                                 : static_cast<int64_t>(bits << unused >> unused);
}

// The half types round through float32, as the processors' conversions do.
double round_to(DType type, double value) {
  const auto single = static_cast<float>(value);
  switch (type) {
    case DType::Float16: return static_cast<float>(Eigen::half(single));
    case DType::BFloat16: return static_cast<float>(Eigen::bfloat16(single));
    case DType::Float32: return single;
    default: return value;
  }
}

template <typename T>
T read_as(const std::byte* address) {
  T value;
  std::memcpy(static_cast<void*>(&value), address, sizeof value);
  return value;
}

template <typename T>
void write_as(std::byte* address, T value) {
  std::memcpy(address, &value, sizeof value);
}

template <typename T>
Scalar compare(Op op, T a, T b) {
  const bool holds = op == Op::Eq ? a == b : op == Op::Ne ? a != b : op == Op::Lt ? a < b : a <= b;
  return Scalar::of_integer(DType::Bool, holds ? 1 : 0);
}

double apply_to_float(Op op, double x) {
  switch (op) {
    case Op::Neg: return -x;
    case Op::Abs: return std::fabs(x);
    case Op::Floor: return std::floor(x);
    case Op::Ceil: return std::ceil(x);
    case Op::Round: return std::nearbyint(x);
    case Op::Sqrt: return std::sqrt(x);
    case Op::Exp: return std::exp(x);
    case Op::Log: return std::log(x);
    case Op::Sigmoid: return 1 / (1 + std::exp(-x));
    case Op::Tanh: return std::tanh(x);
    case Op::Erf: return std::erf(x);
    case Op::Log1p: return std::log1p(x);
    case Op::Expm1: return std::expm1(x);
    case Op::Sin: return std::sin(x);
    case Op::Cos: return std::cos(x);
    case Op::Tan: return std::tan(x);
    case Op::Asin: return std::asin(x);
    case Op::Acos: return std::acos(x);
    case Op::Atan: return std::atan(x);
    case Op::Sinh: return std::sinh(x);
    case Op::Cosh: return std::cosh(x);
    case Op::Asinh: return std::asinh(x);
    case Op::Acosh: return std::acosh(x);
    case Op::Atanh: return std::atanh(x);
    default: bug("{} is not defined on a float", to_string(op));
  }
}

double apply_to_floats(Op op, double a, double b) {
  switch (op) {
    case Op::Add: return a + b;
    case Op::Sub: return a - b;
    case Op::Mul: return a * b;
    case Op::Div: return a / b;
    case Op::Rem: return std::fmod(a, b);
    case Op::Min: return a < b || std::isnan(a) ? a : b;
    case Op::Max: return a > b || std::isnan(a) ? a : b;
    case Op::Pow: return std::pow(a, b);
    default: bug("{} is not defined on floats", to_string(op));
  }
}

uint64_t divide(Op op, DType type, int64_t a, int64_t b) {
  const bool quotient = op == Op::Div || op == Op::FloorDiv;
  if (b == 0) return 0;
  if (!is_signed_integer(type)) {
    return quotient ? static_cast<uint64_t>(a) / static_cast<uint64_t>(b)
                    : static_cast<uint64_t>(a) % static_cast<uint64_t>(b);
  }
  if (b == -1) return quotient ? -static_cast<uint64_t>(a) : 0;
  if (op == Op::Div || op == Op::Rem) return quotient ? a / b : a % b;
  return quotient ? floor_div(a, b) : floor_mod(a, b);
}

uint64_t apply_to_integers(Op op, DType type, int64_t a, int64_t b) {
  const auto x = static_cast<uint64_t>(a);
  const auto y = static_cast<uint64_t>(b);
  const bool is_signed = is_signed_integer(type);
  const bool less = is_signed ? a < b : x < y;
  const bool shifts_all_out = y >= static_cast<uint64_t>(width_of(type));
  switch (op) {
    case Op::Add: return x + y;
    case Op::Sub: return x - y;
    case Op::Mul: return x * y;
    case Op::Div:
    case Op::Rem:
    case Op::FloorDiv:
    case Op::FloorMod: return divide(op, type, a, b);
    case Op::Min: return less ? x : y;
    case Op::Max: return less ? y : x;
    case Op::And: return x & y;
    case Op::Or: return x | y;
    case Op::Xor: return x ^ y;
    case Op::Shl: return shifts_all_out ? 0 : x << y;
    case Op::Shr:
      if (is_signed) return a >> (shifts_all_out ? 63 : y);
      return shifts_all_out ? 0 : x >> y;
    default: bug("{} is not defined on integers", to_string(op));
  }
}

}  // namespace

Scalar Scalar::of_integer(DType type, int64_t value) {
  if (type == DType::Float64) return of_float(type, static_cast<double>(value));
  if (is_float(type)) return of_float(type, static_cast<float>(value));
  return {type, type == DType::Bool ? int64_t{value != 0} : wrap(type, value)};
}

Scalar Scalar::of_float(DType type, double value) {
  if (is_float(type)) return {type, std::bit_cast<int64_t>(round_to(type, value))};
  if (type == DType::Bool) return {type, int64_t{value != 0}};
  if (std::isnan(value)) return {type, 0};
  if (value <= lowest(type).as_float()) return lowest(type);
  if (value >= highest(type).as_float()) return highest(type);
  if (type == DType::UInt64) return {type, static_cast<int64_t>(static_cast<uint64_t>(value))};
  return {type, static_cast<int64_t>(value)};
}

Scalar Scalar::lowest(DType type) {
  if (is_float(type)) return of_float(type, -kInfinity);
  return {type, is_signed_integer(type) ? wrap(type, uint64_t{1} << (width_of(type) - 1)) : 0};
}

Scalar Scalar::highest(DType type) {
  return is_float(type) ? of_float(type, kInfinity) : of_integer(type, ~lowest(type).bits_);
}

Scalar Scalar::read(DType type, const std::byte* address) {
  switch (type) {
    case DType::Float16: return of_float(type, static_cast<float>(read_as<Eigen::half>(address)));
    case DType::BFloat16:
      return of_float(type, static_cast<float>(read_as<Eigen::bfloat16>(address)));
    case DType::Float32: return of_float(type, read_as<float>(address));
    case DType::Float64: return of_float(type, read_as<double>(address));
    default: {
      int64_t bits = 0;
      std::memcpy(&bits, address, size_of(type));
      return of_integer(type, bits);
    }
  }
}

void Scalar::write(std::byte* address) const {
  const auto single = [&] { return static_cast<float>(as_float()); };
  switch (type_) {
    case DType::Float16: return write_as(address, Eigen::half(single()));
    case DType::BFloat16: return write_as(address, Eigen::bfloat16(single()));
    case DType::Float32: return write_as(address, single());
    default: std::memcpy(address, &bits_, size_of(type_));
  }
}

int64_t Scalar::as_integer() const {
  return is_float(type_) ? of_float(DType::Int64, as_float()).bits_ : bits_;
}

double Scalar::as_float() const {
  if (is_float(type_)) return std::bit_cast<double>(bits_);
  return type_ == DType::UInt64 ? static_cast<double>(static_cast<uint64_t>(bits_))
                                : static_cast<double>(bits_);
}

Scalar cast(DType type, Scalar value) {
  if (value.dtype() == type) return value;
  if (is_float(value.dtype())) return Scalar::of_float(type, value.as_float());
  if (value.dtype() == DType::UInt64 && is_float(type)) {
    const auto single = static_cast<float>(static_cast<uint64_t>(value.bits()));
    return Scalar::of_float(type, type == DType::Float64 ? value.as_float() : single);
  }
  return Scalar::of_integer(type, value.bits());
}

Scalar bitcast(DType type, Scalar value) {
  INGOT_CHECK(size_of(type) == size_of(value.dtype()));
  std::array<std::byte, 8> storage{};
  value.write(storage.data());
  return Scalar::read(type, storage.data());
}

Scalar apply(Op op, Scalar a) {
  const DType type = a.dtype();
  if (is_float(type)) return Scalar::of_float(type, apply_to_float(op, a.as_float()));
  const Scalar zero = Scalar::of_integer(type, 0);
  switch (op) {
    case Op::Neg: return apply(Op::Sub, zero, a);
    case Op::Abs: return is_signed_integer(type) && a.bits() < 0 ? apply(Op::Sub, zero, a) : a;
    case Op::Not: return Scalar::of_integer(type, type == DType::Bool ? 1 - a.bits() : ~a.bits());
    default: bug("{} is not defined on {}", to_string(op), to_string(type));
  }
}

Scalar apply(Op op, Scalar a, Scalar b) {
  const DType type = a.dtype();
  INGOT_CHECK(b.dtype() == type);
  if (is_comparison(op)) {
    if (is_float(type)) return compare(op, a.as_float(), b.as_float());
    return type == DType::UInt64 ? compare<uint64_t>(op, a.bits(), b.bits())
                                 : compare(op, a.bits(), b.bits());
  }
  if (is_float(type)) {
    return Scalar::of_float(type, apply_to_floats(op, a.as_float(), b.as_float()));
  }
  return Scalar::of_integer(type,
                            static_cast<int64_t>(apply_to_integers(op, type, a.bits(), b.bits())));
}

Scalar identity_of(Op combiner, DType type) {
  switch (combiner) {
    case Op::Add:
    case Op::Or: return Scalar::of_integer(type, 0);
    case Op::Mul: return Scalar::of_integer(type, 1);
    case Op::And: return Scalar::of_integer(type, -1);
    case Op::Min: return Scalar::highest(type);
    case Op::Max: return Scalar::lowest(type);
    default: bug("{} is not a combiner", to_string(combiner));
  }
}

std::string to_string(Scalar value) {
  switch (value.dtype()) {
    case DType::Bool: return value.bits() != 0 ? "true" : "false";
    case DType::UInt64: return fmt::format("{}", static_cast<uint64_t>(value.bits()));
    case DType::Float64: return fmt::format("{}", value.as_float());
    default:
      return is_float(value.dtype()) ? fmt::format("{}", static_cast<float>(value.as_float()))
                                     : fmt::format("{}", value.bits());
  }
}

}  // namespace ingot
