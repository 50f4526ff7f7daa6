#pragma once

#include <vector>

#include "runtime/loading/manifest.h"
#include "runtime/platform/memory.h"

namespace ingot::engine {

/// A model as it lies in the host's memory, checked and prepared. The Model owns it and all that it
/// points to.
struct HostImage {
  const Manifest& manifest;
  /// For each of the manifest's kernels: an IngotKernel, or what its device loads.
  std::vector<void*> symbols;
  /// As the kernels read them.
  Bytes parameters;
};

}  // namespace ingot::engine
