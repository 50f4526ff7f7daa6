#include "codegen/templates/winograd_weights.h"

#include <array>

#include "codegen/templates/weight_packing.h"

namespace ingot {
namespace {

constexpr size_t kTaps = 9;

class WeightTransformer {
 public:
  WeightTransformer(const Convolution& v, const WinogradPlan& plan)
      : plan_(plan),
        taps_(element_offsets(v.contraction.weight, {v.y.tap, v.x.tap})),
        channels_(element_offsets(v.contraction.weight, {v.channel})),
        columns_(plan.panels.columns_by_position()) {
    const std::vector<int64_t> offsets =
        element_offsets(v.contraction.weight, {v.contraction.column});
    const int64_t first = first_offset(v.contraction.weight);
    for (int64_t& column : columns_) column = first + offsets[column];
  }

  int64_t count() const {
    return std::ssize(columns_) * std::ssize(channels_) * plan_.form.products() *
           plan_.form.products();
  }

  Tensor operator()(const Tensor& weights) const {
    const Tensor source = converted(weights, DType::Float32);
    Tensor packed(DType::Float32, {count()});
    float* next = packed.data<float>();
    const WinogradForm& form = plan_.form;
    const auto first = [&](int slot) { return form.first_product(slot).constant().as_integer(); };
    for (int64_t chunk = 0; chunk < plan_.panels.count(); chunk += plan_.chunk_panels) {
      for (int slot = 0; slot < form.slots() * form.slots(); ++slot) {
        const int a = slot / form.slots();
        const int b = slot % form.slots();
        for (int64_t panel = chunk; panel < chunk + plan_.chunk_panels; ++panel) {
          for (int64_t y = first(a); y < first(a + 1); ++y) {
            for (int64_t x = first(b); x < first(b + 1); ++x) {
              next =
                  write_segment(source.data<float>(), panel, form.filter[y], form.filter[x], next);
            }
          }
        }
      }
    }
    return packed;
  }

 private:
  float* write_segment(const float* source, int64_t panel, const std::vector<double>& along_y,
                       const std::vector<double>& along_x, float* next) const {
    std::array<double, kTaps> factors{};
    for (size_t tap = 0; tap < kTaps; ++tap) factors[tap] = along_y[tap / 3] * along_x[tap % 3];
    const int64_t width = plan_.panels.width();
    for (const int64_t channel : channels_) {
      for (int64_t j = panel * width; j < (panel + 1) * width; ++j) {
        const float* filter = source + channel + columns_[j];
        double sum = 0;
        for (size_t tap = 0; tap < kTaps; ++tap) sum += factors[tap] * filter[taps_[tap]];
        *next++ = static_cast<float>(sum);
      }
    }
    return next;
  }

  WinogradPlan plan_;
  std::vector<int64_t> taps_;
  std::vector<int64_t> channels_;
  std::vector<int64_t> columns_;
};

}  // namespace

Value pack_winograd_weights(KernelBuilder& builder, const Convolution& convolution,
                            const WinogradPlan& plan) {
  const WeightTransformer transformer(convolution, plan);
  return builder.packed_input(convolution.contraction.weight.source(), DType::Float32,
                              transformer.count(), transformer);
}

}  // namespace ingot
