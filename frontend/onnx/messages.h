#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace ingot {

/// Text from a model, shortened and with control characters escaped, so that it is safe to print.
std::string printable(std::string_view text);
std::string in_quotes(std::string_view text);

std::string join_text(const std::vector<std::string>& items, std::string_view separator = ", ");
/// Such as "[1, -1, 4]".
std::string bracketed(const std::vector<int64_t>& numbers);

}  // namespace ingot
