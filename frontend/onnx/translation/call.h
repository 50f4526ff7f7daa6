#pragma once

#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>

#include "frontend/onnx/file/model.h"
#include "frontend/onnx/tensors/control_flow.h"

namespace ingot {

class Translator;
struct Scope;

/// The element types that an input may have.
enum class Types : uint8_t { Any, Numeric, Float, Integer, Bool };

/// One use of an operator: a node, with what its inputs stand for. Every accessor refuses what does
/// not fit. It notes what was read, since an attribute or input that nobody read is an error.
class Call {
 public:
  Call(Translator& translator, const Scope& scope, const file::Node& node);

  int64_t opset() const;
  /// The program that wrote the model.
  const std::string& producer() const;
  /// The number of nodes translated so far, which differs for each call in a model.
  int64_t serial_number() const;

  int input_count() const { return static_cast<int>(inputs_.size()); }
  bool has_input(int position) const;
  int output_count() const { return static_cast<int>(node_.outputs.size()); }
  bool wants_output(int position) const;

  const Item& item(int position);
  /// The inputs from `first` on.
  Items items(int first = 0);
  const Sequence& sequence(int position);
  /// The same, or one whose length is known only at run time.
  const Sequence& any_sequence(int position);
  Value input(int position, Types types = Types::Any);
  /// An input that must have the type of `model`.
  Value input_like(int position, const Value& model);
  /// An input of quantised values. Integers of under 8 bits are taken too, as int8 or uint8.
  Value codes(int position, Types types = Types::Integer);
  /// Every input; all have one type.
  std::vector<Value> inputs(Types types = Types::Any);
  /// A float input, in the type that sums of the first input are kept in.
  Value real(int position);
  /// `result` back in the type of the first input.
  Value narrow(const Value& result);

  /// The element of an input that has one.
  Expr scalar(int position, Types types = Types::Any);
  /// The elements of a short integer input, as int64. They may depend on data.
  Indices index_list(int position);
  /// An input that lists the sizes of a shape.
  Shape shape(int position);
  /// A size that was derived from the input at `position`, as a dimension.
  Dim dimension(const Expr& size, int position);

  // Inputs that must be known at compile time.
  Tensor constant(int position, Types types = Types::Any);
  Extents constant_integers(int position);
  int64_t constant_integer(int position);
  /// A list that was the attribute `name` until opset `since` made it the input at `position`.
  std::optional<Extents> attribute_or_input(std::string_view name, int position, int64_t since);

  // Attributes. One without a fallback is required.
  bool has(std::string_view name) const;
  int64_t integer(std::string_view name, std::optional<int64_t> fallback = std::nullopt);
  bool flag(std::string_view name, bool fallback = false);
  double number(std::string_view name, std::optional<double> fallback = std::nullopt);
  std::string text(std::string_view name);
  /// One of `options`, of which the first is the default.
  std::string_view choice(std::string_view name, std::initializer_list<std::string_view> options);
  Extents integers(std::string_view name, std::optional<Extents> fallback = std::nullopt);
  /// Empty if the attribute is absent.
  std::vector<double> numbers(std::string_view name);
  std::vector<std::string> texts(std::string_view name);
  DType dtype(std::string_view name, std::optional<DType> fallback = std::nullopt);
  Item tensor(std::string_view name);
  const file::Graph& graph(std::string_view name);
  /// For an attribute that cannot change the result here.
  void ignore(std::string_view name);

  /// Translates a subgraph of this node.
  Items run(const file::Graph& graph, const Items& arguments);

  /// Null if the attribute is absent.
  const file::Attribute* attribute(std::string_view name);
  void check_everything_was_read() const;

 private:
  struct Given {
    std::string_view name;
    const file::Attribute* attribute;
    bool was_read = false;
  };

  template <typename T>
  const T* attribute_of_kind(std::string_view name, std::string_view kind, bool is_required);
  std::string describe_input(int position) const;
  [[noreturn]] void refuse_unknown(int position) const;

  Translator& translator_;
  const Scope& scope_;
  const file::Node& node_;
  Items inputs_;
  std::vector<char> input_was_read_;
  std::vector<Given> attributes_;
};

}  // namespace ingot
