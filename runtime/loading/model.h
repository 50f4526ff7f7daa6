#pragma once

#include <memory>
#include <string>
#include <vector>

#include "runtime/device/kinds.h"
#include "runtime/loading/library.h"
#include "runtime/loading/manifest.h"

namespace ingot::engine {

/// A checked and loaded set of the three files. Immutable.
class Model {
 public:
  /// `device` says which GPU, and is 0 for a CPU. No `level` means the best that runs here.
  explicit Model(const std::string& directory, int64_t device = 0, const std::string& level = "");
  /// Borrows the parameters if they are aligned.
  explicit Model(const IngotModelFiles& files, int64_t device = 0, const std::string& level = "");
  explicit Model(const IngotLinkedModel& linked, int64_t device = 0, const std::string& level = "");
  Model(const Model&) = delete;
  Model& operator=(const Model&) = delete;

  const Manifest& manifest() const { return manifest_; }
  const HostImage& image() const { return image_; }
  const Device& device() const { return *device_; }

 private:
  /// `prefix` makes a path of a file's name, and is empty for files in memory.
  void check_and_link(Bytes library, const std::string& prefix, int64_t device);
  /// Finds the kernels, and puts the weights where and as they read them.
  void make_ready(int64_t device);

  Manifest manifest_;
  Mapping parameter_storage_;
  std::unique_ptr<Library> library_;
  HostImage image_{manifest_, {}, {}};
  std::unique_ptr<const Device> device_;
};

}  // namespace ingot::engine
