#include "graph/precision/quantizer/quantize.h"

#include <algorithm>
#include <limits>
#include <unordered_map>

#include "graph/analysis/uses.h"

#include "graph/ir/traverse.h"
#include "graph/passes/passes.h"
#include "graph/precision/quantized_forms.h"
#include "graph/precision/quantizer/integer_layer.h"
#include "graph/precision/quantizer/tensor_groups.h"

namespace ingot {
namespace {

using Origins = std::vector<std::string>;

Expr real(double value) { return literal(DType::Float32, value); }

/// Builds each tensor of bytes beside its floats, and lets each reader take one of the two. What
/// then has no reader is dropped.
class Quantizer {
 public:
  Quantizer(const Graph& graph, const Quantization& quantization, bool each_layer_alone)
      : graph_(graph),
        quantization_(quantization),
        each_layer_alone_(each_layer_alone),
        layers_(find_layers(graph.body)),
        groups_(graph.body, layers_),
        flow_(find_byte_flow(
            graph.body, layers_,
            [&](const Layer& layer) { return mode_of(layer) == LayerMode::Static; },
            [&](const Value& source) { return range_of(source) != nullptr; })),
        result_(graph) {
    result_.body.nodes.clear();
    if (each_layer_alone) {
      result_.body.results.clear();
      result_.output_names.clear();
    }
    for (const TensorGroup& group : groups_.groups) slots_.push_back(read_slots(group));
  }

  Graph run() && {
    for (const Value& input : graph_.body.parameters) round_source(input, nullptr);
    auto layer = layers_.begin();
    for (size_t i = 0; i < graph_.body.nodes.size(); ++i) {
      const Node& node = graph_.body.nodes[i];
      const Layer* own = layer != layers_.end() && layer->node == i ? &*layer++ : nullptr;
      add_node(node, i, own);
      if (moved_values(node).empty()) {
        for (const Value& output : node.outputs) round_source(output, &node);
      } else if (flow_.bytes.contains(node.output())) {
        move_bytes(node);
      }
    }
    remove_dead_nodes(result_.body);
    fold_factors_into_producers();
    return std::move(result_);
  }

 private:
  LayerMode mode_of(const Layer& layer) const {
    const auto found = quantization_.layers.find(layer.output.name());
    return found != quantization_.layers.end() ? found->second.mode : LayerMode::Float;
  }

  // Null too where this plan's channels cannot be followed as those of the calibrated one could.
  const TensorRange* range_of(const Value& source) const {
    const auto range = quantization_.tensors.find(source.name());
    const auto member = groups_.members.find(source);
    if (range == quantization_.tensors.end() || member == groups_.members.end()) return nullptr;
    const std::vector<float>& factors = range->second.factors;
    const bool fits =
        member->second.channel_dimension && factors.size() == member->second.slots.size();
    return factors.empty() || fits ? &range->second : nullptr;
  }

  std::vector<DataChannel> read_slots(const TensorGroup& group) const {
    std::vector<DataChannel> slots(group.slot_count);
    for (const Value& source : group.sources) {
      const TensorRange* range = range_of(source);
      if (range == nullptr || !group.has_channels) continue;
      const std::vector<size_t>& own = groups_.members.at(source).slots;
      for (size_t c = 0; c < own.size(); ++c) {
        if (!range->factors.empty()) slots[own[c]].factor = range->factors[c];
        if (range->means.size() == own.size()) slots[own[c]].mean = range->means[c];
      }
    }
    return slots;
  }

  std::vector<DataChannel> channels_of(const Value& value) const {
    const GroupMember& member = groups_.members.at(value);
    std::vector<DataChannel> channels;
    for (const size_t slot : member.slots) channels.push_back(slots_[member.group][slot]);
    return channels;
  }

  // The factor of the channel at `index` of `value`, or its reciprocal.
  Expr factor_at(const Value& value, const Indices& index, bool reciprocal) const {
    std::vector<double> factors;
    for (const DataChannel& channel : channels_of(value)) {
      factors.push_back(reciprocal ? 1.0 / channel.factor : channel.factor);
    }
    if (std::ranges::count(factors, 1.0) == std::ssize(factors)) return real(1);
    const Value table(value.name() + (reciprocal ? ".reciprocals" : ".factors"),
                      Tensor::of_floats(DType::Float32, {std::ssize(factors)}, factors));
    return table({index[*groups_.members.at(value).channel_dimension]});
  }

  Value add_map(const std::string& name, const Shape& shape, const Origins& origins,
                const std::function<Expr(const Indices&)>& element) {
    const std::vector<Axis> axes = make_axes("i", shape);
    const Expr body = element(indices_of(axes));
    Value output(name, body.dtype(), shape);
    result_.body.nodes.push_back({Compute{axes, body}, {output}, origins});
    return output;
  }

  using ByIndex = std::function<Expr(const Indices&)>;

  Value add_dequantized(const std::string& name, const Value& bytes, const Origins& origins,
                        const ByIndex& scale, const ByIndex& zero_point) {
    return add_map(name + " (dequantised)", bytes.shape(), origins, [&](const Indices& i) {
      return dequantized(bytes(i), scale(i), zero_point(i));
    });
  }

  Value add_round_trip(const std::string& name, const Value& value, const Origins& origins,
                       const ByIndex& scale, const ByIndex& zero_point) {
    const Value bytes = add_map(name + " (bytes)", value.shape(), origins, [&](const Indices& i) {
      return quantized(value(i), scale(i), zero_point(i));
    });
    return add_dequantized(name, bytes, origins, scale, zero_point);
  }

  void round_source(const Value& source, const Node* producer) {
    if (!flow_.bytes.contains(source)) return;
    const TensorRange& range = *range_of(source);
    const Origins origins = producer != nullptr ? producer->origins : Origins{source.name()};
    const auto scale = [&](const Indices&) { return real(range.scale); };
    const auto zero = [&](const Indices&) {
      return integer_literal(DType::UInt8, range.zero_point);
    };

    const auto frame = producer != nullptr ? match_frame_conversion(*producer) : std::nullopt;
    if (frame && frame->step == range.scale && range.zero_point == 0 && range.factors.empty()) {
      const Value& bytes = frame->byte.source();
      const Value pixels = add_dequantized(source.name(), bytes, origins, scale, zero);
      Compute view = *producer->as<Compute>();
      view.body = substitute(view.body, {{frame->converted, pixels(frame->byte.operands())}});
      add_rounded_twin({view, {source}, origins});
      return;
    }
    Value stored = source;
    if (!range.factors.empty()) {
      stored = add_map(source.name() + " (equalised)", source.shape(), origins,
                       [&](const Indices& i) { return source(i) * factor_at(source, i, false); });
      equalised_.emplace(source, stored);
    }
    rounded_[source] = add_round_trip(source.name(), stored, origins, scale, zero);
  }

  void add_rounded_twin(Node node) {
    const Value output = node.output();
    node.outputs[0] = Value(output.name() + " (rounded)", output.dtype(), output.shape());
    rounded_[output] = node.output();
    result_.body.nodes.push_back(std::move(node));
  }

  void move_bytes(const Node& move) {
    const std::vector<Value> moved = moved_values(move);
    add_rounded_twin(replace_inputs(move, [&](const Value& input) {
      return std::ranges::count(moved, input) > 0 ? rounded_.at(input) : input;
    }));
  }

  // `data`, rounded to the range of each of its rows. The rows are its first `rank` dimensions.
  Value round_rows(const Value& data, int rank, const Origins& origins) {
    Value& rounded = rounded_rows_[{data.id(), rank}];
    if (rounded) return rounded;
    const Shape rows(data.shape().begin(), data.shape().begin() + rank);
    const Shape within(data.shape().begin() + rank, data.shape().end());
    const auto extreme = [&](Op combiner, const Indices& row) {
      const Expr found = reduce(combiner, within, [&](const Indices& rest) {
        Indices index = row;
        index.insert(index.end(), rest.begin(), rest.end());
        return data(index);
      });
      return binary(combiner, found, real(0));
    };
    const std::string name = data.name() + " (rows)";
    const Value low = add_map(name + ".low", rows, origins,
                              [&](const Indices& row) { return extreme(Op::Min, row); });
    const Value scales = add_map(name + ".scale", rows, origins, [&](const Indices& row) {
      const Expr step = (extreme(Op::Max, row) - low(row)) * real(1.0 / UINT8_MAX);
      return maximum(step, real(std::numeric_limits<float>::min()));
    });
    const Value zeros = add_map(name + ".zero", rows, origins, [&](const Indices& row) {
      return cast(DType::UInt8, unary(Op::Round, -low(row) / scales(row)));
    });
    const auto of_row = [rank](const Value& values) {
      return [=](const Indices& i) { return values({i.begin(), i.begin() + rank}); };
    };
    return rounded = add_round_trip(name, data, origins, of_row(scales), of_row(zeros));
  }

  // Nothing if the layer stays float.
  std::optional<Expr> quantize_layer(const Node& node, const Layer& layer) {
    const Value& data = layer.data.source();
    const bool is_static = flow_.readers.contains(layer.node);
    if (!is_static && (mode_of(layer) == LayerMode::Float || !layer.row_rank)) return std::nullopt;
    std::vector<DataChannel> channels = channels_of(data);
    if (!is_static) {
      for (DataChannel& channel : channels) channel.factor = 1;
    }
    const Value rounded =
        is_static ? rounded_.at(data) : round_rows(data, *layer.row_rank, node.origins);
    return with_integer_weights(*node.as<Compute>(), layer,
                                quantization_.layers.at(layer.output.name()).weights, rounded,
                                channels);
  }

  Expr reading_bytes(const Expr& body) const {
    return rewrite(body, [&](const Expr& part) {
      if (part.op() != Op::Load || !rounded_.contains(part.source())) return part;
      return rounded_.at(part.source())(part.operands()) *
             factor_at(part.source(), part.operands(), true);
    });
  }

  void add_node(const Node& original, size_t position, const Layer* layer) {
    Node node = original;
    const std::optional<Expr> body = layer != nullptr ? quantize_layer(node, *layer) : std::nullopt;
    if (body) std::get<Compute>(node.primitive).body = *body;
    const Value& output = original.output();
    if (!each_layer_alone_) {
      for (Block* inner : blocks_of(node)) quantize_inner(*inner, inputs_of(original));
      // A layer whose result stays float adds its residual as floats.
      if (flow_.readers.contains(position) && flow_.bytes.contains(output)) {
        Expr& own = std::get<Compute>(node.primitive).body;
        own = reading_bytes(own);
      }
    } else if (body) {
      node.outputs[0] = Value(output.name() + " (alone)", output.dtype(), output.shape());
      result_.body.results.push_back(node.output());
      result_.output_names.push_back(output.name());
      result_.body.nodes.push_back(original);
    }
    result_.body.nodes.push_back(std::move(node));
  }

  // No tensor there has a range, so its layers can only scale rows.
  void quantize_inner(Block& block, const std::vector<Value>& outside) const {
    Graph inner{block};
    inner.body.parameters.insert(inner.body.parameters.end(), outside.begin(), outside.end());
    block.nodes = quantize(inner, {{}, quantization_.layers}).body.nodes;
  }

  // Where nothing else reads a source's floats, so that rounding directly follows its producer.
  void fold_factors_into_producers() {
    std::vector<Node>& nodes = result_.body.nodes;
    const Uses uses(result_.body);
    for (Node& producer : nodes) {
      const auto equalised = equalised_.find(producer.output());
      const auto reader = uses.sole_reader(producer.output());
      auto* compute = std::get_if<Compute>(&producer.primitive);
      if (equalised == equalised_.end() || !reader || compute == nullptr ||
          nodes[*reader].output() != equalised->second) {
        continue;
      }
      const Expr factor = factor_at(producer.output(), indices_of(compute->axes), false);
      nodes[*reader].primitive = Compute{compute->axes, compute->body * factor};
    }
    remove_dead_nodes(result_.body);
  }

  const Graph& graph_;
  const Quantization& quantization_;
  const bool each_layer_alone_;
  const std::vector<Layer> layers_;
  const TensorGroups groups_;
  const ByteFlow flow_;
  /// By group.
  std::vector<std::vector<DataChannel>> slots_;

  Graph result_;
  /// For each value of the flow, the floats that its bytes stand for. They include the factors.
  std::unordered_map<Value, Value> rounded_;
  /// For each source with factors, its product with them.
  std::unordered_map<Value, Value> equalised_;
  std::map<std::pair<uint64_t, int>, Value> rounded_rows_;
};

}  // namespace

Graph quantize(const Graph& graph, const Quantization& quantization) {
  return Quantizer(graph, quantization, false).run();
}

Graph quantize_each_layer_alone(const Graph& graph, const Quantization& quantization) {
  return Quantizer(graph, quantization, true).run();
}

}  // namespace ingot
