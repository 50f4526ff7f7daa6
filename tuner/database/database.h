#pragma once

#include <functional>
#include <string>
#include <unordered_set>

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

  /// If another file has taken the name, as after a checkout or an editor's save, goes on in that
  /// one, and adds to it what this object has appended and it lacks. The two functions above start
  /// with this.
  void follow_replacement();

 private:
  class Turn;
  /// Hashes of lines.
  using Lines = std::unordered_set<size_t>;

  /// How far a file has been read.
  struct Position {
    int64_t offset = 0;
    int64_t line_number = 1;
    bool has_content = false;
    /// The bytes just before `offset`, which tell whether the file has been overwritten.
    std::string tail;
  };

  engine::Descriptor open_file() const;
  bool is_overwritten() const;
  /// Visits each line after `position` that is not blank, trimmed. One without its line break is
  /// left for later unless `takes_unfinished`.
  void read_lines(const engine::Descriptor& file, Position& position, bool takes_unfinished,
                  const std::function<void(std::string_view)>& visit) const;
  void require_database(std::string_view first_line) const;
  void read_records(std::string_view line, const std::function<void(const Record&)>& visit);
  void write_lines(const std::string& lines);

  std::string path_;
  /// The program may change its folder meanwhile.
  std::string absolute_path_;
  Access access_;
  Warn warn_;
  engine::Descriptor file_;
  Position position_;
  int64_t damaged_lines_ = 0;
  /// Whether the latest wait for the file's lock was given up.
  bool is_lock_stuck_ = false;

  Lines appended_;
  Lines visited_;
  /// Visited in a file that has been replaced since.
  Lines known_;
};

/// Whether the file starts as a database does.
bool looks_like_database(const std::string& path);

}  // namespace ingot
