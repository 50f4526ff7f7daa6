#include "tuner/kernel_cache.h"

#include <algorithm>

#include "codegen/lower_task.h"

namespace ingot {

ObjectCode KernelCache::compile(const Kernel& kernel, const std::string& symbol,
                                const Schedule& schedule) {
  std::unique_lock lock(mutex_);
  const std::pair key(schedule, kernel.packing);
  if (objects_[symbol].contains(key)) return objects_[symbol][key];
  lock.unlock();
  ObjectCode code = build_object(kernel, symbol, target_);
  lock.lock();
  return objects_[symbol][key] = std::move(code);
}

void KernelCache::keep_only(const std::string& symbol, const std::vector<Schedule>& kept) {
  const std::scoped_lock lock(mutex_);
  std::erase_if(objects_[symbol], [&](const auto& entry) {
    return std::find(kept.begin(), kept.end(), entry.first.first) == kept.end();
  });
}

}  // namespace ingot
