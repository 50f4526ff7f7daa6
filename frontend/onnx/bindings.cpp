#include "frontend/onnx/bindings.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <set>

#include "frontend/common/ranges.h"
#include "frontend/onnx/file/tensor_data.h"
#include "frontend/onnx/messages.h"
#include "support/error.h"
#include "support/spelling.h"

namespace ingot {
namespace {

constexpr size_t kMaxShapeSets = 256;

/// One size or range for each name given to --dim.
using DimSizes = std::map<std::string, SizeRange>;
using RangedShape = std::vector<SizeRange>;

/// What --dim and --input-shape list, with a size as a range of one.
struct Lists {
  explicit Lists(const Bindings& bindings) {
    for (const auto& [name, sizes] : bindings.dims) {
      std::vector<SizeRange>& list = dims[name];
      for (const int64_t size : sizes) list.push_back({size, size});
    }
    for (const auto& [name, range] : bindings.dim_ranges) dims[name].push_back(range);
    for (const auto& [name, listed] : bindings.input_shapes) {
      std::vector<RangedShape>& list = shapes[name];
      for (const Extents& extents : listed) list.push_back(ranged(extents));
    }
    for (const auto& [name, listed] : bindings.input_ranges) {
      shapes[name].insert(shapes[name].end(), listed.begin(), listed.end());
    }
  }

  static RangedShape ranged(const Extents& extents) {
    RangedShape shape;
    for (const int64_t size : extents) shape.push_back({size, size});
    return shape;
  }

  std::map<std::string, std::vector<SizeRange>> dims;
  std::map<std::string, std::vector<RangedShape>> shapes;
};

std::string text_of(const RangedShape& shape) {
  std::vector<std::string> sizes;
  for (const SizeRange& range : shape) sizes.push_back(to_string(range));
  return sizes.empty() ? "scalar" : join_text(sizes, "x");
}

/// The value of a name such as "past + 2*length", if `size_of` knows each name in it.
std::optional<Expr> evaluate_name(
    const std::string& formula,
    const std::function<std::optional<Expr>(const std::string&)>& size_of) {
  if (formula.find_first_of("+*") == std::string::npos) return std::nullopt;
  Expr sum = 0;
  for (const std::string& term : split_text(formula, '+')) {
    Expr product = 1;
    for (std::string factor : split_text(term, '*')) {
      std::erase(factor, ' ');
      int32_t number = 0;
      const auto [end, error] =
          std::from_chars(factor.data(), factor.data() + factor.size(), number);
      const auto size = error == std::errc() && *end == '\0' ? Expr(number) : size_of(factor);
      if (!size) return std::nullopt;
      product = product * *size;
    }
    sum = sum + product;
  }
  return sum;
}

const Declaration& find_input(const std::vector<Declaration>& inputs, const std::string& name,
                              std::string_view flag) {
  std::vector<std::string> names;
  for (const Declaration& input : inputs) {
    if (input.name == name) return input;
    names.push_back(in_quotes(input.name));
  }
  refuse("{} names {}, but the model's inputs are: {}.", flag, in_quotes(name), join_text(names));
}

void check_fits(const Declaration& input, const RangedShape& extents, std::string_view flag) {
  if (!input.dims) return;
  const auto agrees = [](const DeclaredDim& dim, const SizeRange& range) {
    return !dim.size || (*dim.size == range.low && *dim.size == range.high);
  };
  if (!std::equal(input.dims->begin(), input.dims->end(), extents.begin(), extents.end(), agrees)) {
    refuse(
        "{} gives {} the shape {}, but the model declares {}. Give a shape that fits, or export "
        "the model with dynamic axes.",
        flag, in_quotes(input.name), text_of(extents), type_and_shape(input));
  }
}

std::set<std::string> dim_names(const std::vector<Declaration>& inputs) {
  std::set<std::string> names;
  for (const Declaration& input : inputs) {
    for (const DeclaredDim& dim : input.dims.value_or(std::vector<DeclaredDim>())) {
      if (!dim.name.empty()) names.insert(dim.name);
    }
  }
  return names;
}

void check_dim_names(const std::vector<Declaration>& inputs, const Lists& lists) {
  const std::set<std::string> names = dim_names(inputs);
  for (const auto& [name, sizes] : lists.dims) {
    if (sizes.empty()) refuse("--dim {} needs at least one size.", printable(name));
    if (names.contains(name)) continue;
    std::vector<std::string> known;
    known.reserve(names.size());
    for (const std::string& other : names) known.push_back(in_quotes(other));
    refuse("--dim names {}, but the model's named dimensions are: {}.", in_quotes(name),
           known.empty() ? "none" : join_text(known));
  }
}

void check_bindings(const std::vector<Declaration>& inputs, const Bindings& bindings,
                    const Lists& lists) {
  for (const auto& [name, tensor] : bindings.constants) {
    const Declaration& input = find_input(inputs, name, "--bind");
    if (input.dtype != tensor.dtype()) {
      refuse("--bind gives {} the type {}, but the model declares {}. Convert the array.",
             in_quotes(name), to_string(tensor.dtype()), input.type_name);
    }
    check_fits(input, Lists::ranged(tensor.extents()), "--bind");
  }
  for (const auto& [name, shapes] : lists.shapes) {
    const Declaration& input = find_input(inputs, name, "--input-shape");
    if (shapes.empty()) refuse("--input-shape {} needs at least one shape.", printable(name));
    for (const RangedShape& extents : shapes) {
      check_fits(input, extents, "--input-shape");
      if (bindings.constants.contains(name) &&
          to_string(bindings.constants.at(name).extents()) != text_of(extents)) {
        refuse("--bind and --input-shape give {} different shapes. Drop one.", in_quotes(name));
      }
    }
  }
  check_dim_names(inputs, lists);
}

bool is_identifier(const std::string& name) {
  return !name.empty() && std::all_of(name.begin(), name.end(), [](unsigned char character) {
    return std::isalnum(character) != 0 || character == '_' || character == '.';
  });
}

/// The flags that would fix what is still free of `input`, with N for each size to choose.
std::vector<std::string> missing_flags(const Declaration& input, const Bindings& bindings,
                                       const Lists& lists, const std::set<std::string>& named) {
  if (bindings.constants.contains(input.name) || lists.shapes.contains(input.name)) {
    return {};
  }
  const std::string shape_flag = "--input-shape " + printable(input.name) + "=";
  if (!input.dims) return {shape_flag + "NxNx..."};
  std::vector<std::string> flags;
  std::vector<std::string> sizes;
  bool are_named = true;
  for (const DeclaredDim& dim : *input.dims) {
    sizes.push_back(dim.size ? std::to_string(*dim.size) : "N");
    // A name that is made of others needs no flag of its own.
    const auto is_given = [&](const std::string& name) {
      return named.contains(name) ? std::optional(Expr(1)) : std::nullopt;
    };
    if (dim.size || lists.dims.contains(dim.name) || evaluate_name(dim.name, is_given)) continue;
    flags.push_back("--dim " + printable(dim.name) + "=N");
    are_named = are_named && is_identifier(dim.name);
  }
  return are_named ? flags : std::vector{shape_flag + join_text(sizes, "x")};
}

void check_nothing_is_free(const std::vector<Declaration>& inputs, const Bindings& bindings,
                           const Lists& lists) {
  const std::set<std::string> named = dim_names(inputs);
  constexpr int kMostListed = 8;
  int count = 0;
  std::string listing;
  std::vector<std::string> flags;
  for (const Declaration& input : inputs) {
    const std::vector<std::string> missing = missing_flags(input, bindings, lists, named);
    if (missing.empty()) continue;
    if (++count <= kMostListed)
      listing += fmt::format("  {}: {}\n", printable(input.name), type_and_shape(input));
    for (const std::string& flag : missing) {
      if (std::find(flags.begin(), flags.end(), flag) == flags.end()) flags.push_back(flag);
    }
  }
  if (flags.empty()) return;
  if (count > kMostListed) listing += fmt::format("  and {} more\n", count - kMostListed);
  refuse(
      "these inputs have free dimensions:\n{}Give a size, or a range such as 1..512 or "
      "32..1280:32, for each N: {}",
      listing, join_text(flags, " "));
}

/// The length of the lists given to --input-shape.
size_t count_steps(const Lists& lists) {
  size_t steps = 1;
  for (const auto& [name, shapes] : lists.shapes) {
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

std::vector<DimSizes> combinations(const Lists& lists, size_t steps) {
  size_t total = steps;
  for (const auto& [name, sizes] : lists.dims) {
    total = std::min(total * sizes.size(), kMaxShapeSets + 1);
  }
  if (total > kMaxShapeSets) {
    refuse("these flags give more than {} sets of shapes. List those you need with --input-shape.",
           kMaxShapeSets);
  }
  std::vector<DimSizes> result = {{}};
  for (const auto& [name, sizes] : lists.dims) {
    std::vector<DimSizes> longer;
    for (DimSizes& partial : result) {
      for (const SizeRange& size : sizes) {
        partial[name] = size;
        longer.push_back(partial);
      }
    }
    result = std::move(longer);
  }
  return result;
}

/// Makes the shapes of one plan. Dimensions of one name share their symbol.
class PlanShapes {
 public:
  PlanShapes(const std::vector<Declaration>& inputs, const Bindings& bindings, const Lists& lists,
             size_t step, const DimSizes& sizes)
      : bindings_(bindings), sizes_(sizes) {
    std::vector<const Declaration*> unlisted;
    for (const Declaration& input : inputs) {
      if (bindings.constants.contains(input.name)) continue;
      const auto listed = lists.shapes.find(input.name);
      if (listed == lists.shapes.end()) {
        unlisted.push_back(&input);
      } else {
        take_listed(input, listed->second[step % listed->second.size()]);
      }
    }
    // Names that are made of others come last.
    for (const bool are_parts_known : {false, true}) {
      for (const Declaration* input : unlisted) take_named(*input, are_parts_known);
    }
  }

  const ShapeSet& shapes() const { return shapes_; }

 private:
  static std::string place_of(const Declaration& input, size_t axis) {
    return fmt::format("{}[{}]", input.name, axis);
  }

  // A batch is typically at its least, and any other size half way.
  Dim new_dim(const std::string& name, const SizeRange& range, const Declaration& input,
              size_t axis) const {
    const bool is_batch = axis == 0 && input.dims && input.dims->size() > 1 && range.high <= 256;
    int64_t typical = is_batch ? std::max<int64_t>(range.low, 1) : (range.low + range.high) / 2;
    for (const std::string& key : {name, place_of(input, axis)}) {
      const auto given = bindings_.typical.find(key);
      if (given == bindings_.typical.end() || range.low == range.high) continue;
      typical = given->second;
      if (typical < range.low || typical > range.high) {
        refuse("--typical {}={} is outside the range {}.", printable(key), typical,
               to_string(range));
      }
    }
    return ranged_dim(name, range, typical);
  }

  void take_listed(const Declaration& input, const RangedShape& ranges) {
    Shape& shape = shapes_[input.name];
    for (size_t axis = 0; axis < ranges.size(); ++axis) {
      const std::string name = input.dims ? (*input.dims)[axis].name : "";
      const std::string text = to_string(ranges[axis]);
      if (sizes_.contains(name) && to_string(sizes_.at(name)) != text) {
        refuse("--dim {}={} contradicts --input-shape {}={}. Drop one.", printable(name),
               to_string(sizes_.at(name)), printable(input.name), text_of(ranges));
      }
      // Careless exporters give a height and a width one name.
      const auto known = named_.find(name);
      const bool is_shared = known != named_.end() && known->second.first == text &&
                             std::ranges::count(shape, known->second.second) == 0;
      const bool is_new = is_identifier(name) && known == named_.end();
      shape.push_back(
          is_shared ? known->second.second
                    : new_dim(is_new ? name : place_of(input, axis), ranges[axis], input, axis));
      if (is_new) named_.emplace(name, std::pair(text, shape.back()));
    }
  }

  void take_named(const Declaration& input, bool are_parts_known) {
    const std::vector<DeclaredDim>& dims = input.dims.value();
    Shape& shape = shapes_[input.name];
    shape.resize(dims.size());
    const auto part = [&](const std::string& name) {
      return named_.contains(name) ? std::optional(named_.at(name).second.extent()) : std::nullopt;
    };
    for (size_t axis = 0; axis < dims.size(); ++axis) {
      const std::string& name = dims[axis].name;
      if (dims[axis].size) {
        shape[axis] = *dims[axis].size;
      } else if (sizes_.contains(name)) {
        const SizeRange& range = sizes_.at(name);
        if (!named_.contains(name)) {
          named_.emplace(name, std::pair(to_string(range), new_dim(name, range, input, axis)));
        }
        shape[axis] = named_.at(name).second;
      } else if (are_parts_known) {
        const std::optional<Expr> size = evaluate_name(name, part);
        if (!size || size->range().low < 0)
          refuse("give a size with --dim '{}=N'.", printable(name));
        shape[axis] = Dim::of(*size);
      }
    }
  }

  const Bindings& bindings_;
  const DimSizes& sizes_;
  /// With the text of its range.
  std::map<std::string, std::pair<std::string, Dim>> named_;
  ShapeSet shapes_;
};

void check_typical_names(const std::vector<Declaration>& inputs, const Bindings& bindings) {
  const std::set<std::string> names = dim_names(inputs);
  for (const auto& [key, size] : bindings.typical) {
    if (names.contains(key)) continue;
    if (!key.ends_with(']')) {
      refuse("--typical names {}, which is no dimension. Write NAME=SIZE, or INPUT=SHAPE.",
             in_quotes(key));
    }
    find_input(inputs, key.substr(0, key.rfind('[')), "--typical");
  }
}

}  // namespace

std::vector<ShapeSet> expand_bindings(const std::vector<Declaration>& inputs,
                                      const Bindings& bindings) {
  const Lists lists(bindings);
  check_bindings(inputs, bindings, lists);
  if (!bindings.exact_shapes.empty()) {
    for (const auto& [name, shape] : bindings.exact_shapes) {
      check_fits(find_input(inputs, name, "the compiled model"), Lists::ranged(bounds_of(shape)),
                 "the compiled model");
    }
    return {bindings.exact_shapes};
  }
  check_nothing_is_free(inputs, bindings, lists);
  check_typical_names(inputs, bindings);
  const size_t steps = count_steps(lists);
  const std::vector<DimSizes> dim_sizes = combinations(lists, steps);
  std::vector<ShapeSet> sets;
  for (size_t step = 0; step < steps; ++step) {
    for (const DimSizes& sizes : dim_sizes) {
      const ShapeSet set = PlanShapes(inputs, bindings, lists, step, sizes).shapes();
      for (const auto& [name, shape] : set) file::checked_count(bounds_of(shape));
      if (std::ranges::count(sets, set) == 0) sets.push_back(set);
    }
  }
  return sets;
}

}  // namespace ingot
