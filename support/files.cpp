#include "support/files.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <system_error>

#include "support/error.h"

namespace ingot {
namespace {

/// Closes a descriptor, if it is one, and keeps errno.
struct Closer {
  int descriptor;
  ~Closer() {
    const int cause = errno;
    if (descriptor >= 0) close(descriptor);
    errno = cause;
  }
};

}  // namespace

std::string errno_text() { return std::generic_category().message(errno); }

void Unmap::operator()(std::byte* start) const { munmap(start, size); }

void release_pages(const std::shared_ptr<std::byte>& owner, std::span<const std::byte> part) {
  if (std::get_deleter<Unmap>(owner) == nullptr) return;
  const size_t misalignment = reinterpret_cast<uintptr_t>(part.data()) % sysconf(_SC_PAGESIZE);
  madvise(const_cast<std::byte*>(part.data()) - misalignment, part.size() + misalignment,
          MADV_DONTNEED);
}

bool is_directory(const std::string& path) {
  struct stat status{};
  return stat(path.c_str(), &status) == 0 && S_ISDIR(status.st_mode);
}

bool file_exists(const std::string& path) { return access(path.c_str(), F_OK) == 0; }

std::string read_file(const std::string& path) {
  const Closer file{open(path.c_str(), O_RDONLY | O_CLOEXEC)};
  if (file.descriptor < 0) refuse("cannot read {}: {}", path, errno_text());
  std::string content;
  struct stat status{};
  if (fstat(file.descriptor, &status) == 0 && S_ISREG(status.st_mode)) {
    content.reserve(status.st_size);
  }
  std::array<char, 1 << 16> buffer{};
  while (true) {
    const ssize_t size = read(file.descriptor, buffer.data(), buffer.size());
    if (size == 0) return content;
    if (size < 0 && errno != EINTR) refuse("cannot read {}: {}", path, errno_text());
    if (size > 0) content.append(buffer.data(), size);
  }
}

bool write_all(int descriptor, std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(descriptor, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) return false;
    if (written > 0) bytes = bytes.subspan(written);
  }
  return true;
}

StagedFiles::StagedFiles(std::string folder) : folder_(std::move(folder)) {
  if (folder_.empty()) refuse("the output folder's name is empty");
  int cause = 0;
  for (size_t end = 0; end < folder_.size() && cause == 0;) {
    end = std::min(folder_.find('/', end + 1), folder_.size());
    const std::string ancestor = folder_.substr(0, end);
    if (mkdir(ancestor.c_str(), 0777) == 0) {
      made_folders_.push_back(ancestor);
    } else if (const int error = errno; !file_exists(ancestor)) {
      cause = error;
    }
  }
  lock_ = open(folder_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (lock_ < 0) {
    if (cause != 0) errno = cause;
    const std::string reason = errno_text();
    remove_leftovers();
    refuse("cannot write to the folder {}: {}", folder_, reason);
  }
  // A file system without locks still gets whole files.
  flock(lock_, LOCK_EX);
}

StagedFiles::~StagedFiles() {
  remove_leftovers();
  close(lock_);
}

void StagedFiles::remove_leftovers() {
  for (const std::string& name : names_) unlink(staged_path(name).c_str());
  for (; !made_folders_.empty(); made_folders_.pop_back()) rmdir(made_folders_.back().c_str());
}

// The name is fixed, so that what a killed process left behind goes with the next attempt.
std::string StagedFiles::staged_path(const std::string& name) const {
  return folder_ + "/." + name + ".staged";
}

void StagedFiles::add(std::string_view name, const Pieces& content) {
  add_streamed(name, [&](const ByteSink& sink) { std::ranges::for_each(content, sink); });
}

void StagedFiles::add_streamed(std::string_view name,
                               const std::function<void(const ByteSink&)>& write) {
  const std::string path = fmt::format("{}/{}", folder_, name);
  if (is_directory(path)) refuse("cannot write {}: a folder has that name", path);
  const std::string staged = staged_path(names_.emplace_back(name));
  unlink(staged.c_str());
  const Closer file{open(staged.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666)};
  const auto require = [&](bool succeeded) {
    if (!succeeded)
      refuse("cannot write {}: {}; nothing in that folder was changed", path, errno_text());
  };
  require(file.descriptor >= 0);
  write([&](std::span<const std::byte> piece) { require(write_all(file.descriptor, piece)); });
  require(fdatasync(file.descriptor) == 0);
}

void StagedFiles::commit() {
  for (const std::string& name : names_) {
    const std::string path = folder_ + "/" + name;
    if (std::rename(staged_path(name).c_str(), path.c_str()) != 0) {
      refuse("cannot replace {}: {}", path, errno_text());
    }
  }
  names_.clear();
  made_folders_.clear();
}

void write_file(const std::string& path, const Pieces& content) {
  // A device, a pipe or a link is written to and not replaced. /dev/stdout is a link, which may
  // lead to a regular file.
  struct stat status{};
  if (lstat(path.c_str(), &status) == 0 && !S_ISREG(status.st_mode)) {
    const Closer file{open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666)};
    for (const std::span<const std::byte> piece : content) {
      if (file.descriptor >= 0 && write_all(file.descriptor, piece)) continue;
      refuse("cannot write {}: {}", path, errno_text());
    }
    return;
  }
  const size_t slash = path.rfind('/');
  StagedFiles files(slash == std::string::npos ? "." : path.substr(0, std::max<size_t>(slash, 1)));
  files.add(path.substr(slash + 1), content);
  files.commit();
}

}  // namespace ingot
