#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "graph/ir/graph.h"

// The frontend's whole interface. Every function throws UserError, with the file's name, on a
// model or a binding that is invalid or unsupported.
namespace ingot {

namespace file {
struct Model;
}

/// A dimension as a model declares it: fixed, or free and perhaps named.
struct DeclaredDim {
  std::optional<int64_t> size;
  std::string name;
};

/// An input or output as a model declares it.
struct Declaration {
  std::string name;
  /// None for what a compiled model cannot take or return, such as a sequence or a string.
  std::optional<DType> dtype;
  /// Such as "float32" or "sequence".
  std::string type_name;
  /// None if the model leaves even the rank open.
  std::optional<std::vector<DeclaredDim>> dims;
};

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
};

/// What the user fixes of a model's inputs. Every name must be one that the model has.
struct Bindings {
  /// --input-shape. Lists of several shapes go in step, so they must have one length.
  std::map<std::string, std::vector<Extents>> input_shapes;
  /// --dim. Each combination of values is taken, with each step of `input_shapes`.
  std::map<std::string, std::vector<int64_t>> dims;
  /// --bind. These become constants, and are no longer inputs.
  std::map<std::string, Tensor> constants;
};

/// A parsed ONNX file. Copies share it, and so do the weights of the graphs made from it.
class OnnxModel {
 public:
  /// External data is mapped from the file's folder.
  static OnnxModel open(const std::string& path);
  /// A model in memory, which cannot have external data. Messages call it `name`.
  static OnnxModel parse(std::string_view bytes, const std::string& name);

  ModelSummary summary() const;

  /// One verified graph for each distinct set of input shapes that `bindings` gives: at least one.
  /// All have the same input and output names.
  std::vector<Graph> import(const Bindings& bindings = {}) const;

 private:
  explicit OnnxModel(std::shared_ptr<const file::Model> model) : model_(std::move(model)) {}

  std::shared_ptr<const file::Model> model_;
};

/// Reads a serialised TensorProto (a .pb file).
Tensor read_onnx_tensor(const std::string& path);

/// The text of docs/operators.md: each operator with its opsets and limits.
std::string operator_manual();

}  // namespace ingot
