#pragma once

#include <memory>
#include <string>
#include <vector>

#include "runtime/loading/library.h"
#include "runtime/loading/manifest.h"

namespace ingot::engine {

/// A checked and loaded set of the three files. Immutable.
class Model {
 public:
  explicit Model(const std::string& directory);
  /// Borrows the parameters if they are aligned.
  explicit Model(const IngotModelFiles& files);

  const Manifest& manifest() const { return manifest_; }
  const std::byte* parameters() const { return parameters_.data(); }
  IngotKernel kernel(size_t index) const { return kernels_[index]; }

 private:
  /// `prefix` makes a path of a file's name, and is empty for files in memory.
  void check_and_link(Bytes library, const std::string& prefix);

  Manifest manifest_;
  Mapping parameter_storage_;
  Bytes parameters_;
  std::unique_ptr<Library> library_;
  std::vector<IngotKernel> kernels_;
};

}  // namespace ingot::engine
