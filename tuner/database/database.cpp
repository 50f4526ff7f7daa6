#include "tuner/database/database.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "support/error.h"
#include "support/files.h"

namespace ingot {
namespace {

class FileLock {
 public:
  FileLock(int descriptor, int kind) : descriptor_(descriptor) {
    while (flock(descriptor, kind) != 0 && errno == EINTR) {
    }
  }
  FileLock(const FileLock&) = delete;
  FileLock& operator=(const FileLock&) = delete;
  ~FileLock() { flock(descriptor_, LOCK_UN); }

 private:
  int descriptor_;
};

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

}  // namespace

Database::Database(std::string path, Access access, Warn warn)
    : path_(std::move(path)), warn_(std::move(warn)) {
  const int mode = access == Access::Read ? O_RDONLY : O_RDWR | O_APPEND | O_CREAT;
  file_ = engine::Descriptor(open(path_.c_str(), mode | O_CLOEXEC | O_NONBLOCK, 0666));
  struct stat status{};
  if (!file_ || fstat(file_.get(), &status) != 0) {
    refuse("cannot open the database {}: {}", path_, errno_text());
  }
  if (!S_ISREG(status.st_mode)) refuse("the database {} must be a regular file", path_);
}

void Database::read_new(const std::function<void(const Record&)>& visit) {
  // Under the lock no writer is halfway, so a line without its break is torn for good.
  const FileLock lock(file_.get(), LOCK_SH);
  std::string pending;
  for (std::string chunk; !(chunk = read_at(file_.get(), offset_, 1 << 16, path_)).empty();) {
    offset_ += std::ssize(chunk);
    size_t start = 0;
    for (size_t end = 0; (end = chunk.find_first_of("\r\n", start)) != std::string::npos;
         start = end + 1) {
      read_line(pending.append(chunk, start, end - start), visit);
      pending.clear();
      if (chunk[end] == '\n') ++line_number_;
    }
    pending.append(chunk, start);
  }
  read_line(pending, visit);
}

void Database::read_line(std::string_view line, const std::function<void(const Record&)>& visit) {
  line = trimmed(line);
  if (line.empty()) return;
  std::optional<Record> record = parse_record(line, path_);
  if (!record) {
    // Appending to a file of another kind would spoil it.
    if (!has_content_ && (line.starts_with("\xFF\xFE") || line.starts_with("\xFE\xFF"))) {
      refuse("{} is UTF-16, and a tuning database is UTF-8; save it as that", path_);
    }
    if (!has_content_ && !line.starts_with(kRecordStart.substr(0, line.size()))) {
      refuse(
          "{} is not a tuning database of Ingot; name one that `ingot tune` wrote, or a new file",
          path_);
    }
    constexpr int kMostWarnings = 5;
    if (++damaged_lines_ <= kMostWarnings) {
      warn_(fmt::format("warning: {}:{}: skipped a torn or damaged record{}", path_, line_number_,
                        damaged_lines_ == kMostWarnings ? "; more will not be listed" : ""));
    }
    // `cat` joins a torn last line to the next file's first.
    const size_t last = line.rfind(kRecordStart);
    if (last != 0 && last != std::string_view::npos) {
      if (const auto first = parse_record(line.substr(0, last), path_)) visit(*first);
      record = parse_record(line.substr(last), path_);
    }
  }
  has_content_ = true;
  if (record) visit(*record);
}

void Database::append(const Record& record) {
  const FileLock lock(file_.get(), LOCK_EX);
  const off_t size = lseek(file_.get(), 0, SEEK_END);
  const bool ends_torn = size > 0 && read_at(file_.get(), size - 1, 1, path_) != "\n";
  if (write_all(file_.get(), bytes_of((ends_torn ? "\n" : "") + to_line(record) + "\n"))) return;
  const std::string cause = errno_text();
  const bool is_whole = ftruncate(file_.get(), size) == 0;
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
