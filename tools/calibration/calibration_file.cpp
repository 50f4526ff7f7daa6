#include "tools/calibration/calibration_file.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <nlohmann/json.hpp>

#include "support/error.h"
#include "support/files.h"

namespace ingot {
namespace {

// With float for its numbers, so that each is written with the few digits that a float needs.
using Json =
    nlohmann::basic_json<std::map, std::vector, std::string, bool, int64_t, uint64_t, float>;

constexpr int kVersion = 1;
constexpr auto kModes = std::to_array<std::string_view>({"float", "int8", "int8 by rows"});

// One line for each entry, which keeps the file easy to search, edit and compare.
std::string section_text(const std::string& name, const Json& entries) {
  std::vector<std::string> lines;
  for (const auto& [key, entry] : entries.items()) {
    lines.push_back(fmt::format("\n    {}: {}", Json(key).dump(), entry.dump()));
  }
  return fmt::format("  \"{}\": {{{}\n  }}", name, fmt::join(lines, ","));
}

TensorRange read_range(const std::string& name, const Json& entry) {
  TensorRange range{entry.at("scale"), entry.at("zero_point"),
                    entry.value("factors", std::vector<float>()),
                    entry.value("means", std::vector<float>())};
  const auto is_factor = [](float number) { return std::isnormal(number) && number > 0; };
  if (!is_factor(range.scale) || !std::ranges::all_of(range.factors, is_factor) ||
      range.zero_point < 0 || range.zero_point > UINT8_MAX) {
    refuse("'{}' needs a positive scale and factors, and a zero point from 0 to 255", name);
  }
  return range;
}

LayerChoice read_choice(const std::string& name, const Json& entry) {
  const auto* mode = std::ranges::find(kModes, entry.at("mode").get<std::string>());
  if (mode == kModes.end()) {
    refuse("the mode of '{}' must be one of \"{}\"", name, fmt::join(kModes, "\", \""));
  }
  return {static_cast<LayerMode>(mode - kModes.begin()), entry.value("weights", "")};
}

}  // namespace

std::string calibration_text(const Quantization& quantization) {
  Json layers = Json::object();
  for (const auto& [name, layer] : quantization.layers) {
    layers[name] = {{"mode", kModes.at(static_cast<size_t>(layer.mode))}};
    if (!layer.weights.empty()) layers[name]["weights"] = layer.weights;
  }
  Json tensors = Json::object();
  for (const auto& [name, range] : quantization.tensors) {
    tensors[name] = {{"scale", range.scale}, {"zero_point", range.zero_point}};
    if (!range.factors.empty()) tensors[name]["factors"] = range.factors;
    if (!range.means.empty()) tensors[name]["means"] = range.means;
  }
  return fmt::format("{{\n  \"ingot_calibration\": {},\n{},\n{}\n}}\n", kVersion,
                     section_text("layers", layers), section_text("tensors", tensors));
}

Quantization read_calibration(const std::string& path) {
  const std::string text = read_file(path);
  const auto fail = [&](const char* why) {
    refuse(
        "{} is no calibration that this Ingot can read: {}. Give --calibrate a folder of "
        "samples, or the {} that `ingot compile` wrote",
        path, why, kCalibrationFile);
  };
  Quantization quantization;
  try {
    const Json file = Json::parse(text);
    if (file.at("ingot_calibration") != kVersion) refuse("it is of another version");
    for (const auto& [name, entry] : file.at("layers").items()) {
      quantization.layers[name] = read_choice(name, entry);
    }
    for (const auto& [name, entry] : file.at("tensors").items()) {
      quantization.tensors[name] = read_range(name, entry);
    }
  } catch (const Json::exception& error) {
    fail(error.what());
  } catch (const UserError& error) {
    fail(error.what());
  }
  return quantization;
}

}  // namespace ingot
