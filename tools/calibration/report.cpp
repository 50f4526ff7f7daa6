#include "tools/calibration/report.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

namespace ingot {
namespace {

constexpr size_t kMostNamed = 3;
constexpr size_t kMostCosts = 5;

std::string percent(double share) {
  return share < 0.1 ? fmt::format("{:.2g}%", 100 * share) : fmt::format("{:.1f}%", 100 * share);
}

struct Tally {
  std::vector<std::string> names;
  double work = 0;

  void add(const Value& output, int64_t multiply_adds) {
    names.push_back(output.name());
    work += static_cast<double>(multiply_adds);
  }
};

}  // namespace

std::string describe_choices(const Graph& graph, const Choices& choices) {
  Tally integer;
  size_t by_rows = 0;
  std::map<std::string, Tally> floats;
  for (const Layer& layer : find_all_layers(graph.body)) {
    const auto choice = choices.quantization.layers.find(layer.output.name());
    const auto reason = choices.reasons.find(layer.output.name());
    if (choice == choices.quantization.layers.end()) {
      floats["the calibration does not name them"].add(layer.output, layer.multiply_adds);
    } else if (choice->second.mode == LayerMode::Float) {
      floats[reason != choices.reasons.end() ? reason->second : "the calibration says so"].add(
          layer.output, layer.multiply_adds);
    } else {
      integer.add(layer.output, layer.multiply_adds);
      by_rows += static_cast<size_t>(choice->second.mode == LayerMode::Rows);
    }
  }
  for (const auto& [output, multiply_adds, reason] : find_other_products(graph.body)) {
    floats[std::string(reason)].add(output, multiply_adds);
  }
  Tally all = integer;
  for (const auto& [reason, tally] : floats) {
    all.names.insert(all.names.end(), tally.names.begin(), tally.names.end());
    all.work += tally.work;
  }
  if (all.work == 0)
    return "The model has no convolution or matrix product, so all of it stays float";

  std::string text =
      fmt::format("In int8: {} of {} products, with {} of the multiply-adds", integer.names.size(),
                  all.names.size(), percent(integer.work / all.work));
  if (by_rows > 0) text += fmt::format(". {} of them scale each row at run time", by_rows);
  for (auto& [reason, tally] : floats) {
    const size_t count = tally.names.size();
    tally.names.resize(std::min(count, kMostNamed));
    text += fmt::format("\n  {} float ({}), because {}: {}{}",
                        count == 1 ? "1 stays" : fmt::format("{} stay", count),
                        percent(tally.work / all.work), reason, fmt::join(tally.names, ", "),
                        count > kMostNamed ? ", ..." : "");
  }
  return text;
}

std::string describe_errors(const std::vector<OutputPart>& parts, const OutputErrors& errors,
                            size_t held_out) {
  const std::string samples =
      held_out == 0 ? "the only sample, which also set the ranges"
                    : fmt::format("{} held-out sample{}", held_out, held_out > 1 ? "s" : "");
  std::string text = fmt::format("Relative error against the float model, on {}:", samples);
  for (size_t i = 0; i < parts.size(); ++i) {
    text += fmt::format("\n  {:>7}  {}", percent(errors.of(i)), parts[i].name);
  }
  return text;
}

std::string describe_costs(const std::vector<OutputPart>& parts,
                           const std::vector<LayerCost>& costs) {
  std::string text =
      "The int8 layers that cost most, each alone (--max-error keeps such in float):";
  for (size_t i = 0; i < std::min(costs.size(), kMostCosts); ++i) {
    const OutputErrors& errors = costs[i].errors;
    text += fmt::format("\n  {:>7}  {}", percent(errors.worst()), costs[i].layer->output.name());
    if (parts.size() > 1) text += ", in " + parts[errors.worst_part()].name;
  }
  return text;
}

}  // namespace ingot
