#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "graph/ir/scalar.h"

namespace ingot {

/// Sizes, or strides in elements: one per dimension.
using Extents = std::vector<int64_t>;

Extents row_major_strides(const Extents& extents);

/// Such as "1x3x640x640", or "scalar".
std::string to_string(const Extents& extents);

/// A dense row-major array in host memory. Copies share the data, so write to a tensor only
/// before handing it on.
class Tensor {
 public:
  Tensor() = default;
  /// Filled with zeros.
  Tensor(DType type, Extents extents);
  /// Over memory that `data` keeps alive (a mapped file, say), aligned to the element size.
  Tensor(DType type, Extents extents, std::shared_ptr<std::byte> data);

  static Tensor of_scalar(Scalar value);
  static Tensor of_integers(DType type, Extents extents, const std::vector<int64_t>& values);
  static Tensor of_floats(DType type, Extents extents, const std::vector<double>& values);

  DType dtype() const { return type_; }
  const Extents& extents() const { return extents_; }
  int64_t count() const { return count_; }

  std::span<std::byte> bytes() const {
    return {data_.get(), static_cast<size_t>(count_ * size_of(type_))};
  }
  /// `T` must be the storage type.
  template <typename T>
  T* data() const {
    return reinterpret_cast<T*>(data_.get());
  }

  Scalar get(int64_t position) const;
  /// Casts `value` to the tensor's type.
  void set(int64_t position, Scalar value) const;
  std::vector<int64_t> to_integers() const;
  std::vector<double> to_floats() const;

  /// The same data under other extents of equal count.
  Tensor reshaped(Extents extents) const;
  /// Lets the system take back the memory under `part` of bytes(), if it is a mapped file's. The
  /// data stays readable.
  void release_pages(std::span<const std::byte> part) const;

 private:
  DType type_ = DType::Float32;
  Extents extents_ = {0};
  int64_t count_ = 0;
  std::shared_ptr<std::byte> data_;
};

}  // namespace ingot
