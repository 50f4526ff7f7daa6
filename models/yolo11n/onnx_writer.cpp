#include "models/yolo11n/onnx_writer.h"

#include <onnx/onnx_pb.h>

namespace ingot {
namespace {

void declare(onnx::ValueInfoProto& value, const std::string& name,
             const OnnxWriter::Integers& shape) {
  value.set_name(name);
  onnx::TypeProto::Tensor& type = *value.mutable_type()->mutable_tensor_type();
  type.set_elem_type(onnx::TensorProto::FLOAT);
  for (const int64_t size : shape) type.mutable_shape()->add_dim()->set_dim_value(size);
}

template <typename T>
void fill(onnx::TensorProto& tensor, const std::string& name, onnx::TensorProto::DataType type,
          const OnnxWriter::Integers& shape, const std::vector<T>& values) {
  tensor.set_name(name);
  tensor.set_data_type(type);
  for (const int64_t size : shape) tensor.add_dims(size);
  tensor.set_raw_data(values.data(), values.size() * sizeof(T));
}

}  // namespace

struct OnnxWriter::Model {
  onnx::ModelProto proto;
  onnx::GraphProto& graph = *proto.mutable_graph();

  onnx::NodeProto& last_node() { return *graph.mutable_node()->rbegin(); }
};

OnnxWriter::OnnxWriter(const std::string& name, const std::string& description)
    : model_(std::make_unique<Model>()) {
  model_->proto.set_ir_version(8);
  model_->proto.add_opset_import()->set_version(17);
  model_->proto.set_producer_name("ingot");
  onnx::StringStringEntryProto& entry = *model_->proto.add_metadata_props();
  entry.set_key("description");
  entry.set_value(description);
  model_->graph.set_name(name);
}

OnnxWriter::~OnnxWriter() = default;

std::string OnnxWriter::new_name(const std::string& kind) {
  const std::string name = scope_ + "/" + kind;
  return name + "_" + std::to_string(name_uses_[name]++);
}

std::string OnnxWriter::input(const std::string& name, const Integers& shape) {
  declare(*model_->graph.add_input(), name, shape);
  return name;
}

std::string OnnxWriter::floats(const Integers& shape, const std::vector<float>& values) {
  std::string name = new_name("floats");
  fill(*model_->graph.add_initializer(), name, onnx::TensorProto::FLOAT, shape, values);
  return name;
}

std::string OnnxWriter::integers(const Integers& values) {
  std::string name = new_name("integers");
  fill(*model_->graph.add_initializer(), name, onnx::TensorProto::INT64, {std::ssize(values)},
       values);
  return name;
}

std::string OnnxWriter::node(const std::string& op, const std::vector<std::string>& inputs,
                             const Attributes& attributes) {
  onnx::NodeProto& node = *model_->graph.add_node();
  node.set_op_type(op);
  node.set_name(new_name(op));
  node.add_output(node.name() + "_output");
  for (const std::string& input : inputs) node.add_input(input);
  for (const auto& [name, value] : attributes) {
    onnx::AttributeProto& attribute = *node.add_attribute();
    attribute.set_name(name);
    if (const auto* integer = std::get_if<int64_t>(&value)) {
      attribute.set_type(onnx::AttributeProto::INT);
      attribute.set_i(*integer);
    } else if (const auto* text = std::get_if<std::string>(&value)) {
      attribute.set_type(onnx::AttributeProto::STRING);
      attribute.set_s(*text);
    } else {
      attribute.set_type(onnx::AttributeProto::INTS);
      for (const int64_t element : std::get<Integers>(value)) attribute.add_ints(element);
    }
  }
  return node.output(0);
}

std::vector<std::string> OnnxWriter::split(const std::string& input, int64_t axis,
                                           const Integers& sizes) {
  std::vector<std::string> pieces = {node("Split", {input, integers(sizes)}, {{"axis", axis}})};
  while (pieces.size() < sizes.size()) {
    pieces.push_back(pieces.front() + "_" + std::to_string(pieces.size()));
    model_->last_node().add_output(pieces.back());
  }
  return pieces;
}

void OnnxWriter::output(const std::string& name, const Integers& shape) {
  model_->last_node().set_output(0, name);
  declare(*model_->graph.add_output(), name, shape);
}

std::string OnnxWriter::serialize() const { return model_->proto.SerializeAsString(); }

}  // namespace ingot
