#pragma once

#include "graph/tasks/program.h"

namespace ingot::cpu {

/// Where a matrix product's weights are codes of 4 or 8 bits with a scale for each block of the
/// depth, makes their dequantisation the first stage of its task, so that only the codes are
/// stored:
///   weight = (float(codes[k, n], masked if of 4 bits) - zero[k / block, n]) * scales[k / block, n]
/// The zero may be a number. The stage has the weight's own order of k and n.
void keep_block_codes(Program& program);

}  // namespace ingot::cpu
