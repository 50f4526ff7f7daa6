#pragma once

#include "graph/ir/graph.h"

namespace ingot {

// Each pass rewrites one block, without entering inner ones, and keeps what it computes. A value
// that survives a pass keeps its meaning. graph/pipeline.cpp gives their order.

/// Removes nodes whose outputs nothing reads.
void remove_dead_nodes(Block& block);

/// Keeps one of each set of nodes that compute the same from the same values.
void merge_common_nodes(Block& block);

/// Evaluates the constant operands of contractions that were too large to fold on import.
/// `elements_folded` counts against one budget for all of a graph's blocks.
void fold_constant_weights(Block& block, int64_t& elements_folded);

/// Runs a pointwise contraction of nearest-upsampled data before the upsampling, on fewer points.
/// If the data is only an end of a concatenation, that part of the sum.
void sink_upsampling(Block& block);

/// Makes readers index through views, casts and padding. Anchors keep plain loads.
void inline_views(Block& block);

/// Stops a NonMaxSuppression early where only its first rows are read, as a detector's best 300.
void shorten_selections(Block& block);

/// Joins chains of elementwise maps, then joins each to the reduction that feeds it.
void fuse_epilogues(Block& block);

/// Makes padding and slices of a camera's frame convert its bytes themselves, so that the floats
/// are never stored.
void inline_frame_conversions(Block& block);

/// Inlines each remaining map into its only reader, if no element is then computed twice.
void inline_maps(Block& block);

/// For a GPU: computes small maps again in each map that reads them, through concatenations too.
/// So a detector decodes its boxes in one launch.
void merge_small_maps(Block& block);

/// Makes one contraction of those that read the same data and differ only in their constants, such
/// as an attention's Q, K and V. `is_wanted` is asked where there are some.
void merge_siblings(Block& block, const std::function<bool()>& is_wanted);

/// Moves per-channel factors after a contraction, as of BatchNormalization, into its weights.
void fold_scales_into_weights(Block& block);

}  // namespace ingot
