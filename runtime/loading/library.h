#pragma once

#include <map>
#include <string>

#include "ingot/kernel_abi.h"
#include "runtime/platform/memory.h"

namespace ingot::engine {

/// A loaded library of kernels. It is never confused with one that was loaded earlier from the
/// same path, as it would be by dlopen alone. It holds no file descriptor.
class Library {
 public:
  /// Loads a private copy of `image`. Where the system cannot (there is no /proc), loads the file
  /// at `path`, if one is given and still has that content.
  explicit Library(Bytes image, const std::string& path = "");
  /// Stands for kernels that are part of the program, by their symbols.
  explicit Library(std::map<std::string, void*> linked) : linked_(std::move(linked)) {}
  Library(const Library&) = delete;
  Library& operator=(const Library&) = delete;
  ~Library();

  void* address(const std::string& symbol) const;
  IngotKernel kernel(const std::string& symbol) const {
    return reinterpret_cast<IngotKernel>(address(symbol));
  }

 private:
  void* handle_ = nullptr;
  std::map<std::string, void*> linked_;
};

}  // namespace ingot::engine
