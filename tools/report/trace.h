#pragma once

#include <string>

#include "tools/session.h"

namespace ingot {

/// Runs a warm session `runs` times, and returns when each kernel ran, as JSON in Chrome's trace
/// event format. A trace ends after 100,000 calls, with a note.
std::string record_trace(Session& session, size_t runs, Reporter& reporter);

}  // namespace ingot
