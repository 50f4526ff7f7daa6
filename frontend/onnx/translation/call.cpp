#include "frontend/onnx/translation/call.h"

#include <algorithm>

#include "frontend/common/limits.h"
#include "frontend/onnx/file/tensor_data.h"
#include "frontend/onnx/messages.h"
#include "frontend/onnx/tensors/advice.h"
#include "frontend/onnx/tensors/math.h"
#include "frontend/onnx/tensors/views.h"
#include "frontend/onnx/translation/translator.h"
#include "graph/ir/traverse.h"

namespace ingot {
namespace {

/// What `type` should have been, or nothing if it is among `types`.
std::string_view objection(DType type, Types types) {
  switch (types) {
    case Types::Numeric: return type != DType::Bool ? "" : "a numeric type";
    case Types::Float: return is_float(type) ? "" : "a float type";
    case Types::Integer: return is_integer(type) ? "" : "an integer type";
    case Types::Bool: return type == DType::Bool ? "" : "bool";
    case Types::Any: break;
  }
  return "";
}

}  // namespace

Call::Call(Translator& translator, const Scope& scope, const file::Node& node)
    : translator_(translator), scope_(scope), node_(node), input_was_read_(node.inputs.size()) {
  for (const std::string& name : node.inputs) {
    inputs_.push_back(name.empty() ? Item() : scope.find(name));
  }
  for (const file::Attribute& own : node.attributes) {
    const file::Attribute* given = own.reference.empty() ? &own : scope.argument(own.reference);
    if (given != nullptr) attributes_.push_back({own.name, given});
  }
}

int64_t Call::opset() const { return scope_.opsets->at(node_.domain); }

const std::string& Call::producer() const { return translator_.model().producer; }

int64_t Call::serial_number() const { return translator_.nodes_translated(); }

bool Call::has_input(int position) const {
  return position < input_count() && !std::holds_alternative<std::monostate>(inputs_[position]);
}

bool Call::wants_output(int position) const {
  return position < output_count() && !node_.outputs[position].empty();
}

std::string Call::describe_input(int position) const {
  if (position >= input_count() || node_.inputs[position].empty()) {
    return fmt::format("input {}", position);
  }
  return "the input " + in_quotes(node_.inputs[position]);
}

const Item& Call::item(int position) {
  static const Item missing;
  if (position >= input_count()) return missing;
  input_was_read_[position] = 1;
  return inputs_[position];
}

Items Call::items(int first) {
  Items result;
  for (int position = first; position < input_count(); ++position) result.push_back(item(position));
  return result;
}

const Sequence& Call::sequence(int position) {
  const Sequence& list = any_sequence(position);
  if (list.stack) {
    refuse(
        "{} must have a length that is known at compile time. Export the loop that fills it with a "
        "constant length.",
        describe_input(position));
  }
  return list;
}

const Sequence& Call::any_sequence(int position) {
  const auto* sequence = std::get_if<Sequence>(&item(position));
  if (sequence == nullptr) refuse("{} must be a sequence.", describe_input(position));
  return *sequence;
}

Value Call::input(int position, Types types) {
  const Value& value = tensor_in(item(position), describe_input(position));
  if (const std::string_view wanted = objection(value.dtype(), types); !wanted.empty()) {
    refuse("{} is {}, but must have {}.", describe_input(position), to_string(value.dtype()),
           wanted);
  }
  return value;
}

Value Call::input_like(int position, const Value& model) {
  Value value = input(position);
  if (value.dtype() != model.dtype()) {
    refuse("{} is {}, but must be {} like the others.", describe_input(position),
           to_string(value.dtype()), to_string(model.dtype()));
  }
  return value;
}

Value Call::codes(int position, Types types) {
  const auto* narrow = std::get_if<Unusable>(&item(position));
  return narrow != nullptr && narrow->codes ? narrow->codes : input(position, types);
}

std::vector<Value> Call::inputs(Types types) {
  std::vector<Value> values = {input(0, types)};
  for (int position = 1; position < input_count(); ++position) {
    values.push_back(input_like(position, values.front()));
  }
  return values;
}

Value Call::real(int position) {
  return convert(translator_.builder(), input(position, Types::Float),
                 accumulator_type(input(0, Types::Float).dtype()));
}

Value Call::narrow(const Value& result) {
  return convert(translator_.builder(), result, input(0).dtype());
}

Expr Call::scalar(int position, Types types) {
  const Value value = input(position, types);
  if (value.is_static() && value.count() != 1) {
    refuse_shapes("{} has the shape {}, but must have one element.", describe_input(position),
                  to_string(value.shape()));
  }
  TensorBuilder& b = translator_.builder();
  return b.elements(value.is_static() ? value : reshape(b, value, {})).front();
}

Indices Call::index_list(int position) {
  const Value value = input(position, Types::Integer);
  if (!value.is_static()) refuse_unknown(position);
  if (value.count() > kMaxListLength) {
    refuse("{} has {} elements, too many for a list of sizes.", describe_input(position),
           value.count());
  }
  Indices list = translator_.builder().elements(value);
  for (Expr& element : list) element = to_index(element);
  return list;
}

Shape Call::shape(int position) {
  Shape result;
  for (const Expr& size : index_list(position)) result.push_back(dimension(size, position));
  file::checked_count(bounds_of(result));
  return result;
}

Dim Call::dimension(const Expr& size, int position) {
  const std::optional<Dim> dim = translator_.builder().dimension(size);
  if (dim) return *dim;
  TensorBuilder& b = translator_.builder();
  // The whole list that the size is in, and whatever else it is computed from.
  std::vector<Value> deciding = {b.stored(input(position))};
  for (const Expr& load : find_all(size, Op::Load)) deciding.push_back(load.source());
  const std::string binding = binding_advice(b, deciding, "");
  refuse("{} gives a size that depends on data and has no bound. {}{}{}", describe_input(position),
         max_size_advice(b), binding.empty() ? "" : " ", binding);
}

void Call::refuse_unknown(int position) const {
  TensorBuilder& b = translator_.builder();
  refuse("{} must be known at compile time, but is computed at run time. {}",
         describe_input(position),
         binding_advice(b, std::vector{b.stored(std::get<Value>(inputs_[position]))},
                        "Export the model with a constant there, or cut it before this node."));
}

Tensor Call::constant(int position, Types types) {
  const Value value = translator_.builder().stored(input(position, types));
  if (value.is_static() && value.count() == 0) return {value.dtype(), value.extents()};
  if (!value.is_constant()) refuse_unknown(position);
  return value.constant();
}

Extents Call::constant_integers(int position) {
  return constant(position, Types::Integer).to_integers();
}

int64_t Call::constant_integer(int position) {
  scalar(position, Types::Integer);
  return constant_integers(position).front();
}

std::optional<Extents> Call::attribute_or_input(std::string_view name, int position,
                                                int64_t since) {
  if (opset() < since) return has(name) ? std::optional(integers(name)) : std::nullopt;
  return has_input(position) ? std::optional(constant_integers(position)) : std::nullopt;
}

bool Call::has(std::string_view name) const {
  return std::any_of(attributes_.begin(), attributes_.end(),
                     [&](const Given& given) { return given.name == name; });
}

const file::Attribute* Call::attribute(std::string_view name) {
  for (Given& given : attributes_) {
    if (given.name != name) continue;
    given.was_read = true;
    return given.attribute;
  }
  return nullptr;
}

template <typename T>
const T* Call::attribute_of_kind(std::string_view name, std::string_view kind, bool is_required) {
  const file::Attribute* found = attribute(name);
  if (found == nullptr && is_required) refuse("the attribute '{}' is missing.", name);
  if (found == nullptr) return nullptr;
  const T* value = std::get_if<T>(&found->value);
  if (value == nullptr) refuse("the attribute '{}' must be {}.", name, kind);
  return value;
}

int64_t Call::integer(std::string_view name, std::optional<int64_t> fallback) {
  const auto* value = attribute_of_kind<int64_t>(name, "an integer", !fallback);
  return value != nullptr ? *value : fallback.value_or(0);
}

bool Call::flag(std::string_view name, bool fallback) {
  return integer(name, fallback ? 1 : 0) != 0;
}

double Call::number(std::string_view name, std::optional<double> fallback) {
  const auto* value = attribute_of_kind<double>(name, "a float", !fallback);
  return value != nullptr ? *value : fallback.value_or(0);
}

std::string Call::text(std::string_view name) {
  return *attribute_of_kind<std::string>(name, "a string", true);
}

std::string_view Call::choice(std::string_view name,
                              std::initializer_list<std::string_view> options) {
  if (!has(name)) return *options.begin();
  const std::string given = text(name);
  const auto* found = std::find(options.begin(), options.end(), given);
  if (found == options.end()) {
    refuse("the attribute '{}' is {}, but must be one of: {}.", name, in_quotes(given),
           join_text({options.begin(), options.end()}));
  }
  return *found;
}

Extents Call::integers(std::string_view name, std::optional<Extents> fallback) {
  const auto* value = attribute_of_kind<Extents>(name, "a list of integers", !fallback);
  return value != nullptr ? *value : std::move(fallback).value_or(Extents());
}

std::vector<double> Call::numbers(std::string_view name) {
  const auto* value = attribute_of_kind<std::vector<double>>(name, "a list of floats", false);
  return value != nullptr ? *value : std::vector<double>();
}

std::vector<std::string> Call::texts(std::string_view name) {
  const auto* value = attribute_of_kind<std::vector<std::string>>(name, "a list of strings", false);
  return value != nullptr ? *value : std::vector<std::string>();
}

DType Call::dtype(std::string_view name, std::optional<DType> fallback) {
  if (fallback && integer(name, 0) == 0) return *fallback;
  const std::optional<DType> type = file::dtype_of(integer(name));
  if (!type) {
    refuse("the type {} is not supported. Export the model with the types in docs/operators.md.",
           file::type_name_of(integer(name)));
  }
  return *type;
}

Item Call::tensor(std::string_view name) {
  return translator_.item_of(*attribute_of_kind<file::StoredTensor>(name, "a tensor", true));
}

const file::Graph& Call::graph(std::string_view name) {
  return **attribute_of_kind<std::shared_ptr<file::Graph>>(name, "a graph", true);
}

void Call::ignore(std::string_view name) { attribute(name); }

Items Call::run(const file::Graph& graph, const Items& arguments) {
  return translator_.run_subgraph(graph, arguments, scope_, node_);
}

void Call::check_everything_was_read() const {
  for (const Given& given : attributes_) {
    if (given.was_read) continue;
    refuse(
        "the attribute {} is not supported here, and ignoring it could change the result. "
        "Export the model without it.",
        in_quotes(given.name));
  }
  for (int position = 0; position < input_count(); ++position) {
    if (has_input(position) && input_was_read_[position] == 0) {
      refuse("{} is one more than the operator takes here.", describe_input(position));
    }
  }
}

}  // namespace ingot
