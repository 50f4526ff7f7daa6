#pragma once

#include "graph/ir/expr.h"

// Activations of one float32 or float64 element.
namespace ingot {

using Activation = std::function<Expr(const Expr&)>;

Expr relu(const Expr& x);
Expr leaky_relu(const Expr& x, const Expr& slope);
Expr thresholded_relu(const Expr& x, double threshold);
Expr elu(const Expr& x, double alpha);
Expr hard_sigmoid(const Expr& x, double alpha, double beta);
/// base + log(1 + u) for a finite u that is not negative. Op::Log1p has no vector code.
Expr add_log1p(const Expr& base, const Expr& u);
Expr softplus(const Expr& x);
Expr softsign(const Expr& x);
Expr silu(const Expr& x);
Expr swish(const Expr& x, double alpha);
Expr gelu(const Expr& x);
Expr gelu_by_tanh(const Expr& x);

}  // namespace ingot
