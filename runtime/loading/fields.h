#pragma once

#include <type_traits>

#include "runtime/loading/json.h"
#include "runtime/platform/error.h"

// Checked reads of deploy_graph.json's members. Each throws an Error with INGOT_ERROR_DAMAGED.
namespace ingot::engine {

/// More than any machine can address, and small enough that sums of sizes do not overflow.
inline constexpr size_t kMaxSize = size_t{1} << 48;

inline void require(bool condition, std::string_view complaint) {
  if (!condition) fail(INGOT_ERROR_DAMAGED, {complaint});
}

template <typename Read>
auto read_list(const Json& json, const Read& read) {
  std::vector<std::remove_cvref_t<decltype(read(json))>> list;
  list.reserve(json.items().size());
  for (const Json& item : json.items()) list.push_back(read(item));
  return list;
}

inline std::vector<std::string> read_strings(const Json& json) {
  return read_list(json, [](const Json& item) { return item.string(); });
}

inline size_t read_size(const Json& json) {
  require(static_cast<size_t>(json.integer()) <= kMaxSize, "a size is out of range");
  return json.integer();
}

}  // namespace ingot::engine
