#pragma once

#include <functional>
#include <optional>
#include <unordered_set>
#include <vector>

#include "graph/precision/quantizer/layers.h"

namespace ingot {

/// The values whose elements `node` only moves or picks among, so that it can work on their bytes:
/// the pieces of a Concat, or the input of a view, of padding or of a max pool. Else none.
std::vector<Value> moved_values(const Node& node);

/// Which tensors are stored as bytes, and who reads those. A tensor that some need as floats and
/// others as bytes is stored as both.
struct ByteFlow {
  /// Those that are no result of a move are *sources*: they are rounded, and have a TensorRange.
  std::unordered_set<Value> bytes;
  /// The nodes, by position, that take bytes wherever an input has them. Moves are not among them.
  std::unordered_set<size_t> readers;
};

/// Bytes go to the layers that `wants_bytes`, if each source of their data `has_range`, and to
/// plain arithmetic between such layers, such as residual sums, gates and means. Whatever leads to
/// an output, a softmax or a normalisation without another such layer stays float.
ByteFlow find_byte_flow(const Block& block, const std::vector<Layer>& layers,
                        const std::function<bool(const Layer&)>& wants_bytes,
                        const std::function<bool(const Value&)>& has_range);

/// A node that makes a camera's frame into floats by one factor, perhaps with padding.
struct FrameConversion {
  /// The load of a byte, its product with `step`, and `step`.
  Expr byte;
  Expr converted;
  float step;
};
std::optional<FrameConversion> match_frame_conversion(const Node& node);

}  // namespace ingot
