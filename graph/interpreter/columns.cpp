#include "graph/interpreter/columns.h"

#include <algorithm>

#include "support/arithmetic.h"

namespace ingot {
namespace {

template <typename Function>
bool combine(Column a, Column b, Column result, Function function) {
  for (size_t i = 0; i < result.size(); ++i) result[i] = function(a[i], b[i]);
  return true;
}

bool is_positive(Column column) {
  return std::all_of(column.begin(), column.end(), [](int64_t x) { return x > 0; });
}

bool are_powers_of_two(Column column) {
  return std::ranges::all_of(column, [](int64_t x) { return x > 0 && (x & (x - 1)) == 0; });
}

/// False if `op` has no quick loop.
bool apply_to_indices(Op op, Column a, Column b, Column result) {
  const auto each = [&](auto function) { return combine(a, b, result, function); };
  switch (op) {
    case Op::Add: return each([](uint64_t x, uint64_t y) { return static_cast<int64_t>(x + y); });
    case Op::Sub: return each([](uint64_t x, uint64_t y) { return static_cast<int64_t>(x - y); });
    case Op::Mul: return each([](uint64_t x, uint64_t y) { return static_cast<int64_t>(x * y); });
    case Op::FloorDiv:
      if (are_powers_of_two(b))
        return each([](int64_t x, uint64_t y) { return x >> std::countr_zero(y); });
      return is_positive(b) && each([](int64_t x, int64_t y) { return floor_div(x, y); });
    case Op::FloorMod:
      if (are_powers_of_two(b)) return each([](int64_t x, int64_t y) { return x & (y - 1); });
      return is_positive(b) && each([](int64_t x, int64_t y) { return floor_mod(x, y); });
    case Op::Min: return each([](int64_t x, int64_t y) { return std::min(x, y); });
    case Op::Max: return each([](int64_t x, int64_t y) { return std::max(x, y); });
    case Op::And: return each([](int64_t x, int64_t y) { return x & y; });
    case Op::Or: return each([](int64_t x, int64_t y) { return x | y; });
    case Op::Eq: return each([](int64_t x, int64_t y) { return x == y; });
    case Op::Lt: return each([](int64_t x, int64_t y) { return x < y; });
    case Op::Le: return each([](int64_t x, int64_t y) { return x <= y; });
    default: return false;
  }
}

/// False if `op` has no quick loop.
template <typename T>
bool apply_to_floats(Op op, Column a, Column b, Column result) {
  const auto each = [&](auto function) {
    return combine(a, b, result, [&](int64_t x, int64_t y) {
      const auto rounded =
          static_cast<T>(function(std::bit_cast<double>(x), std::bit_cast<double>(y)));
      return std::bit_cast<int64_t>(static_cast<double>(rounded));
    });
  };
  switch (op) {
    case Op::Add: return each([](double x, double y) { return x + y; });
    case Op::Sub: return each([](double x, double y) { return x - y; });
    case Op::Mul: return each([](double x, double y) { return x * y; });
    case Op::Div: return each([](double x, double y) { return x / y; });
    default: return false;
  }
}

// Brings each number into the range of an integer type of fewer than 64 bits.
void wrap(DType type, Column from, Column to) {
  const int spare = 64 - 8 * static_cast<int>(size_of(type));
  if (is_signed_integer(type)) {
    combine(from, from, to, [=](int64_t x, int64_t) { return x << spare >> spare; });
  } else {
    combine(from, from, to,
            [=](uint64_t x, int64_t) { return static_cast<int64_t>(x << spare >> spare); });
  }
}

bool apply_to_narrow_integers(Op op, DType type, Column a, Column b, Column result) {
  const auto count = [](uint64_t bits) { return std::min<uint64_t>(bits, 63); };
  if (op == Op::Shl) {
    combine(a, b, result, [&](int64_t x, int64_t y) { return x << count(y); });
  } else if (op == Op::Shr) {
    combine(a, b, result, [&](int64_t x, int64_t y) { return x >> count(y); });
  } else if ((op > Op::Mul && op != Op::And && op != Op::Or) ||
             !apply_to_indices(op, a, b, result)) {
    return false;
  }
  wrap(type, result, result);
  return true;
}

/// False if the cast has no quick loop.
bool cast_quickly(DType from, DType to, Column a, Column result) {
  const auto each = [&](auto function) {
    return combine(a, a, result, [&](int64_t x, int64_t) { return function(x); });
  };
  const auto bits_of = [](double x) { return std::bit_cast<int64_t>(x); };
  const bool is_exact_as_double = is_float(from) || size_of(from) <= 4;
  const auto as_double = [from](int64_t x) {
    return is_float(from) ? std::bit_cast<double>(x) : static_cast<double>(x);
  };
  if (is_exact_as_double && to == DType::Float64) {
    return each([&](int64_t x) { return bits_of(as_double(x)); });
  }
  if (is_exact_as_double && to == DType::Float32) {
    return each([&](int64_t x) { return bits_of(static_cast<float>(as_double(x))); });
  }
  if (is_integer(from) && is_integer(to) && size_of(to) < 8) {
    wrap(to, a, result);
    return true;
  }
  const bool widens = !is_float(from) && is_signed_integer(to) && size_of(to) > size_of(from);
  return widens && each([](int64_t x) { return x; });
}

/// Calls `visit` with the tensor's data, unless its type has no counterpart in C++.
template <typename Visit>
bool visit_data(const Tensor& tensor, const Visit& visit) {
  switch (tensor.dtype()) {
    case DType::Float32: visit(tensor.data<float>()); return true;
    case DType::Float64: visit(tensor.data<double>()); return true;
    case DType::Int8: visit(tensor.data<int8_t>()); return true;
    case DType::UInt8: visit(tensor.data<uint8_t>()); return true;
    case DType::Int16: visit(tensor.data<int16_t>()); return true;
    case DType::Int32: visit(tensor.data<int32_t>()); return true;
    case DType::UInt32: visit(tensor.data<uint32_t>()); return true;
    case DType::Int64: visit(tensor.data<int64_t>()); return true;
    default: return false;
  }
}

/// What a column holds a T as.
template <typename T>
using Held = std::conditional_t<std::is_floating_point_v<T>, double, int64_t>;

bool apply_quickly(Op op, DType type, Column a, Column b, Column result) {
  switch (type) {
    case DType::Bool: return (op == Op::And || op == Op::Or) && apply_to_indices(op, a, b, result);
    case DType::Int64: return apply_to_indices(op, a, b, result);
    case DType::Float32: return apply_to_floats<float>(op, a, b, result);
    case DType::Float64: return apply_to_floats<double>(op, a, b, result);
    default:
      return is_integer(type) && size_of(type) < 8 &&
             apply_to_narrow_integers(op, type, a, b, result);
  }
}

}  // namespace

void apply_unary(Op op, DType from, DType to, Column a, Column result) {
  if (op == Op::Cast && cast_quickly(from, to, a, result)) return;
  for (size_t i = 0; i < result.size(); ++i) {
    const Scalar x = scalar_of_bits(from, a[i]);
    if (op == Op::Cast) {
      result[i] = cast(to, x).bits();
    } else if (op == Op::Bitcast) {
      result[i] = bitcast(to, x).bits();
    } else {
      result[i] = apply(op, x).bits();
    }
  }
}

void apply_binary(Op op, DType type, Column a, Column b, Column result) {
  if (apply_quickly(op, type, a, b, result)) return;
  combine(a, b, result, [&](int64_t x, int64_t y) {
    return apply(op, scalar_of_bits(type, x), scalar_of_bits(type, y)).bits();
  });
}

void gather(const Tensor& tensor, Column positions, Column result) {
  const auto read = [&]<typename T>(const T* data) {
    for (size_t i = 0; i < result.size(); ++i) {
      result[i] = std::bit_cast<int64_t>(static_cast<Held<T>>(data[positions[i]]));
    }
  };
  if (visit_data(tensor, read)) return;
  for (size_t i = 0; i < result.size(); ++i) result[i] = tensor.get(positions[i]).bits();
}

void scatter(Column values, Column positions, const Tensor& tensor) {
  const auto write = [&]<typename T>(T* data) {
    for (size_t i = 0; i < values.size(); ++i) {
      data[positions[i]] = static_cast<T>(std::bit_cast<Held<T>>(values[i]));
    }
  };
  if (visit_data(tensor, write)) return;
  for (size_t i = 0; i < values.size(); ++i) {
    tensor.set(positions[i], scalar_of_bits(tensor.dtype(), values[i]));
  }
}

}  // namespace ingot
