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

/// Samples, grouped into the batches that one plan takes.
class SampleSet {
 public:
  /// One position of a batch: tensors, or the path of a photo, which is decoded when it is needed.
  using Item = std::variant<Inputs, std::string>;

  SampleSet(std::vector<Extents> shapes, size_t batch_size, std::optional<PhotoFitter> photos)
      : shapes_(std::move(shapes)), batch_size_(batch_size), photos_(std::move(photos)) {}

  void add(Item item) { items_.push_back(std::move(item)); }
  size_t size() const { return items_.size(); }
  size_t runs() const { return (size() + batch_size_ - 1) / batch_size_; }
  /// Safe on many threads at once.
  Inputs inputs(size_t run) const;

 private:
  std::vector<Extents> shapes_;
  size_t batch_size_;
  std::optional<PhotoFitter> photos_;
  std::vector<Item> items_;
};

struct Samples {
  size_t plan;
  /// Ranges are fitted to the first, and the result is judged on the others. Only a lone sample
  /// leaves none held out.
  SampleSet fitted;
  SampleSet held_out;
};

/// `path` is a folder of .npy, .npz, .jpg and .png files, or one such file. Takes the plan that
/// most of them fit, and regroups them along their first dimension if its batch size is another.
/// Throws UserError if there are none, or if one fits no plan.
Samples read_samples(const std::string& path, const std::vector<Graph>& plans, Reporter& reporter);

}  // namespace ingot
