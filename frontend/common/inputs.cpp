#include "frontend/common/inputs.h"

#include <fmt/format.h>

namespace ingot {

std::string type_and_shape(const Declaration& declaration) {
  if (!declaration.dims) return declaration.type_name;
  std::vector<std::string> sizes;
  for (const DeclaredDim& dim : *declaration.dims) {
    const std::string name = dim.name.empty() ? "?" : printable(dim.name);
    sizes.push_back(dim.size ? std::to_string(*dim.size) : name);
  }
  return declaration.type_name + "[" + joined(sizes, " x ") + "]";
}

}  // namespace ingot
