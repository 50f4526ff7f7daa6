#include "graph/interpreter/recipes.h"

#include <algorithm>
#include <unordered_set>

#include "graph/analysis/inlining.h"
#include "graph/interpreter/interpreter.h"
#include "graph/interpreter/primitives.h"
#include "graph/ir/printer.h"
#include "graph/ir/traverse.h"
#include "support/hash.h"

namespace ingot {
namespace {

// Anything smaller is a shape, a threshold or the like, which the importer reads at once.
constexpr int64_t kFewestWeightElements = 32;
// Each use of a recipe repeats all of its steps, so a long chain is cut by storing a result.
constexpr int kMostSteps = 12;
constexpr int64_t kPieceBytes = int64_t{16} << 20;

int count_steps(const Value& constant) {
  int steps = constant.recipe() != nullptr ? 1 : 0;
  for (const Value& ingredient : ingredients_of(constant)) steps += count_steps(ingredient);
  return steps;
}

bool transforms_weight(const Node& node) {
  const Value& output = node.output();
  if (!is_map(node) || output.count() < kFewestWeightElements || output.dtype() == DType::Int64 ||
      !find_all(node.as<Compute>()->body, Op::CheckedIndex).empty()) {
    return false;
  }
  int steps = 1;
  for (const Value& input : inputs_of(node)) {
    // A small part of a tensor would need all of it to be worked out or shipped.
    if (input.count() > 8 * output.count()) return false;
    steps += count_steps(input);
  }
  return steps <= kMostSteps;
}

/// Holds the data of a recipe's ingredients, and lets go of it at the end.
class Ingredients {
 public:
  explicit Ingredients(const Value& constant) : values_(ingredients_of(constant)) {
    for (const Value& value : values_) store_.set(value, evaluate_constant(value));
  }
  Ingredients(const Ingredients&) = delete;
  Ingredients& operator=(const Ingredients&) = delete;
  ~Ingredients() {
    for (const Value& value : values_) store_[value].release_pages(store_[value].bytes());
  }

  Tensor evaluate(const Compute& recipe) const {
    Shape shape;
    for (const Axis& axis : recipe.axes) shape.emplace_back(axis.bound());
    return ingot::evaluate(recipe, Value("constant", recipe.body.dtype(), shape), store_);
  }

 private:
  std::vector<Value> values_;
  ValueStore store_;
};

void stream_data(const Tensor& data, const std::function<void(std::span<const std::byte>)>& take) {
  for (std::span<const std::byte> rest = data.bytes(); !rest.empty();) {
    const auto piece = rest.first(std::min<size_t>(rest.size(), kPieceBytes));
    take(piece);
    data.release_pages(piece);
    rest = rest.subspan(piece.size());
  }
}

}  // namespace

Value derived_constant(std::string name, Compute recipe) {
  return {std::move(name), std::move(recipe), evaluate_constant};
}

std::vector<Value> fold_constant_node(const Node& node) {
  if (transforms_weight(node)) return {derived_constant(node.output().name(), *node.as<Compute>())};
  std::vector<Value> constants;
  for (const Tensor& data : evaluate_constant_node(node)) {
    constants.emplace_back(node.outputs[constants.size()].name(), data);
  }
  return constants;
}

std::vector<Value> ingredients_of(const Value& constant) {
  if (constant.recipe() == nullptr) return {};
  return inputs_of({*constant.recipe(), {constant}, {}});
}

std::vector<Value> sources_of(const Value& constant) {
  if (constant.recipe() == nullptr) return {constant};
  std::vector<Value> sources;
  std::unordered_set<Value> seen;
  for (const Value& ingredient : ingredients_of(constant)) {
    for (const Value& source : sources_of(ingredient)) {
      if (seen.insert(source).second) sources.push_back(source);
    }
  }
  return sources;
}

Tensor evaluate_constant(const Value& constant) {
  if (constant.recipe() == nullptr) return constant.constant();
  return Ingredients(constant).evaluate(*constant.recipe());
}

void stream_constant(const Value& constant,
                     const std::function<void(std::span<const std::byte>)>& take) {
  const Extents& extents = constant.extents();
  const auto outermost = std::ranges::find_if(extents, [](int64_t size) { return size > 1; });
  const int64_t bytes = constant.count() * size_of(constant.dtype());
  if (constant.recipe() == nullptr || bytes <= kPieceBytes) {
    stream_data(evaluate_constant(constant), take);
    return;
  }
  const Ingredients ingredients(constant);
  const int64_t rows = std::max<int64_t>(kPieceBytes / (bytes / *outermost), 1);
  for (int64_t first = 0; first < *outermost; first += rows) {
    Compute piece = *constant.recipe();
    Axis& axis = piece.axes[outermost - extents.begin()];
    const Axis part("part", std::min(rows, *outermost - first));
    piece.body = substitute(piece.body, {{axis.variable, first + part.index()}});
    axis = part;
    take(ingredients.evaluate(piece).bytes());
  }
}

const std::string& ConstantFingerprints::of(const Value& constant) {
  if (const auto known = by_id_.find(constant.id()); known != by_id_.end()) return known->second;
  std::string text =
      fmt::format("{} {}", to_string(constant.dtype()), to_string(constant.extents()));
  if (const Compute* recipe = constant.recipe()) {
    text += Printer(Printer::Names::Canonical).text(Node{*recipe, {constant}, {}});
    for (const Value& ingredient : ingredients_of(constant)) text += of(ingredient);
  } else {
    stream_data(constant.constant(), [&](auto piece) { text += fingerprint(piece); });
  }
  return by_id_[constant.id()] = fingerprint(text);
}

}  // namespace ingot
