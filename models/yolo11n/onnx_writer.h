#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <variant>
#include <vector>

namespace ingot {

/// Collects an ONNX model of opset 17, node by node. Tensors are known by their names.
class OnnxWriter {
 public:
  using Integers = std::vector<int64_t>;
  using Attributes = std::map<std::string, std::variant<int64_t, Integers, std::string>>;

  OnnxWriter(const std::string& name, const std::string& description);
  ~OnnxWriter();

  /// The names of the nodes that follow begin with `scope`.
  void set_scope(std::string scope) { scope_ = std::move(scope); }

  std::string input(const std::string& name, const Integers& shape);
  std::string floats(const Integers& shape, const std::vector<float>& values);
  std::string integers(const Integers& values);
  std::string node(const std::string& op, const std::vector<std::string>& inputs,
                   const Attributes& attributes = {});
  std::vector<std::string> split(const std::string& input, int64_t axis, const Integers& sizes);
  /// Makes the last node's result a float32 output of the model.
  void output(const std::string& name, const Integers& shape);

  std::string serialize() const;

 private:
  struct Model;
  std::string new_name(const std::string& kind);

  std::unique_ptr<Model> model_;
  std::string scope_;
  std::map<std::string, int> name_uses_;
};

}  // namespace ingot
