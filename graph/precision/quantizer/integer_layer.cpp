#include "graph/precision/quantizer/integer_layer.h"

#include <algorithm>

#include "graph/analysis/iteration_space.h"
#include "graph/analysis/patterns.h"
#include "graph/interpreter/recipes.h"
#include "graph/ir/traverse.h"
#include "graph/precision/quantized_forms.h"
#include "support/error.h"

namespace ingot {
namespace {

// A constant with one of `numbers` for each column of `layer`.
Value column_table(const Layer& layer, const char* suffix, const std::vector<double>& numbers) {
  return {layer.output.name() + suffix,
          Tensor::of_floats(DType::Float32, bounds_of(layer.columns), numbers)};
}

// The body with `sum` + `shifts` for its reduction. The shifts join the bias, if there is one.
Expr with_shifted_sum(const Compute& compute, const Layer& layer, const Expr& sum,
                      std::vector<double> shifts) {
  Expr replaced = reduction_of(compute);
  if (std::ranges::all_of(shifts, [](double shift) { return shift == 0; })) {
    return substitute(compute.body, {{replaced, sum}});
  }
  const auto is_bias = [&](const Expr& term) {
    Indices variables = find_all(term, Op::Var);
    for (const Axis& column : layer.columns) std::erase(variables, column.variable);
    return term.op() == Op::Load && term.source().is_constant() && variables.empty() &&
           find_all(term, Op::Load).size() == 1;
  };
  for (const Expr& biased : find_all(compute.body, Op::Add)) {
    if (biased.operand(0) != replaced || !is_bias(biased.operand(1))) continue;
    const Expr rest = substitute(compute.body, {{biased, variable("biased", DType::Float32)}});
    if (!find_all(rest, Op::Reduce).empty()) break;
    const std::vector<double> bias = tabulate_over(layer.columns, biased.operand(1)).to_floats();
    std::ranges::transform(shifts, bias, shifts.begin(), std::plus());
    replaced = biased;
    break;
  }
  const Expr bias = column_table(layer, ".corrected_bias", shifts)(indices_of(layer.columns));
  return substitute(compute.body, {{replaced, sum + bias}});
}

}  // namespace

Expr with_integer_weights(const Compute& compute, const Layer& layer, const std::string& checksum,
                          const Value& data, const std::vector<DataChannel>& channels) {
  const std::string& name = layer.output.name();
  const WeightMatrix matrix(layer);
  if (matrix.checksum() != checksum) {
    refuse(
        "the calibration is of another model: '{}' has other weights. Give --calibrate the samples "
        "again",
        name);
  }
  RoundedWeights weights = round_weights(matrix, channels);
  std::vector<Axis> axes = layer.columns;
  axes.insert(axes.end(), layer.depth.begin(), layer.depth.end());

  const std::vector<Axis> own = make_axes("i", static_shape(bounds_of(axes)));
  const Indices index = indices_of(own);
  const Indices column(index.begin(), index.begin() + std::ssize(layer.columns));
  const Expr scale = column_table(layer, ".weight_scale", weights.scales)(column);
  const Expr steps = Value(name + ".weight_steps", weights.steps)(index);
  const Value weight = derived_constant(
      name + ".weight", {own, dequantized(steps, scale, integer_literal(DType::Int8, 0))});
  const Expr sum =
      reduce(Op::Add, layer.depth, data(layer.data.operands()) * weight(indices_of(axes)));
  return with_shifted_sum(compute, layer, sum, std::move(weights.mean_errors));
}

}  // namespace ingot
