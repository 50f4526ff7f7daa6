#include "ingot/vision/detector.hpp"

#include <algorithm>
#include <chrono>
#include <utility>

#include "head.h"
#include "ingot/vision/class_names.hpp"
#include "ingot/vision/half.hpp"
#include "input.h"
#include "model_facts.h"

namespace ingot::vision {
namespace {

constexpr size_t kBestClasses = 5;

class Laps {
 public:
  /// The milliseconds since the last call.
  double next() {
    const Clock::time_point start = std::exchange(last_, Clock::now());
    return std::chrono::duration<double, std::milli>(last_ - start).count();
  }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point last_ = Clock::now();
};

const float* as_floats(const runtime::TensorView& tensor, std::vector<float>& widened) {
  if (tensor.dtype() == INGOT_FLOAT32) return tensor.data<float>();
  const auto* halves = static_cast<const uint16_t*>(tensor.raw_data());
  widened.resize(tensor.size());
  std::transform(halves, halves + widened.size(), widened.begin(), from_half);
  return widened.data();
}

/// The first output of one run.
class Objects {
 public:
  Objects(const Head& head, const runtime::TensorView& output, std::vector<float>& widened)
      : head_(head),
        values_(as_floats(output, widened)),
        rows_(output.shape()[1]),
        columns_(output.shape().back()) {}

  std::vector<Candidate> candidates(const Letterbox& letterbox, float threshold) const {
    switch (head_.form) {
      case Head::Form::Raw:
        return decode_raw(values_, rows_ - 4 - head_.extras, columns_, threshold);
      case Head::Form::Final: return decode_final(values_, rows_, columns_, threshold);
      case Head::Form::Scores: return best_classes();
      default:
        return decode_queries(values_, rows_, columns_, head_.form != Head::Form::Queries,
                              letterbox, threshold);
    }
  }

  /// Those of one object lie stride() apart.
  const float* extras(const Candidate& object) const {
    return values_ + (is_raw() ? (rows_ - head_.extras) * columns_ + object.position
                               : (object.position + 1) * columns_ - head_.extras);
  }
  size_t stride() const { return is_raw() ? columns_ : 1; }

  /// Final rows have its centre and size where others have their corners.
  OrientedBox oriented_box(const Candidate& object) const {
    const float* box = values_ + object.position * (is_raw() ? 1 : columns_);
    return {box[0], box[stride()], box[2 * stride()], box[3 * stride()], *extras(object)};
  }

  std::vector<Keypoint> keypoints(const Candidate& object, const Letterbox& letterbox) const {
    std::vector<Keypoint> points;
    for (int64_t i = 0; i < head_.extras; i += head_.values_per_keypoint) {
      const float* point = extras(object) + i * stride();
      points.push_back({to_frame(point[0], letterbox.x), to_frame(point[stride()], letterbox.y),
                        head_.values_per_keypoint == 3 ? point[2 * stride()] : 1});
    }
    return points;
  }

  std::vector<Candidate> suppressed(std::vector<Candidate> all, const Settings& settings) const {
    if (is_raw() && head_.task == Task::Oriented) {
      std::vector<OrientedBox> boxes;
      for (const Candidate& object : all) boxes.push_back(oriented_box(object));
      std::vector<Candidate> kept;
      for (const size_t i : suppress_oriented(all, boxes, settings.iou, settings.max_detections))
        kept.push_back(all[i]);
      return kept;
    }
    if (is_raw()) return suppress(all, settings.iou, settings.max_detections);
    all.resize(std::min(all.size(), settings.max_detections));
    return all;
  }

 private:
  bool is_raw() const { return head_.form == Head::Form::Raw; }

  std::vector<Candidate> best_classes() const {
    // It is cut to the frame later.
    constexpr Box kEverything = {-1e6F, -1e6F, 1e6F, 1e6F};
    std::vector<Candidate> all;
    for (size_t i = 0; i < columns_; ++i) {
      if (!std::isnan(values_[i])) all.push_back({kEverything, values_[i], static_cast<int>(i), i});
    }
    std::stable_sort(all.begin(), all.end(),
                     [](const Candidate& a, const Candidate& b) { return a.score > b.score; });
    all.resize(std::min(all.size(), kBestClasses));
    return all;
  }

  const Head& head_;
  const float* values_;
  size_t rows_;
  size_t columns_;
};

OrientedBox in_frame(const OrientedBox& box, const Letterbox& letterbox) {
  const auto& [x, y] = letterbox;
  return {x.to_frame(box.x), y.to_frame(box.y), x.to_frame(box.width) - x.to_frame(0),
          y.to_frame(box.height) - y.to_frame(0), box.angle};
}

}  // namespace

struct Detector::Parts {
  Parts(const runtime::Model& model, int threads)
      : names(parse_class_names(metadata(model, "names"))),
        head(model, static_cast<int64_t>(names.size())),
        input(model, head.fit()),
        executor(model, threads) {}

  std::vector<Detection> run(const Letterbox& letterbox, const Settings& settings, Laps laps) {
    times.letterbox = laps.next();
    executor.run();
    times.inference = laps.next();

    const Objects objects(head, executor.output(0), widened_objects);
    std::vector<Candidate> candidates = objects.candidates(letterbox, settings.confidence);
    times.decode = laps.next();

    candidates = objects.suppressed(std::move(candidates), settings);
    std::vector<Detection> detections(candidates.size());
    for (size_t i = 0; i < detections.size(); ++i) {
      const Candidate& kept = candidates[i];
      Detection& found = detections[i];
      found.box = to_frame(kept.box, letterbox);
      found.score = kept.score;
      found.class_id = kept.class_id;
      if (head.task == Task::Pose) found.keypoints = objects.keypoints(kept, letterbox);
      if (head.task == Task::Oriented)
        found.box =
            found.oriented.emplace(in_frame(objects.oriented_box(kept), letterbox)).bounds();
    }
    times.nms = laps.next();

    if (head.task != Task::Segment) return detections;
    const runtime::TensorView second = executor.output(1);
    const Prototypes prototypes{as_floats(second, widened_prototypes),
                                static_cast<int>(head.extras), static_cast<int>(second.shape()[3]),
                                static_cast<int>(second.shape()[2])};
    for (size_t i = 0; i < detections.size(); ++i) {
      detections[i].mask = make_mask(prototypes, objects.extras(candidates[i]), objects.stride(),
                                     detections[i].box, letterbox);
    }
    times.masks = laps.next();
    return detections;
  }

  std::map<int, std::string> names;
  Head head;
  Input input;
  runtime::Executor executor;
  /// The outputs of a float16 model.
  std::vector<float> widened_objects;
  std::vector<float> widened_prototypes;
  StageTimes times;
};

Detector::Detector(const runtime::Model& model, int threads)
    : parts_(std::make_unique<Parts>(model, threads)) {}
Detector::Detector(Detector&&) noexcept = default;
Detector& Detector::operator=(Detector&&) noexcept = default;
Detector::~Detector() = default;

std::vector<Detection> Detector::detect(const Frame& frame, const Settings& settings) {
  const Laps laps;
  return parts_->run(parts_->input.bind(parts_->executor, frame), settings, laps);
}

std::vector<Detection> Detector::detect_camera_frame(const uint8_t* frame, size_t bytes,
                                                     const Settings& settings) {
  const Laps laps;
  return parts_->run(parts_->input.bind(parts_->executor, frame, bytes), settings, laps);
}

Task Detector::task() const { return parts_->head.task; }
const std::optional<Camera>& Detector::camera() const { return parts_->input.camera(); }
const StageTimes& Detector::times() const { return parts_->times; }

std::string Detector::class_name(int class_id) const {
  const auto name = parts_->names.find(class_id);
  return name != parts_->names.end() ? name->second : "class " + std::to_string(class_id);
}

}  // namespace ingot::vision
