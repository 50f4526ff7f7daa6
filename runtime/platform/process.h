#pragma once

#include <cstdint>

namespace ingot::engine {

/// Remembers the process that made it. A child of fork() inherits memory, but not the threads or
/// the GPU that this memory refers to.
class ProcessMark {
 public:
  ProcessMark();

  /// Whether this is a descendant of that process. It makes no system call.
  bool is_inherited() const;

 private:
  uint64_t forks_;
};

}  // namespace ingot::engine
