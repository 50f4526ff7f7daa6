#pragma once

#include "codegen/cuda/templates/threads.h"
#include "graph/analysis/shared_rows.h"

namespace ingot::cuda {

/// Keeps `count` rows of `stage` in shared memory, `pitch` elements apart. `slot_of` tells from an
/// element's indices which of them it is in.
void keep_rows(KernelBuilder& builder, const Node& stage, const std::vector<SharedRow>& rows,
               int64_t count, int64_t pitch, std::function<Expr(const Indices&)> slot_of);

/// Has `group` compute the row of `stage` at `row`, which has an index for each of `rows`.
void emit_row(KernelBuilder& builder, const Node& stage, const std::vector<SharedRow>& rows,
              const Indices& row, const ThreadGroup& group);

}  // namespace ingot::cuda
