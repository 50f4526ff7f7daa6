#pragma once

#include <list>
#include <mutex>
#include <vector>

#include "codegen/target/target.h"
#include "tuner/database/database.h"
#include "tuner/measure/core_waits.h"
#include "tuner/measure/runner.h"

namespace ingot {

/// The machines that measure for one target. A runner that is lost is started again, its job goes
/// to whichever is free, and one that keeps failing is dropped.
class RunnerPool {
 public:
  /// No commands means the local worker. With `is_native`, the machines must have this machine's
  /// processor. Throws UserError if a worker does not start, or does not fit the target.
  RunnerPool(const std::vector<std::string>& commands, Target target, bool is_native, Warn warn,
             const GiveUp& give_up);

  size_t size() const { return members_.size(); }
  /// The machine that all are like.
  const worker::Machine& machine() const { return machine_; }
  /// The workers report their waits there, and so may this process's own builds.
  CoreWaits& waits() { return waits_; }

  /// Calls `on_outcome` for each request as it ends, one call at a time, until given up. Throws
  /// UserError when no runner is left.
  void measure(const std::vector<Request>& requests,
               const std::function<void(size_t, const worker::Outcome&)>& on_outcome,
               const GiveUp& give_up);
  std::optional<worker::Outcome> measure(const Request& request, const GiveUp& give_up);

  /// Runs `request` on every runner, and throws UserError, which starts with `what`, on a failure.
  void require_success(const Request& request, const std::string& what, const GiveUp& give_up);

 private:
  struct Member {
    explicit Member(const std::string& command) : runner(command) {}
    Runner runner;
    int losses_in_a_row = 0;
  };
  struct Batch;

  bool connect(Runner& runner, const GiveUp& give_up);
  std::optional<std::string> misfit(const worker::Machine& machine) const;
  void require_same_gpu(const Runner& runner, const worker::Outcome& outcome);
  std::optional<worker::Outcome> measure_on(Runner& runner, const Request& request,
                                            const GiveUp& give_up);
  std::optional<size_t> take_job(Batch& batch);
  void serve(Member& member, Batch& batch);
  void note_loss(Member& member, const std::string& cause);

  Target target_;
  Warn warn_;
  bool is_local_;
  worker::Machine machine_;
  /// The first that a job ran on.
  std::string gpu_;
  std::list<Member> members_;
  std::string last_loss_;
  std::mutex mutex_;
  CoreWaits waits_{[this](const std::string& text) {
    const std::scoped_lock lock(mutex_);
    warn_(text);
  }};
};

}  // namespace ingot
