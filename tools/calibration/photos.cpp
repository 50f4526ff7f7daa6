#include "tools/calibration/photos.h"

#include <algorithm>

#include "frontend/frames/image_input.h"
#include "graph/interpreter/interpreter.h"
#include "ingot/vision/photo.hpp"
#include "support/error.h"

namespace ingot {
namespace {

constexpr const char* kRemedy = "calibrate on .npy or .npz files that hold the inputs themselves";

}  // namespace

bool is_photo(const std::string& path) { return vision::has_photo_extension(path); }

PhotoFitter::PhotoFitter(const Graph& graph, Reporter& reporter) {
  if (graph.body.parameters.size() != 1) {
    refuse("a photo is one input, and the model has {}; {}", graph.input_names.size(), kRemedy);
  }
  const std::string& name = graph.input_names[0];
  const Value& input = graph.body.parameters[0];
  Extents extents = input.extents();
  auto image = recorded_image_input({graph.metadata.begin(), graph.metadata.end()}, name);
  if (extents.size() > (image ? camera_of(*image).shape().size() : 3)) extents[0] = 1;
  const Value item(name, input.dtype(), static_shape(extents));
  conversion_ = {{{item}, {}, {item}}, {name}, {name}};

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
  image_ = *image;
}

Tensor PhotoFitter::read(const std::string& path) const {
  vision::Photo photo;
  try {
    photo = vision::read_photo(path);
  } catch (const std::runtime_error& error) {
    refuse("{}", error.what());
  }
  const Tensor frames(DType::UInt8, conversion_.body.parameters[0].extents());
  if (frames.count() == 0) return interpret(conversion_, {frames}).front();
  const vision::Camera camera = camera_of(image_, frames.extents());
  std::vector<uint8_t> rgb(size_t{3} * camera.width * camera.height);
  vision::fill_letterbox(
      {photo.pixels.data(), photo.width, photo.height},
      {photo.width, photo.height, camera.width, camera.height, vision::fit_named(image_.fit)},
      vision::ChannelOrder::Rgb, rgb.data());
  const std::vector<uint8_t> frame = camera.encode(rgb.data());
  // A model of several frames, as of a video, gets the photo in each.
  for (int64_t first = 0; first < frames.count(); first += camera.bytes())
    std::ranges::copy(frame, frames.data<uint8_t>() + first);
  return interpret(conversion_, {frames}).front();
}

}  // namespace ingot
