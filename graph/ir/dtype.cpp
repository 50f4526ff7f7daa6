#include "graph/ir/dtype.h"

#include <array>

namespace ingot {
namespace {

struct TypeFacts {
  std::string_view name;
  int64_t bytes;
};

// In the order of DType.
constexpr std::array<TypeFacts, 13> kTypes = {{
    {"bool", 1},
    {"int8", 1},
    {"int16", 2},
    {"int32", 4},
    {"int64", 8},
    {"uint8", 1},
    {"uint16", 2},
    {"uint32", 4},
    {"uint64", 8},
    {"float16", 2},
    {"bfloat16", 2},
    {"float32", 4},
    {"float64", 8},
}};

}  // namespace

int64_t size_of(DType type) { return kTypes[static_cast<size_t>(type)].bytes; }

std::string_view to_string(DType type) { return kTypes[static_cast<size_t>(type)].name; }

std::optional<DType> parse_dtype(std::string_view name) {
  for (size_t i = 0; i < kTypes.size(); ++i) {
    if (kTypes[i].name == name) return static_cast<DType>(i);
  }
  return std::nullopt;
}

}  // namespace ingot
