#include "codegen/schedule/heap.h"

#include <algorithm>
#include <limits>

namespace ingot {
namespace {

constexpr int64_t kLargestKey = std::numeric_limits<int64_t>::max();

Expr is_less(const Heap::Entry& a, const Heap::Entry& b) {
  return lt(a.key, b.key) | (eq(a.key, b.key) & lt(a.tag, b.tag));
}

}  // namespace

Expr ordering_key(const Expr& value) {
  if (value.dtype() == DType::UInt64) {
    return binary(Op::Xor, bitcast(DType::Int64, value), ~kLargestKey);
  }
  if (!is_float(value.dtype())) return cast(DType::Int64, value);
  const bool is_wide = value.dtype() == DType::Float64;
  const auto bits_of = [&](const Expr& x) {
    return is_wide ? bitcast(DType::Int64, x)
                   : cast(DType::Int64, bitcast(DType::Int32, cast(DType::Float32, x)));
  };
  const Expr bits = bits_of(value);
  const Expr magnitude = bits & (is_wide ? kLargestKey : std::numeric_limits<int32_t>::max());
  const Expr is_nan = gt(magnitude, bits_of(Expr(Scalar::highest(value.dtype()))));
  return select(is_nan, kLargestKey, select(lt(bits, 0), -magnitude, magnitude));
}

Heap::Heap(KernelBuilder& builder, int64_t capacity)
    : builder_(builder),
      words_(builder.private_scratch("heap", DType::Int64, 2 * std::max<int64_t>(capacity, 1))) {}

Heap::Entry Heap::read(const Expr& slot) {
  return {builder_.let("key", words_({slot * 2})), builder_.let("tag", words_({slot * 2 + 1}))};
}

void Heap::write(const Expr& slot, const Entry& entry) {
  builder_.store(words_, slot * 2, entry.key);
  builder_.store(words_, slot * 2 + 1, entry.tag);
}

void Heap::arrange(const Expr& size) {
  const Expr parents = builder_.let("parents", floor_div(size, 2));
  builder_.loop("step", parents, [&](const Expr& step) {
    const Expr slot = parents - 1 - step;
    replace(slot, read(slot), size);
  });
}

void Heap::replace(const Expr& slot, const Entry& entry, const Expr& size) {
  const Expr hole = builder_.local("hole", slot);
  const Expr sinking = builder_.local("sinking", boolean(true));
  builder_.loop_while(sinking & lt(hole * 2 + 1, size), [&] {
    const Expr left = builder_.let("left", hole * 2 + 1);
    const Expr right = builder_.let("right", minimum(left + 1, size - 1));
    const Entry on_left = read(left);
    const Expr child = builder_.let("child", select(is_less(on_left, read(right)), right, left));
    const Entry greater = read(child);
    builder_.assign(sinking, is_less(entry, greater));
    builder_.when(sinking, [&] {
      write(hole, greater);
      builder_.assign(hole, child);
    });
  });
  write(hole, entry);
}

Heap::Entry Heap::pop(const Expr& size) {
  Entry greatest = read(0);
  replace(0, read(size - 1), size - 1);
  return greatest;
}

}  // namespace ingot
