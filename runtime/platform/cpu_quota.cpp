#include <fcntl.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdlib>

#include "runtime/platform/cpu.h"
#include "runtime/platform/memory.h"

namespace ingot::engine {
namespace {

/// Empty if the file cannot be read.
std::string read_small_file(const std::string& path) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  std::array<char, 8192> buffer{};
  const ssize_t size = file ? read(file.get(), buffer.data(), buffer.size()) : 0;
  return {buffer.data(), static_cast<size_t>(std::max<ssize_t>(size, 0))};
}

/// The limit that one cgroup's own files set. No limit is spelled "max" or "-1".
std::optional<int> limit_of(const std::string& folder) {
  std::string text = read_small_file(folder + "/cpu.max");
  if (text.empty()) {
    text = read_small_file(folder + "/cpu.cfs_quota_us") + " " +
           read_small_file(folder + "/cpu.cfs_period_us");
  }
  char* rest = nullptr;
  const int64_t quota = std::strtoll(text.c_str(), &rest, 10);
  const int64_t period = std::strtoll(rest, nullptr, 10);
  if (quota <= 0 || period <= 0) return std::nullopt;
  return static_cast<int>(std::min<int64_t>(((quota - 1) / period) + 1, CPU_SETSIZE));
}

}  // namespace

std::vector<int> allowed_cores() {
  std::vector<int> cores;
  // Several sets in a row make one for a machine with more cores than CPU_SETSIZE.
  std::array<cpu_set_t, 8> allowed{};
  if (sched_getaffinity(0, sizeof allowed, allowed.data()) != 0) return cores;
  for (int core = 0; core < static_cast<int>(allowed.size()) * CPU_SETSIZE; ++core) {
    if (CPU_ISSET_S(core, sizeof allowed, allowed.data())) cores.push_back(core);
  }
  return cores;
}

std::optional<int> cgroup_core_limit(const std::string& root) {
  std::optional<int> least;
  // Each line is "id:controllers:path", with no controllers for version 2.
  const std::string lines = read_small_file(root + "/proc/self/cgroup");
  for (size_t start = 0, end = 0; start < lines.size(); start = end + 1) {
    end = std::min(lines.find('\n', start), lines.size());
    const size_t first = lines.find(':', start);
    const size_t second = lines.find(':', first + 1);
    if (first >= end || second >= end) continue;
    const std::string controllers = lines.substr(first + 1, second - first - 1);
    if (!controllers.empty() && ("," + controllers + ",").find(",cpu,") == std::string::npos) {
      continue;
    }
    const std::string mount =
        root + (controllers.empty() ? "/sys/fs/cgroup" : "/sys/fs/cgroup/cpu");
    // Every ancestor's limit applies too. A container sees its own cgroup at the mount's root.
    for (std::string path = lines.substr(second + 1, end - second - 1);;) {
      const std::optional<int> limit = limit_of(mount + path);
      if (limit && (!least || *limit < *least)) least = limit;
      const size_t slash = path.rfind('/');
      if (slash == std::string::npos) break;
      path.resize(slash);
    }
  }
  return least;
}

int default_threads() {
  const int cores = std::max(1, static_cast<int>(allowed_cores().size()));
  return std::min(cores, cgroup_core_limit().value_or(cores));
}

}  // namespace ingot::engine
