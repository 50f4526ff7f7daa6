#pragma once

#include <map>
#include <string>
#include <string_view>
#include <unordered_map>

#include "frontend/onnx/bindings.h"
#include "frontend/onnx/file/model.h"
#include "frontend/onnx/tensors/control_flow.h"

namespace ingot {

class Call;

/// The attributes that a function was called with.
using FunctionArguments = std::map<std::string, const file::Attribute*>;

/// The names of one graph or function body.
struct Scope {
  /// For a subgraph, whose nodes may read the names around it.
  const Scope* parent = nullptr;
  const file::Opsets* opsets = nullptr;
  const FunctionArguments* arguments = nullptr;
  int depth = 0;
  /// Goes before node names: the calls that lead here.
  std::string path;
  std::unordered_map<std::string_view, Item> items;

  const Item& find(std::string_view name) const;
  /// Null if the call left that attribute out.
  const file::Attribute* argument(const std::string& name) const;
};

/// Walks a model's nodes, with its inputs' shapes fixed, and has each operator build its part of
/// the graph. Functions are inlined.
class Translator {
 public:
  Translator(const file::Model& model, const ImportOptions& options)
      : model_(model), builder_(options) {}

  Graph translate(const ShapeSet& shapes, const std::map<std::string, Tensor>& constants) &&;

  // For Call.
  const file::Model& model() const { return model_; }
  TensorBuilder& builder() { return builder_; }
  Item item_of(const file::StoredTensor& stored);
  Items run_subgraph(const file::Graph& graph, const Items& arguments, const Scope& outer,
                     const file::Node& owner);
  int64_t nodes_translated() const { return nodes_translated_; }

 private:
  Items run(const file::Graph& graph, const Items& arguments, Scope scope);
  void translate_node(const file::Node& node, Scope& scope);
  Items results_of(const file::Node& node, const Scope& scope);
  Items inline_function(const file::Function& function, Call& call, const file::Node& node,
                        const Scope& outer);
  void set_origin(const file::Node& node, const Scope& scope);

  const file::Model& model_;
  TensorBuilder builder_;
  int64_t nodes_translated_ = 0;
};

}  // namespace ingot
