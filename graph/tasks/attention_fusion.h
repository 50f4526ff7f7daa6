#pragma once

#include <functional>

#include "graph/tasks/program.h"

namespace ingot {

/// Whether a back end has a kernel for this attention that is better than separate ones.
using AttentionTest = std::function<bool(const Attention&)>;

/// Joins each contraction with the chain of tasks after it, where they are an attention that
/// `pays`.
void fuse_attention(Program& program, const AttentionTest& pays);

}  // namespace ingot
