#include "frontend/onnx/tensors/activations.h"

#include "frontend/onnx/tensors/tensor_builder.h"

namespace ingot {

Expr relu(const Expr& x) { return maximum(x, 0); }

Expr leaky_relu(const Expr& x, const Expr& slope) { return select(lt(x, 0), x * slope, x); }

Expr thresholded_relu(const Expr& x, double threshold) {
  return select(gt(x, like(x, threshold)), x, 0);
}

Expr elu(const Expr& x, double alpha) {
  // Of the two, only Exp has vector code, and that only for float32.
  const Expr below = x.dtype() == DType::Float64 ? unary(Op::Expm1, x) : unary(Op::Exp, x) - 1;
  return select(lt(x, 0), below * like(x, alpha), x);
}

Expr hard_sigmoid(const Expr& x, double alpha, double beta) {
  return clamp(x * like(x, alpha) + like(x, beta), 0, 1);
}

Expr softplus(const Expr& x) {
  // log(1 + u), with the rounding of the sum made up for, since Log1p has no vector code.
  const Expr u = unary(Op::Exp, -unary(Op::Abs, x));
  const Expr sum = u + 1;
  return relu(x) + unary(Op::Log, sum) + (u - (sum - 1)) / sum;
}

Expr softsign(const Expr& x) { return x / (unary(Op::Abs, x) + 1); }

Expr silu(const Expr& x) { return x * unary(Op::Sigmoid, x); }

}  // namespace ingot
