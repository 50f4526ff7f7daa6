// Pack and Unpack: small codes as a stream of bits in wider words, lowest bit first.

#include <bit>

#include "frontend/onnx/tensors/math.h"
#include "frontend/onnx/tensors/views.h"
#include "frontend/onnx/translation/operator_table.h"
#include "support/arithmetic.h"

namespace ingot {
namespace {

/// A group of codes is one number, whose digits they are. Plain codes are groups of one.
struct Grouping {
  int64_t radix = 0;
  /// The value of each digit's place.
  std::vector<Expr> places;
  /// Of a group's number.
  int64_t bits = 0;

  int64_t size() const { return std::ssize(places); }
};

Grouping read_grouping(Call& call) {
  const bool is_plain = call.has("bits");
  const int64_t bits = call.integer("bits", 1);
  if (bits < 1 || bits > 8) refuse("bits is {}, but must be 1 to 8.", bits);
  Grouping grouping = {.radix = is_plain ? int64_t{1} << bits : call.integer("radix")};
  const int64_t size = is_plain ? 1 : call.integer("group_size");
  if (grouping.radix < 2 || grouping.radix > 256 || size < 1) {
    refuse("radix must be 2 to 256, and group_size at least 1.");
  }
  int64_t place = 1;
  for (int64_t digit = 0; digit < size; ++digit) {
    if (place > INT64_MAX / grouping.radix) refuse("a group must fit in 63 bits.");
    grouping.places.push_back(integer_literal(DType::UInt64, place));
    place *= grouping.radix;
  }
  grouping.bits = static_cast<int64_t>(std::bit_width(static_cast<uint64_t>(place - 1)));
  return grouping;
}

int64_t bits_of_word(DType type) {
  if (type != DType::UInt8 && type != DType::UInt32) refuse("words must be uint8 or uint32.");
  return 8 * size_of(type);
}

/// x[indices] as uint64, or 0 past the end of `axis`.
Expr element_or_zero(const Value& x, int axis, const Indices& indices) {
  return guard(lt(indices[axis], x.shape()[axis].extent()), cast(DType::UInt64, x(indices)), 0);
}

/// The stream that `x` holds along `axis`, `from` bits in each element, as `count` uint64 elements
/// of `to` bits.
Value recut(TensorBuilder& b, const Value& x, int axis, int64_t from, int64_t to, int64_t count) {
  return b.compute(replaced(x.shape(), axis, count), [&](const Indices& i) {
    const Expr first = floor_div(i[axis] * to, from);
    const Expr skipped = floor_mod(i[axis] * to, from);
    const auto element = [&](int64_t k) {
      return element_or_zero(x, axis, replaced(i, axis, first + k));
    };
    Expr bits = binary(Op::Shr, element(0), cast(DType::UInt64, skipped));
    for (int64_t k = 1; k * from - skipped.range().high < to; ++k) {
      bits = bits | binary(Op::Shl, element(k), cast(DType::UInt64, k * from - skipped));
    }
    return bits & (INT64_MAX >> (63 - to));
  });
}

Results import_pack(Call& call, TensorBuilder& b) {
  const Value x = call.input(0);
  if (x.dtype() != DType::UInt8) refuse("the codes must be uint8.");
  const int axis = normal_axis(call.integer("axis", -1), x.rank());
  const Grouping grouping = read_grouping(call);
  const DType type = call.dtype("output_type", DType::UInt8);
  const int64_t word = bits_of_word(type);
  const int64_t count = ceil_div(static_size(x.shape()[axis]), grouping.size());
  const Value numbers = b.compute(replaced(x.shape(), axis, count), [&](const Indices& i) {
    Expr number = 0;
    for (int64_t digit = 0; digit < grouping.size(); ++digit) {
      const Indices at = replaced(i, axis, i[axis] * grouping.size() + digit);
      number = number + element_or_zero(x, axis, at) * grouping.places[digit];
    }
    return number;
  });
  const int64_t words = ceil_div(count * grouping.bits, word);
  return convert(b, recut(b, numbers, axis, grouping.bits, word, words), type);
}

Results import_unpack(Call& call, TensorBuilder& b) {
  const Value x = call.input(0);
  const int axis = normal_axis(call.integer("axis", -1), x.rank());
  const Grouping grouping = read_grouping(call);
  const int64_t word = bits_of_word(x.dtype());
  const int64_t count = call.constant_integer(1);
  if (count < 0 || count > kMaxElements) refuse("the count {} is out of range.", count);
  const int64_t groups = ceil_div(count, grouping.size());
  const Shape packed = replaced(x.shape(), axis, ceil_div(groups * grouping.bits, word));
  const Value numbers =
      recut(b, conform(b, x, packed, "the input"), axis, word, grouping.bits, groups);
  return b.compute(replaced(x.shape(), axis, count), [&](const Indices& i) {
    const Expr number = numbers(replaced(i, axis, floor_div(i[axis], grouping.size())));
    const Expr place = pick(floor_mod(i[axis], grouping.size()), grouping.places);
    return cast(DType::UInt8, binary(Op::Rem, number / place, grouping.radix));
  });
}

}  // namespace

Operators packing_operators() {
  return {
      {"Pack", 29, import_pack},
      {"Unpack", 29, import_unpack, "`count` is constant."},
  };
}

}  // namespace ingot
