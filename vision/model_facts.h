#pragma once

#include <ingot/runtime.hpp>
#include <string>
#include <vector>

namespace ingot::vision {

/// Empty if the model lacks that key.
inline std::string metadata(const runtime::Model& model, const std::string& key) {
  const char* value = ingot_model_metadata(model.get(), key.c_str());
  return value != nullptr ? value : "";
}

inline bool is_real(const runtime::Port& port, size_t rank) {
  return port.shape.size() == rank && (port.dtype == INGOT_FLOAT32 || port.dtype == INGOT_FLOAT16);
}

/// Such as "float32[1x84x8400]".
inline std::string describe(const std::vector<runtime::Port>& ports) {
  std::string text;
  for (const runtime::Port& port : ports) {
    text += (text.empty() ? "" : ", ") + std::string(ingot_dtype_name(port.dtype)) + "[";
    for (const int64_t extent : port.shape) {
      if (text.back() != '[') text += 'x';
      text += std::to_string(extent);
    }
    text += "]";
  }
  return text.empty() ? "nothing" : text;
}

}  // namespace ingot::vision
