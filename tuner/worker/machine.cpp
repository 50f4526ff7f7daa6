#include "tuner/worker/machine.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <fstream>

#include "runtime/platform/cpu.h"

namespace ingot::worker {
namespace {

/// Arm's processors have a part number and no name.
std::string processor_name() {
  std::ifstream lines("/proc/cpuinfo");
  std::string name;
  for (std::string line; std::getline(lines, line) && !line.empty();) {
    const size_t value = line.find(": ");
    if (value == std::string::npos) continue;
    if (line.starts_with("model name")) name = line.substr(value + 2) + name;
    if (line.starts_with("cpu family")) name += ", family " + line.substr(value + 2);
    if (line.starts_with("model\t")) name += ", model " + line.substr(value + 2);
    if (line.starts_with("CPU part")) name += "part " + line.substr(value + 2);
  }
  return name;
}

engine::Descriptor open_lock_file() {
  const char* chosen = std::getenv("INGOT_LOCK_FILE");
  const char* path = chosen != nullptr ? chosen : "/tmp/ingot-tuning.lock";
  // Linux may refuse O_CREAT on another user's file in /tmp, even though it exists.
  constexpr int kFlags = O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK;
  engine::Descriptor file(open(path, kFlags | O_CREAT | O_EXCL, 0444));
  if (!file) return engine::Descriptor(open(path, kFlags));
  fchmod(file.get(), 0444);
  return file;
}

}  // namespace

Machine this_machine() {
  return {kProtocolVersion, std::string(engine::host_architecture()), processor_name(),
          engine::host_cpu_features(), engine::default_threads()};
}

CoreClaim::CoreClaim() : file_(open_lock_file()) {}

// Where no lock can be had at all, work goes on without.
bool CoreClaim::try_take(Use use) const {
  return flock(file_.get(), (use == Use::Measure ? LOCK_EX : LOCK_SH) | LOCK_NB) == 0 ||
         errno != EWOULDBLOCK;
}

}  // namespace ingot::worker
