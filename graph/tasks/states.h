#pragma once

#include <algorithm>
#include <map>
#include <string>
#include <string_view>

namespace ingot {

/// A graph's last inputs and outputs may be *states*: in pairs, each output is the next run's
/// input. The metadata has the output's name under this prefix and the input's.
constexpr std::string_view kStateKey = "ingot.state.";

inline size_t count_states(const std::map<std::string, std::string>& metadata) {
  return std::ranges::count_if(
      metadata, [](const auto& entry) { return entry.first.starts_with(kStateKey); });
}

}  // namespace ingot
