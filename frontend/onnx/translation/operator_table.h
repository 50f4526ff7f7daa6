#pragma once

#include <string_view>
#include <vector>

#include "frontend/common/limits.h"
#include "frontend/onnx/translation/call.h"

namespace ingot {

/// An operator's outputs. Those that the node does not ask for may be left off or empty.
struct Results {
  // Implicit, so that an operator can return any of these.
  Results(Value tensor) : items{std::move(tensor)} {}
  Results(Sequence sequence) : items{std::move(sequence)} {}
  Results(std::initializer_list<Item> list) : items(list) {}
  Results(Items list) : items(std::move(list)) {}

  Items items;
};

/// A row of the table.
struct Operator {
  /// With its domain first, unless that is the default one: "com.microsoft.QGemm".
  std::string_view name;
  /// The oldest opset whose definition `import` follows. Only the default domain's are checked.
  int64_t first_opset;
  Results (*import)(Call&, TensorBuilder&);
  /// For docs/operators.md: what is refused, or is needed at compile time.
  std::string_view limits = {};
  int64_t last_opset = kNewestOpset;
};

using Operators = std::vector<Operator>;

// The rows of each file in frontend/onnx/operators.
Operators activation_operators();
Operators attention_operators();
Operators control_flow_operators();
Operators convolution_operators();
Operators elementwise_operators();
Operators generator_operators();
Operators gguf_block_operators();
Operators indexing_operators();
Operators linear_algebra_operators();
Operators loss_operators();
Operators normalization_operators();
Operators packing_operators();
Operators pooling_operators();
Operators quantization_operators();
Operators random_operators();
Operators recurrent_operators();
Operators reduction_operators();
Operators resize_operators();
Operators sampling_operators();
Operators selection_operators();
Operators sequence_operators();
Operators shape_operators();
Operators signal_operators();
Operators slicing_operators();
Operators text_operators();

/// The row for `node` under `opsets`, or null.
const Operator* find_operator(const file::Node& node, const file::Opsets& opsets);
/// The model's own function that `node` calls, or null.
const file::Function* find_function(const file::Model& model, const file::Node& node);
/// The row with this name, whatever its opsets, or null.
const Operator* operator_named(std::string_view name);

}  // namespace ingot
