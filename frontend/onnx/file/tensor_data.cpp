#include "frontend/onnx/file/tensor_data.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <charconv>
#include <climits>
#include <cstdlib>
#include <cstring>
#include <system_error>

#include "frontend/common/limits.h"
#include "frontend/onnx/messages.h"
#include "support/error.h"
#include "support/files.h"

namespace ingot::file {
namespace {

constexpr std::array<std::string_view, 29> kTypeNames = {
    "undefined",      "float32",    "uint8",          "int8",       "uint16",    "int16",
    "int32",          "int64",      "string",         "bool",       "float16",   "float64",
    "uint32",         "uint64",     "complex64",      "complex128", "bfloat16",  "float8e4m3fn",
    "float8e4m3fnuz", "float8e5m2", "float8e5m2fnuz", "uint4",      "int4",      "float4e2m1",
    "float8e8m0",     "uint2",      "int2",           "float6e2m3", "float6e3m2"};

std::string system_error_text() { return std::generic_category().message(errno); }

/// With its final slash; empty for a bare name.
std::string folder_of(const std::string& path) { return path.substr(0, path.rfind('/') + 1); }

/// With every symbolic link followed; empty if there is no such file.
std::string real_path(const std::string& path) {
  std::array<char, PATH_MAX> buffer{};
  return realpath(path.c_str(), buffer.data()) != nullptr ? buffer.data() : "";
}

size_t number_in(const std::map<std::string, std::string>& entries, const std::string& key,
                 size_t fallback) {
  const auto found = entries.find(key);
  if (found == entries.end()) return fallback;
  const std::string& text = found->second;
  size_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size()) {
    refuse("its external data has the {} {}, which is not a number. Save the model again.", key,
           in_quotes(text));
  }
  return number;
}

}  // namespace

std::optional<DType> dtype_of(int64_t code) { return parse_dtype(type_name_of(code)); }

std::string type_name_of(int64_t code) {
  if (code < 0 || code >= std::ssize(kTypeNames)) return fmt::format("type number {}", code);
  return std::string(kTypeNames.at(code));
}

std::optional<CodeType> code_type(std::string_view type_name) {
  const DType holder = type_name.starts_with('u') ? DType::UInt8 : DType::Int8;
  if (type_name == "int4" || type_name == "uint4") return CodeType{4, holder};
  if (type_name == "int2" || type_name == "uint2") return CodeType{2, holder};
  return std::nullopt;
}

int64_t checked_count(const Extents& extents) {
  if (extents.size() > kMaxRank) {
    refuse("a tensor has {} dimensions, and the limit is {}. Merge some of them.", extents.size(),
           kMaxRank);
  }
  // Zeros are left out of the product, since the strides of an empty tensor must not overflow.
  int64_t count = 1;
  for (const int64_t extent : extents) {
    if (extent < 0)
      refuse(
          "the shape {} has a negative size. Check the inputs' shapes, or export the model again.",
          bracketed(extents));
    if (extent > kMaxElements / count) {
      refuse("the shape {} is past the limit of {} elements. Use smaller inputs.",
             bracketed(extents), kMaxElements);
    }
    count *= std::max<int64_t>(extent, 1);
  }
  return std::count(extents.begin(), extents.end(), 0) > 0 ? 0 : count;
}

bool is_pipe(const std::string& path) {
  struct stat status = {};
  return stat(path.c_str(), &status) == 0 && S_ISFIFO(status.st_mode);
}

Bytes map_file(const std::string& path) {
  // Without O_NONBLOCK, opening a pipe waits for a writer.
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) refuse("cannot open the file: {}. Check the path.", system_error_text());
  struct stat status = {};
  const bool is_regular = fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode);
  const auto size = static_cast<size_t>(status.st_size);
  void* address =
      is_regular && size > 0 ? mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0) : nullptr;
  const std::string cause = system_error_text();
  close(descriptor);
  if (!is_regular) refuse("this is a folder or a device, not a file. Check the path.");
  if (address == MAP_FAILED) refuse("cannot map the file's {} bytes: {}.", size, cause);
  if (size == 0) return {};
  return {{static_cast<std::byte*>(address), Unmap{size}}, size};
}

Tensor tensor_over(DType type, const Extents& extents, const Bytes& bytes) {
  const auto size = static_cast<size_t>(checked_count(extents) * size_of(type));
  if (bytes.size != size) {
    refuse("it holds {} bytes, but {}[{}] takes {}. Export it again.", bytes.size, to_string(type),
           to_string(extents), size);
  }
  if (size == 0) return {type, extents};
  const bool is_aligned = reinterpret_cast<uintptr_t>(bytes.data.get()) % size_of(type) == 0;
  if (is_aligned && type != DType::Bool) return {type, extents, bytes.data};
  Tensor copy(type, extents);
  std::memcpy(copy.bytes().data(), bytes.data.get(), size);
  if (type == DType::Bool) {
    for (std::byte& byte : copy.bytes()) byte = static_cast<std::byte>(byte != std::byte{0});
  }
  return copy;
}

std::string ExternalData::resolve(const std::string& location) const {
  if (model_path_.empty()) refuse("its data is in another file. Load the model from its path.");
  const bool is_plain = !location.empty() && !location.starts_with('/') &&
                        ("/" + location + "/").find("/../") == std::string::npos &&
                        location.find('\0') == std::string::npos;
  if (is_plain) {
    const std::string folder = folder_of(model_path_);
    std::string path = real_path(folder + location);
    if (path.empty()) {
      refuse("its external data {} is missing. Copy that file into the model's folder.",
             in_quotes(location));
    }
    // In a model hub's cache, the model and its data are both links into one other folder.
    const std::string own_folder = real_path(folder + ".");
    if (own_folder == "/" || path.starts_with(own_folder + "/") ||
        folder_of(path) == folder_of(real_path(model_path_))) {
      return path;
    }
  }
  refuse(
      "its external data {} is outside the model's folder. Save the model with its data beside it.",
      in_quotes(location));
}

Bytes ExternalData::find(const std::map<std::string, std::string>& entries, size_t size) {
  const std::string location = entries.contains("location") ? entries.at("location") : "";
  if (!files_.contains(location)) files_[location] = map_file(resolve(location));
  const Bytes& whole = files_[location];
  const size_t offset = number_in(entries, "offset", 0);
  const size_t length = number_in(entries, "length", size);
  if (offset > whole.size || length > whole.size - offset) {
    refuse("its external data {} has only {} bytes, too few for {} at offset {}. Copy it again.",
           in_quotes(location), whole.size, length, offset);
  }
  return {{whole.data, whole.data.get() + offset}, length};
}

}  // namespace ingot::file
