#include "frontend/onnx/tensors/math.h"
#include "frontend/onnx/tensors/views.h"
#include "frontend/onnx/translation/operator_table.h"

namespace ingot {
namespace {

/// Of log-probabilities [batch, class, ...], with the call's targets and weights.
Value negative_log_likelihood(Call& call, TensorBuilder& b, const Value& scores) {
  const Dim classes = scores.shape()[1];
  const Shape shape = removed(scores.shape(), 1);
  if (classes.bound == 0) refuse_shapes("there are no classes.");
  const Value targets = conform(b, call.input(1, Types::Integer), shape, "the target");
  const Value class_weights = call.has_input(2) ? conform(b, call.real(2), {classes}, "the weights")
                                                : b.filled({classes}, literal(scores.dtype(), 1));
  const Expr ignores = boolean(call.has("ignore_index"));
  const int64_t ignored = call.integer("ignore_index", 0);
  const auto unless_ignored = [&](const std::function<Expr(const Indices&, const Expr&)>& term) {
    return b.compute(shape, [&](const Indices& i) {
      const Expr target = to_index(targets(i));
      const Expr is_ignored = ignores & eq(target, ignored);
      return select(is_ignored, 0,
                    term(i, checked_index(select(is_ignored, 0, target), classes.extent())));
    });
  };
  const Value losses = unless_ignored([&](const Indices& i, const Expr& target) {
    return -scores(inserted(i, 1, target)) * class_weights({target});
  });
  const std::string_view reduction = call.choice("reduction", {"mean", "sum", "none"});
  if (reduction == "none") return call.narrow(losses);
  const auto total = [&](const Value& terms) {
    return reduce_axes(b, Op::Add, terms, axis_range(0, terms.rank()), ReducedAxes::Drop);
  };
  if (reduction == "sum") return call.narrow(total(losses));
  const Value weights =
      unless_ignored([&](const Indices&, const Expr& target) { return class_weights({target}); });
  return call.narrow(combine(b, Op::Div, total(losses), total(weights)));
}

Results import_negative_log_likelihood_loss(Call& call, TensorBuilder& b) {
  expect_least_rank(call.input(0), 2, "the input");
  return negative_log_likelihood(call, b, call.real(0));
}

Results import_softmax_cross_entropy_loss(Call& call, TensorBuilder& b) {
  expect_least_rank(call.input(0), 2, "the input");
  const Value scores = log_softmax(b, call.real(0), {1});
  return {negative_log_likelihood(call, b, scores), call.narrow(scores)};
}

}  // namespace

Operators loss_operators() {
  return {
      {"NegativeLogLikelihoodLoss", 12, import_negative_log_likelihood_loss},
      {"SoftmaxCrossEntropyLoss", 12, import_softmax_cross_entropy_loss},
  };
}

}  // namespace ingot
