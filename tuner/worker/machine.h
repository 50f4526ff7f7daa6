#pragma once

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

 private:
  engine::Descriptor file_;
};

}  // namespace ingot::worker
