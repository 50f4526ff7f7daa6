#pragma once

#include <functional>
#include <string>

#include "runtime/platform/memory.h"
#include "tuner/database/record.h"

namespace ingot {

using Warn = std::function<void(const std::string&)>;

/// A file of records, one a line, that only grows. Several processes may use it at once.
class Database {
 public:
  enum class Access : uint8_t { Read, Append };

  /// To append, makes the file if it is not there. Throws UserError.
  Database(std::string path, Access access, Warn warn);

  const std::string& path() const { return path_; }

  /// Visits the records that this object has not read yet, whoever wrote them. Skips damaged lines
  /// with a warning, and throws UserError if the file is no database at all.
  void read_new(const std::function<void(const Record&)>& visit);

  /// Writes the whole line, or throws UserError and leaves the file as it was.
  void append(const Record& record);

 private:
  void read_line(std::string_view line, const std::function<void(const Record&)>& visit);

  std::string path_;
  Warn warn_;
  engine::Descriptor file_;
  int64_t offset_ = 0;
  int64_t line_number_ = 1;
  bool has_content_ = false;
  int64_t damaged_lines_ = 0;
};

/// Whether the file starts as a database does.
bool looks_like_database(const std::string& path);

}  // namespace ingot
