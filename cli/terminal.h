#pragma once

#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "ingot/compiler.hpp"
#include "support/timing.h"

// All that the commands show. Names from a model pass through here, and stay mere text.
namespace ingot::cli {

/// Writes a result, and a line break, to standard output.
void print(std::string_view text);
/// The same to standard error.
void print_message(std::string_view text);

using Json = nlohmann::ordered_json;
/// Writes a result as one line of JSON.
void print_json(const Json& json);

/// Whether standard error can redraw.
bool is_interactive();

/// Progress on standard error: one line that is redrawn on a terminal, and in a log a plain line
/// every few seconds.
class Console : public Reporter {
 public:
  Console() = default;
  Console(const Console&) = delete;
  Console& operator=(const Console&) = delete;
  ~Console() override { erase(); }

  void progress(const std::string& activity, size_t done, size_t total) override;
  void note(const std::string& text) override;

  /// On a terminal, shows `text` in place of what was drawn before, cut to the window.
  void draw(const std::string& text);
  void erase();

 private:
  size_t drawn_lines_ = 0;
  std::string activity_;
  Stopwatch since_shown_;
};

class Table {
 public:
  /// A heading that starts with '>' makes its column flush right.
  explicit Table(std::vector<std::string> headings);
  void add(std::vector<std::string> cells);
  /// Without a final line break.
  std::string text() const;

 private:
  std::vector<bool> flush_right_;
  std::vector<std::vector<std::string>> rows_;
};

/// Such as "41.2 MB", "6.54 G" and "1.25 ms": three digits, with a fitting unit.
std::string bytes_text(double bytes);
std::string amount_text(double amount);
std::string duration_text(double seconds);
/// Such as "1 kernel" and "2 kernels".
std::string count_text(size_t count, std::string_view noun);
/// The first `most` items, and how many more there are.
std::string list_text(const std::vector<std::string>& items, size_t most = SIZE_MAX);
/// On one line. Of a long text, the start and the size.
std::string shortened(std::string_view text);

}  // namespace ingot::cli
