#include "frontend/kernel/translation.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdlib>
#include <set>
#include <utility>

#include "frontend/common/limits.h"
#include "frontend/kernel/syntax.h"
#include "graph/builder/builder.h"
#include "support/arithmetic.h"
#include "support/error.h"

namespace ingot::kernel_language {
namespace {

/// Of a reduction and all around it. Days of work, and far from overflowing a count.
constexpr double kMostTerms = 0x1p48;
/// At one place: those of the left side and of the reductions around it.
constexpr int kMostIndices = kMaxRank;
/// Of any part of an index, so that none wraps.
constexpr double kLargestIndex = 0x1p48;

struct Function {
  std::string_view name;
  size_t arity;
  Op op;
  bool needs_floats = false;
};

constexpr auto kFunctions = std::to_array<Function>({
    {"+", 2, Op::Add},
    {"-", 2, Op::Sub},
    {"*", 2, Op::Mul},
    {"/", 2, Op::Div},
    {"%", 2, Op::Rem},
    {"-", 1, Op::Neg},
    {"abs", 1, Op::Abs},
    {"minimum", 2, Op::Min},
    {"maximum", 2, Op::Max},
    {"pow", 2, Op::Pow, true},
    {"floor", 1, Op::Floor, true},
    {"ceil", 1, Op::Ceil, true},
    {"sqrt", 1, Op::Sqrt, true},
    {"exp", 1, Op::Exp, true},
    {"log", 1, Op::Log, true},
    {"sigmoid", 1, Op::Sigmoid, true},
    {"tanh", 1, Op::Tanh, true},
    {"erf", 1, Op::Erf, true},
    {"sin", 1, Op::Sin, true},
    {"cos", 1, Op::Cos, true},
});

Op combiner_named(const std::string& name) {
  if (name == "sum") return Op::Add;
  if (name == "prod") return Op::Mul;
  return name == "max" ? Op::Max : Op::Min;
}

int64_t largest_magnitude(const Expr& index) {
  const auto [low, high] = index.range();
  return index.range().is_bounded() ? std::max(std::abs(low), std::abs(high)) : INT64_MAX;
}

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

/// An index that runs from `first` for `count` steps. `step` says which it is at.
struct Index {
  std::string name;
  int64_t first = 0;
  int64_t count = 0;
  Expr step;
};
using Scope = std::vector<Index>;

Shape shape_of(const Scope& scope) {
  Shape shape;
  for (const Index& index : scope) shape.emplace_back(index.count);
  return shape;
}

Scope at_steps(Scope scope, const Indices& steps) {
  for (size_t i = 0; i < scope.size(); ++i) scope[i].step = steps[i];
  return scope;
}

/// What a statement puts into a box of its tensor.
struct Write {
  Value block;
  Extents corner;
  bool adds = false;
};

struct Variable {
  Declaration declaration;
  /// None while it is all zeros.
  Value value;
  /// Those that `value` does not hold yet. They are applied together when it is next read.
  std::vector<Write> writes;
};

class Translator {
 public:
  Translator(const std::string& file, const Bindings& bindings)
      : file_(file), bindings_(bindings) {}

  Graph translate(const std::vector<Line>& lines) && {
    for (const Line& line : lines) std::visit([&](const auto& content) { add(content); }, line);
    if (outputs_.empty())
      refuse("{} declares no output; add a line such as `output y: float32[8]`", file_);
    if (!bindings_.dims.empty() || !bindings_.dim_ranges.empty() || !bindings_.input_ranges.empty())
      refuse("{} has no free dimensions; leave out --dim", file_);
    for (const auto& entry : bindings_.input_shapes) require_input(entry.first);
    for (const auto& entry : bindings_.constants) require_input(entry.first);
    for (const std::string& name : outputs_) builder_.output(name, value_of(variables_.at(name)));
    return std::move(builder_).finish();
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

  Value input_for(const Declaration& declared) {
    const std::string& name = declared.name.text;
    const auto constant = bindings_.constants.find(name);
    const auto shapes = bindings_.input_shapes.find(name);
    const bool is_bound = constant != bindings_.constants.end();
    if ((is_bound && (constant->second.dtype() != declared.dtype ||
                      constant->second.extents() != declared.extents)) ||
        (shapes != bindings_.input_shapes.end() &&
         shapes->second != std::vector<Extents>{declared.extents})) {
      fail(declared.name,
           fmt::format("'{}' is {}[{}] here, and is given another type or shape", name,
                       to_string(declared.dtype), to_string(declared.extents)));
    }
    return is_bound ? builder_.constant(constant->second)
                    : builder_.input(name, declared.dtype, declared.extents);
  }

  void add(const Declaration& declared) {
    const std::string& name = declared.name.text;
    if (variables_.contains(name)) fail(declared.name, fmt::format("'{}' is declared twice", name));
    const bool is_input = declared.role == Declaration::Role::Input;
    variables_[name] = {declared, is_input ? input_for(declared) : Value()};
    if (declared.role == Declaration::Role::Output) outputs_.push_back(name);
  }

  /// The tensor that a Name or an Element refers to.
  Variable& variable_of(const Term& term) {
    const std::string& name = term.token.text;
    const auto found = variables_.find(name);
    if (found == variables_.end()) {
      fail(term.token, fmt::format("'{}' is neither a declared tensor nor an index here", name));
    }
    const size_t rank = found->second.declaration.extents.size();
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
    variable.value = builder_.compute(static_shape(declared.extents), [&](const Indices& at) {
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
      inside = inside & ge(within[d], 0) & lt(within[d], write.block.extents()[d]);
    }
    if (!write.adds || is_zero) return guard(inside, write.block(within), old);
    return old + guard(inside, write.block(within), literal(old.dtype(), 0));
  }

  /// Without a range of its own, an index spans the dimensions in which it stands alone.
  Index index_for(const Range& range, const std::vector<const Term*>& uses, const Scope& scope) {
    const std::string& name = range.name.text;
    if (variables_.contains(name) || find_index(scope, name) != nullptr) {
      fail(range.name, fmt::format("the name '{}' is already in use", name));
    }
    if (range.bounds)
      return {name, range.bounds->first, range.bounds->second - range.bounds->first};
    std::set<int64_t> extents;
    const auto collect = [&](const Term& term) {
      for (size_t d = 0; term.kind == Term::Kind::Element && d < term.operands.size(); ++d) {
        const Term& index = term.operands[d];
        if (index.kind != Term::Kind::Name || index.token.text != name) continue;
        extents.insert(variable_of(term).declaration.extents[d]);
      }
    };
    for (const Term* use : uses) for_each_term(*use, collect);
    if (extents.size() != 1) {
      fail(range.name, fmt::format("'{0}' {1}; give its range, as in `{0} in 0..8`", name,
                                   extents.empty() ? "never stands alone as an index"
                                                   : "indexes dimensions of different sizes"));
    }
    return {name, 0, *extents.begin()};
  }

  static const Index* find_index(const Scope& scope, const std::string& name) {
    const auto found = std::find_if(scope.begin(), scope.end(),
                                    [&](const Index& index) { return index.name == name; });
    return found != scope.end() ? &*found : nullptr;
  }

  /// Splits an index of a statement's target into its name, if any, and its offset.
  std::pair<const Token*, int64_t> split_target_index(const Term& term) const {
    if (term.kind == Term::Kind::Name) return {&term.token, 0};
    if (term.kind == Term::Kind::Number) return {nullptr, whole_number(term.token, file_)};
    const bool adds = term.token.text == "+";
    if (term.operands.size() == 2 && (adds || term.token.text == "-")) {
      const auto [left_name, left] = split_target_index(term.operands[0]);
      const auto [right_name, right] = split_target_index(term.operands[1]);
      if (right_name == nullptr) return {left_name, adds ? left + right : left - right};
      if (left_name == nullptr && adds) return {right_name, left + right};
    }
    fail(term.token, "an index on the left is a name, a number, or a name plus or minus a number");
  }

  void require_within(const Term& element, size_t dimension, Interval range) {
    const int64_t extent = variable_of(element).declaration.extents[dimension];
    if (range.low >= 0 && range.high < extent) return;
    fail(element.token,
         fmt::format("index {} of '{}' is out of bounds: it runs from {} to {}, and the size is {}",
                     dimension + 1, element.token.text, range.low, range.high, extent));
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
      const auto [name, offset] = split_target_index(target.operands[d]);
      Index index{.count = 1};
      if (name != nullptr) {
        index = index_for(take_range(unused, *name), {&target, &statement.value}, scope);
      }
      write.corner.push_back(index.first + offset);
      require_within(target, d, {write.corner[d], write.corner[d] + index.count - 1});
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
    for (const Index& index : all) terms *= static_cast<double>(index.count);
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

  const Function& function_of(const Term& term) const {
    for (const Function& function : kFunctions) {
      if (function.name == term.token.text && function.arity == term.operands.size())
        return function;
    }
    fail(term.token, fmt::format("there is no function '{}' of {} argument(s)", term.token.text,
                                 term.operands.size()));
  }

  Expr index_value(const Term& term, const Scope& scope) {
    if (term.kind == Term::Kind::Number) return whole_number(term.token, file_);
    const Index* index =
        term.kind == Term::Kind::Name ? find_index(scope, term.token.text) : nullptr;
    if (index != nullptr) return index->step + index->first;
    if (term.kind == Term::Kind::Name) {
      fail(term.token, fmt::format("'{0}' is not an index here; put it on the left, or in sum({0})",
                                   term.token.text));
    }
    if (term.kind != Term::Kind::Operation || function_of(term).needs_floats) {
      fail(term.token, "an index is made of index names, whole numbers and + - * / %");
    }
    Op op = function_of(term).op;
    const Expr left = index_value(term.operands[0], scope);
    // The clamp changes no value, and makes the range known.
    if (op == Op::Abs) return clamp(unary(op, left), 0, largest_magnitude(left));
    if (is_unary(op)) return unary(op, left);
    const Expr right = index_value(term.operands[1], scope);
    const auto a = static_cast<double>(largest_magnitude(left));
    const auto b = static_cast<double>(largest_magnitude(right));
    if ((op == Op::Mul ? a * b : a + b) > kLargestIndex) {
      fail(term.token, "this part of an index can pass 2^48; use smaller numbers");
    }
    if (op == Op::Div || op == Op::Rem) {
      if (right.range().low <= 0) fail(term.token, "an index's divisor must be positive");
      op = op == Op::Div ? Op::FloorDiv : Op::FloorMod;
    }
    return binary(op, left, right);
  }

  Expr operation(const Term& term, const Scope& scope, DType type) {
    const Function& function = function_of(term);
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
    if (term.kind == Term::Kind::Name && find_index(scope, term.token.text) != nullptr) {
      return cast(type, index_value(term, scope));
    }
    Variable& variable = variable_of(term);
    Indices indices;
    for (const Term& operand : term.operands) {
      indices.push_back(index_value(operand, scope));
      require_within(term, indices.size() - 1, indices.back().range());
    }
    return cast(type, value_of(variable)(indices));
  }

  const std::string& file_;
  const Bindings& bindings_;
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
  Graph graph =
      kernel_language::Translator(file, bindings).translate(kernel_language::parse(text, file));
  verify(graph);
  return graph;
}

}  // namespace ingot
