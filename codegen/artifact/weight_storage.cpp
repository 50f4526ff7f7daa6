#include "codegen/artifact/weight_storage.h"

#include <algorithm>

#include "graph/analysis/inlining.h"
#include "graph/ir/traverse.h"
#include "ingot/kernel_abi.h"
#include "support/arithmetic.h"

namespace ingot {
namespace {

int64_t bytes_of(const Value& value) { return value.count() * size_of(value.dtype()); }

// The weight among the sources of `constant`, as opposed to its scales and tables.
Value main_source(const Value& constant) {
  const std::vector<Value> sources = sources_of(constant);
  // A recipe without sources makes a pattern from nothing.
  return sources.empty() ? constant : std::ranges::max(sources, {}, &Value::count);
}

// Turns a recipe, and those of its ingredients, into the stages of one task.
class StageBuilder {
 public:
  std::vector<Node> build(const Value& constant) && {
    add_stage(constant);
    return std::move(stages_);
  }

 private:
  Value add_stage(const Value& constant) {
    const Compute& recipe = *constant.recipe();
    Node stage{Compute{recipe.axes, expand(recipe.body)},
               {Value(constant.name(), constant.dtype(), constant.shape())},
               {}};
    return stages_.emplace_back(std::move(stage)).output();
  }

  // An ingredient is computed in place, unless it has a reduction or is read by one.
  Expr expand(const Expr& body) {
    const std::vector<Expr> reductions = find_all(body, Op::Reduce);
    return rewrite(body, [&](const Expr& load) {
      if (load.op() != Op::Load || !can_be_prepared(load.source())) return load;
      const Value& ingredient = load.source();
      const Compute& recipe = *ingredient.recipe();
      const bool is_read_often =
          !reductions.empty() && !loads_of(reductions[0], ingredient).empty();
      if (!is_read_often && find_all(recipe.body, Op::Reduce).empty()) {
        return substitute(expand(recipe.body), recipe.axes, load.operands());
      }
      if (!stored_.contains(ingredient)) stored_.emplace(ingredient, add_stage(ingredient));
      return stored_.at(ingredient)(load.operands());
    });
  }

  std::vector<Node> stages_;
  std::unordered_map<Value, Value> stored_;
};

}  // namespace

BufferRef ParameterTable::add(const Value& constant) {
  const std::string& fingerprint = fingerprints_.of(constant);
  const auto [entry, is_new] = positions_.try_emplace(fingerprint, parameters_.size());
  if (is_new) parameters_.push_back({"p" + std::to_string(entry->second), constant, fingerprint});
  return {BufferRef::Space::Parameter, static_cast<int>(entry->second), 0};
}

BufferRef PreparedConstants::add(const Value& constant) {
  const auto [entry, is_new] =
      offsets_.try_emplace(fingerprints_.of(constant), program_.arena_bytes);
  if (is_new) {
    Value place(constant.name(), constant.dtype(), constant.shape());
    if (can_be_prepared(constant)) {
      Task task = make_task(StageBuilder().build(constant), Loops{});
      place = task.outputs()[0];
      program_.body.push_back({std::move(task)});
    } else {
      program_.body.push_back({Copy{constant, place}});
    }
    program_.placements[place] = {place, 0, as_sizes(row_major_strides(place.extents()))};
    program_.arena_offsets[place] = entry->second;
    program_.arena_bytes += round_up(bytes_of(constant), INGOT_BUFFER_ALIGNMENT);
  }
  return {BufferRef::Space::Prepared, 0, entry->second};
}

bool can_be_prepared(const Value& constant) {
  // A kernel takes more room than this, and more time to compile.
  constexpr int64_t kFewestBytes = 512;
  if (constant.recipe() == nullptr || bytes_of(constant) < kFewestBytes) return false;
  // A step that narrows its elements makes a smaller thing to store than its source.
  const auto is_wider = [&](const Value& ingredient) {
    return size_of(ingredient.dtype()) > size_of(constant.dtype()) &&
           size_of(main_source(ingredient).dtype()) > size_of(constant.dtype()) &&
           bytes_of(ingredient) > bytes_of(constant);
  };
  return std::ranges::none_of(ingredients_of(constant), is_wider);
}

bool widens_half_weights(const Value& constant) {
  return size_of(constant.dtype()) > 2 && is_half(main_source(constant).dtype());
}

}  // namespace ingot
