#include "codegen/schedule/epilogue.h"

#include "codegen/schedule/nest.h"

namespace ingot {

Epilogue::Epilogue(KernelBuilder& builder, const TiledReduction& reduction,
                   const Value& destination)
    : builder_(&builder),
      column_(reduction.column.variable),
      result_(variable("result", reduction.reduction.dtype())),
      value_(builder_->lower(substitute(reduction.body, {{reduction.reduction, result_}}))),
      location_(builder_->locate(destination, reduction.output_index)),
      output_count_(destination.count()) {}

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

}  // namespace ingot
