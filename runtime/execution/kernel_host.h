#pragma once

#include <cstddef>
#include <memory>

#include "ingot/kernel_abi.h"

namespace ingot::engine {

/// All that a kernel needs besides its arguments: threads, scratch memory and the math table.
class KernelHost {
 public:
  struct Options {
    /// The caller's included.
    int threads = 1;
    size_t shared_scratch_bytes = 0;
    size_t thread_scratch_bytes = 0;
    bool pin_threads = false;
  };

  explicit KernelHost(const Options& options);
  KernelHost(const KernelHost&) = delete;
  KernelHost& operator=(const KernelHost&) = delete;
  ~KernelHost();

  int threads() const;

  /// Calls `kernel` and returns the fault that it reported. Allocates nothing.
  IngotFault call(IngotKernel kernel, void* const* arguments);

  /// Sets every byte of the scratch memory, to expose a kernel that reads before it writes.
  void fill_scratch(std::byte value);

  /// Keeps the workers awake between calls while it is set.
  void expect_calls(bool expected);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace ingot::engine
