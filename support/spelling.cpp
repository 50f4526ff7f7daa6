#include "support/spelling.h"

#include <strings.h>

#include <algorithm>
#include <cctype>
#include <numeric>

namespace ingot {

std::vector<std::string> split_text(std::string_view text, char separator) {
  std::vector<std::string> pieces(1);
  for (const char c : text) {
    if (c == separator) {
      pieces.emplace_back();
    } else {
      pieces.back() += c;
    }
  }
  return pieces;
}

bool has_extension(const std::string& path, const std::string& extension) {
  return path.size() >= extension.size() &&
         strcasecmp(path.c_str() + path.size() - extension.size(), extension.c_str()) == 0;
}

size_t typing_distance(std::string_view a, std::string_view b) {
  // Each row holds the distances from one prefix of `a` to every prefix of `b`.
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  std::vector<size_t> last = row;
  std::vector<size_t> before_last = row;
  for (size_t i = 1; i <= a.size(); ++i) {
    before_last.swap(last);
    last.swap(row);
    row[0] = i;
    for (size_t j = 1; j <= b.size(); ++j) {
      const size_t change = a[i - 1] == b[j - 1] ? 0 : 1;
      row[j] = std::min({row[j - 1] + 1, last[j] + 1, last[j - 1] + change});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
        row[j] = std::min(row[j], before_last[j - 2] + 1);
      }
    }
  }
  return row.back();
}

std::string nearest_name(std::string_view word, const std::vector<std::string>& names) {
  constexpr size_t kLongestName = 64;
  std::string lower(word.substr(0, kLongestName));
  for (char& c : lower) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  // A name that is only cut short, as "rtx-4090", is as near as one with a slip.
  const auto distance = [&](const std::string& name) {
    const size_t edits = typing_distance(lower, name);
    const bool is_part = lower.size() > 2 && name.find(lower) != std::string::npos;
    return std::pair(is_part ? std::min<size_t>(edits, 1) : edits, edits);
  };
  const auto nearest = std::min_element(
      names.begin(), names.end(),
      [&](const std::string& a, const std::string& b) { return distance(a) < distance(b); });
  return nearest != names.end() ? *nearest : "";
}

}  // namespace ingot
