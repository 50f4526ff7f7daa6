#include <algorithm>

#include "graph/analysis/inlining.h"
#include "graph/analysis/uses.h"
#include "graph/ir/traverse.h"
#include "graph/passes/passes.h"

namespace ingot {
namespace {

// Whether `node` makes each element from one byte of a block's parameter, by scaling and shifting.
bool converts_bytes(const Node& node, const Block& block) {
  constexpr int kMostOperations = 8;
  if (!is_map(node)) return false;
  int bytes = 0;
  int operations = 0;
  bool is_affine = true;
  for_each_subexpression(node.as<Compute>()->body, [&](const Expr& part) {
    if (part.op() == Op::Load && !part.source().is_constant()) {
      ++bytes;
      is_affine = is_affine && part.dtype() == DType::UInt8 &&
                  std::count(block.parameters.begin(), block.parameters.end(), part.source()) > 0;
    } else if (part.op() == Op::CheckedIndex) {
      is_affine = false;
    } else if (part.dtype() != DType::Int64 && part.op() != Op::Load && part.op() != Op::Const) {
      ++operations;
      is_affine =
          is_affine && (part.op() == Op::Cast || part.op() == Op::Add || part.op() == Op::Sub ||
                        part.op() == Op::Mul || part.op() == Op::Div);
    }
  });
  return is_affine && bytes == 1 && operations <= kMostOperations;
}

}  // namespace

void inline_frame_conversions(Block& block) {
  const auto holds_bytes = [](const Value& value) { return value.dtype() == DType::UInt8; };
  if (std::none_of(block.parameters.begin(), block.parameters.end(), holds_bytes)) return;
  const Uses uses(block);
  for (const Node& node : block.nodes) {
    if (!converts_bytes(node, block)) continue;
    for (const size_t position : uses.readers(node.output())) {
      Node& reader = block.nodes[position];
      if (!is_view(reader)) continue;
      Expr& body = std::get<Compute>(reader.primitive).body;
      if (!find_all(body, Op::CheckedIndex).empty()) continue;
      body = inline_into(body, node);
      merge_origins(reader.origins, node.origins);
    }
  }
  remove_dead_nodes(block);
}

}  // namespace ingot
