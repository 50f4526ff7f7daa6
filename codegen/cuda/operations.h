#pragma once

#include <string>
#include <vector>

#include "graph/ir/expr.h"

// How one lane of an expression is spelled in CUDA C++. The names are the prelude's.
namespace ingot::cuda {

std::string storage_type(DType type);

/// The type of one lane in a register: float for the half types, and int for an index whose range
/// allows it, since a GPU has no 64-bit integer unit.
std::string register_type(const Expr& expr);

std::string literal_text(Scalar value);

/// The arithmetic operation of `expr` on the lanes `operands`. The result needs no parentheses.
std::string operation_text(const Expr& expr, const std::vector<std::string>& operands);

/// `text` without parentheses around the whole.
std::string bare(const std::string& text);

/// Such as "name(a, b)".
std::string call_text(const std::string& name, const std::vector<std::string>& arguments);

}  // namespace ingot::cuda
