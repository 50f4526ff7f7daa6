#pragma once

#include "frontend/kernel/syntax.h"
#include "graph/ir/expr.h"

// The operators, functions and reductions that a .kernel file can name.
namespace ingot::kernel_language {

struct Function {
  std::string_view name;
  size_t arity;
  Op op;
  bool needs_floats = false;
};

/// The function that an Operation calls. Rejects the term if none has its name and operand count.
const Function& function_of(const Term& term, const std::string& file);

/// The operation that combines the terms of `sum`, `prod`, `max` or `min`.
Op combiner_named(const std::string& name);

}  // namespace ingot::kernel_language
