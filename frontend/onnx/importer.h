#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "frontend/common/inputs.h"
#include "graph/ir/graph.h"

// The ONNX front end's whole interface. Every function throws UserError, with the file's name, on a
// model or a binding that is invalid or unsupported.
namespace ingot {

namespace file {
struct Model;
}

/// Such as "float32[batch x 3 x 640 x 640]".
std::string type_and_shape(const Declaration& declaration);

/// What a model says about itself. Available for models that cannot be imported, too.
struct ModelSummary {
  std::string producer;
  /// By domain; the default one is "ai.onnx".
  std::map<std::string, int64_t> opsets;
  /// Without the initializers that the model also lists as inputs.
  std::vector<Declaration> inputs;
  std::vector<Declaration> outputs;
  /// Nodes by operator, in subgraphs and functions too.
  std::map<std::string, int64_t> operator_counts;
  int64_t weight_bytes = 0;
  std::map<std::string, std::string> metadata;
  /// The file's other words about itself: "producer_name", "domain", "version", "description",
  /// "graph_name" and "graph_description".
  std::map<std::string, std::string> header;
};

/// A parsed ONNX file. Copies share it, and so do the weights of the graphs made from it.
class OnnxModel {
 public:
  /// External data is mapped from the file's folder. `path` may be a pipe.
  static OnnxModel open(const std::string& path);
  /// A pipe can be read only once. While the result of this lives, open() gives that same model for
  /// the pipe. None for any other file.
  static std::optional<OnnxModel> hold_pipe(const std::string& path);
  /// A model in memory, which cannot have external data. Messages call it `name`.
  static OnnxModel parse(std::string_view bytes, const std::string& name);

  ModelSummary summary() const;

  /// One verified graph for each distinct set of input shapes that `bindings` gives: at least one.
  /// All have the same input and output names.
  std::vector<Graph> import(const Bindings& bindings = {}, const ImportOptions& options = {}) const;

 private:
  explicit OnnxModel(std::shared_ptr<const file::Model> model) : model_(std::move(model)) {}

  std::shared_ptr<const file::Model> model_;
};

/// Reads a serialised TensorProto (a .pb file).
Tensor read_onnx_tensor(const std::string& path);

/// The text of docs/operators.md: each operator with its opsets and limits.
std::string operator_manual();

}  // namespace ingot
