#pragma once

#include <vector>

#include "codegen/loop/kernel_builder.h"
#include "graph/ir/traverse.h"

namespace ingot {

/// `count` neighbouring values of `variable`, from `first`.
struct Lanes {
  Expr variable;
  Expr first;
  int count = 1;
};

/// Lanes up to this far apart are loaded as whole vectors and shuffled, and others gathered.
constexpr int kWidestShuffledStride = 4;

/// The scalar expression `expr`, which loads buffers, for each of the lanes. `vectors` gives the
/// lanes of other variables that differ among them.
Expr vectorize(const Expr& expr, const Lanes& lanes, const Substitution& vectors = {});

/// Stores the vector `value` at the scalar `index` of each lane.
void store_lanes(KernelBuilder& builder, const Value& buffer, const Expr& index, const Lanes& lanes,
                 const Expr& value);

/// The lanes of all `vectors`, one after another. They are alike, and their count a power of two.
Expr concatenate(std::vector<Expr> vectors);

/// `count` lanes of `vector`, from the lane `first`.
Expr slice_lanes(const Expr& vector, int first, int count);

/// The first `count` lanes of `vector`.
inline Expr leading_lanes(const Expr& vector, int count) { return slice_lanes(vector, 0, count); }

/// The columns of a square of vectors whose size is a power of two, 4 or more.
std::vector<Expr> transpose(KernelBuilder& builder, std::vector<Expr> rows);

}  // namespace ingot
