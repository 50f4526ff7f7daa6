#include "frontend/onnx/importer.h"

#include "frontend/onnx/bindings.h"
#include "frontend/onnx/file/parser.h"
#include "frontend/onnx/file/tensor_data.h"
#include "frontend/onnx/messages.h"
#include "frontend/onnx/translation/support_check.h"
#include "frontend/onnx/translation/translator.h"

namespace ingot {
namespace {

/// Puts `name` before the message of the user's error that `work` throws.
template <typename Work>
auto about(const std::string& name, const Work& work) {
  try {
    return work();
  } catch (const UserError& error) {
    refuse("{}: {}", name, error.what());
  }
}

std::shared_ptr<const file::Model> parse_named(std::string_view bytes, const std::string& path,
                                               const std::string& name) {
  auto model = std::make_shared<file::Model>(file::parse_model(bytes, path));
  model->name = name;
  return model;
}

void add_up(const file::Graph& graph, ModelSummary& summary) {
  for (const auto& [name, stored] : graph.initializers) {
    summary.weight_bytes += std::ssize(stored.data.bytes());
  }
  for (const file::Node& node : graph.nodes) {
    const bool is_standard = node.domain == file::kDefaultDomain;
    ++summary.operator_counts[is_standard ? node.op_type : node.domain + "." + node.op_type];
    for (const file::Graph* subgraph : subgraphs_of(node)) add_up(*subgraph, summary);
    for (const file::Attribute& attribute : node.attributes) {
      if (const auto* stored = std::get_if<file::StoredTensor>(&attribute.value)) {
        summary.weight_bytes += std::ssize(stored->data.bytes());
      }
    }
  }
}

}  // namespace

std::string type_and_shape(const Declaration& declaration) {
  if (!declaration.dims) return declaration.type_name;
  std::vector<std::string> sizes;
  for (const DeclaredDim& dim : *declaration.dims) {
    const std::string name = dim.name.empty() ? "?" : printable(dim.name);
    sizes.push_back(dim.size ? std::to_string(*dim.size) : name);
  }
  return declaration.type_name + "[" + join_text(sizes, " x ") + "]";
}

OnnxModel OnnxModel::open(const std::string& path) {
  return OnnxModel(
      about(path, [&] { return parse_named(file::map_file(path).view(), path, path); }));
}

OnnxModel OnnxModel::parse(std::string_view bytes, const std::string& name) {
  return OnnxModel(about(name, [&] { return parse_named(bytes, "", name); }));
}

ModelSummary OnnxModel::summary() const {
  ModelSummary summary = {.producer = model_->producer,
                          .opsets = model_->opsets,
                          .inputs = model_->graph.inputs,
                          .outputs = model_->graph.outputs,
                          .metadata = model_->metadata};
  add_up(model_->graph, summary);
  for (const auto& [key, function] : model_->functions) add_up(function.body, summary);
  return summary;
}

std::vector<Graph> OnnxModel::import(const Bindings& bindings) const {
  return about(model_->name, [&] {
    check_support(*model_);
    std::vector<Graph> graphs;
    for (const ShapeSet& shapes : expand_bindings(model_->graph.inputs, bindings)) {
      graphs.push_back(Translator(*model_).translate(shapes, bindings.constants));
      verify(graphs.back());
    }
    return graphs;
  });
}

Tensor read_onnx_tensor(const std::string& path) {
  return about(path, [&] { return file::parse_tensor(file::map_file(path).view(), path); });
}

}  // namespace ingot
