#include "codegen/schedule/epilogue.h"

#include "codegen/cpu/templates/lookahead.h"
#include "graph/ir/linear_form.h"

namespace ingot {

Epilogue::Epilogue(const TemplateContext& context, const TiledReduction& reduction)
    : builder_(&context.builder),
      column_(reduction.column.variable),
      result_(variable("result", reduction.reduction.dtype())),
      value_(builder_->lower(substitute(reduction.body, {{reduction.reduction, result_}}))),
      location_(builder_->locate(context.task.outputs()[0], reduction.output_index)),
      output_count_(context.task.outputs()[0].count()) {}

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

void Epilogue::prefetch(const Expr& first_column, int64_t columns) const {
  for (const Expr& access : accesses()) {
    if (stride_along(access.operand(0), column_) != 1) continue;
    prefetch_range(*builder_, access.source(),
                   substitute(access.operand(0), {{column_, first_column}}), columns);
  }
}

void Epilogue::store(const Expr& first_column, const Expr& sums) const {
  const Lanes lanes{column_, first_column, sums.lanes()};
  store_lanes(*builder_, location_.buffer, location_.index, lanes,
              vectorize(value_, lanes, {{result_, sums}}));
}

}  // namespace ingot
