#pragma once

#include <functional>

namespace ingot {

/// Runs `work`, and throws where LLVM or LLD would end the process: InternalError, or UserError for
/// a file that cannot be written, or std::bad_alloc.
///
/// After such an error LLVM's objects are not even safe to destroy. So `work` must make all of them
/// itself: its frames are then dropped without their destructors, and what they hold is leaked. For
/// the same reason it must take no lock. Safe on many threads at once.
void guard_llvm(const std::function<void()>& work);

}  // namespace ingot
