#include "models/yolo11n/network.h"

#include <cmath>
#include <numeric>
#include <random>

#include "models/yolo11n/onnx_writer.h"

namespace ingot {
namespace {

using Integers = OnnxWriter::Integers;

constexpr int64_t kClasses = 80;
/// Each side of a box is predicted as a distribution over this many distances.
constexpr int64_t kDistanceBins = 16;

/// A tensor of shape [1, channels, side, side].
struct Features {
  std::string name;
  int64_t channels;
  int64_t side;
};

/// Filters sum to zero and biases put SiLU where its slope is near 1. There a weak signal grows
/// and a strong one shrinks, so activations settle near unit size at any depth, with no data.
struct Convolution {
  int64_t channels;
  int64_t kernel = 1;
  int64_t stride = 1;
  bool depthwise = false;
  float gain = 1.15F;
  float bias = 1.0F;
};

/// What a cross-stage block applies to half of its channels.
enum class Core : uint8_t { Bottleneck, NestedBlock };

class Network {
 public:
  explicit Network(int64_t side) : side_(side) {}

  std::string build() {
    Features x = {onnx_.input("images", {1, 3, side_, side_}), 3, side_};
    onnx_.set_scope("/stride4");
    x = activated(x, {.channels = 16, .kernel = 3, .stride = 2, .gain = 4});
    x = cross_stage(downsample(x, 32), 64, 16, Core::Bottleneck);
    onnx_.set_scope("/stride8");
    const Features fine = cross_stage(downsample(x, 64), 128, 32, Core::Bottleneck);
    onnx_.set_scope("/stride16");
    const Features medium = cross_stage(downsample(fine, 128), 128, 64, Core::NestedBlock);
    onnx_.set_scope("/stride32");
    x = cross_stage(downsample(medium, 256), 256, 128, Core::NestedBlock);
    const Features coarse = attention_block(pooling_pyramid(x));
    detect(neck(fine, medium, coarse));
    return onnx_.serialize();
  }

 private:
  /// Uniform, with mean 0 and variance 1. The standard distributions differ between libraries.
  float noise() {
    return std::sqrt(12.0F) * (static_cast<float>(random_() >> 8) * 0x1p-24F - 0.5F);
  }

  Features linear(const Features& x, const Convolution& layer) {
    const int64_t inputs = layer.depthwise ? 1 : x.channels;
    const int64_t fan_in = inputs * layer.kernel * layer.kernel;
    const float scale = layer.gain / std::sqrt(static_cast<float>(fan_in));
    std::vector<float> weights;
    std::vector<float> biases;
    std::vector<float> filter(fan_in);
    for (int64_t channel = 0; channel < layer.channels; ++channel) {
      for (float& weight : filter) weight = scale * noise();
      const float mean = std::accumulate(filter.begin(), filter.end(), 0.0F) / fan_in;
      for (const float weight : filter) weights.push_back(weight - mean);
      biases.push_back(layer.bias + 0.1F * noise());
    }
    const std::string name = onnx_.node(
        "Conv",
        {x.name, onnx_.floats({layer.channels, inputs, layer.kernel, layer.kernel}, weights),
         onnx_.floats({layer.channels}, biases)},
        {{"group", x.channels / inputs},
         {"pads", Integers(4, layer.kernel / 2)},
         {"strides", Integers(2, layer.stride)}});
    return {name, layer.channels, x.side / layer.stride};
  }

  Features activated(const Features& x, const Convolution& layer) {
    Features y = linear(x, layer);
    y.name = onnx_.node("Mul", {y.name, onnx_.node("Sigmoid", {y.name})});
    return y;
  }

  Features pointwise(const Features& x, int64_t channels) { return activated(x, {channels}); }
  Features spatial(const Features& x, int64_t channels) { return activated(x, {channels, 3}); }
  Features downsample(const Features& x, int64_t channels) {
    return activated(x, {channels, 3, 2});
  }

  Features upsample(const Features& x) {
    const std::string name = onnx_.node("Resize", {x.name, "", onnx_.floats({4}, {1, 1, 2, 2})},
                                        {{"mode", "nearest"},
                                         {"nearest_mode", "floor"},
                                         {"coordinate_transformation_mode", "asymmetric"}});
    return {name, x.channels, x.side * 2};
  }

  Features add(const Features& a, const Features& b) {
    return {onnx_.node("Add", {a.name, b.name}), a.channels, a.side};
  }

  Features join(const std::vector<Features>& pieces) {
    std::vector<std::string> names;
    int64_t channels = 0;
    for (const Features& piece : pieces) {
      names.push_back(piece.name);
      channels += piece.channels;
    }
    return {concat(names, 1), channels, pieces.front().side};
  }

  std::pair<Features, Features> halves(const Features& x) {
    const int64_t half = x.channels / 2;
    const std::vector<std::string> names = onnx_.split(x.name, 1, {half, half});
    return {{names[0], half, x.side}, {names[1], half, x.side}};
  }

  std::string concat(const std::vector<std::string>& pieces, int64_t axis) {
    return onnx_.node("Concat", pieces, {{"axis", axis}});
  }
  std::string reshape(const std::string& x, const Integers& shape) {
    return onnx_.node("Reshape", {x, onnx_.integers(shape)});
  }
  std::string transpose(const std::string& x, const Integers& order) {
    return onnx_.node("Transpose", {x}, {{"perm", order}});
  }
  std::string scaled(const std::string& x, float factor) {
    return onnx_.node("Mul", {x, onnx_.floats({}, {factor})});
  }

  Features bottleneck(const Features& x, int64_t hidden) {
    return add(x,
               activated(spatial(x, hidden), {.channels = x.channels, .kernel = 3, .gain = 0.6F}));
  }

  Features nested_block(const Features& x) {
    const int64_t half = x.channels / 2;
    const Features deep = bottleneck(bottleneck(pointwise(x, half), half), half);
    return pointwise(join({deep, pointwise(x, half)}), x.channels);
  }

  Features cross_stage(const Features& x, int64_t channels, int64_t hidden, Core core) {
    const auto [kept, passed] = halves(pointwise(x, 2 * hidden));
    const Features deep =
        core == Core::NestedBlock ? nested_block(passed) : bottleneck(passed, hidden / 2);
    return pointwise(join({kept, passed, deep}), channels);
  }

  Features pooling_pyramid(const Features& x) {
    onnx_.set_scope("/pyramid");
    std::vector<Features> levels = {pointwise(x, x.channels / 2)};
    for (int level = 0; level < 3; ++level) {
      Features pooled = levels.back();
      pooled.name = onnx_.node("MaxPool", {pooled.name},
                               {{"kernel_shape", Integers(2, 5)}, {"pads", Integers(4, 2)}});
      levels.push_back(pooled);
    }
    return pointwise(join(levels), x.channels);
  }

  Features self_attention(const Features& x) {
    constexpr int64_t kKey = 32;
    constexpr int64_t kValue = 64;
    const int64_t heads = x.channels / kValue;
    const Features all = linear(x, {.channels = heads * (2 * kKey + kValue), .bias = 0});
    const std::vector<std::string> parts = onnx_.split(
        reshape(all.name, {1, heads, 2 * kKey + kValue, x.side * x.side}), 2, {kKey, kKey, kValue});
    const std::string scores = onnx_.node("MatMul", {transpose(parts[0], {0, 1, 3, 2}), parts[1]});
    const std::string weights =
        onnx_.node("Softmax", {scaled(scores, 1 / std::sqrt(float{kKey}))}, {{"axis", -1}});
    const std::string mixed = onnx_.node("MatMul", {parts[2], transpose(weights, {0, 1, 3, 2})});
    const auto as_features = [&](const std::string& name) {
      return Features{reshape(name, {1, x.channels, x.side, x.side}), x.channels, x.side};
    };
    const Features positions = linear(
        as_features(parts[2]), {.channels = x.channels, .kernel = 3, .depthwise = true, .bias = 0});
    return linear(add(as_features(mixed), positions),
                  {.channels = x.channels, .gain = 0.4F, .bias = 0});
  }

  Features attention_block(const Features& x) {
    onnx_.set_scope("/attention");
    auto [kept, y] = halves(pointwise(x, x.channels));
    y = add(y, self_attention(y));
    y = add(
        y, linear(pointwise(y, 2 * y.channels), {.channels = y.channels, .gain = 0.4F, .bias = 0}));
    return pointwise(join({kept, y}), x.channels);
  }

  /// Mixes the three scales, from coarse to fine and back.
  std::vector<Features> neck(const Features& fine, const Features& medium, const Features& coarse) {
    onnx_.set_scope("/neck");
    const Features mixed = cross_stage(join({upsample(coarse), medium}), 128, 64, Core::Bottleneck);
    const Features small = cross_stage(join({upsample(mixed), fine}), 64, 32, Core::Bottleneck);
    const Features middle =
        cross_stage(join({downsample(small, 64), mixed}), 128, 64, Core::Bottleneck);
    return {small, middle,
            cross_stage(join({downsample(middle, 128), coarse}), 256, 128, Core::NestedBlock)};
  }

  std::string predict_distances(const Features& x) {
    const Features y = linear(spatial(spatial(x, 64), 64), {4 * kDistanceBins});
    return reshape(y.name, {1, y.channels, -1});
  }

  std::string predict_classes(Features x) {
    for (int layer = 0; layer < 2; ++layer) {
      x = activated(x, {.channels = x.channels, .kernel = 3, .depthwise = true});
      x = pointwise(x, kClasses);
    }
    return reshape(linear(x, {.channels = kClasses, .bias = -4}).name, {1, kClasses, -1});
  }

  /// Centre and size in pixels, from each anchor's distributions of distances.
  std::string decode_boxes(const std::string& logits, const std::vector<Features>& scales) {
    std::vector<float> centres;  // Every x, then every y.
    std::vector<float> rows;
    std::vector<float> strides;
    for (const Features& scale : scales) {
      for (int64_t y = 0; y < scale.side; ++y) {
        for (int64_t x = 0; x < scale.side; ++x) {
          centres.push_back(static_cast<float>(x) + 0.5F);
          rows.push_back(static_cast<float>(y) + 0.5F);
        }
      }
      strides.resize(rows.size(), static_cast<float>(side_) / static_cast<float>(scale.side));
    }
    centres.insert(centres.end(), rows.begin(), rows.end());
    const int64_t count = std::ssize(strides);
    std::vector<float> bins(kDistanceBins);
    std::iota(bins.begin(), bins.end(), 0.0F);

    const std::string chances = onnx_.node(
        "Softmax", {transpose(reshape(logits, {1, 4, kDistanceBins, count}), {0, 2, 1, 3})},
        {{"axis", 1}});
    const std::string expected =
        onnx_.node("Conv", {chances, onnx_.floats({1, kDistanceBins, 1, 1}, bins)});
    const std::vector<std::string> sides = onnx_.split(reshape(expected, {1, 4, count}), 1, {2, 2});
    const std::string anchors = onnx_.floats({1, 2, count}, centres);
    const std::string low = onnx_.node("Sub", {anchors, sides[0]});
    const std::string high = onnx_.node("Add", {anchors, sides[1]});
    const std::string boxes =
        concat({scaled(onnx_.node("Add", {low, high}), 0.5F), onnx_.node("Sub", {high, low})}, 1);
    return onnx_.node("Mul", {boxes, onnx_.floats({1, count}, strides)});
  }

  void detect(const std::vector<Features>& scales) {
    onnx_.set_scope("/head");
    std::vector<std::string> distances;
    std::vector<std::string> classes;
    int64_t anchors = 0;
    for (const Features& scale : scales) {
      distances.push_back(predict_distances(scale));
      classes.push_back(predict_classes(scale));
      anchors += scale.side * scale.side;
    }
    concat(
        {decode_boxes(concat(distances, 2), scales), onnx_.node("Sigmoid", {concat(classes, 2)})},
        1);
    onnx_.output("output0", {1, 4 + kClasses, anchors});
  }

  int64_t side_;
  std::mt19937 random_{11};
  OnnxWriter onnx_{"yolo11n", "YOLO11n's layers with untrained weights: it detects nothing"};
};

}  // namespace

std::string make_yolo11n(int64_t side) { return Network(side).build(); }

}  // namespace ingot
