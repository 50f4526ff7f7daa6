#include "tuner/database/database.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>

#include "support/error.h"
#include "support/files.h"
#include "support/timing.h"

namespace ingot {
namespace {

/// Without a byte order mark and white space.
std::string_view trimmed(std::string_view text) {
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  text.remove_prefix(std::min(text.find_first_not_of(" \t\r\n"), text.size()));
  return text.substr(0, text.find_last_not_of(" \t\r\n") + 1);
}

/// Empty at the end of the file.
std::string read_at(int descriptor, int64_t offset, size_t most, const std::string& path) {
  std::string text(most, '\0');
  const ssize_t size = pread(descriptor, text.data(), most, offset);
  if (size < 0) refuse("cannot read {}: {}", path, errno_text());
  text.resize(size);
  return text;
}

size_t hash_of(std::string_view line) { return std::hash<std::string_view>()(line); }

bool is_at(const engine::Descriptor& file, const std::string& path) {
  struct stat opened{};
  struct stat named{};
  return fstat(file.get(), &opened) == 0 && stat(path.c_str(), &named) == 0 &&
         opened.st_dev == named.st_dev && opened.st_ino == named.st_ino;
}

/// Git and some editors take the old file away before they make the new one, and fail if another
/// program makes it first. They then need a moment to fill it.
void await_file(const std::string& path) {
  for (int step = 0; step < 100 && !file_exists(path); ++step) usleep(5000);
  usleep(50'000);
}

std::string absolute(const std::string& path) {
  std::array<char, PATH_MAX> folder{};
  if (path.empty() || path[0] == '/' || getcwd(folder.data(), folder.size()) == nullptr)
    return path;
  return std::string(folder.data()) + "/" + path;
}

}  // namespace

/// A lock on the file, if it can be had. Others hold theirs only for a moment, unless they are
/// suspended. Work then goes on without, since each record is appended by a single write.
class Database::Turn {
 public:
  Turn(Database& database, int kind) : descriptor_(database.file_.get()) {
    constexpr double kPatienceSeconds = 2;
    const double end = now() + (database.is_lock_stuck_ ? 0 : kPatienceSeconds);
    // Where no lock can be had at all, nobody else has one.
    const auto take = [&] {
      return flock(descriptor_, kind | LOCK_NB) == 0 || errno != EWOULDBLOCK;
    };
    for (is_held_ = take(); !is_held_ && now() < end; is_held_ = take()) usleep(1000);
    if (!is_held_ && !database.is_lock_stuck_) {
      database.warn_(fmt::format(
          "warning: another process, perhaps a suspended tuner, keeps {} locked; going on without "
          "waiting for it",
          database.path_));
    }
    // Beside a suspended reader, only the writes fail to get it.
    if (!is_held_ || kind == LOCK_EX) database.is_lock_stuck_ = !is_held_;
  }
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;
  ~Turn() { flock(descriptor_, LOCK_UN); }

  bool is_held() const { return is_held_; }

 private:
  int descriptor_;
  bool is_held_ = false;
};

Database::Database(std::string path, Access access, Warn warn)
    : path_(std::move(path)),
      absolute_path_(absolute(path_)),
      access_(access),
      warn_(std::move(warn)),
      file_(open_file()) {}

engine::Descriptor Database::open_file() const {
  const int mode = access_ == Access::Read ? O_RDONLY : O_RDWR | O_APPEND | O_CREAT;
  engine::Descriptor file(open(absolute_path_.c_str(), mode | O_CLOEXEC | O_NONBLOCK, 0666));
  struct stat status{};
  if (!file || fstat(file.get(), &status) != 0) {
    refuse("cannot open the database {}: {}", path_, errno_text());
  }
  if (!S_ISREG(status.st_mode)) refuse("the database {} must be a regular file", path_);
  return file;
}

bool Database::is_overwritten() const {
  const std::string& tail = position_.tail;
  return read_at(file_.get(), position_.offset - std::ssize(tail), tail.size(), path_) != tail;
}

void Database::follow_replacement() {
  if (access_ == Access::Read || (is_at(file_, absolute_path_) && !is_overwritten())) return;
  await_file(absolute_path_);
  engine::Descriptor replacement = open_file();
  Lines missing = appended_;
  Position in_new;
  read_lines(replacement, in_new, true,
             [&](std::string_view line) { missing.erase(hash_of(line)); });
  std::string carried;
  int64_t carried_count = 0;
  // A file that was overwritten in place has nothing more to give.
  if (Position in_old; !is_overwritten()) {
    read_lines(file_, in_old, true, [&](std::string_view line) {
      if (missing.erase(hash_of(line)) == 0) return;
      carried.append(line) += '\n';
      ++carried_count;
    });
  }

  file_ = std::move(replacement);
  position_ = {};
  known_ = visited_;
  for (const size_t lost : missing) appended_.erase(lost);
  if (!carried.empty()) write_lines(carried);
  warn_(fmt::format(
      "warning: {} was replaced or removed during the run; going on under that name, and added {} "
      "of this run's records there again{}",
      path_, carried_count,
      missing.empty() ? "" : fmt::format(". {} were overwritten, and are lost", missing.size())));
}

void Database::read_new(const std::function<void(const Record&)>& visit) {
  follow_replacement();
  // Under the lock no writer is halfway, so a line without its break is torn for good.
  const Turn turn(*this, LOCK_SH);
  read_lines(file_, position_, turn.is_held() || access_ == Access::Read,
             [&](std::string_view line) {
               if (access_ == Access::Append) visited_.insert(hash_of(line));
               if (!known_.contains(hash_of(line))) read_records(line, visit);
             });
}

void Database::read_lines(const engine::Descriptor& file, Position& position, bool takes_unfinished,
                          const std::function<void(std::string_view)>& visit) const {
  // `piece` is a line with its break, if it has one.
  const auto take = [&](std::string_view piece) {
    constexpr size_t kTailBytes = 256;
    if (const std::string_view line = trimmed(piece); !line.empty()) {
      if (!position.has_content) require_database(line);
      position.has_content = true;
      visit(line);
    }
    position.offset += std::ssize(piece);
    position.line_number += piece.ends_with('\n') ? 1 : 0;
    position.tail += piece;
    position.tail.erase(0, position.tail.size() - std::min(position.tail.size(), kTailBytes));
  };
  std::string pending;
  while (true) {
    const int64_t offset = position.offset + std::ssize(pending);
    const std::string chunk = read_at(file.get(), offset, 1 << 16, path_);
    if (chunk.empty()) break;
    size_t start = 0;
    for (size_t end = 0; (end = chunk.find_first_of("\r\n", start)) != std::string::npos;
         start = end + 1) {
      take(pending.append(chunk, start, end + 1 - start));
      pending.clear();
    }
    pending.append(chunk, start);
  }
  if (takes_unfinished) take(pending);
}

// Appending to a file of another kind would spoil it.
void Database::require_database(std::string_view first_line) const {
  if (first_line.starts_with(kRecordStart.substr(0, first_line.size()))) return;
  if (parse_record(first_line, path_)) return;
  if (first_line.starts_with("\xFF\xFE") || first_line.starts_with("\xFE\xFF")) {
    refuse("{} is UTF-16, and a tuning database is UTF-8; save it as that", path_);
  }
  refuse("{} is not a tuning database of Ingot; name one that `ingot tune` wrote, or a new file",
         path_);
}

void Database::read_records(std::string_view line,
                            const std::function<void(const Record&)>& visit) {
  std::optional<Record> record = parse_record(line, path_);
  if (!record) {
    constexpr int kMostWarnings = 5;
    if (++damaged_lines_ <= kMostWarnings) {
      warn_(fmt::format("warning: {}:{}: skipped a torn or damaged record{}", path_,
                        position_.line_number,
                        damaged_lines_ == kMostWarnings ? "; more will not be listed" : ""));
    }
    // `cat` joins a torn last line to the next file's first.
    const size_t last = line.rfind(kRecordStart);
    if (last != 0 && last != std::string_view::npos) {
      if (const auto first = parse_record(line.substr(0, last), path_)) visit(*first);
      record = parse_record(line.substr(last), path_);
    }
  }
  if (record) visit(*record);
}

void Database::append(const Record& record) {
  follow_replacement();
  const std::string line = to_line(record);
  write_lines(line + "\n");
  appended_.insert(hash_of(line));
}

void Database::write_lines(const std::string& lines) {
  const Turn turn(*this, LOCK_EX);
  const off_t size = lseek(file_.get(), 0, SEEK_END);
  const bool ends_torn = size > 0 && read_at(file_.get(), size - 1, 1, path_) != "\n";
  if (write_all(file_.get(), bytes_of((ends_torn ? "\n" : "") + lines))) return;
  const std::string cause = errno_text();
  // Without the lock, what follows `size` may be another writer's.
  const bool is_whole = turn.is_held() && ftruncate(file_.get(), size) == 0;
  refuse(
      "cannot write to {}: {}. It holds every earlier trial{}; make room, and run the same "
      "command to resume",
      path_, cause, is_whole ? "" : " and a torn line");
}

bool looks_like_database(const std::string& path) {
  const engine::Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (!file || is_directory(path)) return false;
  return path.ends_with(".jsonl") ||
         trimmed(read_at(file.get(), 0, 256, path)).starts_with(kRecordStart);
}

}  // namespace ingot
