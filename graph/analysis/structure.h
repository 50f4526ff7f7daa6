#pragma once

#include <functional>
#include <variant>
#include <vector>

#include "graph/analysis/attention.h"
#include "graph/analysis/patterns.h"
#include "graph/analysis/shared_rows.h"

namespace ingot {

/// Compute stages with nothing special about them, which become plain loops.
struct Loops {
  Miss miss;
};

/// Compute stages over shared rows, such as a softmax.
struct Rows {
  std::vector<SharedRow> rows;
  /// The first costly miss among the stages, if any.
  Miss miss;
};

/// One of several anchors in a task.
struct Link {
  std::variant<Contraction, Window> anchor;
  Value output;
  /// Those that `output` would have in memory.
  Extents strides;

  const TiledReduction& reduction() const {
    return std::visit([](const auto& own) -> const TiledReduction& { return own; }, anchor);
  }
};

/// Anchors of which each reads the result of the one before, which nothing else reads. They can run
/// a band of rows at a time.
struct Chain {
  std::vector<Link> links;
  /// The dimension of each output that bands cut.
  int dimension = 0;
};

/// Anchors of which none reads another's result. They can run on different threads.
struct SideBySide {
  std::vector<Link> links;
  /// Those of the links, which are the task's.
  std::vector<Value> outputs;
};

/// One node that is no Compute, such as a Scatter.
struct Algorithm {};

/// What a task's stages are. It is recognised once, when the task is formed, and kept on the task.
/// Whether a special kernel for it pays is left to the back end.
using Structure =
    std::variant<Loops, Rows, Contraction, Window, Attention, Chain, SideBySide, Algorithm>;

/// Of one node alone.
Structure structure_of(const Node& node);

/// The contraction or window, or null.
const TiledReduction* anchor_of(const Structure& structure);

/// `structure`, for stages that replace_inputs() was applied to.
Structure replace_inputs(Structure structure, const std::function<Value(const Value&)>& replace);

}  // namespace ingot
