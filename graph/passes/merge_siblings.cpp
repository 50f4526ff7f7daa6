// Siblings become one contraction with their columns side by side, and each is then a slice of it.
// The data is read, copied or transformed once for all of them.

#include <algorithm>
#include <utility>

#include "graph/analysis/inlining.h"
#include "graph/analysis/patterns.h"
#include "graph/analysis/uses.h"
#include "graph/interpreter/recipes.h"
#include "graph/ir/printer.h"
#include "graph/ir/traverse.h"
#include "graph/passes/passes.h"
#include "support/error.h"

namespace ingot {
namespace {

// Each element of a joined constant is picked among all the siblings'.
constexpr size_t kMostSiblings = 8;

/// A contraction, as a form that its siblings share and the constants that tell them apart.
struct Sibling {
  size_t position;
  /// Of its output: the first that moves only the constants.
  size_t dimension;
  /// The loads that move along it. The form has a table in place of each.
  std::vector<Expr> constants;
  /// What each table is indexed by.
  std::vector<std::vector<Axis>> table_axes;
  std::string form;
};

// Weights that are stored as codes, or that something else reads too, would grow by a copy.
bool may_copy(const Value& weights, const Uses& uses) {
  const auto is_code = [&](const Value& source) {
    return is_float(weights.dtype()) && !is_float(source.dtype());
  };
  return weights.is_constant() && uses.readers(weights).size() == 1 &&
         std::ranges::none_of(sources_of(weights), is_code);
}

// A slice cannot be written straight into a result or a concatenation.
bool may_be_slice(const Value& value, const Block& block, const Uses& uses) {
  return !uses.is_pinned(value) && std::ranges::all_of(uses.readers(value), [&](size_t reader) {
    return block.nodes[reader].as<Compute>() != nullptr;
  });
}

// Those of `axes` that `load` moves along. None if anything else moves it.
std::optional<std::vector<Axis>> axes_of(const Expr& load, std::vector<Axis> axes) {
  std::erase_if(axes, [&](const Axis& axis) { return !depends_on(load, axis.variable); });
  const bool is_table = load.source().is_constant() && are_static(axes) && !load.has_symbols() &&
                        find_all(load, Op::Load).size() == 1;
  return is_table ? std::optional(axes) : std::nullopt;
}

std::optional<Sibling> as_sibling(const Block& block, const Uses& uses, size_t position) {
  const Node& node = block.nodes[position];
  const auto* compute = node.as<Compute>();
  const auto contraction = compute != nullptr ? match_contraction(*compute) : std::nullopt;
  if (!contraction || !may_copy(contraction->weight.source(), uses) ||
      !may_be_slice(node.output(), block, uses)) {
    return std::nullopt;
  }
  const auto along = std::ranges::find_if(contraction->output_index, [&](const Expr& index) {
    return depends_on(index, contraction->column.variable);
  });
  Sibling sibling{position, static_cast<size_t>(along - contraction->output_index.begin())};
  const Expr column = compute->axes.at(sibling.dimension).variable;

  std::vector<Axis> all_axes = compute->axes;
  std::swap(all_axes.front(), all_axes[sibling.dimension]);
  for (const Axis& axis : reduction_axes(reduction_of(*compute))) all_axes.push_back(axis);
  Substitution blanks;
  for (const Expr& load : find_all(compute->body, Op::Load)) {
    if (!depends_on(load, column)) continue;
    const auto axes = axes_of(load, all_axes);
    if (!axes) return std::nullopt;
    const std::vector<Axis> others(axes->begin() + 1, axes->end());
    blanks.emplace(load, Value("blank", load.dtype(), shape_of(others))(indices_of(others)));
    sibling.constants.push_back(load);
    sibling.table_axes.push_back(*axes);
  }
  Compute form{compute->axes, substitute(compute->body, blanks)};
  // The data would move with the column in a grouped convolution.
  if (depends_on(form.body, column)) return std::nullopt;
  form.axes[sibling.dimension] = Axis("column", 1);
  const Node formal{form, {Value("form", node.output().dtype(), shape_of(form.axes))}};
  sibling.form = Printer(Printer::Names::Canonical).text(formal);
  sibling.form += fmt::format(" along {}", sibling.dimension);
  for (const Value& input : inputs_of(formal)) {
    const bool is_blank = std::ranges::any_of(
        blanks, [&](const auto& entry) { return entry.second.source() == input; });
    sibling.form +=
        is_blank ? " table " + to_string(input.extents()) : " " + std::to_string(input.id());
  }
  return sibling;
}

// A load of constant number `number` of all the siblings, at `column` of their joined columns.
Expr joined_table(const std::vector<Sibling>& siblings, size_t number, const Axis& column) {
  std::vector<Axis> axes = siblings.front().table_axes[number];
  axes.front() = column;
  Expr body;
  int64_t end = column.bound();
  for (auto sibling = siblings.rbegin(); sibling != siblings.rend(); ++sibling) {
    const std::vector<Axis>& own = sibling->table_axes[number];
    const int64_t start = end - own.front().bound();
    Indices at = indices_of(axes);
    at.front() = clamp(column.index() - start, 0, own.front().bound() - 1);
    const Expr element = substitute(sibling->constants[number], own, at);
    body = body.has_value() ? select(lt(column.index(), end), element, body) : element;
    end = start;
  }
  const std::string& name = siblings.front().constants[number].source().name();
  return derived_constant(name + " (merged)", {axes, body})(indices_of(axes));
}

// Turns each sibling into a slice, and returns the node that they are slices of.
Node merge(Block& block, const std::vector<Sibling>& siblings) {
  const Sibling& first = siblings.front();
  Node merged = block.nodes[first.position];
  int64_t columns = 0;
  for (const Sibling& sibling : siblings)
    columns += block.nodes[sibling.position].output().extents()[first.dimension];
  auto& compute = std::get<Compute>(merged.primitive);
  const Axis& column = compute.axes[first.dimension] = Axis("column", columns);
  Substitution tables;
  for (size_t i = 0; i < first.constants.size(); ++i)
    tables.emplace(first.constants[i], joined_table(siblings, i, column));
  compute.body = substitute(compute.body, tables);
  merged.outputs = {
      {merged.output().name() + " (merged)", merged.output().dtype(), shape_of(compute.axes)}};

  int64_t start = 0;
  for (const Sibling& sibling : siblings) {
    Node& node = block.nodes[sibling.position];
    auto& slice = std::get<Compute>(node.primitive);
    Indices at = indices_of(slice.axes);
    at[first.dimension] = at[first.dimension] + start;
    start += slice.axes[first.dimension].bound();
    slice.body = merged.output()(at);
    merge_origins(merged.origins, std::exchange(node.origins, {}));
  }
  return merged;
}

}  // namespace

void merge_siblings(Block& block, const std::function<bool()>& is_wanted) {
  const Uses uses(block);
  // Most contractions are the only one to read their data, which is cheaper to see than a form.
  const auto shares_input = [&](const Node& node) {
    return node.as<Compute>() != nullptr && !is_map(node) &&
           std::ranges::any_of(inputs_of(node), [&](const Value& input) {
             return !input.is_constant() && uses.readers(input).size() > 1;
           });
  };
  std::vector<std::vector<Sibling>> families;
  std::unordered_map<std::string, size_t> latest_families;
  for (size_t i = 0; i < block.nodes.size(); ++i) {
    const auto sibling = shares_input(block.nodes[i]) ? as_sibling(block, uses, i) : std::nullopt;
    if (!sibling) continue;
    size_t& family = latest_families.try_emplace(sibling->form, families.size()).first->second;
    if (family == families.size() || families[family].size() == kMostSiblings) {
      family = families.size();
      families.emplace_back();
    }
    families[family].push_back(*sibling);
  }
  std::erase_if(families, [](const auto& siblings) { return siblings.size() < 2; });
  if (families.empty() || !is_wanted()) return;

  std::map<size_t, Node> merged;
  for (const std::vector<Sibling>& siblings : families)
    merged.emplace(siblings.front().position, merge(block, siblings));
  std::vector<Node> nodes;
  for (size_t i = 0; i < block.nodes.size(); ++i) {
    if (merged.contains(i)) nodes.push_back(std::move(merged.at(i)));
    nodes.push_back(std::move(block.nodes[i]));
  }
  block.nodes = std::move(nodes);
  inline_views(block);
}

}  // namespace ingot
