#pragma once

#include <cstdint>
#include <vector>

#include "codegen/loop/kernel_builder.h"

namespace ingot::cpu {

using Matrix = std::vector<std::vector<double>>;

/// Winograd's minimal filtering with three taps, along one dimension:
///   weights = filter * taps ./ norms
///   products = weights[weight_of] .* (input * samples)
///   outputs = output * (the products, summed by slot)
///
/// At stride 1 each slot has one product. At stride 2, taps 0 and 2 see the even samples, as a
/// filter of two taps. Tap 1 sees the odd ones, and adds a second product to each of the first
/// `doubled_slots`. Products are numbered slot by slot.
struct WinogradForm {
  WinogradForm(int outputs, int stride);

  int outputs() const { return static_cast<int>(output.size()); }
  int slots() const { return static_cast<int>(output[0].size()); }
  int products() const { return static_cast<int>(input.size()); }
  int samples() const { return static_cast<int>(input[0].size()); }

  Expr first_product(const Expr& slot) const { return slot + minimum(slot, doubled_slots); }
  Expr products_in(const Expr& slot) const { return select(lt(slot, doubled_slots), 2, 1); }

  Expr slot_of(const Expr& product) const {
    return product - minimum(floor_div(product + 1, 2), doubled_slots);
  }

  /// Makes `norms` the reciprocals of whole numbers, small enough for bytes to give int16 weights.
  /// The outputs then come out `gain` times too large.
  void scale_for_integers();
  /// Keeps one of the weights that differ only by a factor, as those of tap 1 do at stride 2.
  void merge_equal_weights();
  /// Takes the weights of `owner`, which has the same stride and at least as many outputs. Its
  /// points include these, so only factors differ, and they go into `input`.
  void use_weights_of(const WinogradForm& owner);

  Matrix input;
  Matrix filter;
  std::vector<double> norms;
  std::vector<int> weight_of;
  Matrix output;
  int doubled_slots = 0;
  int64_t gain = 1;
};

/// Emits `matrix` times `values`, sharing the sums and differences that its symmetries allow.
std::vector<Expr> multiply(KernelBuilder& builder, Matrix matrix, std::vector<Expr> values);

}  // namespace ingot::cpu
