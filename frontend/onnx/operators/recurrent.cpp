// RNN, GRU and LSTM. The inputs of all steps are projected by one product, before the loop.

#include <algorithm>
#include <cctype>

#include "frontend/onnx/messages.h"
#include "frontend/onnx/operators/integer_products.h"
#include "frontend/onnx/operators/quantization.h"
#include "frontend/onnx/tensors/activations.h"
#include "frontend/onnx/tensors/math.h"
#include "frontend/onnx/tensors/views.h"
#include "frontend/onnx/translation/operator_table.h"

namespace ingot {
namespace {

/// Hands out the attribute's numbers to the activations that take one, in order.
class Parameters {
 public:
  explicit Parameters(std::vector<double> values) : values_(std::move(values)) {}
  double next(double fallback) { return used_ < values_.size() ? values_[used_++] : fallback; }

 private:
  std::vector<double> values_;
  size_t used_ = 0;
};

Activation activation_named(const std::string& given, Parameters& alphas, Parameters& betas) {
  std::string name;
  for (const unsigned char letter : given) name += static_cast<char>(std::tolower(letter));
  if (name == "sigmoid") return [](const Expr& x) { return unary(Op::Sigmoid, x); };
  if (name == "tanh") return [](const Expr& x) { return unary(Op::Tanh, x); };
  if (name == "relu") return relu;
  if (name == "softsign") return softsign;
  if (name == "softplus") return softplus;
  if (name == "elu") return [a = alphas.next(1)](const Expr& x) { return elu(x, a); };
  if (name == "leakyrelu") {
    return [a = alphas.next(0.01F)](const Expr& x) { return leaky_relu(x, like(x, a)); };
  }
  if (name == "thresholdedrelu") {
    return [a = alphas.next(1)](const Expr& x) { return thresholded_relu(x, a); };
  }
  if (name == "hardsigmoid") {
    return [a = alphas.next(0.2F), c = betas.next(0.5)](const Expr& x) {
      return hard_sigmoid(x, a, c);
    };
  }
  const double a = alphas.next(1);
  if (name == "affine")
    return [a, c = betas.next(0)](const Expr& x) { return x * like(x, a) + like(x, c); };
  if (name != "scaledtanh") refuse("the activation {} is not one of ONNX's.", in_quotes(given));
  return [a, c = betas.next(1)](const Expr& x) {
    return unary(Op::Tanh, x * like(x, c)) * like(x, a);
  };
}

/// One direction's weights for the input or for the state.
struct Weights {
  /// [depth, gates x hidden]. If there are scales, these are centred integers.
  Value matrix;
  /// [gates x hidden], or none.
  Value scales;

  /// The product of `x` with `count` columns, from `first` on.
  Value times(TensorBuilder& b, const Value& x, int64_t first, int64_t count) const {
    const Value columns = slice(b, matrix, 1, first, count);
    if (!scales) return matmul(b, x, columns);
    return dynamically_quantized_matmul(b, x, columns, slice(b, scales, 0, first, count));
  }
};

/// What one direction's step needs.
struct Direction {
  int64_t index;
  int64_t hidden;
  Weights recurrence;
  /// [gates x hidden], for the product with the state.
  Value recurrence_bias;
  std::vector<Activation> activations;
  std::optional<double> clip;

  /// Activation `which` of a gate's input.
  Expr gate(size_t which, const Expr& x) const {
    return activations[which](clip ? clamp(x, like(x, -*clip), like(x, *clip)) : x);
  }
  /// Element `i` of gate `number` of [batch, gates x hidden].
  Expr of_gate(const Value& gates, int64_t number, const Indices& i) const {
    return gates({i[0], i[1] + number * hidden});
  }
  /// The product of `state` with `count` gates' recurrent weights, from gate `first` on.
  Value recur(TensorBuilder& b, const Value& state, int64_t first, int64_t count) const {
    return combine(b, Op::Add, recurrence.times(b, state, first * hidden, count * hidden),
                   slice(b, recurrence_bias, 0, first * hidden, count * hidden));
  }
};

/// The next states, from this step's projected input and the states before. The first is the
/// output.
using Step =
    std::function<std::vector<Value>(const Direction&, const Value&, const std::vector<Value>&)>;

struct Cell {
  int64_t gates;
  int states;
  std::vector<std::string> default_activations;
  Step step;
  /// As in DynamicQuantizeLSTM: the weights are transposed, and inputs 8 to 11 belong to them.
  bool has_integer_weights = false;
};

/// One layer, with time as the first dimension whatever the layout.
class Layer {
 public:
  Layer(Call& call, TensorBuilder& b, Cell cell)
      : call_(call),
        b_(b),
        cell_(std::move(cell)),
        way_(call.choice("direction", {"forward", "reverse", "bidirectional"})),
        directions_(way_ == "bidirectional" ? 2 : 1),
        is_batch_first_(call.flag("layout")) {
    // Whether the first output is wanted shows in the node itself.
    call.ignore("output_sequence");
    expect_rank(call.input(0), 3, "the input");
    expect_rank(call.input(2), 3, "the recurrent weights");
    x_ = time_first(call.real(0));
    hidden_ = static_size(call.input(2).shape()[cell_.has_integer_weights ? 1 : 2]);
    if (call.integer("hidden_size", hidden_) != hidden_)
      refuse("hidden_size does not fit the weights.");
    if (call.has_input(4)) {
      lengths_ = conform(b, call.input(4, Types::Integer), {x_.shape()[1]}, "sequence_lens");
    }
  }

  Items run() {
    std::vector<std::vector<Value>> by_output(1 + cell_.states);
    for (int64_t index = 0; index < directions_; ++index) {
      const std::vector<Value> results = run_direction(index);
      for (size_t i = 0; i < results.size(); ++i) by_output[i].push_back(results[i]);
    }
    const Value y = stack(b_, by_output[0], 1);
    Items outputs = {call_.narrow(is_batch_first_ ? move_axis(b_, y, 2, 0) : y)};
    for (const std::vector<Value>& states : part(by_output, 1)) {
      outputs.emplace_back(call_.narrow(stack(b_, states, is_batch_first_ ? 1 : 0)));
    }
    return outputs;
  }

 private:
  Value time_first(const Value& x) { return is_batch_first_ ? move_axis(b_, x, 1, 0) : x; }

  /// One direction's part of the input at `position`, or zeros if that is left out.
  Value parameter(int position, int64_t index, const Shape& shape, bool is_state = false) {
    if (position > 2 && !call_.has_input(position)) return b_.filled(shape, literal(x_.dtype(), 0));
    Value all = call_.real(position);
    expect_rank(all, static_cast<int>(shape.size()) + 1, "a weight or state");
    if (is_state) all = time_first(all);
    return take(b_, conform(b_, all, inserted(shape, 0, directions_), "a weight or state"), 0,
                index);
  }

  /// One direction's part of the input at `position`, which is 1 or 2.
  Weights weights(int position, int64_t index, const Dim& depth) {
    const int64_t width = cell_.gates * hidden_;
    if (!cell_.has_integer_weights) {
      return {.matrix = transposed(b_, parameter(position, index, {width, depth}))};
    }
    const auto of_direction = [&](const Value& all, const Shape& shape) {
      return take(b_, conform(b_, all, inserted(shape, 0, directions_), "a weight"), 0, index);
    };
    const auto by_column = [&](const Value& all) {
      return expand(b_, of_direction(all, all.rank() == 1 ? Shape() : Shape{width}), {width});
    };
    const Value codes = of_direction(call_.input(position, Types::Integer), {depth, width});
    const int scale_position = 6 + 2 * position;
    const Value zero_points = by_column(call_.input(scale_position + 1));
    return {centred(b_, codes, along(b_, zero_points, codes, 1)),
            by_column(convert(b_, call_.input(scale_position, Types::Float), DType::Float32))};
  }

  std::vector<Activation> read_activations(int64_t index) {
    const size_t count = cell_.default_activations.size();
    std::vector<std::string> names = call_.texts("activations");
    if (names.empty()) names = chain(cell_.default_activations, cell_.default_activations);
    if (names.size() != count * directions_ && names.size() != count * 2) {
      refuse("it needs {} activations for each direction.", count);
    }
    Parameters alphas(call_.numbers("activation_alpha"));
    Parameters betas(call_.numbers("activation_beta"));
    std::vector<Activation> all;
    all.reserve(names.size());
    for (const std::string& name : names) all.push_back(activation_named(name, alphas, betas));
    return part(all, index * count, (index + 1) * count);
  }

  Value reversed(const Value& x) {
    return lengths_ ? reverse_within(b_, x, 0, lengths_, 1) : reverse(b_, x, 0);
  }

  /// A sequence that has ended keeps its states, and puts out zeros.
  Iteration hold_ended(const Expr& time, const std::vector<Value>& before,
                       const std::vector<Value>& after) {
    if (!lengths_) return {Items(after.begin(), after.end()), {after[0]}};
    const auto while_running = [&](const Value& next, const Value& otherwise) {
      return b_.compute(next.shape(), [&](const Indices& i) {
        const Expr length = checked_index(to_index(lengths_({i[0]})), x_.shape()[0].extent() + 1);
        return select(lt(time, length), next(i), otherwise ? otherwise(i) : Expr(0));
      });
    };
    Iteration iteration = {.stacked = {while_running(after[0], {})}};
    for (size_t i = 0; i < after.size(); ++i)
      iteration.carried.emplace_back(while_running(after[i], before[i]));
    return iteration;
  }

  /// A step quantises the outputs of the step before, for the whole batch at once. Those of a
  /// sequence that had ended are zeros, so its last state does not widen the others' range.
  std::vector<Value> seen_by_step(const Expr& time, std::vector<Value> states) {
    if (!lengths_ || !cell_.has_integer_weights) return states;
    const Value held = states[0];
    states[0] = b_.compute(held.shape(), [&](const Indices& i) {
      return select(le(time, to_index(lengths_({i[0]}))), held(i), 0);
    });
    return states;
  }

  /// The outputs of all steps, then the last states.
  std::vector<Value> run_direction(int64_t index) {
    const int64_t width = cell_.gates * hidden_;
    const bool is_reversed = way_ == "reverse" || index == 1;
    const Value biases = parameter(3, index, {2 * width});
    const Weights for_input = weights(1, index, x_.shape()[2]);
    const Value projected =
        combine(b_, Op::Add, for_input.times(b_, is_reversed ? reversed(x_) : x_, 0, width),
                slice(b_, biases, 0, 0, width));
    const Direction direction = {
        .index = index,
        .hidden = hidden_,
        .recurrence = weights(2, index, hidden_),
        .recurrence_bias = slice(b_, biases, 0, width, width),
        .activations = read_activations(index),
        .clip = call_.has("clip") ? std::optional(call_.number("clip")) : std::nullopt};

    Repetition loop = {.trip_count = x_.shape()[0].extent()};
    for (int state = 0; state < cell_.states; ++state) {
      loop.initial.emplace_back(parameter(5 + state, index, {x_.shape()[1], hidden_}, true));
    }
    loop.body = [&](const Expr& time, const Items& carried) {
      const std::vector<Value> before = tensors_in(carried);
      const Value input = take(b_, projected, 0, time);
      return hold_ended(time, before, cell_.step(direction, input, seen_by_step(time, before)));
    };
    const std::vector<Value> results = tensors_in(repeat(b_, loop));
    return inserted(part(results, 0, cell_.states), 0,
                    is_reversed ? reversed(results.back()) : results.back());
  }

  Call& call_;
  TensorBuilder& b_;
  Cell cell_;
  std::string_view way_;
  int64_t directions_;
  bool is_batch_first_;
  Value x_;
  Value lengths_;
  int64_t hidden_ = 0;
};

Results import_rnn(Call& call, TensorBuilder& b) {
  const Step step = [&](const Direction& d, const Value& input, const std::vector<Value>& states) {
    return std::vector{map(b, {input, d.recur(b, states[0], 0, 1)},
                           [&](const Operands& v) { return d.gate(0, v[0] + v[1]); })};
  };
  return Layer(call, b, {1, 1, {"Tanh"}, step}).run();
}

/// The gates are update, reset and candidate.
Results import_gru(Call& call, TensorBuilder& b) {
  const bool resets_product = call.flag("linear_before_reset");
  const Step step = [&](const Direction& d, const Value& input, const std::vector<Value>& states) {
    const Value& state = states[0];
    const Value products = d.recur(b, state, 0, resets_product ? 3 : 2);
    const auto gate = [&](int64_t number, const Indices& i) {
      return d.gate(0, d.of_gate(input, number, i) + d.of_gate(products, number, i));
    };
    const Value reset = b.compute(state.shape(), [&](const Indices& i) {
      return gate(1, i) * (resets_product ? d.of_gate(products, 2, i) : state(i));
    });
    const Value recurrent = resets_product ? reset : d.recur(b, reset, 2, 1);
    return std::vector{b.compute(state.shape(), [&](const Indices& i) {
      const Expr candidate = d.gate(1, d.of_gate(input, 2, i) + recurrent(i));
      return (1 - gate(0, i)) * candidate + gate(0, i) * state(i);
    })};
  };
  return Layer(call, b, {3, 1, {"Sigmoid", "Tanh"}, step}).run();
}

/// The gates are input, output, forget and candidate. The first three have peepholes.
template <bool kHasIntegerWeights>
Results import_lstm(Call& call, TensorBuilder& b) {
  if (kHasIntegerWeights && call.input(0).dtype() != DType::Float32)
    refuse("the input must be float32.");
  const bool couples_gates = call.flag("input_forget");
  const Value peepholes = call.has_input(7) ? call.real(7) : Value();
  const Step step = [&](const Direction& d, const Value& input, const std::vector<Value>& states) {
    if (peepholes && (peepholes.rank() != 2 || peepholes.extents()[0] <= d.index ||
                      peepholes.shape()[1] != Dim(3 * d.hidden))) {
      refuse_shapes("the peepholes {} do not fit the weights.", to_string(peepholes.shape()));
    }
    const Value sums = combine(b, Op::Add, d.recur(b, states[0], 0, 4), input);
    const auto gate = [&](int64_t number, const Value& cell, const Indices& i) {
      const Expr sum = d.of_gate(sums, number, i);
      return d.gate(
          0, peepholes ? sum + d.of_gate(peepholes, number, {d.index, i[1]}) * cell(i) : sum);
    };
    const Value& before = states[1];
    const Value cell = b.compute(before.shape(), [&](const Indices& i) {
      const Expr admitted = gate(0, before, i);
      const Expr kept = couples_gates ? 1 - admitted : gate(2, before, i);
      return kept * before(i) + admitted * d.gate(1, d.of_gate(sums, 3, i));
    });
    const Value output = b.compute(before.shape(), [&](const Indices& i) {
      return gate(1, cell, i) * d.activations[2](cell(i));
    });
    return std::vector{output, cell};
  };
  return Layer(call, b, {4, 2, {"Sigmoid", "Tanh", "Tanh"}, step, kHasIntegerWeights}).run();
}

}  // namespace

Operators recurrent_operators() {
  return {
      {"GRU", 3, import_gru},
      {"LSTM", 1, import_lstm<false>,
       "As in ONNX Runtime, `clip` bounds the gates' inputs and not the cell."},
      {"RNN", 1, import_rnn},
      {"com.microsoft.DynamicQuantizeLSTM", 1, import_lstm<true>},
  };
}

}  // namespace ingot
