#pragma once

#include <mutex>
#include <set>
#include <string>

#include "tuner/database/database.h"
#include "tuner/worker/protocol.h"

namespace ingot {

/// Follows the waits of a run's builds and measurements for a machine's cores, and tells the user
/// of the long ones. Safe on many threads at once.
class CoreWaits {
 public:
  /// `warn` is called under a lock of this object's, once for each holder.
  explicit CoreWaits(Warn warn) : warn_(std::move(warn)) {}

  /// `runner` is the command of the worker that waits, or empty for this machine.
  void report(worker::Waiting waiting, const std::string& runner = "");
  /// The latest report. It has 0 seconds if that wait is over.
  worker::Waiting latest() const;

 private:
  Warn warn_;
  mutable std::mutex mutex_;
  worker::Waiting latest_;
  std::set<std::string> named_;
};

/// What a user can do about a wait.
inline constexpr const char* kWaitRemedy =
    "Let that process finish or end it, or set INGOT_LOCK_FILE to another file if it uses other "
    "cores";

}  // namespace ingot
