#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <utility>

namespace ingot::engine {

using Bytes = std::span<const std::byte>;

/// Page-aligned memory from the system. A page costs nothing until it is touched.
class Mapping {
 public:
  Mapping() = default;
  /// Writable and filled with zeros. Even an empty one has an address.
  explicit Mapping(size_t size);
  /// The content of a file, read-only.
  static Mapping of_file(const std::string& path);

  Mapping(Mapping&& other) noexcept { *this = std::move(other); }
  Mapping& operator=(Mapping&& other) noexcept {
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
    return *this;
  }
  ~Mapping();

  std::byte* data() const { return data_; }
  size_t size() const { return size_; }
  Bytes bytes() const { return {data_, size_}; }
  /// Says that every page is about to be written, so that the system can hand them out in bulk.
  void populate() const;
  /// Gives the whole pages of a stretch back to the system. Nothing may read the stretch again.
  void discard(size_t offset, size_t count) const;

 private:
  std::byte* data_ = nullptr;
  size_t size_ = 0;
};

/// Owns a file descriptor, or a negative number.
class Descriptor {
 public:
  explicit Descriptor(int number = -1) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept { *this = std::move(other); }
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor();

  explicit operator bool() const { return number_ >= 0; }
  int get() const { return number_; }
  /// Writes every byte, or returns false with errno set.
  bool write(Bytes bytes) const;

 private:
  int number_ = -1;
};

}  // namespace ingot::engine
