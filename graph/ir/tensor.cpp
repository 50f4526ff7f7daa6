#include "graph/ir/tensor.h"

#include <algorithm>
#include <cstdlib>
#include <new>

#include "support/arithmetic.h"
#include "support/error.h"
#include "support/files.h"

namespace ingot {

Extents row_major_strides(const Extents& extents) {
  Extents strides(extents.size(), 1);
  for (size_t i = extents.size(); i > 1; --i) {
    strides[i - 2] = strides[i - 1] * std::max<int64_t>(extents[i - 1], 1);
  }
  return strides;
}

std::string to_string(const Extents& extents) {
  std::string text;
  for (const int64_t extent : extents) text += fmt::format("{}{}", text.empty() ? "" : "x", extent);
  return text.empty() ? "scalar" : text;
}

Tensor::Tensor(DType type, Extents extents) : Tensor(type, std::move(extents), nullptr) {
  void* memory = std::calloc(std::max<int64_t>(count_, 1), size_of(type));
  if (memory == nullptr) throw std::bad_alloc();
  data_.reset(static_cast<std::byte*>(memory), [](std::byte* data) { std::free(data); });
}

Tensor::Tensor(DType type, Extents extents, std::shared_ptr<std::byte> data)
    : type_(type), extents_(std::move(extents)), count_(product(extents_)), data_(std::move(data)) {
  INGOT_CHECK(count_ >= 0);
}

Tensor Tensor::of_scalar(Scalar value) {
  Tensor tensor(value.dtype(), {});
  tensor.set(0, value);
  return tensor;
}

Tensor Tensor::of_integers(DType type, Extents extents, const std::vector<int64_t>& values) {
  Tensor tensor(type, std::move(extents));
  INGOT_CHECK(tensor.count() == std::ssize(values));
  for (int64_t i = 0; i < tensor.count(); ++i) tensor.set(i, Scalar::of_integer(type, values[i]));
  return tensor;
}

Tensor Tensor::of_floats(DType type, Extents extents, const std::vector<double>& values) {
  Tensor tensor(type, std::move(extents));
  INGOT_CHECK(tensor.count() == std::ssize(values));
  for (int64_t i = 0; i < tensor.count(); ++i) tensor.set(i, Scalar::of_float(type, values[i]));
  return tensor;
}

Scalar Tensor::get(int64_t position) const {
  INGOT_CHECK(position >= 0 && position < count_);
  return Scalar::read(type_, data_.get() + position * size_of(type_));
}

void Tensor::set(int64_t position, Scalar value) const {
  INGOT_CHECK(position >= 0 && position < count_);
  cast(type_, value).write(data_.get() + position * size_of(type_));
}

std::vector<int64_t> Tensor::to_integers() const {
  std::vector<int64_t> values(count_);
  for (int64_t i = 0; i < count_; ++i) values[i] = get(i).as_integer();
  return values;
}

std::vector<double> Tensor::to_floats() const {
  std::vector<double> values(count_);
  for (int64_t i = 0; i < count_; ++i) values[i] = get(i).as_float();
  return values;
}

void Tensor::release_pages(std::span<const std::byte> part) const {
  ingot::release_pages(data_, part);
}

Tensor Tensor::reshaped(Extents extents) const {
  INGOT_CHECK(product(extents) == count_);
  return {type_, std::move(extents), data_};
}

}  // namespace ingot
