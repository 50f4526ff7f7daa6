#include "frontend/onnx/translation/translator.h"

#include "frontend/onnx/file/census.h"
#include "frontend/onnx/messages.h"
#include "frontend/onnx/tensors/packed_codes.h"
#include "frontend/onnx/translation/call.h"
#include "frontend/onnx/translation/operator_table.h"

namespace ingot {

const Item& Scope::find(std::string_view name) const {
  for (const Scope* scope = this; scope != nullptr; scope = scope->parent) {
    if (const auto found = scope->items.find(name); found != scope->items.end())
      return found->second;
  }
  refuse("the graph is invalid: {} is used but never defined.", in_quotes(name));
}

const file::Attribute* Scope::argument(const std::string& name) const {
  if (arguments == nullptr)
    refuse("an attribute refers to {} outside a function.", in_quotes(name));
  const auto found = arguments->find(name);
  return found != arguments->end() ? found->second : nullptr;
}

Graph Translator::translate(const ShapeSet& shapes,
                            const std::map<std::string, Tensor>& constants) && {
  GraphBuilder& graph = builder_.graph();
  Items inputs;
  for (const Declaration& input : model_.graph.inputs) {
    if (constants.contains(input.name)) {
      graph.set_origin("", input.name);
      inputs.push_back(item_of({.data = constants.at(input.name)}));
      continue;
    }
    INGOT_CHECK(input.dtype.has_value());
    inputs.emplace_back(
        graph.ranged_input(input.name, input.dtype.value_or(DType()), shapes.at(input.name)));
  }

  const Items results = run(model_.graph, inputs, {.opsets = &model_.opsets});
  for (size_t i = 0; i < results.size(); ++i) {
    const Declaration& output = model_.graph.outputs[i];
    const Value& value = tensor_in(results[i], "the output " + in_quotes(output.name));
    if (output.dtype.value_or(value.dtype()) != value.dtype()) {
      refuse("the output {} is declared as {}, but the graph computes {}. Export the model again.",
             in_quotes(output.name), output.type_name, to_string(value.dtype()));
    }
    graph.set_origin("", output.name);
    graph.output(output.name, builder_.stored(value));
  }
  Graph result = std::move(graph).finish();
  result.metadata = model_.metadata;
  return result;
}

Item Translator::item_of(const file::StoredTensor& stored) {
  if (const auto type = file::code_type(stored.unsupported_type)) {
    const Value bytes = builder_.constant(stored.data);
    const Extents& extents = stored.extents_of_codes;
    const auto element = [&](const Indices& i) {
      return packed_code(*type, flatten(i, row_major_strides(extents)),
                         [&](const Expr& position) { return bytes({position}); });
    };
    return Unusable{stored.unsupported_type, unpacked(builder_, bytes, *type, extents, element)};
  }
  if (!stored.unsupported_type.empty()) return Unusable{stored.unsupported_type};
  if (!stored.is_sparse) builder_.graph().allow_for(stored.data);
  return builder_.constant(stored.data);
}

Items Translator::run_subgraph(const file::Graph& graph, const Items& arguments, const Scope& outer,
                               const file::Node& owner) {
  if (arguments.size() != graph.inputs.size()) {
    refuse("its subgraph takes {} inputs, but is given {}.", graph.inputs.size(), arguments.size());
  }
  // Or loops around a body without nodes could be unrolled without end.
  file::check_node_count(nodes_translated_ += file::weight_of_node(arguments.size()));
  Items results = run(graph, arguments,
                      {.parent = &outer,
                       .opsets = outer.opsets,
                       .arguments = outer.arguments,
                       .depth = outer.depth + 1,
                       .path = outer.path});
  set_origin(owner, outer);
  return results;
}

Items Translator::run(const file::Graph& graph, const Items& arguments, Scope scope) {
  file::check_nesting(scope.depth);
  for (size_t i = 0; i < graph.inputs.size(); ++i) {
    scope.items[graph.inputs[i].name] = i < arguments.size() ? arguments[i] : Item();
  }
  for (const auto& [name, stored] : graph.initializers) {
    builder_.graph().set_origin("", scope.path + name);
    scope.items[name] = item_of(stored);
  }
  for (const file::Node& node : graph.nodes) translate_node(node, scope);
  Items results;
  for (const Declaration& output : graph.outputs) results.push_back(scope.find(output.name));
  return results;
}

void Translator::translate_node(const file::Node& node, Scope& scope) {
  file::check_node_count(nodes_translated_ += file::weight_of_node(node.inputs.size()));
  set_origin(node, scope);
  Items results;
  try {
    results = results_of(node, scope);
  } catch (const ShapeError& error) {
    throw ShapeError(fmt::format("{}: {}", describe(node), error.what()));
  } catch (const UserError& error) {
    refuse("{}: {}", describe(node), error.what());
  } catch (const InternalError& error) {
    bug("{}: {}", describe(node), error.what());
  }
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    if (node.outputs[i].empty()) continue;
    if (i >= results.size()) {
      refuse("{}: it has {} outputs, but only {} are supported here.", describe(node),
             node.outputs.size(), results.size());
    }
    scope.items[node.outputs[i]] = std::move(results[i]);
  }
}

Items Translator::results_of(const file::Node& node, const Scope& scope) {
  Call call(*this, scope, node);
  Items results;
  if (const Operator* op = find_operator(node, *scope.opsets)) {
    results = op->import(call, builder_).items;
  } else if (const file::Function* function = find_function(model_, node)) {
    results = inline_function(*function, call, node, scope);
  } else {
    refuse("this operator is not supported.");
  }
  call.check_everything_was_read();
  return results;
}

Items Translator::inline_function(const file::Function& function, Call& call,
                                  const file::Node& node, const Scope& outer) {
  if (call.input_count() > std::ssize(function.body.inputs)) {
    refuse("the function takes only {} inputs.", function.body.inputs.size());
  }
  FunctionArguments arguments;
  for (const file::Attribute& declared : function.attributes) {
    if (const file::Attribute* given = call.attribute(declared.name)) {
      arguments[declared.name] = given;
    } else if (!std::holds_alternative<std::monostate>(declared.value)) {
      arguments[declared.name] = &declared;
    }
  }
  return run(function.body, call.items(),
             {.opsets = &function.opsets,
              .arguments = &arguments,
              .depth = outer.depth + 1,
              .path = outer.path + printable(node.name.empty() ? node.op_type : node.name) + "/"});
}

void Translator::set_origin(const file::Node& node, const Scope& scope) {
  const bool has_output = !node.outputs.empty() && !node.outputs.front().empty();
  const std::string& output = has_output ? node.outputs.front() : node.op_type;
  builder_.graph().set_origin(
      fmt::format("{}{} ({})", scope.path, node.name.empty() ? output : node.name, node.op_type),
      scope.path + output);
}

}  // namespace ingot
