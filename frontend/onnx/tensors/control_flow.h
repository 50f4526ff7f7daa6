#pragma once

#include <string>
#include <variant>

#include "frontend/onnx/tensors/tensor_builder.h"

namespace ingot {

/// A list of tensors. One whose length is known only at run time is a `stack` of them instead,
/// along a new first dimension, so they have one shape.
struct Sequence {
  std::vector<Value> tensors;
  Value stack;

  Value as_stack(TensorBuilder& b) const;
};

/// A tensor of a type that Ingot does not have. Only using it is an error.
struct Unusable {
  std::string type_name;
  /// For integers of under 8 bits, their values as int8 or uint8. See Call::codes().
  Value codes;
};

/// What a name in a model stands for. An empty optional, like an omitted input, is the monostate;
/// any other optional is its content.
using Item = std::variant<std::monostate, Value, Sequence, Unusable>;
using Items = std::vector<Item>;

/// Refuses anything but a tensor. Messages call it `what`.
const Value& tensor_in(const Item& item, std::string_view what);
/// For what passes through a branch or a loop at run time.
std::vector<Value> tensors_in(const Items& items);

/// The results of one of two branches: at once if `condition` is known, and else at run time.
/// A branch that does not fit the shapes at hand fails only the runs that take it.
Items branch(TensorBuilder& b, const Expr& condition, const std::function<Items()>& if_true,
             const std::function<Items()>& if_false);

/// What one pass through a loop's body gives.
struct Iteration {
  Items carried;
  std::vector<Value> stacked;
  Expr goes_on = boolean(true);
  /// How many of the model's nodes it took.
  int64_t nodes = 0;
};

struct Repetition {
  /// The most iterations; the largest int64 for a loop that only its condition ends.
  Expr trip_count;
  Expr condition = boolean(true);
  /// Whether `goes_on` may differ from one iteration to the next.
  bool condition_varies = false;
  Items initial;
  /// May be called any number of times, with the iteration's number and the carried values.
  std::function<Iteration(const Expr&, const Items&)> body;
};

/// Whether `count` iterations would pass the limit on nodes, when the first `done` took `nodes`.
/// It says so once they have taken many, since to reach that limit takes long.
bool is_too_long_to_unroll(int64_t count, int64_t done, int64_t nodes);

/// The last carried values, then each stacked value with the iterations as its first dimension.
/// The loop is unrolled if it is short or has to be, and else runs as a loop.
Items repeat(TensorBuilder& b, const Repetition& loop);

}  // namespace ingot
