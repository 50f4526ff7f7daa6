#include "frontend/frames/image_input.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdio>
#include <utility>

#include "frontend/frames/resampling.h"
#include "support/error.h"

namespace ingot {
namespace {

constexpr std::string_view kMetadataPrefix = "ingot.image.";
// The model's own width and height, where frames are resampled.
constexpr std::string_view kSizePrefix = "ingot.image_size.";

int64_t channels_of(const std::string& format) { return format == "gray" ? 1 : std::ssize(format); }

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

/// Of the model's own input.
std::pair<Dim, Dim> height_and_width(const Value& input, const ImageInput& image) {
  const auto height = input.shape().end() - (image.layout == "nchw" ? 2 : 3);
  return {height[0], height[1]};
}

void complete_frame_size(ImageInput& image, const Value& input, const std::string& name) {
  const auto [height, width] = height_and_width(input, image);
  if (!height.is_static() || !width.is_static() || height.bound * width.bound == 0) {
    refuse(
        "input '{}' needs one height and width to take frames with a size, a stride or a video "
        "format",
        name);
  }
  if (image.width == 0) std::tie(image.height, image.width) = std::pair(height.bound, width.bound);
  const vision::Camera camera = camera_of(image);
  if (camera.is_yuv() &&
      (image.width % 2 != 0 || (image.frame != "yuyv" && image.height % 2 != 0) ||
       (image.frame == "i420" && image.stride % 2 != 0))) {
    refuse("{} frames of {}x{} cannot be: pairs of pixels share their colour, so sizes are even",
           image.frame, image.width, image.height);
  }
  if (image.stride != 0 && image.stride < camera.row_bytes()) {
    refuse("a stride of {} is less than the {} bytes of a row of {} pixels", image.stride,
           camera.row_bytes(), image.width);
  }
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
  if (channels == 1 && image.frame != "gray" && !camera_of(image).is_yuv()) {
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
  if (is_resampled(image)) complete_frame_size(image, input, name);
  return image;
}

/// `numbers[channel]`. Equal numbers become a literal, which costs a kernel no load.
Expr per_channel(const std::string& name, const std::vector<double>& numbers, const Expr& channel) {
  if (std::equal(numbers.begin() + 1, numbers.end(), numbers.begin())) {
    return literal(DType::Float32, numbers[0]);
  }
  return Value(name, Tensor::of_floats(DType::Float32, {std::ssize(numbers)}, numbers))({channel});
}

/// Frames, and the byte of theirs that one element of the model's input comes from.
struct Source {
  Value frames;
  Expr byte;
  std::vector<Node> nodes;
};

// In both, `shape` and `index` are the model's with the channels last.

Source read_directly(Shape shape, Indices index, const ImageInput& image, const std::string& name) {
  shape.back() = channels_of(image.frame);
  if (image.frame == "gray") {
    index.back() = 0;
  } else if (!image.frame.starts_with(image.model)) {
    index.back() = 2 - index.back();
  }
  const Value frames(name + " (frames)", DType::UInt8, shape);
  return {frames, frames(index), {}};
}

Source read_resampled(Shape shape, Indices index, const ImageInput& image,
                      const std::string& name) {
  const vision::Camera camera = camera_of(image);
  const vision::Letterbox letterbox(
      camera.width, camera.height, static_cast<int>(shape.end()[-2].bound),
      static_cast<int>(shape.end()[-3].bound), vision::fit_named(image.fit));
  shape.resize(shape.size() - 3);
  for (const int64_t extent : camera.shape()) shape.emplace_back(extent);
  const Value frames(name + " (frames)", DType::UInt8, shape);
  std::vector<Node> nodes =
      resample_frames(frames, camera, letterbox, image.model == "gray", name + " (image input)");

  std::rotate(index.end() - 3, index.end() - 1, index.end());
  if (image.model == "bgr") index.end()[-3] = 2 - index.end()[-3];
  Expr is_shown = boolean(true);
  for (const auto& [position, span] :
       {std::pair(&index.end()[-2], letterbox.y), std::pair(&index.back(), letterbox.x)}) {
    *position = *position - span.first_shown();
    is_shown = is_shown & le(0, *position) & lt(*position, span.shown());
  }
  const Expr fill = integer_literal(DType::UInt8, image.fill);
  return {frames, guard(is_shown, nodes.back().output()(index), fill), nodes};
}

/// Puts frames in the place of `input`, and returns the nodes that now compute it.
std::vector<Node> convert_frames(Value& input, const ImageInput& image, const std::string& name) {
  const std::vector<Axis> axes = make_axes("i", input.shape());
  Indices index = indices_of(axes);
  Shape shape = input.shape();
  if (image.layout == "nchw") {
    std::rotate(index.end() - 3, index.end() - 2, index.end());
    std::rotate(shape.end() - 3, shape.end() - 2, shape.end());
  }
  const Expr channel = index.back();
  auto [frames, byte, nodes] =
      (is_resampled(image) ? read_resampled : read_directly)(shape, index, image, name);

  std::vector<double> factors;
  std::vector<double> offsets;
  for (size_t c = 0; c < image.std.size(); ++c) {
    factors.push_back(image.scale / image.std[c]);
    offsets.push_back(-image.mean[c] / image.std[c]);
  }
  Expr element = cast(DType::Float32, byte) * per_channel(name + " (scale)", factors, channel);
  if (std::any_of(offsets.begin(), offsets.end(), [](double offset) { return offset != 0; })) {
    element = element + per_channel(name + " (offset)", offsets, channel);
  }
  const Value converted = std::exchange(input, frames);
  nodes.push_back(
      {Compute{axes, cast(converted.dtype(), element)}, {converted}, {name + " (image input)"}});
  return nodes;
}

std::string recorded(const Metadata& metadata, std::string_view prefix, const std::string& name) {
  const auto found =
      std::ranges::find(metadata, std::string(prefix) + name, &Metadata::value_type::first);
  return found != metadata.end() ? found->second : "";
}

}  // namespace

void take_frames(Graph& graph, const std::map<std::string, ImageInput>& images) {
  // Programs trust these keys, so a model's own cannot stay.
  std::erase_if(graph.metadata, [](const auto& entry) {
    return entry.first.starts_with(kMetadataPrefix) || entry.first.starts_with(kSizePrefix);
  });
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
    if (const auto [height, width] = height_and_width(input, image); is_resampled(image))
      graph.metadata[std::string(kSizePrefix) + name] =
          fmt::format("{}x{}", width.bound, height.bound);
    const std::vector<Node> nodes = convert_frames(input, image, name);
    graph.body.nodes.insert(graph.body.nodes.begin(), nodes.begin(), nodes.end());
    graph.metadata[std::string(kMetadataPrefix) + name] = describe(image);
  }
}

std::optional<ImageInput> recorded_image_input(const Metadata& metadata, const std::string& name) {
  const std::string text = recorded(metadata, kMetadataPrefix, name);
  return text.empty() ? std::nullopt : std::optional(parse_image_input(text));
}

Shape shape_in_model(const Metadata& metadata, const std::string& name, Shape given) {
  const std::optional<ImageInput> image = recorded_image_input(metadata, name);
  if (!image) return given;
  const size_t frame_rank = camera_of(*image).shape().size();
  if (given.size() < frame_rank) refuse("frames of the shape {} hold no image", to_string(given));
  int width = 0;
  int height = 0;
  if (std::sscanf(recorded(metadata, kSizePrefix, name).c_str(), "%dx%d", &width, &height) == 2) {
    given.resize(given.size() - frame_rank);
    given.insert(given.end(), {height, width, 0});
  }
  given.back() = channels_of(image->model);
  if (image->layout == "nchw") std::rotate(given.end() - 3, given.end() - 1, given.end());
  return given;
}

vision::Camera camera_of(const ImageInput& image, const Extents& shape) {
  const bool shows_size = !is_resampled(image) && shape.size() >= 3;
  return {image.frame, static_cast<int>(shows_size ? shape.end()[-2] : image.width),
          static_cast<int>(shows_size ? shape.end()[-3] : image.height), image.stride,
          image.colors};
}

}  // namespace ingot
