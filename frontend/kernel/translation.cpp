#include "frontend/kernel/translation.h"

#include <algorithm>
#include <charconv>
#include <utility>

#include "frontend/common/limits.h"
#include "frontend/kernel/declared_sizes.h"
#include "frontend/kernel/functions.h"
#include "frontend/kernel/indices.h"
#include "frontend/kernel/syntax.h"
#include "graph/builder/builder.h"
#include "graph/ir/linear_form.h"
#include "graph/ir/printer.h"
#include "graph/ir/traverse.h"
#include "support/arithmetic.h"
#include "support/error.h"

namespace ingot::kernel_language {
namespace {

constexpr size_t kHighestRank = 8;
constexpr double kMostElements = 0x1p32;
/// Of a reduction and all around it. Days of work, and far from overflowing a count.
constexpr double kMostTerms = 0x1p48;
/// At one place: those of the left side and of the reductions around it.
constexpr int kMostIndices = kMaxRank;

void for_each_term(const Term& term, const std::function<void(const Term&)>& visit) {
  visit(term);
  for (const Term& operand : term.operands) for_each_term(operand, visit);
}

bool mentions(const Term& root, const std::string& name) {
  bool found = false;
  for_each_term(root, [&](const Term& term) {
    found = found || (term.kind == Term::Kind::Name && term.token.text == name);
  });
  return found;
}

/// What a statement puts into a box of its tensor.
struct Write {
  Value block;
  Indices corner;
  bool adds = false;
};

struct Variable {
  Declaration declaration;
  Shape shape;
  /// None while it is all zeros.
  Value value;
  /// Those that `value` does not hold yet. They are applied together when it is next read.
  std::vector<Write> writes;
};

class Translator {
 public:
  Translator(const std::string& file, const Bindings& bindings, const std::vector<Line>& lines)
      : file_(file),
        bindings_(bindings),
        lines_(lines),
        sizes_(file, bindings, lines),
        indices_(file, sizes_) {}

  Graph translate() && {
    for (const Line& line : lines_) std::visit([&](const auto& content) { add(content); }, line);
    if (outputs_.empty())
      refuse("{} declares no output; add a line such as `output y: float32[8]`", file_);
    if (!bindings_.input_ranges.empty())
      refuse("give the sizes of {} with --dim, or in the file", file_);
    sizes_.require_bindings_used();
    for (const auto& entry : bindings_.input_shapes) require_input(entry.first);
    for (const auto& entry : bindings_.constants) require_input(entry.first);
    for (const std::string& name : outputs_) builder_.output(name, value_of(variables_.at(name)));
    Graph graph = std::move(builder_).finish();
    sizes_.require_in_inputs(graph);
    return graph;
  }

 private:
  [[noreturn]] void fail(const Token& at, const std::string& message) const {
    reject(file_, at, message);
  }

  void require_input(const std::string& name) const {
    const auto found = variables_.find(name);
    if (found == variables_.end() || found->second.declaration.role != Declaration::Role::Input) {
      refuse("{} has no input '{}'", file_, name);
    }
  }

  void require_new(const Token& name) const {
    if (variables_.contains(name.text) || sizes_.contains(name.text)) {
      fail(name, fmt::format("'{}' is declared twice", name.text));
    }
  }

  void add(const SizeDeclaration& declared) {
    require_new(declared.name);
    sizes_.add(declared);
  }

  Shape shape_for(const Declaration& declared) {
    Shape shape;
    double count = 1;
    for (const Term& term : declared.sizes) {
      const Expr size = indices_.read(term, {});
      count *= static_cast<double>(size.range().high);
      if (size.range().low < 1 || count > kMostElements || shape.size() == kHighestRank) {
        fail(term.token, fmt::format("a tensor has 1 to {:.0f} elements, in at most {} dimensions",
                                     kMostElements, kHighestRank));
      }
      shape.push_back(Dim::of(size));
    }
    return shape;
  }

  Value input_for(const Declaration& declared, const Shape& shape) {
    const std::string& name = declared.name.text;
    const auto constant = bindings_.constants.find(name);
    const auto shapes = bindings_.input_shapes.find(name);
    const bool is_bound = constant != bindings_.constants.end();
    if ((is_bound && (constant->second.dtype() != declared.dtype ||
                      static_shape(constant->second.extents()) != shape)) ||
        (shapes != bindings_.input_shapes.end() &&
         (shapes->second.size() != 1 || static_shape(shapes->second[0]) != shape))) {
      fail(declared.name, fmt::format("'{}' is {}[{}] here, and is given another type or shape",
                                      name, to_string(declared.dtype), to_string(shape)));
    }
    return is_bound ? builder_.constant(constant->second)
                    : builder_.ranged_input(name, declared.dtype, shape);
  }

  void add(const Declaration& declared) {
    const std::string& name = declared.name.text;
    require_new(declared.name);
    const Shape shape = shape_for(declared);
    const bool is_input = declared.role == Declaration::Role::Input;
    variables_[name] = {declared, shape, is_input ? input_for(declared, shape) : Value()};
    if (declared.role == Declaration::Role::Output) outputs_.push_back(name);
  }

  /// The tensor that a Name or an Element refers to.
  Variable& variable_of(const Term& term) {
    const std::string& name = term.token.text;
    const auto found = variables_.find(name);
    if (found == variables_.end()) {
      fail(term.token, fmt::format("'{}' is neither a declared tensor nor an index here", name));
    }
    const size_t rank = found->second.shape.size();
    if (term.operands.size() != rank) {
      fail(term.token,
           fmt::format("'{}' takes {} indices, not {}", name, rank, term.operands.size()));
    }
    return found->second;
  }

  Value value_of(Variable& variable) {
    if (variable.value && variable.writes.empty()) return variable.value;
    const Declaration& declared = variable.declaration;
    builder_.set_origin(declared.name.text, declared.name.text);
    variable.value = builder_.compute(variable.shape, [&](const Indices& at) {
      Expr element = variable.value ? variable.value(at) : literal(declared.dtype, 0);
      for (bool is_zero = !variable.value; const Write& write : variable.writes) {
        element = applied(write, element, at, std::exchange(is_zero, false));
      }
      return element;
    });
    variable.writes.clear();
    return variable.value;
  }

  static Expr applied(const Write& write, const Expr& old, const Indices& at, bool is_zero) {
    Expr inside = boolean(true);
    Indices within;
    for (size_t d = 0; d < at.size(); ++d) {
      within.push_back(at[d] - write.corner[d]);
      inside = inside & ge(within[d], 0) & lt(within[d], write.block.shape()[d].extent());
    }
    if (!write.adds || is_zero) return guard(inside, write.block(within), old);
    return old + guard(inside, write.block(within), literal(old.dtype(), 0));
  }

  /// Without a range of its own, an index spans the dimensions in which it stands alone.
  Index index_for(const Range& range, const std::vector<const Term*>& uses, const Scope& scope) {
    const std::string& name = range.name.text;
    if (variables_.contains(name) || sizes_.contains(name) || find_index(scope, name) != nullptr) {
      fail(range.name, fmt::format("the name '{}' is already in use", name));
    }
    if (!range.bounds.empty()) {
      const Expr first = indices_.read(range.bounds[0], {});
      const Expr count = indices_.read(range.bounds[1], {}) - first;
      if (count.range().low < 1) {
        fail(range.name,
             count.has_symbols() ? "this range is empty at some sizes" : "this range is empty");
      }
      return {name, first, Dim::of(count)};
    }
    Shape extents;
    const auto collect = [&](const Term& term) {
      for (size_t d = 0; term.kind == Term::Kind::Element && d < term.operands.size(); ++d) {
        const Term& index = term.operands[d];
        if (index.kind != Term::Kind::Name || index.token.text != name) continue;
        const Dim& extent = variable_of(term).shape[d];
        if (std::ranges::count(extents, extent) == 0) extents.push_back(extent);
      }
    };
    for (const Term* use : uses) for_each_term(*use, collect);
    if (extents.size() != 1) {
      fail(range.name, fmt::format("'{0}' {1}; give its range, as in `{0} in 0..8`", name,
                                   extents.empty() ? "never stands alone as an index"
                                                   : "indexes dimensions of different sizes"));
    }
    return {name, 0, extents[0]};
  }

  void require_within(const Term& element, size_t dimension, const Expr& low, const Expr& high) {
    const Expr extent = variable_of(element).shape[dimension].extent();
    if (low.range().low >= 0 && (extent - high).range().low > 0) return;
    fail(element.token,
         fmt::format("index {} of '{}' is out of bounds: it runs from {} to {}, and the size is {}",
                     dimension + 1, element.token.text, to_string(low), to_string(high),
                     to_string(extent)));
  }

  /// Where the sizes keep the bounds of an index from being known now, the run checks it.
  Expr index_into(const Term& element, size_t dimension, const Scope& scope) {
    Expr index = indices_.read(element.operands[dimension], scope);
    const Dim& dim = variable_of(element).shape[dimension];
    if (!dim.is_static() && !LinearForm(index).is_affine()) return checked_index(index, dim.size);
    require_within(element, dimension, extreme_of(index, scope, false),
                   extreme_of(index, scope, true));
    return index;
  }

  void add(const Statement& statement) {
    const Term& target = statement.target;
    Variable& variable = variable_of(target);
    if (variable.declaration.role == Declaration::Role::Input) {
      fail(target.token, fmt::format("'{}' is an input, and cannot be written", target.token.text));
    }
    Scope scope;
    Write write{.adds = statement.adds};
    std::vector<Range> unused = statement.ranges;
    for (size_t d = 0; d < target.operands.size(); ++d) {
      const auto [name, offset] = indices_.split_target(target.operands[d]);
      Index index{.count = 1};
      if (name != nullptr) {
        index = index_for(take_range(unused, *name), {&target, &statement.value}, scope);
      }
      write.corner.push_back(index.first + offset);
      require_within(target, d, write.corner[d], write.corner[d] + index.count.extent() - 1);
      scope.push_back(index);
    }
    if (!unused.empty()) {
      fail(unused[0].name,
           "`for` gives each index of the left side one range; use sum() for others");
    }

    origin_ = fmt::format("{} (line {})", target.token.text, target.token.line);
    const DType type = variable.declaration.dtype;
    write.block = compute(scope, [&](const Scope& inner) {
      return cast(type, value(statement.value, inner, accumulator_type(type)));
    });
    variable.writes.push_back(std::move(write));
    // Keeps the expression that applies them shallow.
    if (variable.writes.size() == 64) value_of(variable);
  }

  static Range take_range(std::vector<Range>& ranges, const Token& name) {
    const auto found = std::find_if(ranges.begin(), ranges.end(), [&](const Range& range) {
      return range.name.text == name.text;
    });
    if (found == ranges.end()) return {name};
    Range range = *found;
    ranges.erase(found);
    return range;
  }

  /// The element is made first, since making it may add nodes of its own.
  Value compute(const Scope& scope, const std::function<Expr(const Scope&)>& element) {
    const std::vector<Axis> axes = make_axes("i", shape_of(scope));
    const Expr body = element(at_steps(scope, indices_of(axes)));
    builder_.set_origin(origin_, origin_);
    return builder_.add(Compute{axes, body}, {builder_.declare(body.dtype(), shape_of(scope))})[0];
  }

  /// A node holds one reduction at most, so each becomes a tensor over the indices that it uses.
  Expr reduction(const Term& term, const Scope& scope, DType type) {
    const Term& body = term.operands[0];
    Scope all = scope;
    for (const Range& range : term.ranges) all.push_back(index_for(range, {&body}, all));
    double terms = 1;
    for (const Index& index : all) terms *= static_cast<double>(index.count.bound);
    if (terms > kMostTerms) fail(term.token, "this has over 2^48 terms; use smaller ranges");
    if (std::ssize(all) > kMostIndices) {
      fail(term.token,
           fmt::format("over {} indices are in use here; split the statement with a `local` tensor",
                       kMostIndices));
    }
    const Scope reduced(all.begin() + std::ssize(scope), all.end());
    Scope used;
    Indices steps;
    for (const Index& index : scope) {
      if (!mentions(body, index.name)) continue;
      used.push_back(index);
      steps.push_back(index.step);
    }
    if (product(bounds_of(shape_of(used))) > kMaxElements) {
      fail(term.token, fmt::format("this has over {} results; use smaller ranges", kMaxElements));
    }
    return compute(used, [&](Scope inner) {
      return reduce(combiner_named(term.token.text), shape_of(reduced), [&](const Indices& at) {
        for (const Index& index : at_steps(reduced, at)) inner.push_back(index);
        return value(body, inner, type);
      });
    })(steps);
  }

  Expr operation(const Term& term, const Scope& scope, DType type) {
    const Function& function = function_of(term, file_);
    if (function.needs_floats && !is_float(type)) {
      fail(term.token, fmt::format("{} needs a float tensor on the left", function.name));
    }
    const Expr left = value(term.operands[0], scope, type);
    if (function.arity == 1) return unary(function.op, left);
    return binary(function.op, left, value(term.operands[1], scope, type));
  }

  /// strtod would follow the program's locale.
  double real_number(const Token& token) const {
    double number = 0;
    const std::string_view text = token.text;
    if (std::from_chars(text.begin(), text.end(), number).ec != std::errc()) {
      fail(token, fmt::format("{} is beyond the range of float64", text));
    }
    return number;
  }

  Expr value(const Term& term, const Scope& scope, DType type) {
    if (term.kind == Term::Kind::Reduction) return reduction(term, scope, type);
    if (term.kind == Term::Kind::Operation) return operation(term, scope, type);
    if (term.kind == Term::Kind::Number) {
      return is_float(type) ? literal(type, real_number(term.token))
                            : integer_literal(type, whole_number(term.token, file_));
    }
    if (sizes_.is_named_by(term) ||
        (term.kind == Term::Kind::Name && find_index(scope, term.token.text) != nullptr)) {
      return cast(type, indices_.read(term, scope));
    }
    Variable& variable = variable_of(term);
    Indices indices;
    for (size_t d = 0; d < term.operands.size(); ++d) indices.push_back(index_into(term, d, scope));
    return cast(type, value_of(variable)(indices));
  }

  const std::string& file_;
  const Bindings& bindings_;
  const std::vector<Line>& lines_;
  DeclaredSizes sizes_;
  IndexReader indices_;
  GraphBuilder builder_;
  std::map<std::string, Variable> variables_;
  std::vector<std::string> outputs_;
  std::string origin_;
};

}  // namespace
}  // namespace ingot::kernel_language

namespace ingot {

std::vector<Declaration> kernel_file_inputs(std::string_view text, const std::string& file) {
  std::vector<Declaration> inputs;
  for (const kernel_language::Line& line : kernel_language::parse(text, file)) {
    const auto* declared = std::get_if<kernel_language::Declaration>(&line);
    if (declared != nullptr && declared->role == kernel_language::Declaration::Role::Input) {
      inputs.push_back({declared->name.text, declared->dtype});
    }
  }
  return inputs;
}

Graph translate_kernel_file(std::string_view text, const std::string& file,
                            const Bindings& bindings) {
  const std::vector<kernel_language::Line> lines = kernel_language::parse(text, file);
  Graph graph = kernel_language::Translator(file, bindings, lines).translate();
  verify(graph);
  return graph;
}

}  // namespace ingot
