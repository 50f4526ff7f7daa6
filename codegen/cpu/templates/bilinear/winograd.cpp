// Winograd's algorithm for a 3x3 convolution: a one-dimensional form applied along both axes.
//
// On bytes it is exact. The transformed data and weights fit int16, and the sums may wrap: they
// come out as a known multiple of the result, modulo 2^32.

#include <algorithm>
#include <bit>
#include <cmath>
#include <ranges>

#include "codegen/cpu/templates/bilinear/algorithms.h"
#include "codegen/cpu/templates/bilinear/slot_products.h"
#include "codegen/cpu/templates/bilinear/winograd_matrices.h"
#include "codegen/cpu/templates/narrow/epilogue.h"
#include "codegen/schedule/nest.h"
#include "graph/analysis/iteration_space.h"
#include "graph/ir/linear_form.h"
#include "graph/precision/quantized_forms.h"
#include "support/arithmetic.h"
#include "support/error.h"

namespace ingot::cpu {
namespace {

// What the transforms cost per vector, in multiply-adds.
constexpr double kInputCostPerPlane = 8;
constexpr double kOutputCostPerSlot = 6;

// Layers of few channels use a part of a register.
int lanes_for(const Axis& axis, int register_lanes) {
  return static_cast<int>(
      std::min<uint64_t>(register_lanes, std::bit_floor<uint64_t>(axis.bound())));
}

struct Convolution : Contraction {
  WindowAxis y;
  WindowAxis x;
  Axis channel;
  /// The row axes that no window moves along, such as the images of a batch.
  std::vector<Axis> others;
  MicroKernel micro_kernel;

  bool is_integer() const { return micro_kernel.sum_type == DType::Int32; }
  int input_lanes() const {
    return lanes_for(channel, micro_kernel.lanes * micro_kernel.depth_group);
  }
  int output_lanes() const { return lanes_for(column, micro_kernel.lanes); }
  int stride() const { return static_cast<int>(y.stride); }

  /// How many tiles of `outputs` squared there are along the other axes, y and x.
  Indices grid(int outputs) const {
    Indices counts = sizes_of(others);
    counts.push_back(ceil_div(y.position.extent, outputs));
    counts.push_back(ceil_div(x.position.extent, outputs));
    return counts;
  }

  Dim tiles(int outputs) const { return Dim::of(product_of(grid(outputs))); }

  WinogradForm form(int outputs) const {
    WinogradForm result(outputs, stride());
    if (is_integer()) {
      result.scale_for_integers();
    } else {
      result.merge_equal_weights();
    }
    return result;
  }
};

std::optional<Convolution> match_convolution(const Contraction& c,
                                             const MicroKernel& micro_kernel) {
  const int lanes = micro_kernel.lanes;
  const auto fills_lanes = [&](const Axis& axis) {
    return axis.bound() >= lanes || (axis.bound() == lanes / 2 && lanes >= 8);
  };
  const WindowAxis& y = c.window_axes[0];
  const WindowAxis& x = c.window_axes[1];
  const Axis& channel = *std::find_if(c.depth.begin(), c.depth.end(), [&](const Axis& axis) {
    return axis.variable != y.tap.variable && axis.variable != x.tap.variable;
  });
  if (!fills_lanes(c.column) || !fills_lanes(channel) ||
      channel.bound() % micro_kernel.depth_group != 0)
    return std::nullopt;
  std::vector<Axis> others = c.rows;
  std::erase_if(others, [&](const Axis& axis) {
    return axis.variable == y.position.variable || axis.variable == x.position.variable;
  });
  return Convolution{c, y, x, channel, others, micro_kernel};
}

// For so many tiles of `outputs` squared, or for the direct convolution at 0.
double estimate_cost(const Target& target, const Convolution& v, int outputs, int64_t tiles) {
  const auto channels = static_cast<double>(v.channel.bound());
  const double steps = channels / v.micro_kernel.depth_group;
  const double input_vectors = channels / v.input_lanes();
  const double vectors = static_cast<double>(v.column.bound()) / v.output_lanes();
  if (outputs == 0) return product_cost(target.vector_bytes, 9 * steps * vectors, tiles);
  const WinogradForm form(outputs, v.stride());
  const double planes = form.products() * form.products();
  const double transforms = kInputCostPerPlane * planes * input_vectors +
                            kOutputCostPerSlot * form.slots() * form.slots() * vectors;
  return product_cost(target.vector_bytes, planes * steps * vectors, tiles) +
         static_cast<double>(tiles) * transforms;
}

int choose_outputs(const TemplateContext& context, const Convolution& v) {
  std::vector<int64_t> options = {0};
  // Where the direct form is in bfloat16, it does two products for one.
  const double direct = estimate_cost(context.target, v, 0, typical(v.tiles(1))) /
                        (multiplies_bfloat16(context.target, v) ? 2 : 1);
  int best = 0;
  double least = direct;
  for (const int outputs : {2, 4, 6}) {
    if (outputs == 6 && (v.stride() == 2 || v.is_integer())) continue;
    const auto weights = static_cast<double>(v.form(outputs).filter.size());
    const double cost = estimate_cost(context.target, v, outputs, typical(v.tiles(outputs)));
    if (weights * weights / 9 > context.limits.max_weight_growth || cost > 1.5 * direct) {
      continue;
    }
    options.push_back(outputs);
    // The largest tile rounds the most and gains little, so it is left for a measurement to find.
    if (outputs == 6 || cost >= least) continue;
    best = outputs;
    least = cost;
  }
  const int64_t outputs =
      context.chooser.choose("winograd", options, context.shared_or("winograd", best));
  context.builder.note_packing("winograd", outputs);
  return static_cast<int>(outputs);
}

// Up to how many output pixels the tiles of `smaller` squared cost less than those of `larger`.
int64_t most_pixels_for(const Target& target, const Convolution& v, int smaller, int larger) {
  constexpr int64_t kLargestSide = 32;
  const auto cost = [&](int outputs, int64_t side) {
    return estimate_cost(target, v, outputs, ceil_div(side, outputs) * ceil_div(side, outputs));
  };
  int64_t side = 0;
  while (side < kLargestSide && cost(smaller, side + 1) < cost(larger, side + 1)) ++side;
  return side * (side + 1);
}

// Whether a condition that holds at two opposite corners of a rectangle holds all over it.
bool holds_between_corners(const Expr& condition, const Expr& y, const Expr& x) {
  if (condition.op() == Op::And) {
    return holds_between_corners(condition.operand(0), y, x) &&
           holds_between_corners(condition.operand(1), y, x);
  }
  if ((condition.op() != Op::Lt && condition.op() != Op::Le) ||
      condition.operand(0).dtype() != DType::Int64) {
    return false;
  }
  const LinearForm form(condition.operand(0) - condition.operand(1));
  return form.is_affine() && (form.factor_of(y) == 0 || form.factor_of(x) == 0);
}

// The planes before those of the slot (a, b), with slots in row-major order.
Expr planes_before(const WinogradForm& form, const Expr& a, const Expr& b) {
  return form.first_product(a) * form.products() + form.products_in(a) * form.first_product(b);
}

// The plane of the product (i, j).
Expr plane_of(const WinogradForm& form, const Expr& i, const Expr& j) {
  const Expr a = form.slot_of(i);
  const Expr b = form.slot_of(j);
  return planes_before(form, a, b) + (i - form.first_product(a)) * form.products_in(b) + j -
         form.first_product(b);
}

// The weight of a product, from a table of four bits for each.
Expr weight_of(const WinogradForm& form, const Expr& product) {
  if (std::ranges::equal(form.weight_of, std::views::iota(0, form.products()))) return product;
  int64_t table = 0;
  for (int p = 0; p < form.products(); ++p) table |= int64_t{form.weight_of[p]} << (4 * p);
  return clamp(binary(Op::Shr, table, product * 4) & 15, 0, std::ssize(form.filter) - 1);
}

Expr combination_of(const WinogradForm& form, const Expr& slot, const Expr& segment) {
  const Expr a = floor_div(slot, form.slots());
  const Expr b = floor_mod(slot, form.slots());
  const Expr is_doubled = lt(b, form.doubled_slots);
  const Expr i = form.first_product(a) + select(is_doubled, floor_div(segment, 2), segment);
  const Expr j = form.first_product(b) + select(is_doubled, floor_mod(segment, 2), 0);
  return weight_of(form, i) * std::ssize(form.filter) + weight_of(form, j);
}

BilinearForm bilinear_form(const Convolution& v, const WinogradForm& form) {
  BilinearForm result{.micro_kernel = v.micro_kernel,
                      .tiles = v.tiles(form.outputs()),
                      .depth = v.channel.bound(),
                      .columns = v.column.bound(),
                      .slots = form.slots() * form.slots(),
                      .first_plane = [form](const Expr& slot) {
                        if (form.doubled_slots == 0) return slot;
                        return planes_before(form, floor_div(slot, form.slots()),
                                             floor_mod(slot, form.slots()));
                      }};
  result.weight = [&v](const Expr& tap, const Expr& k, const Expr& column) {
    return substitute(v.weight, {v.y.tap, v.x.tap, v.channel, v.column},
                      {floor_div(tap, 3), floor_mod(tap, 3), k, column});
  };
  result.combination_of = std::bind_front(combination_of, form);
  for (size_t i = 0; i < form.filter.size(); ++i) {
    for (size_t j = 0; j < form.filter.size(); ++j) {
      const double scale = 1 / (form.norms[i] * form.norms[j]);
      result.scales.push_back(v.is_integer() ? std::round(scale) : scale);
      std::vector<double>& factors = result.factors.emplace_back();
      for (int tap = 0; tap < 9; ++tap)
        factors.push_back(form.filter[i][tap / 3] * form.filter[j][tap % 3]);
    }
  }
  return result;
}

// `multiple` is `divisor` times a small number, modulo 2^32. An odd factor has an inverse there,
// and each factor of two costs one bit of the range.
Expr divided_exactly(const Expr& multiple, int64_t divisor) {
  if (divisor == 1) return multiple;
  const int twos = std::countr_zero(static_cast<uint64_t>(divisor));
  const auto odd = static_cast<uint32_t>(divisor >> twos);
  uint32_t inverse = odd;
  while (inverse * odd != 1) inverse *= 2 - inverse * odd;
  return binary(Op::Shr, multiple * static_cast<int32_t>(inverse), twos);
}

class WinogradTransforms : public SlotProducts::Transforms {
 public:
  WinogradTransforms(TemplateContext& context, const Convolution& convolution,
                     const WinogradForm& form)
      : builder_(context.builder),
        v_(convolution),
        form_(form),
        grid_(v_.grid(form.outputs())),
        epilogue_(make_epilogue(context, v_, context.task.outputs()[0])),
        type_(v_.micro_kernel.data_type),
        input_lanes_(v_.input_lanes()),
        output_lanes_(v_.output_lanes()),
        lanes_(std::max(input_lanes_, output_lanes_)),
        half_input_(new_half(type_)),
        half_output_(v_.is_integer() ? new_half(DType::Int32) : half_input_) {}

  void transform_input(const Expr& tile, const SlotProducts::StorePlane& store) override {
    const TilePlace place = place_of(tile);
    // Tiles may hang over the edge, so these run further than the convolution reads.
    const auto span = [&](const Expr& outputs) { return (outputs - 1) * v_.stride() + 3; };
    const Expr y = index_variable("y", span(grid_.end()[-2] * form_.outputs()).range().high);
    const Expr x = index_variable("x", span(grid_.back() * form_.outputs()).range().high);
    const Expr exists = lt(y, span(v_.y.position.extent)) & lt(x, span(v_.x.position.extent));
    Indices index = v_.data.operands();
    index[v_.y.dimension] = y + v_.y.offset;
    index[v_.x.dimension] = x + v_.x.offset;
    const Expr padded = substitute(builder_.load(v_.data.source(), index), place.others);

    // Only tiles at the border pay for the padding's conditions.
    const bool is_padding = padded.op() == Op::Guard &&
                            holds_between_corners(padded.operand(0), y, x) &&
                            !depends_on(padded.operand(0), v_.channel.variable);
    const Expr inside = is_padding ? exists & padded.operand(0) : exists;
    const auto at = [&](const Expr& expr, const Expr& i, const Expr& j) {
      return substitute(expr, {{y, place.y * v_.stride() + i}, {x, place.x * v_.stride() + j}});
    };
    const int last = form_.samples() - 1;
    const Expr is_interior = builder_.let("interior", at(inside, 0, 0) & at(inside, last, last));

    const int64_t channels = v_.channel.bound();
    builder_.loop("vector", ceil_div(channels, input_lanes_), [&](const Expr& vector) {
      const Lanes lanes{v_.channel.variable, block_start(vector, input_lanes_, channels),
                        input_lanes_};
      const auto transform_columns = [&](const Expr& sample) {
        builder_.loop("column", form_.samples(), [&](const Expr& j) {
          transform(
              form_.input, [&](int i) { return vectorize(at(sample, i, j), lanes); },
              [&](int i, const Expr& value) {
                builder_.store(half_input_, half_index(i, j), value);
              });
        });
      };
      builder_.when(
          is_interior,
          [&] { transform_columns(cast(type_, is_padding ? padded.operand(1) : padded)); },
          [&] { transform_columns(guard(exists, cast(type_, padded), literal(type_, 0))); });
      builder_.loop("row", form_.products(), [&](const Expr& i) {
        transform(
            form_.input,
            [&](int j) { return load_lanes(half_input_, half_index(i, j), input_lanes_); },
            [&](int j, const Expr& value) { store(plane_of(form_, i, j), lanes.first, value); });
      });
    });
  }

  void transform_output(const Expr& tile, const Expr& column,
                        const SlotProducts::LoadSlot& load) override {
    const TilePlace place = place_of(tile);
    const Epilogue epilogue = epilogue_.at(place.others);
    builder_.loop("column", form_.slots(), [&](const Expr& b) {
      transform(
          form_.output, [&](int a) { return load(a * form_.slots() + b); },
          [&](int i, const Expr& value) { builder_.store(half_output_, half_index(i, b), value); });
    });
    builder_.loop(
        "row", minimum(form_.outputs(), v_.y.position.extent - place.y), [&](const Expr& i) {
          transform(
              form_.output,
              [&](int b) { return load_lanes(half_output_, half_index(i, b), output_lanes_); },
              [&](int j, const Expr& value) {
                builder_.when(lt(place.x + j, v_.x.position.extent), [&] {
                  epilogue
                      .at({{v_.y.position.variable, place.y + i},
                           {v_.x.position.variable, place.x + j}})
                      .store(column, builder_.let("output",
                                                  divided_exactly(value, form_.gain * form_.gain)));
                });
              });
        });
  }

  // Only what no earlier tile has read.
  void announce_input(const Axis& tiles, const Expr& tile, Lookahead& ahead) override {
    const TilePlace place = place_at(point_at(tile, grid_));
    const int64_t step = int64_t{form_.outputs()} * v_.stride();
    const Axis i("i", step);
    const Axis j("j", step);
    Indices index = v_.data.operands();
    index[v_.y.dimension] =
        place.y * v_.stride() + i.index() + form_.samples() - step + v_.y.offset;
    index[v_.x.dimension] =
        place.x * v_.stride() + j.index() + form_.samples() - step + v_.x.offset;
    ahead.add({tiles, i, j, v_.channel},
              substitute(builder_.load(v_.data.source(), index), place.others));
  }

  void announce_output(const Axis& tiles, const Expr& tile, const Axis& columns, const Expr& column,
                       Lookahead& ahead) override {
    const TilePlace place = place_at(point_at(tile, grid_));
    const Axis i("i", form_.outputs());
    const Axis j("j", form_.outputs());
    Substitution position = place.others;
    position.insert({{v_.y.position.variable, place.y + i.index()},
                     {v_.x.position.variable, place.x + j.index()},
                     {v_.column.variable, column}});
    for (const Expr& access : epilogue_.at(position).accesses()) {
      ahead.add({tiles, i, j, columns}, access);
    }
  }

 private:
  // The values of the other row axes, and the first output row and column, of a tile.
  struct TilePlace {
    Substitution others;
    Expr y;
    Expr x;
  };

  TilePlace place_of(const Expr& tile) {
    return place_at(builder_.let_all("place", point_at(tile, grid_)));
  }

  TilePlace place_at(const Indices& index) const {
    TilePlace place{{}, index.end()[-2] * form_.outputs(), index.back() * form_.outputs()};
    for (size_t d = 0; d < v_.others.size(); ++d)
      place.others.emplace(v_.others[d].variable, index[d]);
    return place;
  }

  Value new_half(DType type) const {
    return builder_.private_scratch("half", type,
                                    int64_t{lanes_} * form_.products() * form_.samples());
  }

  Expr half_index(const Expr& row, const Expr& column) const {
    return (row * form_.samples() + column) * lanes_;
  }

  void transform(const Matrix& matrix, const std::function<Expr(int)>& load,
                 const std::function<void(int, const Expr&)>& store) {
    std::vector<Expr> values;
    for (int i = 0; i < std::ssize(matrix[0]); ++i)
      values.push_back(builder_.let("value", load(i)));
    const std::vector<Expr> results = multiply(builder_, matrix, values);
    for (int i = 0; i < std::ssize(results); ++i) store(i, results[i]);
  }

  KernelBuilder& builder_;
  const Convolution& v_;
  const WinogradForm& form_;
  Indices grid_;
  Epilogue epilogue_;
  DType type_;
  int input_lanes_;
  int output_lanes_;
  int lanes_;
  /// One vector of one tile, between the two passes of a transform.
  Value half_input_;
  Value half_output_;
};

// With few pixels, the time goes to fetching weights. Smaller tiles read only some of them, so a
// convolution of run-time size has those as variants, down to the direct form's nine.
class WinogradKernel {
 public:
  WinogradKernel(TemplateContext& context, const Convolution& convolution, int outputs)
      : context_(context),
        v_(convolution),
        form_(v_.form(outputs)),
        products_(context, bilinear_form(v_, form_)),
        weights_(products_.pack(v_.weight.source())) {}

  void emit() { emit_from(form_.outputs()); }

 private:
  void emit_from(int outputs) {
    const Dim pixels = v_.tiles(1);
    if (outputs == 1 || pixels.is_static() || v_.is_integer()) return emit_tiles(outputs);
    const int smaller = outputs > 2 ? 2 : 1;
    context_.builder.variants(
        gt(pixels.extent(), most_pixels_for(context_.target, v_, smaller, outputs)),
        [&] { emit_tiles(outputs); }, [&] { emit_from(smaller); });
  }

  void emit_tiles(int outputs) {
    if (outputs == form_.outputs()) {
      WinogradTransforms transforms(context_, v_, form_);
      return products_.emit(weights_, transforms);
    }
    // The tuner's answers are for the typical size, so a variant takes its defaults.
    Chooser defaults;
    const Packing packing = products_.packing();
    TemplateContext context{context_.task, context_.target,  context_.limits,
                            defaults,      context_.builder, packing};
    WinogradForm form = v_.form(outputs);
    form.use_weights_of(form_);
    WinogradTransforms transforms(context, v_, form);
    SlotProducts products(context, bilinear_form(v_, form));
    INGOT_CHECK(products.packing() == packing);
    products.emit(weights_, transforms);
  }

  TemplateContext& context_;
  const Convolution& v_;
  const WinogradForm form_;
  SlotProducts products_;
  const Value weights_;
};

}  // namespace

bool suits_winograd(const Contraction& c) {
  const auto fits = [&](const WindowAxis& axis) {
    const bool may_be_dilated = axis.stride == 1 && c.data.dtype() == DType::Float32;
    return axis.tap.bound() == 3 && (axis.dilation == 1 || may_be_dilated) && axis.stride <= 2 &&
           axis.stride == c.window_axes[0].stride;
  };
  const bool is_on_bytes = has_narrow_integers(c) && is_byte(c.data.dtype()) && c.batch.empty() &&
                           c.weight.dtype() == DType::Int8 && c.weight.source().is_constant();
  return (is_on_bytes || has_transformable_weights(c)) && c.window_axes.size() == 2 &&
         c.depth.size() == 3 && are_static(c.depth) && c.column.is_static() &&
         !c.weight.has_symbols() && std::ranges::all_of(c.window_axes, fits);
}

bool emit_winograd(TemplateContext& context, const Contraction& contraction) {
  if (context.limits.fast_algorithms == FastAlgorithms::None || context.task.needs_direct_sums ||
      !suits_winograd(contraction)) {
    return false;
  }
  if (is_dilated(contraction)) return emit_as_mosaic(context, contraction);
  // An instruction on bytes gains as much as this would, and needs no transforms.
  const bool is_integer = has_narrow_integers(contraction);
  if (is_integer && !multiplies_int16(context.target, contraction)) return false;
  if (multiplies_bfloat16(context.target, contraction) && context.target.plans_for("amx-bf16"))
    return false;
  const auto convolution =
      match_convolution(contraction, is_integer ? int16_micro_kernel(context)
                                                : plain_micro_kernel(context, DType::Float32));
  const int outputs = convolution ? choose_outputs(context, *convolution) : 0;
  if (!convolution || outputs == 0) return false;
  WinogradKernel(context, *convolution, outputs).emit();
  return true;
}

}  // namespace ingot::cpu
