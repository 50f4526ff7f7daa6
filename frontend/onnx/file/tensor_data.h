#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "graph/ir/tensor.h"

namespace ingot::file {

/// The type with this number in TensorProto.DataType, if Ingot has it.
std::optional<DType> dtype_of(int64_t code);
/// A name for any such number, such as "float32" or "string".
std::string type_name_of(int64_t code);

/// An integer type of fewer than 8 bits. Files pack its elements in order, lowest bits first.
struct CodeType {
  int bits;
  /// The type of 8 bits that holds every code: int8 or uint8.
  DType holder;

  int64_t per_byte() const { return 8 / bits; }
};
/// None unless `type_name` is int4, uint4, int2 or uint2.
std::optional<CodeType> code_type(std::string_view type_name);

/// The product of `extents`. Refuses negative ones, and a rank or count past the limits.
int64_t checked_count(const Extents& extents);

/// Memory, and what keeps it alive.
struct Bytes {
  std::shared_ptr<std::byte> data;
  size_t size = 0;

  std::string_view view() const { return {reinterpret_cast<const char*>(data.get()), size}; }
};

bool is_pipe(const std::string& path);
/// The content of a regular file, read-only.
Bytes map_file(const std::string& path);

/// A tensor over little-endian `bytes`, which are copied only if they have to be.
Tensor tensor_over(DType type, const Extents& extents, const Bytes& bytes);

/// The files beside a model that hold its weights. Each is mapped once.
class ExternalData {
 public:
  /// With no path, every request is refused.
  explicit ExternalData(std::string model_path) : model_path_(std::move(model_path)) {}

  /// `entries` is a tensor's external_data. Without a "length" there, `size` bytes are taken.
  Bytes find(const std::map<std::string, std::string>& entries, size_t size);

 private:
  std::string resolve(const std::string& location) const;

  std::string model_path_;
  std::map<std::string, Bytes> files_;
};

}  // namespace ingot::file
