#pragma once

#include <map>
#include <mutex>

#include "codegen/loop/kernel.h"
#include "codegen/object/object_code.h"
#include "codegen/schedule/chooser.h"

namespace ingot {

/// The object code of one model's kernels for one target, so that none is compiled twice. A symbol
/// stands for its task. Safe on many threads at once.
class KernelCache {
 public:
  explicit KernelCache(Target target) : target_(std::move(target)) {}

  ObjectCode compile(const Kernel& kernel, const std::string& symbol, const Schedule& schedule);
  /// Drops the code under `symbol`, except for the schedules in `kept`.
  void keep_only(const std::string& symbol, const std::vector<Schedule>& kept);

 private:
  Target target_;
  std::mutex mutex_;
  /// One schedule gives other code where the kernel follows another's packing.
  std::map<std::string, std::map<std::pair<Schedule, Packing>, ObjectCode>> objects_;
};

}  // namespace ingot
