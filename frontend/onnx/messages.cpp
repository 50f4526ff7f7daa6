#include "frontend/onnx/messages.h"

#include <fmt/core.h>

#include <algorithm>

namespace ingot {

std::string printable(std::string_view text) {
  constexpr size_t kMaxLength = 200;
  const auto byte_at = [&](size_t i) -> unsigned char { return i < text.size() ? text[i] : 0; };
  // A cut within a character would leave text that is not UTF-8.
  size_t length = std::min(text.size(), kMaxLength);
  while (length > 0 && (byte_at(length) & 0xc0) == 0x80) --length;
  std::string result;
  for (size_t i = 0; i < length; ++i) {
    const unsigned char byte = byte_at(i);
    // UTF-8 writes the second block of control characters as C2 80 to C2 9F.
    if (byte == 0xc2 && (byte_at(i + 1) & 0xe0) == 0x80) {
      result += fmt::format("\\xc2\\x{:02x}", byte_at(++i));
    } else {
      result +=
          byte < 0x20 || byte == 0x7f ? fmt::format("\\x{:02x}", byte) : std::string(1, text[i]);
    }
  }
  return length < text.size() ? result + "..." : result;
}

std::string in_quotes(std::string_view text) { return "'" + printable(text) + "'"; }

std::string join_text(const std::vector<std::string>& items, std::string_view separator) {
  std::string result;
  for (size_t i = 0; i < items.size(); ++i) {
    if (i > 0) result += separator;
    result += items[i];
  }
  return result;
}

std::string bracketed(const std::vector<int64_t>& numbers) {
  std::vector<std::string> items;
  items.reserve(numbers.size());
  for (const int64_t number : numbers) items.push_back(std::to_string(number));
  return "[" + join_text(items) + "]";
}

}  // namespace ingot
