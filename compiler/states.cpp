#include "compiler/states.h"

#include <algorithm>
#include <array>
#include <optional>

#include "graph/tasks/states.h"
#include "support/error.h"

namespace ingot {
namespace {

using Names = std::vector<std::string>;

/// The input that `output` feeds, if it fits `output_pattern`. The `*` stands for the same text in
/// both.
std::optional<std::string> partner_of(const std::string& output, std::string_view output_pattern,
                                      std::string input_pattern) {
  const size_t star = output_pattern.find('*');
  if (star == std::string_view::npos)
    return output == output_pattern ? std::optional(input_pattern) : std::nullopt;
  const size_t fixed = output_pattern.size() - 1;
  if (output.size() < fixed || !output.starts_with(output_pattern.substr(0, star)) ||
      !output.ends_with(output_pattern.substr(star + 1))) {
    return std::nullopt;
  }
  return input_pattern.replace(input_pattern.find('*'), 1,
                               output.substr(star, output.size() - fixed));
}

/// The output for each input that is a state.
std::map<std::string, std::string> find_pairs(const Graph& graph,
                                              const std::map<std::string, std::string>& patterns) {
  std::map<std::string, std::string> outputs;
  for (const auto& [from, to] : patterns) {
    const auto stars = std::ranges::count(from, '*');
    if (stars > 1 || std::ranges::count(to, '*') != stars) {
      refuse("--state {}={} needs one * on each side, or none", from, to);
    }
    const size_t before = outputs.size();
    for (const std::string& output : graph.output_names) {
      const std::optional<std::string> input = partner_of(output, from, to);
      if (!input) continue;
      if (std::ranges::count(graph.input_names, *input) == 0) {
        refuse("--state pairs the output '{}' with '{}', which is no input of the model", output,
               *input);
      }
      const bool is_taken =
          std::ranges::any_of(outputs, [&](const auto& pair) { return pair.second == output; });
      if (is_taken || !outputs.emplace(*input, output).second) {
        refuse("--state puts '{}' or '{}' into two pairs", output, *input);
      }
    }
    if (outputs.size() == before)
      refuse("--state {}={} fits no output; `ingot inspect` lists them", from, to);
  }
  return outputs;
}

/// Moves the port called `name` to the end, and returns it.
Value move_last(const std::string& name, Names& names, std::vector<Value>& values) {
  const auto position = std::ranges::find(names, name) - names.begin();
  std::rotate(names.begin() + position, names.begin() + position + 1, names.end());
  std::rotate(values.begin() + position, values.begin() + position + 1, values.end());
  return values.back();
}

bool can_feed(const Value& output, const Value& input) {
  return output.dtype() == input.dtype() &&
         std::ranges::equal(output.shape(), input.shape(), [](const Dim& from, const Dim& to) {
           return from.extent().range().low <= to.bound && to.extent().range().low <= from.bound;
         });
}

}  // namespace

void keep_states(Graph& graph, const std::map<std::string, std::string>& patterns) {
  std::erase_if(graph.metadata,
                [](const auto& entry) { return entry.first.starts_with(kStateKey); });
  const std::map<std::string, std::string> outputs = find_pairs(graph, patterns);
  for (const std::string& input : Names(graph.input_names)) {
    if (!outputs.contains(input)) continue;
    const std::string& output = outputs.at(input);
    const Value before = move_last(input, graph.input_names, graph.body.parameters);
    const Value after = move_last(output, graph.output_names, graph.body.results);
    if (!can_feed(after, before)) {
      refuse(
          "the output '{}' is {}[{}], and cannot be the next '{}', which is {}[{}]. A state that "
          "grows needs a range, such as --dim past_sequence_length=0..511",
          output, to_string(after.dtype()), to_string(after.shape()), input,
          to_string(before.dtype()), to_string(before.shape()));
    }
    graph.metadata[std::string(kStateKey) + input] = output;
  }
}

std::map<std::string, std::string> suggest_states(const ModelSummary& model) {
  constexpr auto kCustoms =
      std::to_array<std::pair<const char*, const char*>>({{"present.*", "past_key_values.*"},
                                                          {"present*", "past*"},
                                                          {"*N", "*"},
                                                          {"*n", "*"},
                                                          {"*_out", "*_in"},
                                                          {"*_out", "*"},
                                                          {"out_*", "in_*"},
                                                          {"new_*", "*"},
                                                          {"next_*", "*"}});
  for (const auto& [from, to] : kCustoms) {
    int pairs = 0;
    int strays = 0;
    for (const Declaration& output : model.outputs) {
      const std::optional<std::string> name = partner_of(output.name, from, to);
      if (!name) continue;
      const auto input = std::ranges::find(model.inputs, *name, &Declaration::name);
      ++(input != model.inputs.end() && input->dtype == output.dtype ? pairs : strays);
    }
    if (pairs > 0 && strays == 0) return {{from, to}};
  }
  return {};
}

}  // namespace ingot
