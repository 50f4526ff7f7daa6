#include "codegen/cpu/templates/micro_kernel.h"

namespace ingot::cpu {

Expr MicroKernel::load_data(const Expr& first) const { return broadcast(first, lanes); }

Expr MicroKernel::load_weights(const Expr& first) const {
  return cast(sum_type, load_lanes(first.source(), first.operand(0), lanes));
}

Expr MicroKernel::step(const Expr& data, const Expr& weights, const Expr& sums) const {
  return mul_add(data, weights, sums);
}

MicroKernel plain_micro_kernel(const TemplateContext& context, DType type) {
  const Target& target = context.target;
  const bool fuses =
      target.architecture != Target::Architecture::X86_64 || target.has_feature("fma");
  return {.data_type = type,
          .weight_type = type,
          .sum_type = type,
          .lanes = context.lanes_of(type),
          .temporaries = fuses ? 0 : 1};
}

MicroKernel choose_micro_kernel(const TemplateContext& context, const Contraction& contraction) {
  MicroKernel kernel = plain_micro_kernel(context, contraction.reduction.dtype());
  // Half weights take half the memory and its bandwidth, wherever widening them is cheap.
  const DType stored = contraction.weight.dtype();
  const bool widens_cheaply =
      stored == DType::BFloat16 || (stored == DType::Float16 && context.target.converts_float16());
  if (contraction.weight.source().is_constant() && kernel.sum_type == DType::Float32 &&
      widens_cheaply) {
    kernel.weight_type = stored;
  }
  return kernel;
}

}  // namespace ingot::cpu
