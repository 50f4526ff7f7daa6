#include "codegen/cpu/templates/micro_kernel.h"

#include <algorithm>

#include "graph/analysis/iteration_space.h"
#include "graph/precision/half_storage.h"
#include "graph/precision/quantized_forms.h"

namespace ingot::cpu {

namespace {

// With more rows than this to each, weights are better read wide than widened for every tile.
constexpr int64_t kMostRowsForNarrowWeights = 64;

// Below these a product gains nothing, and is likely to be a decoder's, which needs its digits.
constexpr int64_t kLeastBFloat16Depth = 8;
constexpr int64_t kFewestBFloat16Weights = 256;

bool multiplies_bytes(const Target& target, const Contraction& contraction) {
  const bool has_instruction = target.plans_for("avx512vnni") || target.plans_for("dotprod") ||
                               (target.plans_for("avxvnni") && target.vector_bytes <= 32);
  return has_instruction && contraction.data.dtype() == data_byte_type(target) &&
         contraction.weight.dtype() == DType::Int8;
}

// The longest axis of the depth that is not the tap of a window, or 0.
int64_t count_channels(const Contraction& contraction) {
  int64_t channels = 0;
  for (const Axis& axis : contraction.depth) {
    if (!is_tap(contraction, axis)) channels = std::max(channels, axis.bound());
  }
  return channels;
}

// Arm's products of small matrices do twice the work of its dot products, on twice the depth.
MicroKernel with_row_pairs(const TemplateContext& context, const Contraction& contraction,
                           MicroKernel kernel, const char* feature) {
  const bool fits = context.target.plans_for(feature) && count_points(contraction.rows) > 1 &&
                    contraction.column.bound() >= kernel.lanes &&
                    count_channels(contraction) >= int64_t{2} * kernel.depth_group;
  if (!fits) return kernel;
  const bool pairs =
      context.chooser.choose_flag("row_pairs", context.shared_or("row_pairs", 1) != 0);
  context.builder.note_packing("row_pairs", pairs ? 1 : 0);
  if (pairs) {
    kernel.row_group = 2;
    kernel.depth_group *= 2;
  }
  return kernel;
}

MicroKernel integer_micro_kernel(const TemplateContext& context, const Contraction& contraction) {
  const DType stored = contraction.weight.dtype();
  MicroKernel kernel = plain_micro_kernel(context, DType::Int32);
  kernel.weight_type = stored;
  if (std::ranges::all_of(contraction.depth,
                          [&](const Axis& axis) { return is_dilated(contraction, axis); })) {
    return kernel;
  }
  if (multiplies_bytes(context.target, contraction)) {
    return with_row_pairs(context, contraction,
                          {.data_type = contraction.data.dtype(),
                           .weight_type = DType::Int8,
                           .sum_type = DType::Int32,
                           .lanes = kernel.lanes,
                           .depth_group = 4,
                           .temporaries = contraction.data.dtype() == DType::Int8 ? 2 : 0},
                          "i8mm");
  }
  if (!multiplies_int16(context.target, contraction)) return kernel;
  kernel = int16_micro_kernel(context);
  if (size_of(stored) == 1) {
    const bool has_few_rows = count_points(contraction.rows) <= kMostRowsForNarrowWeights;
    const bool is_narrow = context.chooser.choose_flag(
        "narrow_weights", context.shared_or("narrow_weights", has_few_rows ? 1 : 0) != 0);
    context.builder.note_packing("narrow_weights", is_narrow ? 1 : 0);
    if (is_narrow) kernel.weight_type = stored;
  }
  return kernel;
}

}  // namespace

Expr MicroKernel::load_data(const Expr& first) const {
  return depth_group == 1 ? broadcast(first, lanes)
                          : load_lanes(first.source(), first.operand(0), depth_group);
}

Expr MicroKernel::load_weights(const Expr& first, int part) const {
  const int count = lanes * depth_group / row_group;
  return cast(factor_type, load_lanes(first.source(), first.operand(0) + part * count, count));
}

Expr MicroKernel::step(const Expr& data, const Expr& weights, const Expr& sums) const {
  return depth_group == 1 ? mul_add(data, weights, sums) : dot_add(data, weights, sums);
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

MicroKernel int16_micro_kernel(const TemplateContext& context) {
  return {.data_type = DType::Int16,
          .weight_type = DType::Int16,
          .sum_type = DType::Int32,
          .lanes = context.lanes_of(DType::Int32),
          .depth_group = 2,
          .temporaries = 2};
}

MicroKernel bfloat16_micro_kernel(const TemplateContext& context) {
  return {.data_type = DType::BFloat16,
          .weight_type = DType::BFloat16,
          .lanes = context.lanes_of(DType::Float32),
          .depth_group = 2};
}

DType data_byte_type(const Target& target) {
  const bool is_arm =
      target.architecture == Target::Architecture::AArch64 || target.plans_for("dotprod");
  return is_arm ? DType::Int8 : DType::UInt8;
}

bool multiplies_bfloat16(const Target& target, const Contraction& contraction) {
  const auto is_small_constant = [](const Expr& load) {
    return load.source().is_constant() && load.source().count() < kFewestBFloat16Weights;
  };
  // Pairs are taken along the channels, where an odd one out can be padded with a zero.
  return target.precision == Precision::BFloat16 && has_float_operands(contraction) &&
         contraction.reduction.dtype() == DType::Float32 && count_channels(contraction) > 1 &&
         count_points(contraction.depth) >= kLeastBFloat16Depth &&
         !is_small_constant(contraction.weight) && !is_small_constant(contraction.data);
}

bool suits_matrix_unit(const Target& target, const MicroKernel& micro_kernel) {
  if (micro_kernel.data_type == DType::UInt8) {
    return micro_kernel.depth_group == 4 && target.plans_for("amx-int8");
  }
  return micro_kernel.data_type == DType::BFloat16 && micro_kernel.depth_group == 2 &&
         target.plans_for("amx-bf16");
}

bool is_tap(const Contraction& contraction, const Axis& axis) {
  return std::ranges::any_of(contraction.window_axes, [&](const WindowAxis& window_axis) {
    return window_axis.tap.variable == axis.variable;
  });
}

bool is_dilated(const Contraction& contraction, const Axis& axis) {
  return std::ranges::any_of(contraction.window_axes, [&](const WindowAxis& window_axis) {
    return window_axis.tap.variable == axis.variable && window_axis.dilation > 1;
  });
}

bool has_narrow_integers(const Contraction& contraction) {
  const auto fits_int16 = [](DType type) { return is_byte(type) || type == DType::Int16; };
  return contraction.reduction.dtype() == DType::Int32 && fits_int16(contraction.data.dtype()) &&
         fits_int16(contraction.weight.dtype());
}

bool multiplies_int16(const Target& target, const Contraction& contraction) {
  return has_narrow_integers(contraction) && target.architecture == Target::Architecture::X86_64 &&
         !multiplies_bytes(target, contraction);
}

MicroKernel choose_micro_kernel(const TemplateContext& context, const Contraction& contraction) {
  if (has_narrow_integers(contraction)) return integer_micro_kernel(context, contraction);
  if (multiplies_bfloat16(context.target, contraction)) {
    return with_row_pairs(context, contraction, bfloat16_micro_kernel(context), "bf16");
  }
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
