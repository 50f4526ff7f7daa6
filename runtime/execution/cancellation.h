#pragma once

#include <atomic>
#include <chrono>

#include "ingot/runtime.h"

namespace ingot::engine {

/// The caller's own test of whether to stop. There is none if `function` is null.
struct Poll {
  IngotPoll function = nullptr;
  void* data = nullptr;
};

/// The two ways to end a run early: a request from elsewhere, and a poll on the run's own thread.
class Cancellation {
 public:
  /// Safe on any thread and in a signal handler. Returns whether a run was in progress.
  bool request();

  /// The rest are for the thread that runs.
  void begin_run(Poll poll);
  void end_run() { state_ = State::Idle; }
  /// Throws if the run is to end. Cheap enough to call before each step.
  void check();

 private:
  enum class State : uint8_t { Idle, Running, Cancelled };

  std::atomic<State> state_ = State::Idle;
  Poll poll_;
  std::chrono::steady_clock::time_point next_poll_;
};

}  // namespace ingot::engine
