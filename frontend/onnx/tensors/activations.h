#pragma once

#include "graph/ir/expr.h"

// Activations of one float32 or float64 element.
namespace ingot {

Expr relu(const Expr& x);
Expr leaky_relu(const Expr& x, const Expr& slope);
Expr thresholded_relu(const Expr& x, double threshold);
Expr elu(const Expr& x, double alpha);
Expr hard_sigmoid(const Expr& x, double alpha, double beta);
Expr softplus(const Expr& x);
Expr softsign(const Expr& x);
Expr silu(const Expr& x);

}  // namespace ingot
