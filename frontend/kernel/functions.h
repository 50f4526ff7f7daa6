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

/// Of an Operation. Rejects a name that is unknown with that many operands.
const Function& function_of(const Term& term, const std::string& file);

/// Of a Reduction's name.
Op combiner_named(const std::string& name);

}  // namespace ingot::kernel_language
