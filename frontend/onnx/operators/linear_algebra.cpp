#include "frontend/onnx/operators/linear_algebra.h"

#include <algorithm>
#include <cctype>
#include <map>

#include "frontend/onnx/messages.h"
#include "frontend/onnx/tensors/math.h"
#include "frontend/onnx/tensors/views.h"
#include "frontend/onnx/translation/operator_table.h"

namespace ingot {
namespace {

Results import_matmul(Call& call, TensorBuilder& b) {
  const Value x = call.input(0, Types::Numeric);
  return call.narrow(matmul(b, x, call.input_like(1, x)));
}

Value scaled(TensorBuilder& b, const Value& x, double factor) {
  if (factor == 1) return x;
  return map(b, x, [&](const Expr& v) {
    const Expr real = is_float(v.dtype()) ? v : cast(DType::Float64, v);
    return cast(v.dtype(), real * like(real, factor));
  });
}

Results import_gemm(Call& call, TensorBuilder& b) { return call.narrow(gemm(call, b)); }

/// y[m, s] = x[m] @ weights[groups[m, s]] + bias[groups[m, s]]
Results import_grouped_matmul(Call& call, TensorBuilder& b) {
  const Value x = call.input(0, Types::Float);
  Value weights = call.input_like(1, x);
  Value groups = call.input(2, Types::Integer);
  expect_rank(x, 2, "the input");
  expect_rank(weights, 3, "the weights");
  expect_rank(groups, 2, "group_indices");
  if (call.flag("transB")) weights = transposed(b, weights);
  weights = conform(b, weights, replaced(weights.shape(), 1, x.shape()[1]), "the weights");
  groups = conform(b, groups, replaced(groups.shape(), 0, x.shape()[0]), "group_indices");
  const Dim count = weights.shape()[0];
  const Dim width = weights.shape()[2];
  if (count.bound == 0 && groups.count() > 0) refuse_shapes("there are no groups.");
  const Value bias =
      call.has_input(3) ? conform(b, call.input_like(3, x), {count, width}, "the bias") : Value();
  return call.narrow(b.compute(chain(groups.shape(), {width}), [&](const Indices& i) {
    const Expr group = checked_index(to_index(groups({i[0], i[1]})), count.extent());
    const Expr sum = reduce(Op::Add, Shape{x.shape()[1]}, [&](const Indices& k) {
      return widen(x({i[0], k[0]})) * widen(weights({group, k[0], i[2]}));
    });
    return bias ? sum + widen(bias({group, i[2]})) : sum;
  }));
}

/// One label per dimension. Those under an ellipsis are digits, counted from the last.
using Labels = std::string;

Labels expand_ellipsis(const std::string& term, int64_t covered) {
  const size_t at = term.find("...");
  const std::string before = term.substr(0, at);
  const std::string after = at == std::string::npos ? "" : term.substr(at + 3);
  for (const char label : before + after) {
    if (std::isalpha(static_cast<unsigned char>(label)) == 0) {
      refuse("{} is not a term of an equation.", in_quotes(term));
    }
  }
  Labels labels = before;
  for (int64_t k = covered - 1; k >= 0 && at != std::string::npos; --k) {
    labels += static_cast<char>('0' + k);
  }
  return labels + after;
}

struct Equation {
  std::vector<Labels> operands;
  Labels result;
};

Equation parse_equation(std::string text, const std::vector<Value>& inputs) {
  std::erase(text, ' ');
  const size_t arrow = text.find("->");
  std::string terms = text.substr(0, arrow) + ",";
  if (std::count(terms.begin(), terms.end(), ',') != std::ssize(inputs)) {
    refuse("the equation {} does not have {} terms.", in_quotes(text), inputs.size());
  }
  Equation equation;
  int64_t most_covered = 0;
  Labels all;
  for (const Value& input : inputs) {
    const std::string term = terms.substr(0, terms.find(','));
    terms.erase(0, term.size() + 1);
    const int64_t covered = input.rank() - std::ssize(expand_ellipsis(term, 0));
    most_covered = std::max(most_covered, covered);
    all += equation.operands.emplace_back(expand_ellipsis(term, covered));
    expect_rank(input, static_cast<int>(equation.operands.back().size()), "an operand");
  }
  // Without an arrow, the result has the letters that occur once, in order.
  std::string result = "...";
  for (char label = 'A'; label <= 'z'; ++label) {
    if (std::count(all.begin(), all.end(), label) == 1) result += label;
  }
  if (arrow != std::string::npos) result = text.substr(arrow + 2);
  equation.result = expand_ellipsis(result, most_covered);
  for (const char label : equation.result) {
    if (all.find(label) == Labels::npos ||
        equation.result.find(label) != equation.result.rfind(label)) {
      refuse("the result of {} has a label that is new or repeated.", in_quotes(text));
    }
  }
  return equation;
}

struct Operand {
  Value tensor;
  Labels labels;
};

/// The product of `operands`, summed over every label that `result` lacks.
Value contract(TensorBuilder& b, const std::vector<Operand>& operands, const Labels& result) {
  std::map<char, Dim> dims;
  Labels summed;
  for (const auto& [tensor, labels] : operands) {
    for (size_t axis = 0; axis < labels.size(); ++axis) {
      const auto [entry, is_new] = dims.emplace(labels[axis], tensor.shape()[axis]);
      entry->second = broadcast_shapes(b, {{entry->second}, {tensor.shape()[axis]}}).front();
      if (is_new && result.find(labels[axis]) == Labels::npos) summed += labels[axis];
    }
  }
  const auto shape_of = [&](const Labels& labels) {
    Shape shape;
    for (const char label : labels) shape.push_back(dims.at(label));
    return shape;
  };
  return b.compute(shape_of(result), [&](const Indices& i) {
    return reduce(Op::Add, shape_of(summed), [&](const Indices& k) {
      const Indices known = chain(i, k);
      Expr term = 1;
      for (const auto& [tensor, labels] : operands) {
        Indices at;
        for (const char label : labels) at.push_back(known[(result + summed).find(label)]);
        term = term * widen(tensor(broadcast_indices(b, tensor.shape(), shape_of(labels), at)));
      }
      return term;
    });
  });
}

Results import_einsum(Call& call, TensorBuilder& b) {
  const std::vector<Value> inputs = call.inputs(Types::Numeric);
  if (std::ssize(inputs) > kMaxListLength) refuse("it has more than {} operands.", kMaxListLength);
  const Equation equation = parse_equation(call.text("equation"), inputs);
  std::vector<Operand> pair = {{inputs[0], equation.operands[0]}};
  for (size_t next = 1; next < inputs.size(); ++next) {
    pair.push_back({inputs[next], equation.operands[next]});
    if (next + 1 == inputs.size()) break;
    // Two at a time, keeping the labels that are still needed.
    const Labels needed = equation.result + join_text(part(equation.operands, next + 1), "");
    Labels kept;
    for (const char label : pair[0].labels + pair[1].labels) {
      if (needed.find(label) != Labels::npos && kept.find(label) == Labels::npos) kept += label;
    }
    pair = {{contract(b, pair, kept), kept}};
  }
  return call.narrow(contract(b, pair, equation.result));
}

/// One step of Gaussian elimination with row pivoting, on matrices [batch, n, n].
Iteration eliminate_column(TensorBuilder& b, const Expr& step, const Value& matrices,
                           const Value& determinants) {
  const Dim& size = matrices.shape()[1];
  const Value magnitudes = b.compute(part(matrices.shape(), 0, 2), [&](const Indices& i) {
    return select(ge(i[1], step), unary(Op::Abs, matrices({i[0], i[1], step})), -1);
  });
  const Value best = position_of_extreme(b, Op::Max, magnitudes, 1, false, ReducedAxes::Drop);
  const auto pivot_row = [&](const Expr& batch) { return trusted_index(best({batch}), size); };
  const Value reduced = b.compute(matrices.shape(), [&](const Indices& i) {
    const Expr top = pivot_row(i[0]);
    const Expr row = select(eq(i[1], top), step, i[1]);
    const Expr pivot = matrices({i[0], top, step});
    const Expr factor = select(eq(pivot, 0), 0, matrices({i[0], row, step}) / pivot);
    return matrices({i[0], row, i[2]}) - factor * matrices({i[0], top, i[2]});
  });
  const Value products = b.compute(determinants.shape(), [&](const Indices& i) {
    const Expr pivot = matrices({i[0], pivot_row(i[0]), step});
    return determinants(i) * select(eq(pivot_row(i[0]), step), pivot, -pivot);
  });
  return {.carried = {reduced, products}};
}

Results import_det(Call& call, TensorBuilder& b) {
  const Value x = call.real(0);
  expect_least_rank(x, 2, "the input");
  const Shape batches = part(x.shape(), 0, x.rank() - 2);
  const int64_t size = static_size(x.shape().back());
  const Dim count = merged(b, batches);
  const Value square = conform(b, x, chain(batches, {size, size}), "the input");
  const Value ones = b.filled({count}, literal(x.dtype(), 1));
  if (size == 0) return call.narrow(reshape(b, ones, batches));
  const Items results = repeat(b, {.trip_count = size,
                                   .initial = {reshape(b, square, {count, size, size}), ones},
                                   .body = [&](const Expr& step, const Items& state) {
                                     return eliminate_column(b, step, std::get<Value>(state[0]),
                                                             std::get<Value>(state[1]));
                                   }});
  return call.narrow(reshape(b, std::get<Value>(results[1]), batches));
}

}  // namespace

Value gemm(Call& call, TensorBuilder& b) {
  const Value x = call.input(0, Types::Numeric);
  const auto factor = [&](int position, std::string_view transposes) {
    const Value matrix = call.input_like(position, x);
    if (position == 1 || call.opset() < 29) expect_rank(matrix, 2, "a factor");
    return call.flag(transposes) && matrix.rank() > 1 ? transposed(b, matrix) : matrix;
  };
  // Opset 6 had to be told to broadcast; where it was not, the shapes are equal.
  call.ignore("broadcast");
  const double beta = call.number("beta", 1);
  const Value left = factor(0, "transA");
  Value y = scaled(b, matmul(b, left, factor(1, "transB")), call.number("alpha", 1));
  const Value c = call.has_input(2) ? call.input_like(2, x) : Value();
  if (!c || beta == 0) return y;
  const Value addend = scaled(b, widen(b, c), beta);
  return b.compute(y.shape(), [&](const Indices& i) {
    return y(i) + addend(broadcast_indices(b, addend.shape(), y.shape(), i));
  });
}

Operators linear_algebra_operators() {
  return {
      {"Det", 11, import_det},
      {"Einsum", 12, import_einsum, "Operands are multiplied from left to right."},
      {"Gemm", 6, import_gemm},
      {"GroupedMatMul", 29, import_grouped_matmul, "Each row is a product of its own."},
      {"MatMul", 1, import_matmul},
  };
}

}  // namespace ingot
