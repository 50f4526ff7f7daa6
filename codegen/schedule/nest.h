#pragma once

#include <vector>

#include "codegen/loop/vectorize.h"

namespace ingot {

/// buffer[index] = value at each point of the axes. The expressions load buffers, and `value` may
/// hold one Reduce. Every template falls back on this for work that is not its speciality.
struct Nest {
  std::vector<Axis> axes;
  Value buffer;
  Expr index;
  Expr value;
};

/// The nest of `stage`, a Compute, with its axes' variables at `indices`, which range over `axes`.
Nest nest_of(KernelBuilder& builder, const Node& stage, std::vector<Axis> axes,
             const Indices& indices);

/// The index at which `lowered` loads its largest buffer, or 0 if it loads none.
Expr largest_address(const Expr& lowered);

/// `nest` with its axes, and its reduction's, refined, in memory order and coalesced.
Nest normalize(Nest nest);

/// Gives each of `axes` the index at the same position.
Substitution fix_axes(const std::vector<Axis>& axes, const Indices& indices);

/// Whether working out `index` touches memory or may fail, so that it must not be done ahead.
bool depends_on_data(const Expr& index);

/// `total` combined with `term`, by a fused multiply-add where it can be.
Expr accumulate(Op combiner, const Expr& total, const Expr& term);

/// The start of block `number` of `size` within `extent`. The last block moves back to end with
/// the extent, so it repeats some work and needs no code for a tail.
inline Expr block_start(const Expr& number, int64_t size, const Expr& extent) {
  return minimum(number * size, extent - size);
}

/// A block of an axis: where it starts, and a new axis that counts from there.
struct AxisBlock {
  Expr start;
  Axis axis;
};
/// Block `number` of `size`. Along an axis of run-time size, the last is shorter and does not move.
AxisBlock block_of(KernelBuilder& builder, const Axis& whole, const Expr& number, int64_t size);

/// Covers `extent` with pieces of `size`, and then with shorter ones that repeat nothing. A rest
/// that is known only at run time is taken by its binary digits, so each piece's size is constant.
void for_each_piece(KernelBuilder& builder, const std::string& name, const Expr& extent,
                    int64_t size,
                    const std::function<void(const Expr& first, int64_t count)>& emit);

}  // namespace ingot
