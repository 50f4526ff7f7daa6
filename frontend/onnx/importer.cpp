#include "frontend/onnx/importer.h"

#include <mutex>

#include "frontend/onnx/bindings.h"
#include "frontend/onnx/file/parser.h"
#include "frontend/onnx/file/tensor_data.h"
#include "frontend/onnx/messages.h"
#include "frontend/onnx/translation/support_check.h"
#include "frontend/onnx/translation/translator.h"
#include "support/files.h"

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

std::shared_ptr<const file::Model> read_pipe(const std::string& path) {
  static std::mutex mutex;
  static std::map<std::string, std::weak_ptr<const file::Model>> in_use;
  {
    const std::lock_guard lock(mutex);
    std::erase_if(in_use, [](const auto& entry) { return entry.second.expired(); });
    if (auto model = in_use[path].lock()) return model;
  }
  std::shared_ptr<const file::Model> model = parse_named(read_file(path), path, path);
  const std::lock_guard lock(mutex);
  in_use[path] = model;
  return model;
}

/// Such as "with the shapes x=1x3 and y=3".
std::string describe_shapes(const ShapeSet& shapes) {
  std::vector<std::string> items;
  for (const auto& [name, shape] : shapes) {
    items.push_back(printable(name) + "=" + to_string(shape));
  }
  return "with the shapes " + join_text(items, " and ");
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
  return OnnxModel(about(path, [&] {
    return file::is_pipe(path) ? read_pipe(path)
                               : parse_named(file::map_file(path).view(), path, path);
  }));
}

std::optional<OnnxModel> OnnxModel::hold_pipe(const std::string& path) {
  return file::is_pipe(path) ? std::optional(open(path)) : std::nullopt;
}

OnnxModel OnnxModel::parse(std::string_view bytes, const std::string& name) {
  return OnnxModel(about(name, [&] { return parse_named(bytes, "", name); }));
}

ModelSummary OnnxModel::summary() const {
  ModelSummary summary = {.producer = model_->producer,
                          .opsets = model_->opsets,
                          .inputs = model_->graph.inputs,
                          .outputs = model_->graph.outputs,
                          .metadata = model_->metadata,
                          .header = model_->header};
  add_up(model_->graph, summary);
  for (const auto& [key, function] : model_->functions) add_up(function.body, summary);
  return summary;
}

std::vector<Graph> OnnxModel::import(const Bindings& bindings, const ImportOptions& options) const {
  return about(model_->name, [&] {
    check_support(*model_);
    std::vector<Graph> graphs;
    const std::vector<ShapeSet> sets = expand_bindings(model_->graph.inputs, bindings);
    for (const ShapeSet& shapes : sets) {
      const auto translate = [&] {
        return Translator(*model_, options).translate(shapes, bindings.constants);
      };
      graphs.push_back(sets.size() > 1 ? about(describe_shapes(shapes), translate) : translate());
      verify(graphs.back());
    }
    return graphs;
  });
}

Tensor read_onnx_tensor(const std::string& path) {
  return about(path, [&] { return file::parse_tensor(file::map_file(path).view(), path); });
}

}  // namespace ingot
