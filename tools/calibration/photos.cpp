#include "tools/calibration/photos.h"

#include <algorithm>

#include "frontend/frames/image_input.h"
#include "graph/interpreter/interpreter.h"
#include "photo.h"
#include "support/error.h"
#include "yolo/letterbox.h"

namespace ingot {
namespace {

constexpr const char* kRemedy = "calibrate on .npy or .npz files that hold the inputs themselves";

uint8_t channel_of(const uint8_t* rgb, char name) {
  const size_t position = std::string_view("rgb").find(name);
  return position != std::string_view::npos ? rgb[position] : UINT8_MAX;
}

// With the weights of ITU-R BT.601, as OpenCV and Pillow have them.
uint8_t gray_of(const uint8_t* rgb) {
  return static_cast<uint8_t>((299 * rgb[0] + 587 * rgb[1] + 114 * rgb[2] + 500) / 1000);
}

}  // namespace

bool is_photo(const std::string& path) { return has_photo_extension(path); }

PhotoFitter::PhotoFitter(const Graph& graph, Reporter& reporter) {
  if (graph.body.parameters.size() != 1) {
    refuse("a photo is one input, and the model has {}; {}", graph.input_names.size(), kRemedy);
  }
  const std::string& name = graph.input_names[0];
  const Value& input = graph.body.parameters[0];
  Extents extents = input.extents();
  if (extents.size() > 3) extents[0] = 1;
  const Value item(name, input.dtype(), static_shape(extents));
  conversion_ = {{{item}, {}, {item}}, {name}, {name}};

  auto image = recorded_image_input({graph.metadata.begin(), graph.metadata.end()}, name);
  if (!image) {
    const bool is_colour = extents.size() >= 3 && (extents.back() == 3 || extents.end()[-3] == 3);
    image = ImageInput{is_colour ? "rgb" : "gray"};
    try {
      take_frames(conversion_, {{name, *image}});
    } catch (const UserError&) {
      refuse("photos do not fit the input '{}', which is {}[{}] and so no image of floats; {}",
             name, to_string(input.dtype()), to_string(input.shape()), kRemedy);
    }
    reporter.note(
        fmt::format("The model gets the photos as {}/255. If it wants other values, say so with "
                    "--image-input, or calibrate on .npy files",
                    is_colour ? "RGB" : "gray"));
  }
  format_ = image->frame;
}

Tensor PhotoFitter::read(const std::string& path) const {
  Photo photo;
  try {
    photo = read_photo(path);
  } catch (const std::runtime_error& error) {
    refuse("{}", error.what());
  }
  const Tensor frames(DType::UInt8, conversion_.body.parameters[0].extents());
  const auto height = static_cast<int>(frames.extents().end()[-3]);
  const auto width = static_cast<int>(frames.extents().end()[-2]);
  const int64_t channels = frames.extents().back();
  const int64_t pixels = int64_t{height} * width;
  if (pixels == 0) return interpret(conversion_, {frames}).front();
  std::vector<uint8_t> rgb(3 * pixels);
  yolo::fill_letterbox({photo.pixels.data(), photo.width, photo.height},
                       {photo.width, photo.height, width, height}, yolo::ChannelOrder::Rgb,
                       rgb.data());

  // A model of several frames, as of a video, gets the photo in each.
  const bool is_gray = format_ == "gray";
  uint8_t* to = frames.data<uint8_t>();
  for (int64_t i = 0; i < frames.count() / channels; ++i) {
    const uint8_t* pixel = &rgb[3 * (i % pixels)];
    for (int64_t c = 0; c < channels; ++c) {
      *to++ = is_gray ? gray_of(pixel) : channel_of(pixel, format_[c]);
    }
  }
  return interpret(conversion_, {frames}).front();
}

}  // namespace ingot
