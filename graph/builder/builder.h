#pragma once

#include <functional>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "graph/ir/graph.h"

namespace ingot {

/// Builds a graph node by node. A node that reads only constants is folded into a constant, unless
/// that would be far larger than what it is made from, take long, or pass the budget for all such
/// results: 512 MiB, and eight times the constants that were given. A weight that is only
/// transformed keeps its recipe (graph/interpreter/recipes.h).
///
/// Kernels are matched by structure, so write these forms to get the fast ones:
/// - A contraction is reduce(Add, ..., a(i) * b(j)): two plain loads, each perhaps under a cast.
/// - A window (convolution, pooling) loads at `position * stride + tap * dilation`.
/// - Padding, and any other work on an operand, is a node of its own: guard(inside, x(i), fill).
/// Small nodes cost nothing, since fusion joins them again.
class GraphBuilder {
 public:
  GraphBuilder();

  /// Sets the origin of the nodes that follow, and the name that their values are named after.
  void set_origin(std::string origin, std::string value_name);
  const std::string& origin() const { return origin_; }
  const std::string& value_name() const { return value_name_; }
  /// A name that no other value of this graph has.
  std::string unique_name();

  Value input(const std::string& name, DType type, const Extents& extents) {
    return ranged_input(name, type, static_shape(extents));
  }
  Value ranged_input(const std::string& name, DType type, const Shape& shape);
  /// See Graph::seed.
  Value seed();
  Value constant(Tensor data);
  /// Raises the budget for a constant that was given, and not worked out. The same data counts
  /// once, however often a function or an unrolled loop comes back to it. Packed codes count as a
  /// byte each.
  void allow_for(const Tensor& given, int64_t codes_per_byte = 1);
  /// The elements of `constant` under other extents. It takes from the budget only if it must copy.
  Value reshaped_constant(const Value& constant, const Extents& extents);
  Value compute(const Shape& shape, const std::function<Expr(const Indices&)>& element);
  Value concat(const std::vector<Value>& pieces, int axis);
  /// Adds any node. Returns its outputs, or constants in their place.
  std::vector<Value> add(Primitive primitive, std::vector<Value> outputs);
  /// A new value for add()'s outputs or a block's parameters.
  Value declare(DType type, Shape shape);
  /// A dimension whose size is the int64 expression `size`, clamped to [0, bound]. One that reads
  /// data gets a new symbol, the same for equal expressions.
  Dim dimension(const Expr& size, int64_t bound);

  /// Fails every run in which `condition` does not hold, before the nodes that follow.
  void require(const Expr& condition, std::string message);

  /// Collects the nodes that `build` adds, and the results that it returns, as an inner block.
  Block block(std::vector<Value> parameters, const std::function<std::vector<Value>()>& build);

  const std::vector<Value>& inputs() const { return graph_.body.parameters; }
  /// The nodes that the next one may read from, in order. Valid until a node is added.
  std::vector<const Node*> nodes_in_scope() const;

  void output(const std::string& name, const Value& value);
  Graph finish() &&;

 private:
  struct Scope {
    std::vector<Node> nodes;
    std::unordered_map<Expr, Expr> symbols;
    std::unordered_set<Expr> required;
  };

  /// Takes the size of the outputs of `node` from the budget, if that has room.
  bool afford(const Node& node);

  /// A scalar for a size or a check. Its name takes no number from the current operator's values,
  /// so that those have the same names at fixed shapes.
  Value bookkeeping(const Expr& value, const std::string& role);

  Graph graph_;
  int64_t folding_budget_ = int64_t{512} << 20;
  std::unordered_map<const std::byte*, int64_t> bytes_allowed_for_;
  std::vector<Scope> scopes_;
  std::string origin_;
  std::string value_name_ = "value";
  std::unordered_map<std::string, int> name_uses_;
};

}  // namespace ingot
