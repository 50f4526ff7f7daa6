#pragma once

#include "codegen/schedule/template.h"

// For Scan and ArgSort, which treat each line along an axis on its own.
namespace ingot::cpu {

/// The indices of the element at a position of the current line.
using Line = std::function<Indices(const Expr& position)>;

/// A phase that calls `body` for each line of a tensor with the sizes `others`.
void for_each_line(TemplateContext& context, Indices others, int axis,
                   const std::function<void(const Line&, const Expr& length)>& body);

}  // namespace ingot::cpu
