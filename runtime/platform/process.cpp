#include "runtime/platform/process.h"

#include <pthread.h>

#include "runtime/platform/error.h"

namespace ingot::engine {
namespace {

/// Only a new child writes it, while it has one thread. A process id would not do: a descendant may
/// get the same one, as it does in a namespace of its own.
uint64_t forks = 0;

void start_counting() {
  if (pthread_atfork(nullptr, nullptr, [] { ++forks; }) != 0) {
    fail(INGOT_ERROR_RESOURCES, {"out of memory"});
  }
}

}  // namespace

ProcessMark::ProcessMark() : forks_(forks) {
  [[maybe_unused]] static const bool is_counting = (start_counting(), true);
}

bool ProcessMark::is_inherited() const { return forks != forks_; }

}  // namespace ingot::engine
