#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace ingot::engine {

/// "x86_64" or "aarch64".
std::string_view host_architecture();

/// The instruction set extensions that this processor and system support, by LLVM's names.
std::vector<std::string> host_cpu_features();

/// Linux lets a process use AMX only once it has asked. From then on its signal stacks must be
/// larger, so only one that needs AMX should ask. Returns whether it may.
bool ask_for_tile_registers();

/// Those of `wanted` that are not `present`, joined by commas.
std::string missing_features(const std::vector<std::string>& wanted,
                             const std::vector<std::string>& present);

/// Throws unless this machine can run code for `architecture` that uses `features`. Asks the
/// system for those that need its permission.
void require_cpu(const std::string& architecture, const std::vector<std::string>& features);

/// The numbers of the cores that this thread may run on.
std::vector<int> allowed_cores();

/// How many cores' worth of time the process's cgroups allow, of either version, rounded up.
/// `root` is put before every path that is read.
std::optional<int> cgroup_core_limit(const std::string& root = "");

/// The lesser of those two counts.
int default_threads();

}  // namespace ingot::engine
