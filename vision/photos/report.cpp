#include "ingot/vision/report.hpp"
#include "ingot/vision/drawing.hpp"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <iomanip>
#include <sstream>
#include <utility>

namespace ingot::vision {

namespace {

/// Each with its milliseconds.
using Stages = std::vector<std::pair<std::string, double>>;

/// Adds the time until its own end to `stages`.
class Timed {
 public:
  Timed(Stages& stages, const char* name) : milliseconds_(stages.emplace_back(name, 0).second) {}
  Timed(const Timed&) = delete;
  Timed& operator=(const Timed&) = delete;
  ~Timed() {
    milliseconds_ = std::chrono::duration<double, std::milli>(Clock::now() - start_).count();
  }

 private:
  using Clock = std::chrono::steady_clock;
  double& milliseconds_;
  Clock::time_point start_ = Clock::now();
};

template <typename Work>
auto timed(Stages& stages, const char* name, const Work& work) {
  const Timed timer(stages, name);
  return work();
}

double median(const std::vector<StageTimes>& runs, double StageTimes::* stage) {
  std::vector<double> times;
  for (const StageTimes& run : runs) times.push_back(run.*stage);
  std::sort(times.begin(), times.end());
  return (times[(times.size() - 1) / 2] + times[times.size() / 2]) / 2;
}

// JSON has no way to say that a value is not a number.
void write_numbers(std::ostream& out, std::initializer_list<float> numbers) {
  const char* separator = "[";
  for (const float number : numbers) {
    out << std::exchange(separator, ", ");
    if (std::isfinite(number)) {
      out << number;
    } else {
      out << "null";
    }
  }
  out << ']';
}

void write_string(std::ostream& out, const std::string& text) {
  constexpr const char* kHex = "0123456789abcdef";
  out << '"';
  for (const unsigned char c : text) {
    if (c < ' ' || c == '"' || c == '\\' || c == 0x7F) {
      out << "\\u00" << kHex[c / 16] << kHex[c % 16];
    } else {
      out << c;
    }
  }
  out << '"';
}

void write_mask(std::ostream& out, const Mask& mask, bool with_runs) {
  out << R"(, "mask": {"area": )" << std::count(mask.pixels.begin(), mask.pixels.end(), 1);
  if (with_runs) {
    out << R"(, "left": )" << mask.left << R"(, "top": )" << mask.top << R"(, "width": )"
        << mask.width << R"(, "height": )" << mask.height << R"(, "runs": [)";
    auto start = mask.pixels.begin();
    for (int run = 0; start != mask.pixels.end(); ++run) {
      const auto end = std::find(start, mask.pixels.end(), 1 - run % 2);
      out << (run == 0 ? "" : ",") << end - start;
      start = end;
    }
    out << ']';
  }
  out << '}';
}

std::string json_report(const Photo& photo, const std::vector<Detection>& detections,
                        const Detector& detector, bool with_mask_runs, const Stages& stages) {
  std::ostringstream out;
  out << std::fixed << R"({"width": )" << photo.width << R"(, "height": )" << photo.height
      << R"(, "detections": [)";
  const char* separator = "";
  for (const auto& [box, score, class_id, mask, keypoints, oriented] : detections) {
    out << std::exchange(separator, ",") << "\n  {\"class\": " << class_id << R"(, "name": )";
    write_string(out, detector.class_name(class_id));
    out << R"(, "score": )" << std::setprecision(4) << score << std::setprecision(1)
        << R"(, "box": )";
    write_numbers(out, {box.left, box.top, box.right, box.bottom});
    out << std::setprecision(3);
    if (oriented) {
      out << R"(, "oriented": )";
      write_numbers(out,
                    {oriented->x, oriented->y, oriented->width, oriented->height, oriented->angle});
    }
    for (const Keypoint& point : keypoints) {
      out << (&point == &keypoints.front() ? R"(, "keypoints": [)" : ", ");
      write_numbers(out, {point.x, point.y, point.score});
      if (&point == &keypoints.back()) out << ']';
    }
    if (detector.has_masks()) write_mask(out, mask, with_mask_runs);
    out << '}';
  }
  out << "],\n \"ms\": {" << std::setprecision(3);
  separator = "";
  for (const auto& [stage, milliseconds] : stages) {
    out << std::exchange(separator, ", ") << '"' << stage << "\": " << milliseconds;
  }
  out << "}}\n";
  return out.str();
}

}  // namespace

std::string report_on_photo(Detector& detector, const PhotoRequest& request) {
  Stages stages = {{"load_model", request.load_milliseconds}};
  const std::optional<Camera>& camera = detector.camera();
  const bool is_frame = camera && !has_photo_extension(request.photo);
  std::string file;
  Photo photo = timed(stages, "read_photo", [&] {
    if (!is_frame) return read_photo(request.photo);
    file = read_bytes(request.photo);
    return Photo{camera->width, camera->height, {}};
  });
  const auto* frame = reinterpret_cast<const uint8_t*>(file.data());

  std::vector<Detection> detections;
  std::vector<StageTimes> runs;
  for (int i = 0; i < std::max(request.runs, 1); ++i) {
    detections = is_frame ? detector.detect_camera_frame(frame, file.size(), request.settings)
                          : detector.detect({photo.pixels.data(), photo.width, photo.height},
                                            request.settings);
    runs.push_back(detector.times());
  }
  stages.emplace_back("letterbox", median(runs, &StageTimes::letterbox));
  stages.emplace_back("inference", median(runs, &StageTimes::inference));
  stages.emplace_back("decode", median(runs, &StageTimes::decode));
  stages.emplace_back("nms", median(runs, &StageTimes::nms));
  if (detector.has_masks()) stages.emplace_back("masks", median(runs, &StageTimes::masks));

  if (!request.output.empty()) {
    if (is_frame) photo.pixels = camera->decode(frame);
    timed(stages, "draw", [&] { draw_detections(photo, detections, detector); });
    timed(stages, "write_photo", [&] { write_photo(photo, request.output); });
  }
  return json_report(photo, detections, detector, request.with_mask_runs, stages);
}

}  // namespace ingot::vision
