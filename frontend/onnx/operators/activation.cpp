#include <limits>

#include "frontend/onnx/tensors/activations.h"
#include "frontend/onnx/tensors/math.h"
#include "frontend/onnx/tensors/views.h"
#include "frontend/onnx/translation/operator_table.h"

namespace ingot {
namespace {

/// `function` of each element of the first input, which it sees widened.
Value activate(Call& call, TensorBuilder& b, const Activation& function,
               Types types = Types::Float) {
  return map(b, call.input(0, types),
             [&](const Expr& x) { return cast(x.dtype(), function(widen(x))); });
}

Results import_relu(Call& call, TensorBuilder& b) {
  return activate(call, b, relu, Types::Numeric);
}

Results import_softplus(Call& call, TensorBuilder& b) { return activate(call, b, softplus); }

Results import_softsign(Call& call, TensorBuilder& b) { return activate(call, b, softsign); }

Results import_leaky_relu(Call& call, TensorBuilder& b) {
  const double alpha = call.number("alpha", 0.01F);
  return activate(call, b, [&](const Expr& x) { return leaky_relu(x, like(x, alpha)); });
}

Results import_prelu(Call& call, TensorBuilder& b) {
  const Value x = call.input(0, Types::Numeric);
  Value slope = call.input_like(1, x);
  // Before broadcasting came with opset 7, there was one slope per channel.
  if (call.opset() < 7 && x.rank() > 1 && slope.shape() == Shape{x.shape()[1]})
    slope = along_axis(b, slope, 1, x.rank());
  return map(b, {x, slope}, [&](const Operands& v) {
    return cast(x.dtype(), leaky_relu(widen(v[0]), widen(v[1])));
  });
}

Results import_thresholded_relu(Call& call, TensorBuilder& b) {
  const double alpha = call.number("alpha", 1);
  return activate(call, b, [&](const Expr& x) { return thresholded_relu(x, alpha); });
}

Results import_elu(Call& call, TensorBuilder& b) {
  const double alpha = call.number("alpha", 1);
  return activate(call, b, [&](const Expr& x) { return elu(x, alpha); });
}

Results import_selu(Call& call, TensorBuilder& b) {
  const double alpha = call.number("alpha", 1.67326319217681884765625);
  const double gamma = call.number("gamma", 1.05070102214813232421875);
  return activate(call, b, [&](const Expr& x) { return elu(x, alpha) * like(x, gamma); });
}

Results import_celu(Call& call, TensorBuilder& b) {
  const double alpha = call.number("alpha", 1);
  return activate(call, b, [&](const Expr& x) {
    return relu(x) + minimum((unary(Op::Exp, x / like(x, alpha)) - 1) * like(x, alpha), 0);
  });
}

Results import_hard_sigmoid(Call& call, TensorBuilder& b) {
  const double alpha = call.number("alpha", 0.2F);
  const double beta = call.number("beta", 0.5);
  return activate(call, b, [&](const Expr& x) { return hard_sigmoid(x, alpha, beta); });
}

Results import_hard_swish(Call& call, TensorBuilder& b) {
  return activate(call, b, [](const Expr& x) { return x * hard_sigmoid(x, 1.0 / 6, 0.5); });
}

Results import_swish(Call& call, TensorBuilder& b) {
  const double alpha = call.number("alpha", 1);
  return activate(call, b, [&](const Expr& x) { return swish(x, alpha); });
}

Results import_mish(Call& call, TensorBuilder& b) {
  // tanh(log(1 + e)) = n / (n + 2) with n = e (e + 2). Past 30 that is 1 even in float64.
  return activate(call, b, [](const Expr& x) {
    const Expr e = unary(Op::Exp, minimum(x, 30));
    const Expr n = e * (e + 2);
    return x * (n / (n + 2));
  });
}

Activation chosen_gelu(Call& call) {
  return call.choice("approximate", {"none", "tanh"}) == "none" ? gelu : gelu_by_tanh;
}

Results import_gelu(Call& call, TensorBuilder& b) { return activate(call, b, chosen_gelu(call)); }

/// `gate` of the first input, times the second.
Value gated(Call& call, TensorBuilder& b, const Activation& gate) {
  const Value x = call.input(0, Types::Float);
  const Value linear = conform(b, call.input_like(1, x), x.shape(), "the second input");
  return map(b, {x, linear},
             [&](const Operands& v) { return cast(x.dtype(), gate(widen(v[0])) * widen(v[1])); });
}

Results import_geglu(Call& call, TensorBuilder& b) { return gated(call, b, chosen_gelu(call)); }

Results import_swiglu(Call& call, TensorBuilder& b) {
  const double alpha = call.number("alpha", 1);
  return gated(call, b, [&](const Expr& x) { return swish(x, alpha); });
}

Results import_shrink(Call& call, TensorBuilder& b) {
  const double bias = call.number("bias", 0);
  const double lambda = call.number("lambd", 0.5);
  const auto shrink = [&](const Expr& element) {
    const Expr x = is_float(element.dtype()) ? element : cast(DType::Float64, element);
    return select(lt(x, like(x, -lambda)), x + like(x, bias),
                  select(gt(x, like(x, lambda)), x - like(x, bias), 0));
  };
  return activate(call, b, shrink, Types::Numeric);
}

Results import_clip(Call& call, TensorBuilder& b) {
  const DType type = accumulator_type(call.input(0).dtype());
  const auto limit = [&](std::string_view name, int position, double fallback) {
    if (call.opset() < 11) return literal(type, call.number(name, fallback));
    return call.has_input(position) ? cast(type, call.scalar(position, Types::Numeric)) : Expr();
  };
  const Expr low = limit("min", 1, std::numeric_limits<float>::lowest());
  const Expr high = limit("max", 2, std::numeric_limits<float>::max());
  const auto clip = [&](const Expr& x) {
    const Expr raised = low.has_value() ? maximum(x, low) : x;
    return high.has_value() ? minimum(raised, high) : raised;
  };
  return activate(call, b, clip, Types::Numeric);
}

/// Before opset 13 the input counted as a matrix, whose rows are everything from the axis on.
std::vector<int> softmax_axes(Call& call) {
  const int rank = call.input(0).rank();
  const int axis = normal_axis(call.integer("axis", call.opset() < 13 ? 1 : -1), rank);
  return axis_range(axis, call.opset() < 13 ? rank : axis + 1);
}

Results import_softmax(Call& call, TensorBuilder& b) {
  return call.narrow(softmax(b, call.real(0), softmax_axes(call)));
}

Results import_log_softmax(Call& call, TensorBuilder& b) {
  return call.narrow(log_softmax(b, call.real(0), softmax_axes(call)));
}

Results import_hardmax(Call& call, TensorBuilder& b) {
  const Value x = call.real(0);
  const std::vector<int> axes = softmax_axes(call);
  if (x.count() == 0) return call.input(0);
  const int axis = axes.front();
  const Shape before = part(x.shape(), 0, axis);
  const Shape after = part(x.shape(), axes.back() + 1);
  const Dim row = merged(b, part(x.shape(), axis, axes.back() + 1));
  const Value rows = reshape(b, x, chain(chain(before, {row}), after));
  const Value best = position_of_extreme(b, Op::Max, rows, axis, false, ReducedAxes::Drop);
  const Value marks = b.compute(rows.shape(), [&](const Indices& i) {
    return cast(x.dtype(), eq(best(removed(i, axis)), i[axis]));
  });
  return call.narrow(reshape(b, marks, x.shape()));
}

}  // namespace

Operators activation_operators() {
  return {
      {"Celu", 12, import_celu},
      {"Clip", 6, import_clip},
      {"Elu", 6, import_elu},
      {"GeGLU", 29, import_geglu},
      {"Gelu", 20, import_gelu},
      {"HardSigmoid", 6, import_hard_sigmoid},
      {"HardSwish", 14, import_hard_swish},
      {"Hardmax", 1, import_hardmax},
      {"LeakyRelu", 6, import_leaky_relu},
      {"LogSoftmax", 1, import_log_softmax},
      {"Mish", 18, import_mish},
      {"PRelu", 6, import_prelu},
      {"Relu", 6, import_relu},
      {"Selu", 6, import_selu},
      {"Shrink", 9, import_shrink},
      {"Softmax", 1, import_softmax},
      {"Softplus", 1, import_softplus},
      {"Softsign", 1, import_softsign},
      {"SwiGLU", 28, import_swiglu},
      {"Swish", 24, import_swish},
      {"ThresholdedRelu", 10, import_thresholded_relu},
  };
}

}  // namespace ingot
