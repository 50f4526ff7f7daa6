#include "ingot/vision/class_names.hpp"

#include <algorithm>
#include <charconv>

namespace ingot::vision {
namespace {

// Each of these takes what it reads off the front of `text`, and says whether it was there.

void skip_spaces(std::string_view& text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \n"), text.size()));
}

bool take(std::string_view& text, char wanted) {
  skip_spaces(text);
  if (text.empty() || text.front() != wanted) return false;
  text.remove_prefix(1);
  return true;
}

bool take_number(std::string_view& text, int& number) {
  skip_spaces(text);
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  text.remove_prefix(end - text.data());
  return error == std::errc();
}

// Python escapes only quotes, backslashes and what cannot be printed. The last stay escaped.
bool take_string(std::string_view& text, std::string& content) {
  const char quote = take(text, '\'') ? '\'' : '"';
  if (quote == '"' && !take(text, '"')) return false;
  for (; !text.empty() && text.front() != quote; text.remove_prefix(1)) {
    if (text.size() > 1 && text[0] == '\\' && (text[1] == quote || text[1] == '\\')) {
      text.remove_prefix(1);
    }
    content += text.front();
  }
  return take(text, quote);
}

}  // namespace

std::map<int, std::string> parse_class_names(std::string_view text) {
  std::map<int, std::string> names;
  if (!take(text, '{')) return {};
  do {
    int id = 0;
    if (!take_number(text, id) || !take(text, ':') || !take_string(text, names[id])) return {};
  } while (take(text, ','));
  return take(text, '}') ? names : std::map<int, std::string>();
}

}  // namespace ingot::vision
