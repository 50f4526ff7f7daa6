#include "cli/terminal.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <nlohmann/json.hpp>

#include "support/error.h"
#include "support/files.h"

namespace ingot::cli {
namespace {

bool continues_character(char c) { return (static_cast<unsigned char>(c) & 0xC0) == 0x80; }

/// The bytes of the character that `text` starts with, or 0 if it is a control or not UTF-8.
size_t visible_length(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return lead >= 0x20 && lead != 0x7F ? 1 : 0;
  const size_t length = 2 + static_cast<size_t>(lead >= 0xE0) + static_cast<size_t>(lead >= 0xF0);
  if (lead < 0xC2 || lead > 0xF4 || text.size() < length ||
      !std::all_of(text.begin() + 1, text.begin() + length, continues_character)) {
    return 0;
  }
  const bool is_control = lead == 0xC2 && static_cast<unsigned char>(text[1]) < 0xA0;
  return is_control ? 0 : length;
}

/// Spells out each byte that a terminal could take as a command.
std::string printable(std::string_view text, bool keep_line_breaks) {
  std::string result;
  while (!text.empty()) {
    const size_t length = keep_line_breaks && text[0] == '\n' ? 1 : visible_length(text);
    result += length > 0 ? std::string(text.substr(0, length))
                         : fmt::format("\\x{:02x}", static_cast<unsigned char>(text[0]));
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return result;
}

size_t width_of(std::string_view text) {
  return text.size() - std::count_if(text.begin(), text.end(), continues_character);
}

void write_to_error(std::string_view text) { write_all(STDERR_FILENO, bytes_of(text)); }

std::string scaled_text(double value, std::initializer_list<const char*> units) {
  const auto* unit = units.begin();
  for (; value >= 999.5 && unit + 1 != units.end(); ++unit) value /= 1000;
  const bool whole = value >= 99.95 || unit == units.begin();
  return fmt::format("{:.{}f}{}", value, whole ? 0 : 1 + static_cast<int>(value < 9.995), *unit);
}

}  // namespace

void print(std::string_view text) {
  if (!write_all(STDOUT_FILENO, bytes_of(printable(text, true) + '\n')) && errno != EPIPE) {
    refuse("cannot write to standard output: {}", errno_text());
  }
}

void print_json(const Json& json) {
  // In ASCII, so that no name is left for print() to spell out. A name need not be UTF-8.
  print(json.dump(-1, ' ', true, Json::error_handler_t::replace));
}

void print_message(std::string_view text) { write_to_error(printable(text, true) + '\n'); }

bool is_interactive() {
  static const bool interactive = [] {
    const char* kind = std::getenv("TERM");
    return isatty(STDERR_FILENO) != 0 && kind != nullptr && std::string_view(kind) != "dumb";
  }();
  return interactive;
}

void Console::progress(const std::string& activity, size_t done, size_t total) {
  const double pause = is_interactive() ? 0.1 : 5;
  if (since_shown_.seconds() < pause && !(is_interactive() && activity != activity_)) return;
  activity_ = activity;
  since_shown_ = {};
  const std::string line =
      total > 0 ? fmt::format("{}: {} of {}", activity, done, total) : activity + "...";
  if (is_interactive()) {
    constexpr size_t kBarWidth = 24;
    const size_t filled = total > 0 ? kBarWidth * std::min(done, total) / total : 0;
    draw(total > 0 ? fmt::format("[{:<{}}] {}", std::string(filled, '#'), kBarWidth, line) : line);
  } else {
    print_message(line);
  }
}

void Console::note(const std::string& text) {
  erase();
  print_message(text);
}

void Console::draw(const std::string& text) {
  if (!is_interactive()) return;
  winsize window{};
  ioctl(STDERR_FILENO, TIOCGWINSZ, &window);
  const size_t rows = window.ws_row > 1 ? window.ws_row - 1 : 23;
  const size_t columns = window.ws_col > 1 ? window.ws_col - 1 : 79;

  // A line that wrapped or scrolled away could not be erased.
  std::string frame;
  size_t lines = 0;
  size_t column = 0;
  for (const char c : printable(text, true) + '\n') {
    if (lines == rows) break;
    column = c == '\n' ? 0 : column + static_cast<size_t>(!continues_character(c));
    lines += static_cast<size_t>(c == '\n');
    if (column <= columns) frame += c;
  }
  erase();
  write_to_error(frame);
  drawn_lines_ = lines;
}

void Console::erase() {
  if (drawn_lines_ > 0) write_to_error(fmt::format("\r\x1b[{}A\x1b[J", drawn_lines_));
  drawn_lines_ = 0;
}

Table::Table(std::vector<std::string> headings) {
  for (std::string& heading : headings) {
    flush_right_.push_back(heading.starts_with('>'));
    if (flush_right_.back()) heading.erase(0, 1);
  }
  add(std::move(headings));
}

void Table::add(std::vector<std::string> cells) {
  INGOT_CHECK(cells.size() == flush_right_.size());
  for (std::string& cell : cells) cell = printable(cell, false);
  rows_.push_back(std::move(cells));
}

std::string Table::text() const {
  std::vector<size_t> widths(flush_right_.size());
  for (const auto& row : rows_) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], width_of(row[i]));
  }
  std::string text;
  for (const auto& row : rows_) {
    if (!text.empty()) text += '\n';
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string padding(widths[i] - width_of(row[i]), ' ');
      text += (flush_right_[i] ? padding + row[i] : row[i] + padding) + "  ";
    }
    text.erase(text.find_last_not_of(' ') + 1);
  }
  return text;
}

std::string bytes_text(double bytes) { return scaled_text(bytes, {" B", " kB", " MB", " GB"}); }

std::string amount_text(double amount) { return scaled_text(amount, {"", " k", " M", " G", " T"}); }

std::string duration_text(double seconds) {
  return scaled_text(seconds * 1e9, {" ns", " us", " ms", " s"});
}

std::string count_text(size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string list_text(const std::vector<std::string>& items, size_t most) {
  std::string text;
  for (size_t i = 0; i < std::min(items.size(), most); ++i) text += (i == 0 ? "" : ", ") + items[i];
  return items.size() > most ? fmt::format("{} and {} more", text, items.size() - most) : text;
}

std::string shortened(std::string_view text) {
  constexpr size_t kMostCharacters = 80;
  size_t end = 0;
  for (size_t characters = 0; end < text.size() && characters < kMostCharacters; ++characters) {
    end += std::max<size_t>(visible_length(text.substr(end)), 1);
  }
  std::string line(text.substr(0, end));
  std::ranges::replace_if(line, [](char c) { return c == '\n' || c == '\r' || c == '\t'; }, ' ');
  return end == text.size() ? line : fmt::format("{}... ({})", line, bytes_text(text.size()));
}

}  // namespace ingot::cli
