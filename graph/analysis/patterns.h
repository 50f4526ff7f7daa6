#pragma once

#include <optional>
#include <string_view>
#include <variant>
#include <vector>

#include "graph/analysis/iteration_space.h"
#include "graph/ir/graph.h"

namespace ingot {

/// What `expr` casts, or `expr` itself if it is no Cast.
Expr without_cast(const Expr& expr);

/// The Reduce in `compute`, or no expression.
Expr reduction_of(const Compute& compute);

/// An output axis and a reduction axis that index one dimension of an operand together, as
/// position * stride + tap * dilation + offset.
struct WindowAxis {
  int dimension;
  Axis position;
  Axis tap;
  int64_t stride;
  int64_t dilation;
  int64_t offset;
};

/// A reduction whose operands are loaded at affine indices. Its axes are the
/// node's own, refined, with the roles that a register-tiled kernel gives them.
struct TiledReduction {
  /// Where the result goes, and the result: the epilogue around `reduction`.
  Indices output_index;
  Expr body;
  Expr reduction;

  /// The axis that vector lanes run along.
  Axis column;
  /// Output axes along which only the data moves, and the output axes that are left.
  std::vector<Axis> rows;
  std::vector<Axis> batch;
  std::vector<Axis> depth;

  /// The Load that moves along the rows, and its window axes in order.
  Expr data;
  std::vector<WindowAxis> window_axes;

  bool is_static() const {
    return column.is_static() && are_static(rows) && are_static(batch) && are_static(depth);
  }
};

/// out[batch, rows, column] = sum over depth of data[batch, rows, depth] * weight[batch, depth,
/// column]: a matrix product or a convolution. Either load may be cast to the reduction's type.
struct Contraction : TiledReduction {
  Expr weight;
};

/// out[rows, column] = a combination over taps of data[rows + taps, column] and of values that do
/// not depend on the rows: pooling, or a depthwise convolution.
struct Window : TiledReduction {};

/// Why a node is neither of those.
struct Miss {
  /// Completes "It gets the generic kernel, because ...".
  std::string_view reason;
  /// Whether a register tile would do this work much faster.
  bool is_costly = false;
};

/// A contraction or a window is an *anchor*: it has a register-tiled kernel, and a task of its own.
std::variant<Miss, Contraction, Window> match_anchor(const Compute& compute);
/// The same for a pass that wants only contractions.
std::optional<Contraction> match_contraction(const Compute& compute);

}  // namespace ingot
