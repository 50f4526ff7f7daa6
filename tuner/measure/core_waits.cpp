#include "tuner/measure/core_waits.h"

#include <fmt/core.h>

namespace ingot {

void CoreWaits::report(worker::Waiting waiting, const std::string& runner) {
  // Tuners that share a machine take shorter turns all the time.
  constexpr double kNotableSeconds = 2;
  if (!runner.empty()) waiting.holder += fmt::format(" on the runner `{}`", runner);
  const std::scoped_lock lock(mutex_);
  if (waiting.seconds >= kNotableSeconds && named_.insert(waiting.holder).second) {
    warn_(fmt::format("note: waiting for {}. {}", waiting.holder, kWaitRemedy));
  }
  latest_ = std::move(waiting);
}

worker::Waiting CoreWaits::latest() const {
  const std::scoped_lock lock(mutex_);
  return latest_;
}

}  // namespace ingot
