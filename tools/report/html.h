#pragma once

#include <optional>
#include <string>

#include "tools/profile.h"

namespace ingot {

struct PageOptions {
  std::string title;
  /// If given, the page shows how tuning went.
  std::string database;
  /// The roofs of float32 and of memory, a second. A CPU's are measured unless they are given.
  std::optional<double> peak_flops;
  std::optional<double> bandwidth;
};

/// One HTML page about `profile`, which needs no other file and no network.
std::string profile_page(Session& session, const Profile& profile, const Peaks& peaks,
                         const PageOptions& options, Reporter& reporter);

}  // namespace ingot
