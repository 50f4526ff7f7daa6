// Finds the objects in a photo. `ingot detect` does the same.

#include <getopt.h>

#include <chrono>
#include <cmath>
#include <cstdlib>
#include <ingot/vision/photo.hpp>
#include <ingot/vision/report.hpp>
#include <iostream>

namespace vision = ingot::vision;

namespace {

constexpr const char* kHelp = R"(Usage: detect DIR PHOTO [OPTION...]
Finds the objects in a JPEG or PNG, and prints them and each stage's time as JSON.
DIR is an Ultralytics model, as `ingot compile` wrote it.

  -o, --output FILE     also write the photo with labelled boxes and masks (.png or .jpg)
  --confidence SCORE    keep what scores above this (0.25)
  --iou OVERLAP         how much two boxes of one class may overlap (0.7)
  --max-detections N    keep at most the best N (300)
  --mask-runs           print each mask's pixels as run lengths
  --threads N           default: the cores that the process may use
  --runs N              detect N times and report the median times; the first run is slower
)";

class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

struct Request : vision::PhotoRequest {
  bool wants_help = false;
  std::string model;
  int threads = 0;
};

template <typename Number>
Number read_number(const std::string& flag, const char* text, int least, int most) {
  char* end = nullptr;
  const double value = std::strtod(text, &end);
  const bool is_whole = std::is_integral_v<Number>;
  if (end == text || *end != '\0' || !(value >= least && value <= most) ||
      (is_whole && value != std::floor(value))) {
    throw UsageError(flag + " takes a " + (is_whole ? "whole " : "") + "number from " +
                     std::to_string(least) + " to " + std::to_string(most) + ", not '" + text +
                     "'");
  }
  return static_cast<Number>(value);
}

Request read_command_line(int argc, char** argv) {
  const option options[] = {{"output", required_argument, nullptr, 'o'},
                            {"confidence", required_argument, nullptr, 'c'},
                            {"iou", required_argument, nullptr, 'i'},
                            {"max-detections", required_argument, nullptr, 'd'},
                            {"mask-runs", no_argument, nullptr, 'm'},
                            {"threads", required_argument, nullptr, 't'},
                            {"runs", required_argument, nullptr, 'r'},
                            {"help", no_argument, nullptr, 'h'},
                            {}};
  constexpr int kMany = 1'000'000;
  Request request;
  vision::Settings& settings = request.settings;
  for (int letter = 0; (letter = getopt_long(argc, argv, "ho:", options, nullptr)) != -1;) {
    switch (letter) {
      case 'o': request.output = optarg; break;
      case 'c': settings.confidence = read_number<float>("--confidence", optarg, 0, 1); break;
      case 'i': settings.iou = read_number<float>("--iou", optarg, 0, 1); break;
      case 'd':
        settings.max_detections = read_number<size_t>("--max-detections", optarg, 1, kMany);
        break;
      case 'm': request.with_mask_runs = true; break;
      case 't': request.threads = read_number<int>("--threads", optarg, 1, 1024); break;
      case 'r': request.runs = read_number<int>("--runs", optarg, 1, kMany); break;
      case 'h': request.wants_help = true; return request;
      default: throw UsageError("the command line is malformed");  // getopt has said how.
    }
  }
  if (argc - optind != 2) throw UsageError("give a compiled model's folder and a photo");
  request.model = argv[optind];
  request.photo = argv[optind + 1];
  if (!request.output.empty() && !vision::has_photo_extension(request.output)) {
    throw UsageError("--output must end in .png or .jpg");
  }
  return request;
}

std::string detect(Request request) {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point start = Clock::now();
  vision::Detector detector(ingot::runtime::Model(request.model), request.threads);
  request.load_milliseconds =
      std::chrono::duration<double, std::milli>(Clock::now() - start).count();
  return vision::report_on_photo(detector, request);
}

}  // namespace

int main(int argc, char** argv) {
  try {
    const Request request = read_command_line(argc, argv);
    std::cout << (request.wants_help ? kHelp : detect(request)) << std::flush;
    if (!std::cout) throw std::runtime_error("cannot write to standard output");
    return 0;
  } catch (const UsageError& error) {
    std::cerr << "detect: " << error.what() << "; see detect --help\n";
    return 2;
  } catch (const std::exception& error) {
    std::cerr << "detect: " << error.what() << '\n';
    return 1;
  }
}
