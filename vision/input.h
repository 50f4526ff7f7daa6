#pragma once

#include <ingot/runtime.hpp>
#include <optional>
#include <vector>

#include "ingot/vision/camera.hpp"

namespace ingot::vision {

/// Makes frames into a model's input. Each bind() says where the frame lies in that input.
class Input {
 public:
  /// Throws std::runtime_error unless the model takes one picture.
  Input(const runtime::Model& model, Fit fit);

  const std::optional<Camera>& camera() const { return camera_; }
  Letterbox bind(runtime::Executor& executor, const Frame& frame);
  Letterbox bind(runtime::Executor& executor, const uint8_t* camera_frame, size_t bytes) const;

 private:
  /// The heights and widths that one plan takes.
  struct Sizes {
    runtime::Dimension height;
    runtime::Dimension width;
  };

  void read_camera(const runtime::Model& model);
  Letterbox place(const Frame& frame) const;
  Letterbox bind_through_camera(runtime::Executor& executor, const Frame& frame);

  Fit fit_;
  std::vector<Sizes> plans_;
  /// What the model was exported for, which decides the size within a range.
  int usual_height_ = 640;
  int usual_width_ = 640;
  IngotDType type_ = INGOT_FLOAT32;
  ChannelOrder order_ = ChannelOrder::Rgb;
  std::optional<Camera> camera_;

  /// The bytes of the input, and its planes for a model that takes float32 or float16.
  std::vector<uint8_t> pixels_;
  std::vector<float> planes_;
  std::vector<uint16_t> half_planes_;
};

}  // namespace ingot::vision
