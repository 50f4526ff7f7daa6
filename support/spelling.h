#pragma once

#include <string>
#include <string_view>
#include <vector>

// For reading what users type.
namespace ingot {

/// The pieces between separators, empty ones too. Never none.
std::vector<std::string> split_text(std::string_view text, char separator);

/// Whether `path` ends in `extension`, such as ".pb", in either letter case.
bool has_extension(const std::string& path, const std::string& extension);

/// The fewest insertions, deletions, changes and swaps of neighbours that turn `a` into `b`.
size_t typing_distance(std::string_view a, std::string_view b);

/// The one of `names` that `word` most likely stands for. Letter case is ignored.
std::string nearest_name(std::string_view word, const std::vector<std::string>& names);

}  // namespace ingot
