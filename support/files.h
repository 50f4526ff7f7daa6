#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

// Every function throws UserError, with the path and the system's reason, where it fails.
namespace ingot {

/// The content of a file, in pieces that need not be adjacent in memory.
using Pieces = std::vector<std::span<const std::byte>>;

/// Takes the next piece of a file that is too large to hold.
using ByteSink = std::function<void(std::span<const std::byte>)>;

inline std::span<const std::byte> bytes_of(std::string_view text) {
  return std::as_bytes(std::span(text));
}

/// Reads to the end, from a pipe too.
std::string read_file(const std::string& path);

/// The deleter of a file's read-only mapping.
struct Unmap {
  size_t size;
  void operator()(std::byte* start) const;
};

/// If `owner` is a file's mapping, takes the pages of `part` out of this process's resident memory.
/// They come back when they are next read.
void release_pages(const std::shared_ptr<std::byte>& owner, std::span<const std::byte> part);

bool is_directory(const std::string& path);
bool file_exists(const std::string& path);

/// What errno means.
std::string errno_text();

/// Writes every byte to a descriptor, or returns false with errno set.
bool write_all(int descriptor, std::span<const std::byte> bytes);

/// Replaces files in one folder, each by a rename once all are safely written. Without commit(),
/// the folder is left as it was. Other processes that stage files there wait their turn.
class StagedFiles {
 public:
  /// Makes the folder and its parents if need be.
  explicit StagedFiles(std::string folder);
  StagedFiles(const StagedFiles&) = delete;
  StagedFiles& operator=(const StagedFiles&) = delete;
  ~StagedFiles();

  void add(std::string_view name, const Pieces& content);
  void add_streamed(std::string_view name, const std::function<void(const ByteSink&)>& write);
  /// Renames in the order of add().
  void commit();

 private:
  std::string staged_path(const std::string& name) const;
  void remove_leftovers();

  std::string folder_;
  int lock_ = -1;
  std::vector<std::string> made_folders_;
  std::vector<std::string> names_;
};

/// Replaces one file in that way. A link, a device or a pipe is written through instead.
void write_file(const std::string& path, const Pieces& content);

}  // namespace ingot
