// Activations, and products with an activation, that ONNX Runtime's optimiser makes one node of.

#include "frontend/onnx/messages.h"
#include "frontend/onnx/operators/linear_algebra.h"
#include "frontend/onnx/operators/microsoft/operators.h"
#include "frontend/onnx/operators/window.h"
#include "frontend/onnx/tensors/activations.h"
#include "frontend/onnx/tensors/math.h"
#include "frontend/onnx/tensors/views.h"

namespace ingot::microsoft {
namespace {

/// The second input, if there is one, is a bias for the last dimension.
template <Expr (*kFunction)(const Expr&)>
Results import_biased_activation(Call& call, TensorBuilder& b) {
  Value x = call.real(0);
  if (call.has_input(1)) x = combine(b, Op::Add, x, expand(b, call.real(1), x.shape()));
  return call.narrow(map(b, x, kFunction));
}

Results import_quick_gelu(Call& call, TensorBuilder& b) {
  const double alpha = call.number("alpha", 1.702F);
  return call.narrow(map(b, call.real(0), [&](const Expr& x) { return swish(x, alpha); }));
}

/// `x` under the operator that the attribute `activation` names, whose own attributes are `given`
/// in their usual order.
Value activated(Call& call, TensorBuilder& b, const Value& x, const std::vector<double>& given) {
  if (!call.has("activation")) return x;
  const std::string name = call.text("activation");
  const auto parameter = [&](size_t position) {
    if (position >= given.size()) refuse("the activation {} lacks a parameter.", in_quotes(name));
    return given[position];
  };
  return map(b, x, [&](const Expr& v) {
    const auto number = [&](size_t position) { return like(v, parameter(position)); };
    if (name == "Clip") return clamp(v, number(0), number(1));
    if (name == "Elu") return elu(v, parameter(0));
    if (name == "HardSigmoid") return hard_sigmoid(v, parameter(0), parameter(1));
    if (name == "HardSwish") return v * hard_sigmoid(v, 1.0 / 6, 0.5);
    if (name == "LeakyRelu") return leaky_relu(v, number(0));
    if (name == "ParametricSoftplus") return softplus(v * number(1)) * number(0);
    if (name == "Relu") return relu(v);
    if (name == "ScaledTanh") return unary(Op::Tanh, v * number(1)) * number(0);
    if (name == "Selu") return elu(v, parameter(0)) * number(1);
    if (name == "Sigmoid") return unary(Op::Sigmoid, v);
    if (name == "Softplus") return softplus(v);
    if (name == "Softsign") return softsign(v);
    if (name == "Tanh") return unary(Op::Tanh, v);
    if (name == "ThresholdedRelu") return thresholded_relu(v, parameter(0));
    refuse("the activation {} is not supported. Export the model without ONNX Runtime's optimiser.",
           in_quotes(name));
  });
}

Results import_fused_conv(Call& call, TensorBuilder& b) {
  const Value x = call.input(0, Types::Float);
  const Value bias = call.has_input(2) ? call.input_like(2, x) : Value();
  Value y = convolve(call, b, x, call.input_like(1, x), bias);
  if (call.has_input(3)) y = combine(b, Op::Add, y, conform(b, call.real(3), y.shape(), "Z"));
  return call.narrow(activated(call, b, y, call.numbers("activation_params")));
}

Results import_fused_gemm(Call& call, TensorBuilder& b) {
  call.input(0, Types::Float);
  std::vector<double> parameters;
  for (const auto* name : {"activation_alpha", "activation_beta", "activation_gamma"}) {
    if (call.has(name)) parameters.push_back(call.number(name));
  }
  return call.narrow(activated(call, b, gemm(call, b), parameters));
}

Results import_fused_matmul(Call& call, TensorBuilder& b) {
  const Value x = call.input(0, Types::Float);
  const auto factor = [&](int position, std::string_view moves_rows, std::string_view transposes) {
    Value matrices = call.input_like(position, x);
    if (call.flag(moves_rows)) {
      // The rows come before the batch.
      expect_least_rank(matrices, 3, "a factor");
      matrices = move_axis(b, matrices, 0, matrices.rank() - 2);
    }
    return call.flag(transposes) && matrices.rank() > 1 ? transposed(b, matrices) : matrices;
  };
  const Value left = factor(0, "transBatchA", "transA");
  const Value product = matmul(b, left, factor(1, "transBatchB", "transB"));
  const double alpha = call.number("alpha", 1);
  return call.narrow(map(b, product, [&](const Expr& v) { return v * like(v, alpha); }));
}

}  // namespace

Operators fused_operators() {
  return {
      {"com.microsoft.BiasGelu", 1, import_biased_activation<gelu>},
      {"com.microsoft.FastGelu", 1, import_biased_activation<gelu_by_tanh>},
      {"com.microsoft.FusedConv", 1, import_fused_conv},
      {"com.microsoft.FusedGemm", 1, import_fused_gemm},
      {"com.microsoft.FusedMatMul", 1, import_fused_matmul},
      {"com.microsoft.Gelu", 1, import_biased_activation<gelu>},
      {"com.microsoft.QuickGelu", 1, import_quick_gelu},
  };
}

}  // namespace ingot::microsoft
