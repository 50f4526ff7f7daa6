#pragma once

#include <string>

#include "graph/ir/graph.h"
#include "ingot/compiler.hpp"

namespace ingot {

/// By its extension.
bool is_photo(const std::string& path);

/// Makes photos into what a model's only input takes: letterboxed, and as the frames that
/// --image-input asked for, or else as RGB/255.
class PhotoFitter {
 public:
  /// Throws UserError unless the model has one input, and that is an image.
  PhotoFitter(const Graph& graph, Reporter& reporter);

  /// The photo at `path`, as a batch of one.
  Tensor read(const std::string& path) const;

 private:
  ImageInput image_;
  /// From one frame to one item of the input. It has no node where the input takes frames itself.
  Graph conversion_;
};

}  // namespace ingot
