#include "frontend/kernel/declared_sizes.h"

#include <algorithm>

#include "frontend/common/ranges.h"
#include "support/error.h"

namespace ingot::kernel_language {

DeclaredSizes::DeclaredSizes(const std::string& file, const Bindings& bindings,
                             const std::vector<Line>& lines)
    : file_(file), bindings_(bindings) {
  for (const Line& line : lines) {
    const auto* declared = std::get_if<Declaration>(&line);
    if (declared == nullptr || !bindings_.exact_shapes.contains(declared->name.text)) continue;
    const Shape& shape = bindings_.exact_shapes.at(declared->name.text);
    for (size_t d = 0; d < std::min(shape.size(), declared->sizes.size()); ++d) {
      compiled_sizes_.emplace(declared->sizes[d].token.text, shape[d]);
    }
  }
}

void DeclaredSizes::add(const SizeDeclaration& declared) {
  sizes_[declared.name.text] = {declared.name, dim_for(declared.name.text, declared.range)};
}

void DeclaredSizes::require_bindings_used() const {
  const auto require = [&](const std::string& name) {
    if (!contains(name))
      refuse("{} declares no size '{}'; leave out --dim and --typical for it", file_, name);
  };
  for (const auto& entry : bindings_.dims) require(entry.first);
  for (const auto& entry : bindings_.dim_ranges) require(entry.first);
  for (const auto& entry : bindings_.typical) require(entry.first);
}

void DeclaredSizes::require_in_inputs(const Graph& graph) const {
  const std::vector<RangedDimension> known = ranged_dimensions(graph.body.parameters);
  for (const auto& [name, size] : sizes_) {
    if (size.dim.is_static() ||
        std::ranges::count(known, size.dim.size, &RangedDimension::size) > 0)
      continue;
    reject(file_, size.name, fmt::format("'{}' must stand alone as a dimension of an input", name));
  }
}

// --dim takes the place of the file's range.
Dim DeclaredSizes::dim_for(const std::string& name, SizeRange range) const {
  if (compiled_sizes_.contains(name)) return compiled_sizes_.at(name);
  if (bindings_.dim_ranges.contains(name)) range = bindings_.dim_ranges.at(name);
  if (const auto listed = bindings_.dims.find(name); listed != bindings_.dims.end()) {
    if (listed->second.size() != 1) refuse("a size of {} takes one number or one range", file_);
    range = {listed->second[0], listed->second[0]};
  }
  const auto typical = bindings_.typical.find(name);
  return ranged_dim(
      name, range,
      typical != bindings_.typical.end() ? typical->second : (range.low + range.high) / 2);
}

}  // namespace ingot::kernel_language
