#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "graph/ir/expr.h"
#include "ingot/compiler.hpp"

// A model's inputs as it declares them and as the user fixes them, in any front end.
namespace ingot {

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

/// What the user fixes of a model's inputs. Every name must be one that the model has.
struct Bindings {
  /// --input-shape. Lists of several shapes go in step, so they must have one length.
  std::map<std::string, std::vector<Extents>> input_shapes;
  /// --dim. Each combination of values is taken, with each step of `input_shapes`.
  std::map<std::string, std::vector<int64_t>> dims;
  /// --bind. These become constants, and are no longer inputs.
  std::map<std::string, Tensor> constants;
  /// As in ModelSource.
  std::map<std::string, SizeRange> dim_ranges;
  std::map<std::string, std::vector<std::vector<SizeRange>>> input_ranges;
  std::map<std::string, int64_t> typical;
  /// Shapes that a compiled plan has already, in place of all the lists and ranges above.
  std::map<std::string, Shape> exact_shapes;
};

/// The shape of each input that is not bound to a constant.
using ShapeSet = std::map<std::string, Shape>;

/// What the target and the user ask of an import.
struct ImportOptions {
  /// Rounds the result of each operator on float16 or bfloat16, as tensor cores need their
  /// operands. Otherwise such results stay float32 until the model casts or returns them.
  bool keeps_half_intermediates = false;
  /// As in ModelSource.
  std::map<std::string, int64_t> max_sizes;
  /// Whether the executor keeps some outputs for the next run.
  bool has_states = false;
};

}  // namespace ingot
