#include "graph/builder/builder.h"

#include <algorithm>
#include <utility>

#include "graph/interpreter/cost.h"
#include "graph/interpreter/recipes.h"
#include "graph/ir/traverse.h"
#include "support/error.h"

namespace ingot {
namespace {

// A folded result may have this many elements more than twice what it is made from.
constexpr int64_t kFoldingAllowance = int64_t{1} << 18;

// Shape arithmetic has to be folded, whatever came before it.
constexpr int64_t kAlwaysFoldedBytes = 512;

constexpr double kStepsPerByte = 4;

bool is_worth_folding(const Node& node) {
  if (!blocks_of(node).empty()) return false;
  int64_t read = 0;
  for (const Value& input : inputs_of(node)) {
    if (!input.is_constant()) return false;
    read += input.count();
  }
  return std::all_of(node.outputs.begin(), node.outputs.end(), [&](const Value& output) {
    return output.is_static() && output.count() <= 2 * read + kFoldingAllowance;
  });
}

// The value that `compute` only copies, if any.
Value copied_value(const Compute& compute, const Shape& shape) {
  const Expr& body = compute.body;
  const bool is_copy = body.op() == Op::Load && body.source().shape() == shape &&
                       body.operands() == indices_of(compute.axes);
  return is_copy ? body.source() : Value();
}

}  // namespace

GraphBuilder::GraphBuilder() : scopes_(1) {}

void GraphBuilder::set_origin(std::string origin, std::string value_name) {
  origin_ = std::move(origin);
  value_name_ = std::move(value_name);
}

std::string GraphBuilder::unique_name() {
  while (true) {
    const int uses = name_uses_[value_name_]++;
    if (uses == 0) return value_name_;
    std::string numbered = fmt::format("{}#{}", value_name_, uses);
    if (name_uses_.try_emplace(numbered, 1).second) return numbered;
  }
}

Value GraphBuilder::ranged_input(const std::string& name, DType type, const Shape& shape) {
  ++name_uses_[name];
  graph_.input_names.push_back(name);
  return graph_.body.parameters.emplace_back(name, type, shape);
}

Value GraphBuilder::seed() {
  if (!graph_.seed) graph_.seed = Value("(seed)", DType::UInt64, {});
  return graph_.seed;
}

Value GraphBuilder::constant(Tensor data) { return {unique_name(), std::move(data)}; }

void GraphBuilder::allow_for(const Tensor& given, int64_t codes_per_byte) {
  int64_t& counted = bytes_allowed_for_[given.bytes().data()];
  const int64_t more = std::max<int64_t>(std::ssize(given.bytes()) * codes_per_byte - counted, 0);
  counted += more;
  folding_budget_ += 8 * more;
}

Value GraphBuilder::reshaped_constant(const Value& constant, const Extents& extents) {
  if (constant.recipe() == nullptr) return {unique_name(), constant.constant().reshaped(extents)};
  const std::vector<Axis> axes = make_axes("i", static_shape(extents));
  const Expr position = flatten(indices_of(axes), row_major_strides(extents));
  const Compute view{axes, constant(unflatten(position, constant.extents()))};
  const Value output = declare(constant.dtype(), static_shape(extents));
  // A recipe is free, but one with too many steps is stored instead.
  const int64_t bytes = constant.count() * size_of(constant.dtype());
  if (bytes > folding_budget_) return add(view, {output}).front();
  Value result = fold_constant_node({view, {output}, {}}).front();
  if (result.recipe() == nullptr) folding_budget_ -= bytes;
  return result;
}

bool GraphBuilder::afford(const Node& node) {
  // Time comes from the same budget, or many sums that are each quick would take hours.
  auto bytes = static_cast<int64_t>(cost_of_sums(node) / kStepsPerByte);
  for (const Value& output : node.outputs) bytes += output.count() * size_of(output.dtype());
  if (bytes <= kAlwaysFoldedBytes) return true;
  if (bytes > folding_budget_) return false;
  folding_budget_ -= bytes;
  return true;
}

Value GraphBuilder::declare(DType type, Shape shape) {
  return {unique_name(), type, std::move(shape)};
}

Value GraphBuilder::compute(const Shape& shape,
                            const std::function<Expr(const Indices&)>& element) {
  Compute compute{make_axes("i", shape), {}};
  compute.body = element(indices_of(compute.axes));
  if (Value source = copied_value(compute, shape)) return source;
  const Value output = declare(compute.body.dtype(), shape);
  return add(std::move(compute), {output}).front();
}

Value GraphBuilder::concat(const std::vector<Value>& pieces, int axis) {
  INGOT_CHECK(!pieces.empty() && axis >= 0 && axis < pieces[0].rank());
  Concat concat{{}, axis};
  int64_t bound = 0;
  Expr size = 0;
  for (const Value& piece : pieces) {
    bound += piece.extents()[axis];
    size = size + piece.shape()[axis].extent();
    if (piece.extents()[axis] > 0) concat.pieces.push_back(piece);
  }
  if (concat.pieces.size() <= 1) return concat.pieces.empty() ? pieces[0] : concat.pieces[0];
  Shape shape = pieces[0].shape();
  shape[axis] = Dim(std::min(bound, size.range().high), size);
  return add(std::move(concat), {declare(pieces[0].dtype(), shape)}).front();
}

std::vector<Value> GraphBuilder::add(Primitive primitive, std::vector<Value> outputs) {
  if (outputs.size() == 1 && outputs[0].is_static() && outputs[0].count() == 0) {
    return {Value(outputs[0].name(), Tensor(outputs[0].dtype(), outputs[0].extents()))};
  }
  Node node{std::move(primitive), outputs, {}};
  if (!origin_.empty()) node.origins.push_back(origin_);
  if (is_worth_folding(node) && is_quick_to_evaluate(node) && afford(node)) {
    try {
      return fold_constant_node(node);
    } catch (const UserError&) {
      // An inner block may never run, so there a bad index fails only the run that reaches it.
      if (scopes_.size() == 1) throw;
    }
  }
  scopes_.back().nodes.push_back(std::move(node));
  return outputs;
}

Dim GraphBuilder::dimension(const Expr& size, int64_t bound) {
  const Expr clamped = clamp(size, 0, bound);
  if (const auto known = clamped.as_integer()) return *known;
  bound = std::min(bound, clamped.range().high);
  if (bound == 0) return 0;
  if (clamped.range().low == bound) return bound;
  if (clamped.is_size()) return {bound, clamped};
  for (const Scope& scope : scopes_) {
    if (const auto found = scope.symbols.find(clamped); found != scope.symbols.end()) {
      return {bound, found->second};
    }
  }
  const Value value = bookkeeping(clamped, "size");
  if (value.is_constant()) return value.constant().get(0).as_integer();
  // What follows from other sizes is typical where they are. Of data, a middling size is assumed.
  const int64_t usual = typical(clamped) < bound ? typical(clamped) : ceil_div(bound, 4);
  const Expr own = symbol(value, {clamped.range().low, bound}, usual);
  scopes_.back().symbols.emplace(clamped, own);
  return {bound, own};
}

Value GraphBuilder::bookkeeping(const Expr& value, const std::string& role) {
  const std::string own_name =
      std::exchange(value_name_, fmt::format("{} ({})", value_name_, role));
  const Value declared = declare(value.dtype(), {});
  value_name_ = own_name;
  return add(Compute{{}, value}, {declared}).front();
}

void GraphBuilder::require(const Expr& condition, std::string message) {
  const auto is_known = [&](const Scope& scope) { return scope.required.contains(condition); };
  if (condition == boolean(true) || std::ranges::any_of(scopes_, is_known)) return;
  scopes_.back().required.insert(condition);
  const Value holds = bookkeeping(condition, "check");
  Node node{Require{holds, std::move(message)}, {Value(holds.name() + "'", DType::Bool, {})}, {}};
  if (!origin_.empty()) node.origins.push_back(origin_);
  scopes_.back().nodes.push_back(std::move(node));
}

Block GraphBuilder::block(std::vector<Value> parameters,
                          const std::function<std::vector<Value>()>& build) {
  scopes_.emplace_back();
  Block inner{std::move(parameters), {}, {}};
  try {
    inner.results = build();
  } catch (...) {
    scopes_.pop_back();
    throw;
  }
  inner.nodes = std::move(scopes_.back().nodes);
  scopes_.pop_back();
  return inner;
}

std::vector<const Node*> GraphBuilder::nodes_in_scope() const {
  std::vector<const Node*> nodes;
  for (const Scope& scope : scopes_) {
    for (const Node& node : scope.nodes) nodes.push_back(&node);
  }
  return nodes;
}

void GraphBuilder::output(const std::string& name, const Value& value) {
  graph_.output_names.push_back(name);
  graph_.body.results.push_back(value);
}

Graph GraphBuilder::finish() && {
  graph_.body.nodes = std::move(scopes_.front().nodes);
  return std::move(graph_);
}

}  // namespace ingot
