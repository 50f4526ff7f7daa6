#pragma once

#include <functional>

#include "runtime/platform/memory.h"
#include "tuner/worker/protocol.h"

namespace ingot::worker {

Machine this_machine();

/// A claim on this machine's cores, among all of Ingot's processes. Builds share it, and a
/// measurement has it alone. It is a lock on the file $INGOT_LOCK_FILE, by default in /tmp, so it
/// ends with its process.
class CoreClaim {
 public:
  enum class Use : uint8_t { Build, Measure };

  CoreClaim();
  /// Returns false at once if another process is in the way.
  bool try_take(Use use) const;
  /// Tries until it succeeds, and calls `report` once a second meanwhile. Between tries it calls
  /// `pause` with the seconds so far, which sleeps a moment, or returns false to give up.
  bool take(Use use, const std::function<void(const Waiting&)>& report,
            const std::function<bool(double)>& pause) const;

 private:
  /// Who is in the way, as far as the system tells.
  std::string holder() const;

  engine::Descriptor file_;
};

}  // namespace ingot::worker
