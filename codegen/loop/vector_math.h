#pragma once

#include "graph/ir/expr.h"

namespace ingot {

/// `expr` with the transcendental functions of float32 and the half types, and small whole powers
/// of any type, written out as arithmetic that works on any number of lanes. Only an angle of 2^24
/// or more still goes to libm.
///
/// Each is within a relative 1e-6 of the true value; sigmoid within 2e-6, and 1e-5 below -8. Each
/// is right at the infinities and NaN. exp and sigmoid give 0 where the true value is below 1e-37.
Expr expand_math(const Expr& expr);

}  // namespace ingot
