#include "frontend/onnx/bindings.h"

#include <algorithm>
#include <cctype>
#include <set>

#include "frontend/onnx/file/tensor_data.h"
#include "frontend/onnx/messages.h"
#include "support/error.h"

namespace ingot {
namespace {

constexpr size_t kMaxShapeSets = 256;

/// One size for each name given to --dim.
using DimSizes = std::map<std::string, int64_t>;

const Declaration& find_input(const std::vector<Declaration>& inputs, const std::string& name,
                              std::string_view flag) {
  std::vector<std::string> names;
  for (const Declaration& input : inputs) {
    if (input.name == name) return input;
    names.push_back(in_quotes(input.name));
  }
  refuse("{} names {}, but the model's inputs are: {}.", flag, in_quotes(name), join_text(names));
}

void check_fits(const Declaration& input, const Extents& extents, std::string_view flag) {
  if (!input.dims) return;
  const auto agrees = [](const DeclaredDim& dim, int64_t extent) {
    return dim.size.value_or(extent) == extent;
  };
  if (!std::equal(input.dims->begin(), input.dims->end(), extents.begin(), extents.end(), agrees)) {
    refuse(
        "{} gives {} the shape {}, but the model declares {}. Give a shape that fits, or export "
        "the model with dynamic axes.",
        flag, in_quotes(input.name), to_string(extents), type_and_shape(input));
  }
}

void check_dim_names(const std::vector<Declaration>& inputs, const Bindings& bindings) {
  std::set<std::string> names;
  for (const Declaration& input : inputs) {
    for (const DeclaredDim& dim : input.dims.value_or(std::vector<DeclaredDim>())) {
      if (!dim.name.empty()) names.insert(dim.name);
    }
  }
  for (const auto& [name, sizes] : bindings.dims) {
    if (sizes.empty()) refuse("--dim {} needs at least one size.", printable(name));
    if (names.contains(name)) continue;
    std::vector<std::string> known;
    known.reserve(names.size());
    for (const std::string& other : names) known.push_back(in_quotes(other));
    refuse("--dim names {}, but the model's named dimensions are: {}.", in_quotes(name),
           known.empty() ? "none" : join_text(known));
  }
}

void check_bindings(const std::vector<Declaration>& inputs, const Bindings& bindings) {
  for (const auto& [name, tensor] : bindings.constants) {
    const Declaration& input = find_input(inputs, name, "--bind");
    if (input.dtype != tensor.dtype()) {
      refuse("--bind gives {} the type {}, but the model declares {}. Convert the array.",
             in_quotes(name), to_string(tensor.dtype()), input.type_name);
    }
    check_fits(input, tensor.extents(), "--bind");
  }
  for (const auto& [name, shapes] : bindings.input_shapes) {
    const Declaration& input = find_input(inputs, name, "--input-shape");
    if (shapes.empty()) refuse("--input-shape {} needs at least one shape.", printable(name));
    for (const Extents& extents : shapes) {
      check_fits(input, extents, "--input-shape");
      if (bindings.constants.contains(name) && bindings.constants.at(name).extents() != extents) {
        refuse("--bind and --input-shape give {} different shapes. Drop one.", in_quotes(name));
      }
    }
  }
  check_dim_names(inputs, bindings);
}

bool is_identifier(const std::string& name) {
  return !name.empty() && std::all_of(name.begin(), name.end(), [](unsigned char character) {
    return std::isalnum(character) != 0 || character == '_' || character == '.';
  });
}

/// The flags that would fix what is still free of `input`, with N for each size to choose.
std::vector<std::string> missing_flags(const Declaration& input, const Bindings& bindings) {
  if (bindings.constants.contains(input.name) || bindings.input_shapes.contains(input.name)) {
    return {};
  }
  const std::string shape_flag = "--input-shape " + printable(input.name) + "=";
  if (!input.dims) return {shape_flag + "NxNx..."};
  std::vector<std::string> flags;
  std::vector<std::string> sizes;
  bool are_named = true;
  for (const DeclaredDim& dim : *input.dims) {
    sizes.push_back(dim.size ? std::to_string(*dim.size) : "N");
    if (dim.size || bindings.dims.contains(dim.name)) continue;
    flags.push_back("--dim " + printable(dim.name) + "=N");
    are_named = are_named && is_identifier(dim.name);
  }
  return are_named ? flags : std::vector{shape_flag + join_text(sizes, "x")};
}

void check_nothing_is_free(const std::vector<Declaration>& inputs, const Bindings& bindings) {
  std::string listing;
  std::vector<std::string> flags;
  for (const Declaration& input : inputs) {
    const std::vector<std::string> missing = missing_flags(input, bindings);
    if (missing.empty()) continue;
    listing += fmt::format("  {}: {}\n", printable(input.name), type_and_shape(input));
    for (const std::string& flag : missing) {
      if (std::find(flags.begin(), flags.end(), flag) == flags.end()) flags.push_back(flag);
    }
  }
  if (flags.empty()) return;
  refuse("these inputs have free dimensions:\n{}Give a size for each N: {}", listing,
         join_text(flags, " "));
}

/// The length of the lists given to --input-shape.
size_t count_steps(const Bindings& bindings) {
  size_t steps = 1;
  for (const auto& [name, shapes] : bindings.input_shapes) {
    if (shapes.size() == 1) continue;
    if (steps != 1 && steps != shapes.size()) {
      refuse(
          "--input-shape lists {} shapes for {} and {} for another input. Lists go in step, so "
          "give them one length.",
          shapes.size(), in_quotes(name), steps);
    }
    steps = shapes.size();
  }
  return steps;
}

std::vector<DimSizes> combinations(const Bindings& bindings, size_t steps) {
  size_t total = steps;
  for (const auto& [name, sizes] : bindings.dims) {
    total = std::min(total * sizes.size(), kMaxShapeSets + 1);
  }
  if (total > kMaxShapeSets) {
    refuse("these flags give more than {} sets of shapes. List those you need with --input-shape.",
           kMaxShapeSets);
  }
  std::vector<DimSizes> result = {{}};
  for (const auto& [name, sizes] : bindings.dims) {
    std::vector<DimSizes> longer;
    for (DimSizes& partial : result) {
      for (const int64_t size : sizes) {
        partial[name] = size;
        longer.push_back(partial);
      }
    }
    result = std::move(longer);
  }
  return result;
}

Extents shape_of(const Declaration& input, const Bindings& bindings, size_t step,
                 const DimSizes& sizes) {
  const std::vector<DeclaredDim> dims = input.dims.value_or(std::vector<DeclaredDim>());
  const auto listed = bindings.input_shapes.find(input.name);
  Extents extents;
  if (listed == bindings.input_shapes.end()) {
    for (const DeclaredDim& dim : dims)
      extents.push_back(dim.size ? *dim.size : sizes.at(dim.name));
    return extents;
  }
  extents = listed->second[step % listed->second.size()];
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    const auto size = sizes.find(dims[axis].name);
    if (size != sizes.end() && size->second != extents[axis]) {
      refuse("--dim {}={} contradicts --input-shape {}={}. Drop one.", printable(size->first),
             size->second, printable(input.name), to_string(extents));
    }
  }
  return extents;
}

}  // namespace

std::vector<ShapeSet> expand_bindings(const std::vector<Declaration>& inputs,
                                      const Bindings& bindings) {
  check_bindings(inputs, bindings);
  check_nothing_is_free(inputs, bindings);
  const size_t steps = count_steps(bindings);
  const std::vector<DimSizes> dim_sizes = combinations(bindings, steps);
  std::vector<ShapeSet> sets;
  for (size_t step = 0; step < steps; ++step) {
    for (const DimSizes& sizes : dim_sizes) {
      ShapeSet set;
      for (const Declaration& input : inputs) {
        if (bindings.constants.contains(input.name)) continue;
        set[input.name] = shape_of(input, bindings, step, sizes);
        file::checked_count(set[input.name]);
      }
      if (std::find(sets.begin(), sets.end(), set) == sets.end()) sets.push_back(set);
    }
  }
  return sets;
}

}  // namespace ingot
