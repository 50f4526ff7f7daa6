#include "tuner/worker/machine.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <cstdlib>
#include <fstream>
#include <optional>
#include <sstream>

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

const char* lock_path() {
  const char* chosen = std::getenv("INGOT_LOCK_FILE");
  return chosen != nullptr ? chosen : "/tmp/ingot-tuning.lock";
}

engine::Descriptor open_lock_file() {
  const char* path = lock_path();
  // Linux may refuse O_CREAT on another user's file in /tmp, even though it exists.
  constexpr int kFlags = O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK;
  engine::Descriptor file(open(path, kFlags | O_CREAT | O_EXCL, 0444));
  if (!file) return engine::Descriptor(open(path, kFlags));
  fchmod(file.get(), 0444);
  return file;
}

/// The ids of the processes that have an flock on the file, from lines such as
/// "1: FLOCK ADVISORY WRITE 1234 08:01:5678 0 EOF". Some file systems give stat another device
/// number than they show there, so only the inode is compared.
std::vector<std::string> processes_locking(const engine::Descriptor& file) {
  struct stat status{};
  if (fstat(file.get(), &status) != 0) return {};
  std::vector<std::string> ids;
  std::ifstream lines("/proc/locks");
  for (std::string line; std::getline(lines, line);) {
    std::string skipped;
    std::string kind;
    std::string id;
    std::string place;
    std::istringstream(line) >> skipped >> kind >> skipped >> skipped >> id >> place;
    if (kind == "FLOCK" && place.ends_with(":" + std::to_string(status.st_ino))) ids.push_back(id);
  }
  return ids;
}

struct Process {
  std::string name;
  bool is_suspended;
};

/// From a line such as "1234 (ingot) T 1 ...".
std::optional<Process> find_process(const std::string& id) {
  std::string line;
  std::getline(std::ifstream("/proc/" + id + "/stat"), line);
  const size_t name_end = line.rfind(") ");
  if (name_end == std::string::npos) return std::nullopt;
  const char state = line[name_end + 2];
  const size_t name_start = line.find('(') + 1;
  return Process{line.substr(name_start, name_end - name_start), state == 'T' || state == 't'};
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

bool CoreClaim::take(Use use, const std::function<void(const Waiting&)>& report,
                     const std::function<bool(double)>& pause) const {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point start = Clock::now();
  for (double next_report = 1; !try_take(use);) {
    const double seconds = std::chrono::duration<double>(Clock::now() - start).count();
    if (seconds >= next_report) {
      report({holder(), seconds});
      next_report = seconds + 1;
    }
    if (!pause(seconds)) return false;
  }
  return true;
}

std::string CoreClaim::holder() const {
  const std::string holds = std::string("holds the lock ") + lock_path();
  std::string text = "another process, which " + holds;
  // Of several builds, a suspended one is the one that will not end by itself.
  for (const std::string& id : processes_locking(file_)) {
    const std::optional<Process> process = find_process(id);
    if (!process) continue;
    const std::string subject = "process " + id + " (" + process->name + "), which ";
    if (process->is_suspended) return subject + "is suspended and " + holds;
    text = subject + holds;
  }
  return text;
}

}  // namespace ingot::worker
