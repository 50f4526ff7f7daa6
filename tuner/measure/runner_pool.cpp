#include "tuner/measure/runner_pool.h"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <deque>
#include <thread>

#include "codegen/backends.h"
#include "codegen/target/processors.h"
#include "support/error.h"
#include "tuner/worker/machine.h"

namespace ingot {
namespace {

/// A runner is dropped after this many losses in a row.
constexpr int kMostLosses = 4;
/// A job that loses this many runners is taken to be the cause.
constexpr int kMostAttempts = 3;

}  // namespace

/// What the runners' threads share during one call of measure(), under the pool's mutex.
struct RunnerPool::Batch {
  const std::vector<Request>& requests;
  const std::function<void(size_t, const worker::Outcome&)>& on_outcome;
  const GiveUp& give_up;
  std::deque<size_t> waiting;
  std::vector<int> attempts;
  std::atomic<size_t> unfinished;
  std::exception_ptr error;

  bool is_over() const { return unfinished == 0 || give_up(); }
  void finish(size_t index, const worker::Outcome& outcome) {
    if (error) return;
    on_outcome(index, outcome);
    --unfinished;
  }
};

RunnerPool::RunnerPool(const std::vector<std::string>& commands, Target target, bool is_native,
                       Warn warn, const GiveUp& give_up)
    : target_(std::move(target)), warn_(std::move(warn)), is_local_(commands.empty()) {
  for (const std::string& command : commands) members_.emplace_back(command);
  if (is_local_) members_.emplace_back(local_worker_command());
  if (is_native) machine_ = worker::this_machine();
  // The first pass only starts them all, so that they wait for their machines side by side.
  for (const GiveUp& wait : {GiveUp([] { return true; }), give_up}) {
    for (Member& member : members_) {
      try {
        connect(member.runner, wait);
      } catch (const RunnerLost& loss) {
        refuse("the worker `{}` does not start: {}\n{}", member.runner.command(), loss.what(),
               is_local_ ? "ingot-worker must be installed beside ingot, or on the PATH."
                         : "That command must run ingot-worker with no prompt and no terminal.");
      }
    }
  }
}

std::optional<std::string> RunnerPool::misfit(const worker::Machine& machine) const {
  if (machine.protocol != worker::kProtocolVersion) {
    return "it is of another release of Ingot; install this release's ingot-worker there";
  }
  const std::string remedy =
      "; give a --target that it can run, or a --runner on a machine of that kind";
  if (!target_.triple().starts_with(machine.architecture)) {
    return fmt::format("it is {}, and the target is {}{}", machine.architecture, target_.triple(),
                       remedy);
  }
  const bool is_float32 = target_.precision == Precision::Float32;
  for (const std::string& feature : is_float32 ? basic_features(target_) : target_.features) {
    if (std::count(machine.features.begin(), machine.features.end(), feature) > 0) continue;
    return fmt::format("its processor lacks {}{}", feature, remedy);
  }
  // Only the GPUs must be alike then, and require_same_gpu() sees to that.
  if (backend_for(target_).host() != nullptr) return std::nullopt;
  if (machine.cores < target_.threads) {
    return fmt::format("it may use {0} cores, too few to time {1} threads; give --threads {0}",
                       machine.cores, target_.threads);
  }
  if (machine_.cores > 0 && machine.processor != machine_.processor) {
    return fmt::format(
        "its processor is '{}', not '{}'; all runners must be alike, and like this "
        "machine unless --target is given",
        machine.processor, machine_.processor);
  }
  return std::nullopt;
}

bool RunnerPool::connect(Runner& runner, const GiveUp& give_up) {
  const worker::Machine* machine = runner.connect(give_up);
  if (machine == nullptr) return false;
  const std::scoped_lock lock(mutex_);
  if (const std::optional<std::string> reason = misfit(*machine)) {
    refuse("cannot measure on {}: {}",
           is_local_ ? "this machine" : fmt::format("the runner `{}`", runner.command()), *reason);
  }
  machine_ = *machine;
  return true;
}

// Each outcome is checked, since a cluster may start a runner again on another machine.
void RunnerPool::require_same_gpu(const Runner& runner, const worker::Outcome& outcome) {
  if (gpu_.empty()) gpu_ = outcome.device;
  if (outcome.device.empty() || outcome.device == gpu_) return;
  refuse(
      "cannot measure on the runner `{}`: its GPU is '{}', not '{}'; all runners must be alike, "
      "so leave it out or pick a GPU with CUDA_VISIBLE_DEVICES in its command",
      runner.command(), outcome.device, gpu_);
}

void RunnerPool::note_loss(Member& member, const std::string& cause) {
  last_loss_ = fmt::format("`{}`: {}", member.runner.command(), cause);
  const bool is_final = ++member.losses_in_a_row >= kMostLosses;
  warn_(fmt::format("warning: lost the worker {}; {}", last_loss_,
                    is_final ? "giving it up" : "starting it again"));
}

std::optional<worker::Outcome> RunnerPool::measure_on(Runner& runner, const Request& request,
                                                      const GiveUp& give_up) {
  return runner.measure(request, give_up, [&](const worker::Waiting& waiting) {
    waits_.report(waiting, is_local_ ? "" : runner.command());
  });
}

// An idle runner stays until the batch is over, since another may yet lose its job.
std::optional<size_t> RunnerPool::take_job(Batch& batch) {
  for (; !batch.is_over(); usleep(1000)) {
    const std::scoped_lock lock(mutex_);
    if (batch.waiting.empty()) continue;
    const size_t index = batch.waiting.front();
    batch.waiting.pop_front();
    return index;
  }
  return std::nullopt;
}

void RunnerPool::serve(Member& member, Batch& batch) {
  const GiveUp is_over = [&] { return batch.is_over(); };
  while (member.losses_in_a_row < kMostLosses && !batch.is_over()) {
    std::optional<size_t> index;
    try {
      if (!connect(member.runner, is_over)) return;
      index = take_job(batch);
      if (!index) return;
      const auto outcome = measure_on(member.runner, batch.requests[*index], is_over);
      if (!outcome) return;
      const std::scoped_lock lock(mutex_);
      member.losses_in_a_row = 0;
      require_same_gpu(member.runner, *outcome);
      batch.finish(*index, *outcome);
    } catch (const RunnerLost& loss) {
      if (batch.give_up()) return;
      const std::scoped_lock lock(mutex_);
      note_loss(member, loss.what());
      if (!index) continue;
      if (++batch.attempts[*index] < kMostAttempts) {
        batch.waiting.push_front(*index);
      } else {
        batch.finish(*index, {"worker", fmt::format("the worker was lost: {}", loss.what()), true});
      }
    }
  }
}

void RunnerPool::measure(const std::vector<Request>& requests,
                         const std::function<void(size_t, const worker::Outcome&)>& on_outcome,
                         const GiveUp& give_up) {
  Batch batch{requests,       on_outcome, give_up, {}, std::vector<int>(requests.size()),
              requests.size()};
  waits_.report({});
  for (size_t i = 0; i < requests.size(); ++i) batch.waiting.push_back(i);
  const auto work = [&](Member& member) {
    try {
      serve(member, batch);
    } catch (...) {
      const std::scoped_lock lock(mutex_);
      if (!batch.error) batch.error = std::current_exception();
      batch.unfinished = 0;
    }
  };
  {
    std::vector<std::jthread> threads;
    for (Member& member : members_) threads.emplace_back(work, std::ref(member));
  }
  members_.remove_if([](const Member& member) { return member.losses_in_a_row >= kMostLosses; });
  if (batch.error) std::rethrow_exception(batch.error);
  if (members_.empty()) refuse("no worker is left; the last was {}", last_loss_);
}

std::optional<worker::Outcome> RunnerPool::measure(const Request& request, const GiveUp& give_up) {
  std::optional<worker::Outcome> result;
  measure({request}, [&](size_t, const worker::Outcome& outcome) { result = outcome; }, give_up);
  return result;
}

void RunnerPool::require_success(const Request& request, const std::string& what,
                                 const GiveUp& give_up) {
  for (Member& member : members_) {
    std::optional<worker::Outcome> outcome;
    try {
      if (connect(member.runner, give_up)) outcome = measure_on(member.runner, request, give_up);
    } catch (const RunnerLost& loss) {
      outcome = {"worker", loss.what()};
    }
    if (outcome) require_same_gpu(member.runner, *outcome);
    if (!outcome || outcome->stage.empty() || give_up()) continue;
    refuse("{} failed on `{}`, at the stage '{}': {}", what, member.runner.command(),
           outcome->stage, outcome->error);
  }
}

}  // namespace ingot
