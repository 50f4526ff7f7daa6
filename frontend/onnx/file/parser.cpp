#include "frontend/onnx/file/parser.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/stubs/common.h>
#include <google/protobuf/stubs/logging.h>
#include <google/protobuf/unknown_field_set.h>
#include <onnx/onnx_pb.h>

#include <algorithm>
#include <climits>
#include <cstring>

#include "frontend/common/limits.h"
#include "frontend/onnx/file/census.h"
#include "frontend/onnx/file/foreign_formats.h"
#include "frontend/onnx/file/tensor_data.h"
#include "frontend/onnx/messages.h"
#include "support/arithmetic.h"
#include "support/error.h"

namespace ingot::file {
namespace {

// Fields that ONNX 1.12, the oldest library that we link, does not know.
constexpr int kNodeOverloadField = 8;
constexpr int kFunctionDefaultsField = 11;
constexpr int kFunctionOverloadField = 13;

template <typename T>
using Repeated = google::protobuf::RepeatedPtrField<T>;

// The bytes of each value of field `number`, which is a string or a list of messages. A newer ONNX
// library parses that field. An older one leaves it among the unknown fields.
std::vector<std::string> newer_fields(const google::protobuf::Message& message, int number) {
  const google::protobuf::Reflection& reflection = *message.GetReflection();
  std::vector<std::string> contents;
  if (const auto* known = message.GetDescriptor()->FindFieldByNumber(number)) {
    if (!known->is_repeated()) return {reflection.GetString(message, known)};
    contents.resize(reflection.FieldSize(message, known));
    for (int i = 0; i < std::ssize(contents); ++i)
      contents[i] = reflection.GetRepeatedMessage(message, known, i).SerializeAsString();
    return contents;
  }
  const google::protobuf::UnknownFieldSet& fields = reflection.GetUnknownFields(message);
  for (int i = 0; i < fields.field_count(); ++i) {
    const google::protobuf::UnknownField& field = fields.field(i);
    if (field.number() == number && field.type() == field.TYPE_LENGTH_DELIMITED) {
      contents.push_back(field.length_delimited());
    }
  }
  return contents;
}

std::string newer_string(const google::protobuf::Message& message, int number) {
  const std::vector<std::string> contents = newer_fields(message, number);
  return contents.empty() ? "" : contents.back();
}

bool parse(google::protobuf::Message& message, std::string_view bytes) {
  // Protobuf would print its own complaints about text that is not UTF-8.
  const google::protobuf::LogSilencer silencer;
  if (bytes.size() > INT_MAX) return false;
  google::protobuf::io::CodedInputStream stream(reinterpret_cast<const uint8_t*>(bytes.data()),
                                                static_cast<int>(bytes.size()));
  // A subgraph is three messages deeper: node, attribute and graph.
  stream.SetRecursionLimit(3 * kMaxNesting + 32);
  return message.ParseFromCodedStream(&stream) && stream.ConsumedEntireMessage();
}

/// A value's name as JSON and C strings can hold it: UTF-8 without a NUL, or else spelled in ASCII.
std::string value_name(const std::string& name) {
  if (name.find('\0') == std::string::npos &&
      google::protobuf::internal::IsStructurallyValidUTF8(name)) {
    return name;
  }
  std::string spelled;
  for (const char character : name) {
    const auto byte = static_cast<unsigned char>(character);
    spelled +=
        byte == 0 || byte > 0x7f ? fmt::format("\\x{:02x}", byte) : std::string(1, character);
  }
  return spelled;
}

std::vector<std::string> value_names(const Repeated<std::string>& names) {
  std::vector<std::string> result;
  result.reserve(names.size());
  for (const std::string& name : names) result.push_back(value_name(name));
  return result;
}

std::string domain_named(const std::string& name) {
  return name.empty() ? std::string(kDefaultDomain) : name;
}

Opsets convert(const Repeated<onnx::OperatorSetIdProto>& imports) {
  Opsets opsets;
  for (const auto& entry : imports) opsets[domain_named(entry.domain())] = entry.version();
  return opsets;
}

std::map<std::string, std::string> convert(const Repeated<onnx::StringStringEntryProto>& entries) {
  std::map<std::string, std::string> result;
  for (const auto& entry : entries) result[entry.key()] = entry.value();
  return result;
}

Declaration convert(const onnx::ValueInfoProto& info) {
  Declaration result = {.name = value_name(info.name()), .type_name = "undefined"};
  const onnx::TypeProto& type = info.type();
  if (type.has_sequence_type()) result.type_name = "sequence";
  if (type.has_optional_type()) result.type_name = "optional";
  if (type.has_map_type()) result.type_name = "map";
  if (type.has_sparse_tensor_type()) result.type_name = "sparse tensor";
  if (!type.has_tensor_type()) return result;
  result.dtype = dtype_of(type.tensor_type().elem_type());
  result.type_name = type_name_of(type.tensor_type().elem_type());
  if (!type.tensor_type().has_shape()) return result;
  result.dims.emplace();
  for (const auto& dim : type.tensor_type().shape().dim()) {
    // Some exporters write a free dimension as -1.
    const bool is_fixed = dim.has_dim_value() && dim.dim_value() >= 0;
    result.dims->push_back(is_fixed ? DeclaredDim{.size = dim.dim_value()}
                                    : DeclaredDim{.name = dim.dim_param()});
  }
  return result;
}

/// A type narrower than its field is in the low bytes of each number.
template <typename T>
Tensor from_field(DType type, const Extents& extents,
                  const google::protobuf::RepeatedField<T>& field) {
  if (field.size() != checked_count(extents)) {
    refuse("it holds {} numbers, but its shape is {}. Export it again.", field.size(),
           to_string(extents));
  }
  Tensor tensor(type, extents);
  const auto size = static_cast<size_t>(size_of(type));
  for (int i = 0; i < field.size(); ++i) {
    const T number = type == DType::Bool ? static_cast<T>(field[i] != 0) : field[i];
    std::memcpy(tensor.bytes().data() + i * size, &number, size);
  }
  return tensor;
}

bool are_equal(const StoredTensor& a, const StoredTensor& b) {
  return a.unsupported_type == b.unsupported_type && a.extents_of_codes == b.extents_of_codes &&
         a.data.dtype() == b.data.dtype() && a.data.extents() == b.data.extents() &&
         std::ranges::equal(a.data.bytes(), b.data.bytes());
}

/// Moves the content of messages into our structures.
class Converter {
 public:
  explicit Converter(const std::string& path) : external_(path) {}

  StoredTensor tensor(onnx::TensorProto& proto) {
    const std::optional<DType> type = dtype_of(proto.data_type());
    const Extents extents(proto.dims().begin(), proto.dims().end());
    try {
      if (type) return {.data = data(proto, *type, extents)};
      const std::string type_name = type_name_of(proto.data_type());
      const std::optional<CodeType> codes = code_type(type_name);
      if (!codes) return {.unsupported_type = type_name};
      const int64_t bytes = ceil_div(checked_count(extents), codes->per_byte());
      return {data(proto, DType::UInt8, {bytes}), type_name, extents};
    } catch (const UserError& error) {
      refuse("cannot read the tensor {}: {}", in_quotes(proto.name()), error.what());
    }
  }

  Graph graph(onnx::GraphProto& proto) {
    Graph result;
    const auto add = [&](const std::string& name, const StoredTensor& stored) {
      const auto [entry, is_new] = result.initializers.emplace(value_name(name), stored);
      if (!is_new && !are_equal(entry->second, stored)) {
        refuse(
            "the graph is invalid: {} is defined twice, with different contents. Export the model "
            "again.",
            in_quotes(name));
      }
    };
    for (auto& entry : *proto.mutable_initializer()) add(entry.name(), tensor(entry));
    for (auto& entry : *proto.mutable_sparse_initializer()) {
      add(entry.values().name(), dense(entry));
    }
    for (const auto& input : proto.input()) {
      if (!result.initializers.contains(value_name(input.name())))
        result.inputs.push_back(convert(input));
    }
    for (const auto& output : proto.output()) result.outputs.push_back(convert(output));
    result.nodes = nodes(*proto.mutable_node());
    return result;
  }

  Function function(onnx::FunctionProto& proto) {
    Function result = {.opsets = convert(proto.opset_import())};
    for (const std::string& name : value_names(proto.input()))
      result.body.inputs.push_back({.name = name});
    for (const std::string& name : value_names(proto.output()))
      result.body.outputs.push_back({.name = name});
    for (const std::string& name : proto.attribute()) result.attributes.push_back({.name = name});
    for (const std::string& bytes : newer_fields(proto, kFunctionDefaultsField)) {
      onnx::AttributeProto fallback;
      if (!parse(fallback, bytes)) refuse("the model is damaged. Download or export it again.");
      result.attributes.push_back(attribute(fallback));
    }
    result.body.nodes = nodes(*proto.mutable_node());
    sort_nodes(result.body);
    return result;
  }

 private:
  Tensor data(onnx::TensorProto& proto, DType type, const Extents& extents) {
    if (proto.data_location() == onnx::TensorProto::EXTERNAL) {
      const auto size = static_cast<size_t>(checked_count(extents) * size_of(type));
      return tensor_over(type, extents, external_.find(convert(proto.external_data()), size));
    }
    if (!proto.raw_data().empty()) {
      const auto raw = std::make_shared<std::string>(std::move(*proto.mutable_raw_data()));
      return tensor_over(type, extents,
                         {{raw, reinterpret_cast<std::byte*>(raw->data())}, raw->size()});
    }
    switch (type) {
      case DType::Float32: return from_field(type, extents, proto.float_data());
      case DType::Float64: return from_field(type, extents, proto.double_data());
      case DType::Int64: return from_field(type, extents, proto.int64_data());
      case DType::UInt32:
      case DType::UInt64: return from_field(type, extents, proto.uint64_data());
      default: return from_field(type, extents, proto.int32_data());
    }
  }

  StoredTensor dense(onnx::SparseTensorProto& proto) {
    StoredTensor values = tensor(*proto.mutable_values());
    if (!values.unsupported_type.empty()) {
      return {.unsupported_type = "sparse " + values.unsupported_type};
    }
    const Extents extents(proto.dims().begin(), proto.dims().end());
    const int64_t count = checked_count(extents);
    const Tensor indices = tensor(*proto.mutable_indices()).data;
    // An index is either one position, or one coordinate per dimension.
    const Extents space = indices.extents().size() == 2 ? extents : Extents{count};
    const std::string name = in_quotes(proto.values().name());
    if (count > kMaxTableElements)
      refuse("the sparse tensor {} is too large. Store it dense.", name);
    if (indices.count() != values.data.count() * std::ssize(space)) {
      refuse("the sparse tensor {} does not have one index for each value. Export it again.", name);
    }
    Tensor result(values.data.dtype(), extents);
    for (int64_t i = 0, next = 0; i < values.data.count(); ++i) {
      int64_t position = 0;
      for (const int64_t extent : space) {
        const int64_t index = indices.get(next++).as_integer();
        if (index < 0 || index >= extent)
          refuse("{} has an index out of range. Export it again.", name);
        position = position * extent + index;
      }
      result.set(position, values.data.get(i));
    }
    return {.data = result, .is_sparse = true};
  }

  Attribute attribute(onnx::AttributeProto& proto) {
    using Kind = onnx::AttributeProto;
    Attribute result = {.name = proto.name(), .reference = proto.ref_attr_name()};
    if (!result.reference.empty()) return result;
    auto& value = result.value;
    switch (proto.type()) {
      case Kind::INT: value = int64_t{proto.i()}; break;
      case Kind::FLOAT: value = double{proto.f()}; break;
      case Kind::STRING: value = proto.s(); break;
      case Kind::INTS: value = Extents(proto.ints().begin(), proto.ints().end()); break;
      case Kind::FLOATS:
        value = std::vector<double>(proto.floats().begin(), proto.floats().end());
        break;
      case Kind::STRINGS:
        value = std::vector<std::string>(proto.strings().begin(), proto.strings().end());
        break;
      case Kind::TENSOR: value = tensor(*proto.mutable_t()); break;
      case Kind::SPARSE_TENSOR: value = dense(*proto.mutable_sparse_tensor()); break;
      case Kind::GRAPH: value = std::make_shared<Graph>(graph(*proto.mutable_g())); break;
      default: break;
    }
    return result;
  }

  std::vector<Node> nodes(Repeated<onnx::NodeProto>& protos) {
    std::vector<Node> result;
    result.reserve(protos.size());
    for (onnx::NodeProto& proto : protos) {
      result.push_back({.name = proto.name(),
                        .domain = domain_named(proto.domain()),
                        .op_type = proto.op_type(),
                        .overload = newer_string(proto, kNodeOverloadField),
                        .inputs = value_names(proto.input()),
                        .outputs = value_names(proto.output())});
      for (auto& entry : *proto.mutable_attribute()) {
        result.back().attributes.push_back(attribute(entry));
      }
    }
    return result;
  }

  ExternalData external_;
};

}  // namespace

Model parse_model(std::string_view bytes, const std::string& path) {
  take_census(bytes);
  onnx::ModelProto proto;
  if (!parse(proto, bytes) || !proto.has_graph() || proto.opset_import().empty()) {
    if (bytes.size() > INT_MAX && bytes.starts_with('\x08')) {
      refuse("an ONNX file cannot be larger than 2 GB. Save the model with external data.");
    }
    throw UserError(explain_unreadable(bytes));
  }
  Converter converter(path);
  Model model = {.producer = proto.producer_name(),
                 .opsets = convert(proto.opset_import()),
                 .graph = converter.graph(*proto.mutable_graph()),
                 .metadata = convert(proto.metadata_props())};
  model.header = {
      {"producer_name", proto.producer_name()},
      {"domain", proto.domain()},
      {"description", proto.doc_string()},
      {"graph_name", proto.graph().name()},
      {"graph_description", proto.graph().doc_string()},
      {"version", proto.has_model_version() ? std::to_string(proto.model_version()) : ""}};
  if (!proto.producer_version().empty()) model.producer += " " + proto.producer_version();
  sort_nodes(model.graph);
  for (onnx::FunctionProto& entry : *proto.mutable_functions()) {
    const std::string key = function_key(domain_named(entry.domain()), entry.name(),
                                         newer_string(entry, kFunctionOverloadField));
    Function function = converter.function(entry);
    function.opsets.insert(model.opsets.begin(), model.opsets.end());
    if (!model.functions.emplace(key, std::move(function)).second) {
      refuse("the function {} is defined twice. Export the model again.", in_quotes(entry.name()));
    }
  }
  return model;
}

Tensor parse_tensor(std::string_view bytes, const std::string& path) {
  onnx::TensorProto proto;
  if (!parse(proto, bytes) || proto.data_type() == onnx::TensorProto::UNDEFINED) {
    refuse("this is not an ONNX tensor. Write it with onnx.save_tensor, or pass a .npy file.");
  }
  const StoredTensor stored = Converter(path).tensor(proto);
  if (!stored.unsupported_type.empty()) {
    refuse("tensors of type {} are not supported. Save it with another type.",
           stored.unsupported_type);
  }
  return stored.data;
}

}  // namespace ingot::file
