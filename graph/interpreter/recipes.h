#pragma once

#include <functional>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "graph/ir/graph.h"

// A weight is kept as its source and a transform until it is written. Dequantising it, scaling it
// and packing it for a kernel each add a recipe on top of the last. So passes can see what a weight
// is made from, only one weight at a time takes memory, and a model can ship the source alone.
namespace ingot {

/// A constant whose data is worked out only when it is needed. `recipe` has static axes, loads only
/// constants, and has no CheckedIndex.
Value derived_constant(std::string name, Compute recipe);

/// The result of `node`, which reads only constants: a recipe if it transforms a weight element by
/// element, and otherwise the data itself.
std::vector<Value> fold_constant_node(const Node& node);

/// The constants that the recipe of `constant` loads. None if it has no recipe.
std::vector<Value> ingredients_of(const Value& constant);
/// The constants without a recipe that `constant` comes from in the end, each once.
std::vector<Value> sources_of(const Value& constant);

/// As Value::constant(), but the value does not keep the result.
Tensor evaluate_constant(const Value& constant);
/// Hands the bytes of `constant` to `take` in order, a few megabytes at a time.
void stream_constant(const Value& constant,
                     const std::function<void(std::span<const std::byte>)>& take);

/// Tells constants apart without working out their recipes: by the content of their sources, and by
/// the form of each step. It remembers what it has hashed.
class ConstantFingerprints {
 public:
  const std::string& of(const Value& constant);

 private:
  std::unordered_map<uint64_t, std::string> by_id_;
};

}  // namespace ingot
