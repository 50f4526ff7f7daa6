#include "frontend/onnx/tensors/activations.h"

#include <numbers>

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

Expr add_log1p(const Expr& base, const Expr& u) {
  // The last term makes up for the rounding of the sum.
  const Expr sum = u + 1;
  return base + unary(Op::Log, sum) + (u - (sum - 1)) / sum;
}

Expr softplus(const Expr& x) { return add_log1p(relu(x), unary(Op::Exp, -unary(Op::Abs, x))); }

Expr softsign(const Expr& x) { return x / (unary(Op::Abs, x) + 1); }

Expr silu(const Expr& x) { return x * unary(Op::Sigmoid, x); }

Expr swish(const Expr& x, double alpha) { return x * unary(Op::Sigmoid, x * like(x, alpha)); }

Expr gelu(const Expr& x) {
  return x * like(x, 0.5) * (unary(Op::Erf, x * like(x, 1 / std::numbers::sqrt2)) + 1);
}

Expr gelu_by_tanh(const Expr& x) {
  constexpr double kRootOfTwoOverPi = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  // (1 + tanh(u)) / 2 is sigmoid(2u), which does not cancel in the negative tail.
  return x *
         unary(Op::Sigmoid, (x + x * x * x * like(x, 0.044715)) * like(x, 2 * kRootOfTwoOverPi));
}

}  // namespace ingot
