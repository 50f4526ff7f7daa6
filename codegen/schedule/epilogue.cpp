#include "codegen/schedule/epilogue.h"

#include <algorithm>
#include <bit>
#include "codegen/schedule/nest.h"
#include "graph/precision/quantized_forms.h"

namespace ingot {
namespace {

// The float32 that `value` is the narrow form of, or no expression.
Expr narrowed_float(const Expr& value) {
  if (value.op() == Op::Lookup) return narrowed_float(value.operand(0));
  if (value.op() != Op::Cast || value.operand(0).dtype() != DType::Float32) return {};
  if (value.dtype() == DType::BFloat16) return value.operand(0);
  const auto form = match_quantized(value);
  return form ? form->value / form->scale : Expr();
}

}  // namespace

Epilogue::Epilogue(KernelBuilder& builder, const TiledReduction& reduction,
                   const Value& destination)
    : builder_(&builder),
      column_(reduction.column.variable),
      result_(variable("result", reduction.reduction.dtype())),
      value_(builder_->lower(substitute(reduction.body, {{reduction.reduction, result_}}))),
      location_(builder_->locate(destination, reduction.output_index)),
      output_count_(destination.count()) {}

Epilogue Epilogue::rewritten(const std::function<Expr(const Expr&)>& rewrite) const {
  Epilogue changed = *this;
  changed.value_ = rewrite(value_);
  return changed;
}

Epilogue Epilogue::at(const Substitution& position) const {
  Epilogue placed = *this;
  placed.value_ = substitute(value_, position);
  placed.location_.index = substitute(location_.index, position);
  return placed;
}

std::vector<Expr> Epilogue::accesses() const {
  std::vector<Expr> loads = find_all(value_, Op::Load);
  std::erase_if(loads, [&](const Expr& load) {
    return load.source().count() < output_count_ || depends_on_data(load.operand(0));
  });
  loads.push_back(location_.buffer({location_.index}));
  return loads;
}

void Epilogue::store(const Expr& first_column, const Expr& sums) const {
  const Lanes lanes{column_, first_column, sums.lanes()};
  store_lanes(*builder_, location_.buffer, location_.index, lanes,
              vectorize(value_, lanes, {{result_, sums}}));
}

void Epilogue::store_all(std::span<const Piece> pieces) {
  while (!pieces.empty()) {
    const Piece& first = pieces.front();
    const Expr& value = first.epilogue->value_;
    const bool joins = narrowed_float(value).has_value() && first.sums.lanes() >= 4 &&
                       std::has_single_bit<unsigned>(first.sums.lanes());
    const size_t most = joins ? size_of(DType::Float32) / size_of(value.dtype()) : 1;
    size_t count = std::bit_floor(std::min(most, pieces.size()));
    const auto is_narrowed = [](const Piece& piece) {
      return narrowed_float(piece.epilogue->value_).has_value();
    };
    if (count > 1 && std::ranges::all_of(pieces.first(count), is_narrowed)) {
      store_joined(pieces.first(count));
    } else {
      first.epilogue->store(first.first_column, first.sums);
      count = 1;
    }
    pieces = pieces.subspan(count);
  }
}

void Epilogue::store_joined(std::span<const Piece> pieces) {
  const Epilogue& first = *pieces.front().epilogue;
  KernelBuilder& builder = *first.builder_;
  const int width = pieces.front().sums.lanes();
  std::vector<Expr> floats;
  for (const auto& [epilogue, first_column, sums] : pieces) {
    floats.push_back(builder.let(
        "result", vectorize(narrowed_float(epilogue->value_), {first.column_, first_column, width},
                            {{first.result_, sums}})));
  }
  const Expr narrow = builder.let(
      "narrow", substitute(first.value_, {{narrowed_float(first.value_), concatenate(floats)}}));
  for (int done = 0; const auto& [epilogue, first_column, sums] : pieces) {
    store_lanes(builder, epilogue->location_.buffer, epilogue->location_.index,
                {first.column_, first_column, width}, slice_lanes(narrow, done, width));
    done += width;
  }
}

}  // namespace ingot
