#include "input.h"

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <stdexcept>

#include "ingot/vision/half.hpp"
#include "model_facts.h"

namespace ingot::vision {
namespace {

// The largest stride of Ultralytics' models.
constexpr int64_t kSideUnit = 32;

/// The value of `key` in a description such as "nv12,size=1920x1080".
std::string setting(const std::string& description, const std::string& key) {
  const size_t found = description.find("," + key + "=");
  if (found == std::string::npos) return "";
  const size_t first = found + key.size() + 2;
  return description.substr(first, description.find(',', first) - first);
}

/// The least size of `range` that holds `wanted` in whole units, or else its highest.
int size_within(const runtime::Dimension& range, double wanted) {
  const auto units = static_cast<int64_t>(std::ceil(std::round(wanted) / kSideUnit)) * kSideUnit;
  const int64_t steps = (std::max(units, range.low) - range.low + range.step - 1) / range.step;
  return static_cast<int>(std::min(range.low + steps * range.step, range.high));
}

/// Where `inner`'s frame lies in `outer`'s input, if `inner`'s input is `outer`'s frame.
Span through(const Span& inner, const Span& outer) {
  const auto at = [&](int position) {
    return static_cast<int>(std::lround(outer.to_input(static_cast<float>(position))));
  };
  const int start = at(inner.start);
  return {inner.frame_size, outer.input_size, start,
          std::max(at(inner.start + inner.length) - start, 1)};
}

}  // namespace

Input::Input(const runtime::Model& model, Fit fit) : fit_(fit) {
  std::sscanf(metadata(model, "imgsz").c_str(), "[%d, %d]", &usual_height_, &usual_width_);
  if (model.inputs().size() == 1) read_camera(model);
  for (size_t plan = 0; plan < model.plan_count() && !camera_; ++plan) {
    const std::vector<runtime::Port> inputs = model.inputs(plan);
    if (inputs.size() != 1 || inputs[0].shape.size() != 4) continue;
    const std::vector<runtime::Dimension> sizes = model.input_dimensions(0, plan);
    if (sizes[0].low > 1) continue;
    type_ = inputs[0].dtype;
    if (type_ == INGOT_UINT8 && sizes[3].high == 3) {
      plans_.push_back({sizes[1], sizes[2]});
    } else if (is_real(inputs[0], 4) && sizes[1].high == 3) {
      plans_.push_back({sizes[2], sizes[3]});
    }
  }
  if (plans_.empty() && !camera_) {
    throw std::runtime_error("the model takes " + describe(model.inputs()) +
                             "; compile it for one picture, float32[1x3xHxW] or uint8[1xHxWx3]");
  }
}

// `ingot compile --image-input` notes the frames' format first, and the model's own size apart.
void Input::read_camera(const runtime::Model& model) {
  const runtime::Port input = model.inputs()[0];
  const std::string description = metadata(model, "ingot.image." + input.name);
  Camera camera{description.substr(0, description.find(','))};
  if (camera.format == "bgr") order_ = ChannelOrder::Bgr;
  const std::string own_size = metadata(model, "ingot.image_size." + input.name);
  if (std::sscanf(own_size.c_str(), "%dx%d", &usual_width_, &usual_height_) != 2) return;
  std::sscanf(setting(description, "size").c_str(), "%dx%d", &camera.width, &camera.height);
  camera.stride = std::stoll(setting(description, "stride"));
  camera.colors = setting(description, "colors");
  if (input.shape.size() != camera.shape().size() + 1 || model.input_dimensions(0)[0].low > 1)
    return;
  fit_ = fit_named(setting(description, "fit"));
  camera_ = camera;
}

Letterbox Input::place(const Frame& frame) const {
  const Letterbox usual(frame.width, frame.height, usual_width_, usual_height_, fit_);
  std::vector<Letterbox> trials;
  for (const Sizes& plan : plans_) {
    trials.emplace_back(frame.width, frame.height, size_within(plan.width, usual.x.shown()),
                        size_within(plan.height, usual.y.shown()), fit_);
  }
  const auto merit = [](const Letterbox& trial) {
    return std::pair(trial.x.shown() * trial.y.shown(), -trial.x.input_size * trial.y.input_size);
  };
  return *std::max_element(trials.begin(), trials.end(),
                           [&](const auto& a, const auto& b) { return merit(a) < merit(b); });
}

Letterbox Input::bind(runtime::Executor& executor, const Frame& frame) {
  if (camera_) return bind_through_camera(executor, frame);
  const Letterbox letterbox = place(frame);
  const int64_t height = letterbox.y.input_size;
  const int64_t width = letterbox.x.input_size;
  const size_t count = height * width;
  pixels_.resize(3 * count);
  fill_letterbox(frame, letterbox, order_, pixels_.data());
  if (type_ == INGOT_UINT8) {
    executor.bind_input(0, {pixels_.data(), type_, {1, height, width, 3}});
  } else if (type_ == INGOT_FLOAT32) {
    planes_.resize(pixels_.size());
    split_into_planes(pixels_.data(), count, planes_.data(), [](uint8_t v) { return v / 255.F; });
    executor.bind_input(0, {planes_.data(), type_, {1, 3, height, width}});
  } else {
    half_planes_.resize(pixels_.size());
    split_into_planes(pixels_.data(), count, half_planes_.data(),
                      [](uint8_t v) { return to_half(v / 255.F); });
    executor.bind_input(0, {half_planes_.data(), type_, {1, 3, height, width}});
  }
  return letterbox;
}

Letterbox Input::bind_through_camera(runtime::Executor& executor, const Frame& frame) {
  const Camera& camera = camera_.value();
  const Letterbox inner(frame.width, frame.height, camera.width, camera.height, fit_);
  pixels_.resize(size_t{3} * camera.width * camera.height);
  fill_letterbox(frame, inner, ChannelOrder::Rgb, pixels_.data());
  pixels_ = camera.encode(pixels_.data());
  Letterbox letterbox = bind(executor, pixels_.data(), pixels_.size());
  letterbox.x = through(inner.x, letterbox.x);
  letterbox.y = through(inner.y, letterbox.y);
  return letterbox;
}

Letterbox Input::bind(runtime::Executor& executor, const uint8_t* camera_frame,
                      size_t bytes) const {
  if (!camera_) {
    throw std::runtime_error(
        "the model is not for a camera's own frames; compile it with, say, --image-input "
        "nv12,size=1920x1080");
  }
  if (bytes != static_cast<size_t>(camera_->bytes())) {
    throw std::runtime_error("the frame has " + std::to_string(bytes) + " bytes, and the model's " +
                             camera_->format + " frames of " + std::to_string(camera_->width) +
                             "x" + std::to_string(camera_->height) + " have " +
                             std::to_string(camera_->bytes()));
  }
  std::vector<int64_t> shape = camera_->shape();
  shape.insert(shape.begin(), 1);
  executor.bind_input(0, {camera_frame, INGOT_UINT8, shape});
  return {camera_->width, camera_->height, usual_width_, usual_height_, fit_};
}

}  // namespace ingot::vision
