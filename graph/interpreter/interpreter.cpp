#include "graph/interpreter/interpreter.h"

#include <algorithm>
#include <unordered_map>

#include "graph/interpreter/primitives.h"
#include "graph/interpreter/store.h"
#include "graph/interpreter/strided.h"
#include "graph/interpreter/true_sizes.h"
#include "support/error.h"

namespace ingot {
namespace {

/// For each node of `block`, the block's own values that nothing needs after it. Scalars stay,
/// since one may be the size of a value that lives on.
std::vector<std::vector<Value>> last_uses(const Block& block) {
  std::unordered_map<Value, size_t> last;
  for (size_t position = 0; position < block.nodes.size(); ++position) {
    for (const Value& input : inputs_of(block.nodes[position])) {
      if (const auto found = last.find(input); found != last.end()) found->second = position;
    }
    for (const Value& output : block.nodes[position].outputs) {
      if (output.rank() > 0) last[output] = position;
    }
  }
  for (const Value& result : block.results) last.erase(result);
  std::vector<std::vector<Value>> dying(block.nodes.size());
  for (const auto& [value, position] : last) dying[position].push_back(value);
  return dying;
}

Tensor index_tensor(int64_t value) {
  return Tensor::of_scalar(Scalar::of_integer(DType::Int64, value));
}

bool is_true(const Tensor& condition) { return condition.get(0).as_integer() != 0; }

bool has_type_and_rank(const Value& value, const Tensor& data) {
  return value.dtype() == data.dtype() && value.rank() == std::ssize(data.extents());
}

class Interpreter {
 public:
  explicit Interpreter(ValueObserver observer) : observer_(std::move(observer)) {}

  std::vector<Tensor> run(const Block& block, const std::vector<Tensor>& arguments) {
    INGOT_CHECK(arguments.size() == block.parameters.size());
    for (size_t i = 0; i < arguments.size(); ++i) store_.set(block.parameters[i], arguments[i]);
    auto schedule = dying_.find(&block);
    if (schedule == dying_.end()) schedule = dying_.emplace(&block, last_uses(block)).first;
    const std::vector<std::vector<Value>>& dying = schedule->second;
    for (size_t position = 0; position < block.nodes.size(); ++position) {
      const Node& node = block.nodes[position];
      const std::vector<Tensor> outputs = run(node);
      INGOT_CHECK(outputs.size() == node.outputs.size());
      for (size_t i = 0; i < outputs.size(); ++i) {
        store_.set(node.outputs[i], outputs[i]);
        if (observer_) observer_(node.outputs[i], outputs[i]);
      }
      for (const Value& value : dying[position]) store_.release(value);
    }
    return data_of(block.results);
  }

  std::vector<Tensor> run(const Node& node) {
    try {
      const bool has_symbols = blocks_of(node).empty() && !symbols_of(node).empty();
      const std::optional<Node> fixed =
          has_symbols ? std::optional(at_true_sizes(node, store_)) : std::nullopt;
      const Node& actual = fixed ? *fixed : node;
      return std::visit([&](const auto& primitive) { return run(primitive, actual); },
                        actual.primitive);
    } catch (const UserError& error) {
      if (node.origins.empty()) throw;
      refuse("{}: {}", node.origins.front(), error.what());
    }
  }

  void give(const Value& value, Tensor data) { store_.set(value, std::move(data)); }

  /// Gives each symbol of `parameters` its value by the shapes of `arguments`, and checks them.
  void read_shapes(const std::vector<Value>& parameters, const std::vector<Tensor>& arguments) {
    for (size_t i = 0; i < arguments.size(); ++i) {
      if (parameters[i].rank() == 0 && has_type_and_rank(parameters[i], arguments[i])) {
        store_.set(parameters[i], arguments[i]);
      }
    }
    for (const auto& [symbol, size, step] : ranged_dimensions(parameters)) {
      for (size_t i = 0; i < arguments.size() && !store_.contains(symbol.source()); ++i) {
        const Shape& shape = parameters[i].shape();
        const auto dim = std::ranges::find(shape, size, &Dim::size);
        if (dim == shape.end()) continue;
        const bool fits = has_type_and_rank(parameters[i], arguments[i]);
        const int64_t given = fits ? arguments[i].extents()[dim - shape.begin()] / step : 0;
        store_.set(symbol.source(),
                   index_tensor(std::clamp(given, symbol.range().low, symbol.range().high)));
      }
    }
    for (size_t i = 0; i < arguments.size(); ++i) {
      const Value& wanted = parameters[i];
      if (arguments[i].dtype() != wanted.dtype() ||
          arguments[i].extents() != store_.true_extents(wanted)) {
        refuse("input '{}' must be {} {}, and is {} {}", wanted.name(), to_string(wanted.dtype()),
               to_string(wanted.shape()), to_string(arguments[i].dtype()),
               to_string(arguments[i].extents()));
      }
    }
  }

 private:
  std::vector<Tensor> data_of(const std::vector<Value>& values) const {
    std::vector<Tensor> data;
    data.reserve(values.size());
    for (const Value& value : values) data.push_back(store_[value]);
    return data;
  }

  template <typename Simple>
  std::vector<Tensor> run(const Simple& primitive, const Node& node) {
    return {evaluate(primitive, node.output(), store_)};
  }

  std::vector<Tensor> run(const NonMaxSuppression& nms, const Node& node) {
    return suppress(nms, node.outputs[1], store_);
  }

  std::vector<Tensor> run(const Require& require, const Node& /*node*/) {
    if (!is_true(store_[require.condition])) refuse("{}", require.message);
    return {store_[require.condition]};
  }

  std::vector<Tensor> run(const If& branch, const Node& /*node*/) {
    return run(is_true(store_[branch.condition]) ? branch.then_block : branch.else_block, {});
  }

  std::vector<Tensor> run(const Loop& loop, const Node& node) {
    // The first outputs are also the body's arguments: the count, then the carried values.
    std::vector<Tensor> state = data_of(loop.initial);
    state.insert(state.begin(), index_tensor(0));
    std::vector<Tensor> stacks;
    for (size_t i = state.size(); i < node.outputs.size(); ++i) {
      stacks.emplace_back(node.outputs[i].dtype(), node.outputs[i].extents());
    }
    const int64_t trip_count = store_.scalar(loop.trip_count).as_integer();
    bool going = is_true(store_[loop.condition]);
    for (int64_t iteration = 0; going && iteration < trip_count; ++iteration) {
      if (iteration >= loop.max_iterations) {
        refuse("the loop does not end within {} iterations; give it a constant trip count",
               loop.max_iterations);
      }
      const std::vector<Tensor> results = run(loop.body, state);
      INGOT_CHECK(results.size() == node.outputs.size());
      going = is_true(results[0]);
      std::copy_n(results.begin(), state.size(), state.begin());
      state[0] = index_tensor(iteration + 1);
      for (size_t i = 0; i < stacks.size(); ++i) {
        const std::span<std::byte> row = results[state.size() + i].bytes();
        INGOT_CHECK((iteration + 1) * row.size() <= stacks[i].bytes().size());
        std::copy(row.begin(), row.end(), stacks[i].data<std::byte>() + iteration * row.size());
      }
    }
    store_.set(node.outputs[0], state[0]);
    for (const Tensor& stack : stacks) {
      const Tensor filled(stack.dtype(), store_.true_extents(node.outputs[state.size()]));
      std::copy_n(stack.data<std::byte>(), filled.bytes().size(), filled.data<std::byte>());
      state.push_back(filled);
    }
    return state;
  }

  ValueObserver observer_;
  ValueStore store_;
  std::unordered_map<const Block*, std::vector<std::vector<Value>>> dying_;
};

}  // namespace

std::vector<Tensor> interpret(const Graph& graph, const std::vector<Tensor>& inputs,
                              const ValueObserver& observer) {
  const std::vector<Value>& parameters = graph.body.parameters;
  if (inputs.size() != parameters.size()) {
    refuse("the model takes {} inputs, and {} were given", parameters.size(), inputs.size());
  }
  Interpreter interpreter(observer);
  interpreter.read_shapes(parameters, inputs);
  if (graph.seed) interpreter.give(graph.seed, Tensor(DType::UInt64, {}));
  return interpreter.run(graph.body, inputs);
}

std::vector<Tensor> evaluate_constant_node(const Node& node) { return Interpreter({}).run(node); }

}  // namespace ingot
