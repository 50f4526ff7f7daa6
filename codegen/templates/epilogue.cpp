#include "codegen/templates/epilogue.h"

#include "codegen/templates/register_tile.h"
#include "graph/ir/linear_form.h"

namespace ingot {

Epilogue::Epilogue(const TemplateContext& context, const TiledReduction& reduction)
    : builder_(&context.builder),
      column_(reduction.column.variable),
      result_(variable("result", reduction.reduction.dtype())),
      value_(builder_->lower(substitute(reduction.body, {{reduction.reduction, result_}}))),
      location_(builder_->locate(context.task.outputs()[0], reduction.output_index)) {}

Epilogue Epilogue::at(const Substitution& position) const {
  Epilogue placed = *this;
  placed.value_ = substitute(value_, position);
  placed.location_.index = substitute(location_.index, position);
  return placed;
}

void Epilogue::prefetch(const Expr& first_column, int64_t columns) const {
  if (stride_along(location_.index, column_) != 1) return;
  prefetch_range(*builder_, location_.buffer,
                 substitute(location_.index, {{column_, first_column}}), columns);
}

void Epilogue::store(const Expr& first_column, const Expr& sums) const {
  const Lanes lanes{column_, first_column, sums.lanes()};
  store_lanes(*builder_, location_.buffer, location_.index, lanes,
              vectorize(value_, lanes, {{result_, sums}}));
}

}  // namespace ingot
