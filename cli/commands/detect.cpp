#include <algorithm>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "cli/shared_options.h"
#include "cli/terminal.h"
#include "ingot/vision/photo.hpp"
#include "ingot/vision/report.hpp"
#include "support/error.h"
#include "support/files.h"

namespace ingot::cli {
namespace {

namespace fs = std::filesystem;

float read_share(const Arguments& arguments, const std::string& name, float usual) {
  const std::optional<std::string> text = arguments.text(name);
  if (!text) return usual;
  char* end = nullptr;
  const float share = std::strtof(text->c_str(), &end);
  if (text->empty() || *end != '\0' || !(share >= 0 && share <= 1))
    throw UsageError(fmt::format("--{} takes a number from 0 to 1, not '{}'", name, *text));
  return share;
}

vision::PhotoRequest read_request(const Arguments& arguments) {
  constexpr int64_t kMany = 1'000'000;
  vision::PhotoRequest request{arguments.operands[1], arguments.text("output").value_or("")};
  vision::Settings& settings = request.settings;
  settings.confidence = read_share(arguments, "confidence", settings.confidence);
  settings.iou = read_share(arguments, "iou", settings.iou);
  settings.max_detections =
      arguments.integer("max-detections", 1, kMany).value_or(settings.max_detections);
  request.with_mask_runs = arguments.has("mask-runs");
  request.runs = static_cast<int>(arguments.integer("runs", 1, kMany).value_or(1));
  if (!request.output.empty() && !is_directory(request.photo) &&
      !vision::has_photo_extension(request.output)) {
    throw UsageError("--output must end in .png or .jpg");
  }
  return request;
}

Json report_on_folder(vision::Detector& detector, const vision::PhotoRequest& request) {
  std::vector<fs::path> photos;
  for (const fs::directory_entry& entry : fs::directory_iterator(request.photo)) {
    if (vision::has_photo_extension(entry.path())) photos.push_back(entry.path());
  }
  if (photos.empty()) refuse("{} holds no .jpg or .png file", request.photo);
  std::ranges::sort(photos);
  if (!request.output.empty() && !fs::create_directories(request.output) &&
      fs::equivalent(request.output, request.photo)) {
    refuse("the labelled photos would replace the originals; give --output another folder");
  }
  Json reports = Json::object();
  for (const fs::path& photo : photos) {
    vision::PhotoRequest one = request;
    one.photo = photo;
    if (!one.output.empty()) one.output = request.output / photo.filename();
    reports[photo.filename().string()] = Json::parse(vision::report_on_photo(detector, one));
  }
  return reports;
}

ExitStatus run(const Arguments& arguments) {
  vision::PhotoRequest request = read_request(arguments);
  const int threads = read_threads(arguments);
  try {
    const Stopwatch loading;
    vision::Detector detector(runtime::Model(arguments.operands[0]), threads);
    request.load_milliseconds = 1e3 * loading.seconds();
    print_json(is_directory(request.photo)
                   ? report_on_folder(detector, request)
                   : Json::parse(vision::report_on_photo(detector, request)));
  } catch (const std::runtime_error& error) {
    refuse("{}", error.what());
  }
  return ExitStatus::Success;
}

}  // namespace

Command detect_command() {
  return {
      "detect",
      "find the objects in photos with a compiled YOLO or RT-DETR",
      {"DIR", "PHOTO"},
      "Prints the objects and each stage's time as JSON. PHOTO is a JPEG or a PNG, a folder of\n"
      "them, or a file with one frame of the camera that the model was compiled for.",
      {{"output,o", "PATH", "also write the labelled photo (.png or .jpg), or a folder of them"},
       {"confidence", "SCORE", "keep what scores above this (default: 0.25)"},
       {"iou", "OVERLAP", "how much two boxes of one class may overlap (default: 0.7)"},
       {"max-detections", "N", "keep at most the best N (default: 300)"},
       {"mask-runs", "", "print each mask's pixels as run lengths"},
       {"threads", "N", "the threads to run on (default: all that this process may use)"},
       {"runs", "N", "detect N times and report the median times"}},
      {"ingot detect out photo.jpg -o labelled.jpg", "ingot detect out photos -o labelled"},
      run};
}

}  // namespace ingot::cli
