#include "frontend/frames/image_input.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <set>

#include "support/error.h"
#include "support/spelling.h"

namespace ingot {
namespace {

constexpr std::string_view kMetadataPrefix = "ingot.image.";
constexpr const char* kExample = "bgr,model=rgb,scale=1/255,mean=0.485:0.456:0.406,std=0.225";

int64_t channels_of(const std::string& format) { return format == "gray" ? 1 : std::ssize(format); }

/// A decimal number or a fraction.
double read_number(const std::string& text) {
  const std::vector<std::string> parts = split_text(text, '/');
  std::vector<double> numbers;
  for (const std::string& part : parts) {
    const char* end = part.data() + part.size();
    const auto read = std::from_chars(part.data(), end, numbers.emplace_back());
    if (read.ec != std::errc() || read.ptr != end || parts.size() > 2) {
      refuse("'{}' is not a number; describe an image as in {}", text, kExample);
    }
  }
  return numbers.size() == 1 ? numbers[0] : numbers[0] / numbers[1];
}

std::vector<double> read_numbers(const std::string& text) {
  std::vector<double> numbers;
  for (const std::string& part : split_text(text, ':')) numbers.push_back(read_number(part));
  return numbers;
}

void require_choice(const std::string& what, const std::string& word,
                    const std::vector<std::string>& choices) {
  if (std::find(choices.begin(), choices.end(), word) != choices.end()) return;
  refuse("an image's {} cannot be '{}'; write one of {}", what, word, fmt::join(choices, ", "));
}

void check(const ImageInput& image) {
  require_choice("format", image.frame, {"rgb", "bgr", "rgba", "bgra", "gray"});
  if (!image.model.empty()) require_choice("model=", image.model, {"rgb", "bgr", "gray"});
  if (!image.layout.empty()) require_choice("layout=", image.layout, {"nchw", "nhwc"});
  const auto is_finite = [](double x) { return std::isfinite(static_cast<float>(x)); };
  const auto is_factor = [&](double x) { return is_finite(x) && is_finite(1 / x); };
  if (!is_factor(image.scale) || !std::all_of(image.std.begin(), image.std.end(), is_factor) ||
      !std::all_of(image.mean.begin(), image.mean.end(), is_finite)) {
    refuse("an image's scale, mean and std must be finite, and its scale and std not zero");
  }
}

std::string describe(const ImageInput& image) {
  return fmt::format("{},model={},scale={},mean={},std={},layout={}", image.frame, image.model,
                     image.scale, fmt::join(image.mean, ":"), fmt::join(image.std, ":"),
                     image.layout);
}

/// The layout in which `input` is an image, if it is one.
std::optional<std::string> layout_of(const Value& input, const std::string& wanted) {
  if (!is_float(input.dtype()) || input.rank() < 3) return std::nullopt;
  const auto is_channels = [&](int from_end) {
    const int64_t extent = input.extents().end()[-from_end];
    return extent == 1 || extent == 3;
  };
  // One row of colour pixels is likelier than a gray image that is three pixels wide.
  const bool looks_last = input.extents().back() == 3 && input.extents().end()[-3] != 3;
  if (wanted != "nhwc" && is_channels(3) && (wanted == "nchw" || !looks_last)) return "nchw";
  if (wanted != "nchw" && is_channels(1)) return "nhwc";
  return std::nullopt;
}

std::string inputs_text(const Graph& graph) {
  std::vector<std::string> texts;
  for (size_t i = 0; const Value& input : graph.body.parameters) {
    texts.push_back(fmt::format("'{}' {}[{}]", graph.input_names[i++], to_string(input.dtype()),
                                to_string(input.extents())));
  }
  return texts.empty() ? "none" : fmt::format("{}", fmt::join(texts, ", "));
}

size_t find_input(const Graph& graph, const std::string& name, const ImageInput& image) {
  std::vector<size_t> found;
  for (size_t i = 0; i < graph.input_names.size(); ++i) {
    const bool is_meant = name.empty() || graph.input_names[i] == name;
    if (is_meant && layout_of(graph.body.parameters[i], image.layout)) found.push_back(i);
  }
  if (found.size() == 1) return found[0];
  if (found.size() > 1) {
    refuse("the model has several images among {}; name one, as in --image-input NAME={}",
           inputs_text(graph), image.frame);
  }
  refuse(
      "the model has no input{} that is an image: of floats, with 1 or 3 channels before or after "
      "its height and width. Its inputs are {}",
      name.empty() ? "" : " '" + name + "'", inputs_text(graph));
}

/// `image` with nothing left to a default.
ImageInput completed(ImageInput image, const Value& input, const std::string& name) {
  image.layout = layout_of(input, image.layout).value_or("");
  const int64_t channels = input.extents().end()[image.layout == "nchw" ? -3 : -1];
  if (image.model.empty()) image.model = channels == 1 ? "gray" : "rgb";
  if (channels_of(image.model) != channels) {
    refuse("input '{}' is {}, so model={} does not describe it", name,
           channels == 1 ? "gray" : "in colour", image.model);
  }
  if (channels == 1 && image.frame != "gray") {
    refuse("input '{}' has one channel; give it gray frames, not {}", name, image.frame);
  }
  for (auto [numbers, neutral] : {std::pair(&image.mean, 0.0), std::pair(&image.std, 1.0)}) {
    if (numbers->size() <= 1)
      numbers->resize(channels, numbers->empty() ? neutral : numbers->at(0));
    if (std::ssize(*numbers) != channels) {
      refuse("the mean and std of input '{}' take one number, or one for each of its channels",
             name);
    }
  }
  return image;
}

/// `numbers[channel]`. Equal numbers become a literal, which costs a kernel no load.
Expr per_channel(const std::string& name, const std::vector<double>& numbers, const Expr& channel) {
  if (std::equal(numbers.begin() + 1, numbers.end(), numbers.begin())) {
    return literal(DType::Float32, numbers[0]);
  }
  return Value(name, Tensor::of_floats(DType::Float32, {std::ssize(numbers)}, numbers))({channel});
}

/// Puts frames in the place of `input`, and returns the node that now computes it.
Node convert_frames(Value& input, const ImageInput& image, const std::string& name) {
  const std::vector<Axis> axes = make_axes("i", input.shape());
  Indices index = indices_of(axes);
  Shape shape = input.shape();
  if (image.layout == "nchw") {
    std::rotate(index.end() - 3, index.end() - 2, index.end());
    std::rotate(shape.end() - 3, shape.end() - 2, shape.end());
  }
  const Expr channel = index.back();
  shape.back() = channels_of(image.frame);
  if (image.frame == "gray") {
    index.back() = 0;
  } else if (!image.frame.starts_with(image.model)) {
    index.back() = 2 - channel;
  }

  std::vector<double> factors;
  std::vector<double> offsets;
  for (size_t c = 0; c < image.std.size(); ++c) {
    factors.push_back(image.scale / image.std[c]);
    offsets.push_back(-image.mean[c] / image.std[c]);
  }
  const Value frames(name + " (frames)", DType::UInt8, shape);
  Expr element =
      cast(DType::Float32, frames(index)) * per_channel(name + " (scale)", factors, channel);
  if (std::any_of(offsets.begin(), offsets.end(), [](double offset) { return offset != 0; })) {
    element = element + per_channel(name + " (offset)", offsets, channel);
  }
  const Value converted = std::exchange(input, frames);
  return {Compute{axes, cast(converted.dtype(), element)}, {converted}, {name + " (image input)"}};
}

}  // namespace

ImageInput parse_image_input(const std::string& text) {
  const std::vector<std::string> parts = split_text(text, ',');
  ImageInput image{.frame = parts[0]};
  std::set<std::string> seen;
  for (auto part = parts.begin() + 1; part != parts.end(); ++part) {
    const std::vector<std::string> sides = split_text(*part, '=');
    if (sides.size() != 2)
      refuse("'{}' is not KEY=VALUE; describe an image as in {}", *part, kExample);
    const std::string& key = sides[0];
    require_choice("setting", key, {"model", "scale", "mean", "std", "layout"});
    if (!seen.insert(key).second) refuse("an image's {} is given twice", key);
    if (key == "model") image.model = sides[1];
    if (key == "scale") image.scale = read_number(sides[1]);
    if (key == "mean") image.mean = read_numbers(sides[1]);
    if (key == "std") image.std = read_numbers(sides[1]);
    if (key == "layout") image.layout = sides[1];
  }
  check(image);
  return image;
}

void take_frames(Graph& graph, const std::map<std::string, ImageInput>& images) {
  // Programs trust these keys, so a model's own cannot stay.
  std::erase_if(graph.metadata,
                [](const auto& entry) { return entry.first.starts_with(kMetadataPrefix); });
  std::map<size_t, ImageInput> by_position;
  for (const auto& [name, image] : images) {
    check(image);
    const size_t position = find_input(graph, name, image);
    if (!by_position.emplace(position, image).second) {
      refuse("input '{}' is described as an image twice", graph.input_names[position]);
    }
  }
  for (const auto& [position, given] : by_position) {
    const std::string& name = graph.input_names[position];
    Value& input = graph.body.parameters[position];
    const ImageInput image = completed(given, input, name);
    graph.body.nodes.insert(graph.body.nodes.begin(), convert_frames(input, image, name));
    graph.metadata[std::string(kMetadataPrefix) + name] = describe(image);
  }
}

std::optional<ImageInput> recorded_image_input(
    const std::vector<std::pair<std::string, std::string>>& metadata, const std::string& name) {
  for (const auto& [key, value] : metadata) {
    if (key == std::string(kMetadataPrefix) + name) return parse_image_input(value);
  }
  return std::nullopt;
}

Shape shape_in_model(const ImageInput& image, Shape frames) {
  if (frames.size() < 3) refuse("frames of the shape {} hold no image", to_string(frames));
  frames.back() = channels_of(image.model);
  if (image.layout == "nchw") std::rotate(frames.end() - 3, frames.end() - 1, frames.end());
  return frames;
}

}  // namespace ingot
