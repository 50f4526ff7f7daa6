#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "graph/ir/graph.h"
#include "ingot/compiler.hpp"
#include "tools/calibration/photos.h"

namespace ingot {

/// A tensor for each input of a model.
using Inputs = std::vector<Tensor>;

/// The user's samples, as inputs for runs of one plan. Samples with another batch size than the
/// plan's are regrouped along their first dimension.
class Samples {
 public:
  /// `path` is a folder of .npy, .npz, .jpg and .png files, or one such file. Takes the plan that
  /// most of them fit. Throws UserError if there are none, or if one fits no plan.
  Samples(const std::string& path, const std::vector<Graph>& plans, Reporter& reporter);

  size_t plan() const { return plan_; }
  size_t runs() const { return (items_.size() + items_per_run_ - 1) / items_per_run_; }
  /// Safe on many threads at once.
  Inputs inputs(size_t run) const;

 private:
  /// Tensors, or the path of a photo, which is decoded only when it is needed.
  using Item = std::variant<Inputs, std::string>;

  void add_items(const Inputs& sample);

  size_t plan_ = 0;
  std::vector<Extents> shapes_;
  /// The plan's batch size if its inputs share one, and otherwise 1.
  size_t items_per_run_ = 1;
  std::vector<Item> items_;
  std::optional<PhotoFitter> photos_;
};

}  // namespace ingot
