#include "runtime/execution/cancellation.h"

#include "runtime/platform/error.h"

namespace ingot::engine {
namespace {

using Clock = std::chrono::steady_clock;

/// Prompt for a person, and so seldom that a poll may wait for a lock, as Python's does.
constexpr std::chrono::milliseconds kPollInterval{100};

}  // namespace

bool Cancellation::request() {
  State seen = State::Running;
  state_.compare_exchange_strong(seen, State::Cancelled);
  return seen != State::Idle;
}

void Cancellation::begin_run(Poll poll) {
  poll_ = poll;
  if (poll.function != nullptr) next_poll_ = Clock::now() + kPollInterval;
  state_ = State::Running;
}

void Cancellation::check() {
  if (poll_.function != nullptr && Clock::now() >= next_poll_) {
    if (poll_.function(poll_.data) != 0) request();
    next_poll_ = Clock::now() + kPollInterval;
  }
  if (state_.load(std::memory_order_relaxed) == State::Cancelled) {
    fail(INGOT_ERROR_CANCELLED, {"the run was cancelled"});
  }
}

}  // namespace ingot::engine
