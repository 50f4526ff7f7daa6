#include "tools/verify/source_graph.h"

#include <algorithm>
#include <set>

#include "compiler/stages.h"
#include "frontend/common/ranges.h"
#include "frontend/frames/image_input.h"
#include "graph/ir/traverse.h"
#include "support/error.h"
#include "tools/session.h"

namespace ingot {
namespace {

constexpr std::string_view kRemedy = "give the model that the folder was compiled from";

/// Comes before the import, whose own messages would ask for options that `verify` does not take.
void require_same_inputs(const std::vector<Declaration>& declared, const engine::Plan& plan,
                         const ModelSource& model) {
  std::set<std::string> unmatched;
  for (const engine::Port& input : plan.inputs) {
    if (model.bound_inputs.contains(input.name)) {
      refuse("'{}' is an input of the compiled model; leave out its --bind", input.name);
    }
    unmatched.insert(input.name);
  }
  std::string binds;
  for (const Declaration& input : declared) {
    if (unmatched.erase(input.name) == 0 && !model.bound_inputs.contains(input.name)) {
      binds += fmt::format(" --bind {}=FILE", input.name);
    }
  }
  if (!unmatched.empty()) {
    refuse("{} lacks the compiled model's input '{}'; {}", model.path, *unmatched.begin(), kRemedy);
  }
  if (binds.empty()) return;
  refuse(
      "{} has inputs that the compiled model lacks. If it was compiled with --bind, repeat that "
      "here:{}. Otherwise {}",
      model.path, binds, kRemedy);
}

/// An input's size, which is a sum of products of `dimensions` and their symbols.
Expr size_of(const engine::Formula& formula, const Shape& dimensions) {
  using Kind = engine::Formula::Kind;
  if (formula.kind == Kind::Dimension) return dimensions[formula.number].extent();
  if (formula.operands.empty()) return formula.number;
  const Op op = formula.kind == Kind::Add   ? Op::Add
                : formula.kind == Kind::Mul ? Op::Mul
                                            : Op::FloorDiv;
  return binary(op, size_of(formula.operands[0], dimensions),
                size_of(formula.operands[1], dimensions));
}

bool rounds_to_narrow_types(const Node& node, const std::vector<Value>& outputs) {
  for (const Block* block : blocks_of(node)) {
    for (const Node& inner : block->nodes) {
      if (rounds_to_narrow_types(inner, outputs)) return true;
    }
  }
  const auto* compute = node.as<Compute>();
  if (compute == nullptr) return false;
  const bool is_output = std::ranges::count(outputs, node.output()) > 0;
  return std::ranges::any_of(find_all(compute->body, Op::Cast), [&](const Expr& conversion) {
    const DType type = conversion.dtype();
    if (is_half(type)) return !is_output || conversion != compute->body;
    return is_integer(type) && size_of(type) <= 2 && !find_all(conversion, Op::Round).empty();
  });
}

}  // namespace

std::vector<std::string> names_of(const std::vector<engine::Port>& ports) {
  std::vector<std::string> names;
  for (const engine::Port& port : ports) names.push_back(port.name);
  return names;
}

Graph import_for(const engine::Manifest& manifest, const engine::Plan& plan, ModelSource model,
                 Reporter& reporter) {
  model = {.path = model.path, .bound_inputs = model.bound_inputs};
  restore_recorded_options(manifest.model_metadata, model);
  Shape dimensions;
  for (const engine::Dimension& range : plan.dimensions) {
    dimensions.push_back(
        ranged_dim(range.name, {range.low, range.high, range.step}, range.typical));
  }
  ShapeSet shapes;
  for (const engine::Port& input : plan.inputs) {
    Shape shape = static_shape(input.shape);
    for (size_t d = 0; d < input.true_shape.size(); ++d) {
      shape[d] = Dim(input.shape[d], size_of(input.true_shape[d], dimensions));
    }
    const auto image = recorded_image_input(manifest.model_metadata, input.name);
    shapes[input.name] = shape_in_model(manifest.model_metadata, input.name, shape);
    if (image) model.image_inputs[input.name] = *image;
  }
  const auto check = [&](const auto& declared) { require_same_inputs(declared, plan, model); };
  const Backend& backend = backend_for_device(manifest.device);
  Graph graph = std::move(import_graphs(model, backend, reporter, check, shapes).front());
  bool same =
      graph.input_names == names_of(plan.inputs) && graph.output_names == names_of(plan.outputs);
  for (size_t i = 0; same && i < plan.inputs.size(); ++i) {
    same = graph.body.parameters[i].dtype() == dtype_of(plan.inputs[i]);
  }
  if (!same) {
    refuse("{} has other inputs or outputs than the compiled model; {}", model.path, kRemedy);
  }
  return graph;
}

bool rounds_to_narrow_types(const Graph& graph) {
  return std::ranges::any_of(graph.body.nodes, [&](const Node& node) {
    return rounds_to_narrow_types(node, graph.body.results);
  });
}

}  // namespace ingot
