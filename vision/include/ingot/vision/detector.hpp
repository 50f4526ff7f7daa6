// From a frame to the objects in it, with a compiled model as Ultralytics exports it.
//
//   ingot::vision::Detector detector(ingot::runtime::Model("out"));
//   for (const auto& found : detector.detect({pixels, width, height})) ...
#pragma once

#include <ingot/runtime.hpp>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ingot/vision/camera.hpp"
#include "ingot/vision/masks.hpp"
#include "ingot/vision/oriented.hpp"

namespace ingot::vision {

/// The defaults are those of Ultralytics' predictions.
struct Settings {
  /// The score that an object must exceed.
  float confidence = 0.25F;
  /// How much two boxes of one class may overlap. A model that gives final boxes has its own.
  float iou = 0.7F;
  size_t max_detections = 300;
};

enum class Task { Detect, Segment, Pose, Oriented, Classify };

struct Keypoint {
  float x = 0;
  float y = 0;
  /// That it is visible. 1 if the model does not say.
  float score = 1;
};

/// In the frame's pixels. A classifier's are its five best classes, each with the whole frame.
struct Detection {
  Box box;
  float score = 0;
  int class_id = 0;
  /// Empty unless the model segments.
  Mask mask;
  /// Empty unless it finds poses.
  std::vector<Keypoint> keypoints;
  /// From a model of oriented boxes. `box` is then the upright one around it.
  std::optional<OrientedBox> oriented;
};

/// In milliseconds.
struct StageTimes {
  double letterbox = 0;
  double inference = 0;
  double decode = 0;
  double nms = 0;
  double masks = 0;
};

/// For one thread at a time. Detectors made from one Model share its weights.
class Detector {
 public:
  /// Throws std::runtime_error if it does not recognise the model's input and outputs. 0 threads
  /// means as many as this process may use.
  explicit Detector(const runtime::Model& model, int threads = 0);
  Detector(Detector&&) noexcept;
  Detector& operator=(Detector&&) noexcept;
  ~Detector();

  /// Best first. Of several compiled shapes, it takes the one that shows the frame largest. A model
  /// with a camera() gets the frame as that camera would give it.
  std::vector<Detection> detect(const Frame& frame, const Settings& settings = {});
  /// The same for the bytes of one of camera()'s own frames, which the model reads where they lie.
  std::vector<Detection> detect_camera_frame(const uint8_t* frame, size_t bytes,
                                             const Settings& settings = {});

  Task task() const;
  bool has_masks() const { return task() == Task::Segment; }
  /// None unless the model was compiled for frames of a video format, or of their own size.
  const std::optional<Camera>& camera() const;
  /// From the model's metadata, or else such as "class 7".
  std::string class_name(int class_id) const;
  /// Of the latest detection.
  const StageTimes& times() const;

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace ingot::vision
