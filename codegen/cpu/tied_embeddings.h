#pragma once

#include "codegen/target/target.h"
#include "graph/tasks/program.h"

namespace ingot::cpu {

/// A language model often looks its tokens up in the very weights of its last product. Where the
/// rows of a gathered table are the columns of such packed weights, the gather reads those instead,
/// so that they are stored once.
void tie_embeddings(Program& program, const Target& target);

}  // namespace ingot::cpu
