#pragma once

#include "tuner/tuning_run.h"

namespace ingot {

/// The search, round by round: pick tasks, breed candidates, build them all, measure them all, and
/// let the best challenge the incumbents. Building and measuring never overlap.
class Rounds {
 public:
  explicit Rounds(TuningRun& run) : run_(run) {}

  /// Goes on until `deadline` on the clock of now(), the last trial allowed, or the last candidate.
  /// A measurement that has begun may take `grace` seconds more. Throws UserError if the first
  /// trials all fail alike.
  void run(double deadline, double grace);

  TuningStatus status() const;

 private:
  /// A candidate beside the schedule that it is timed against.
  struct Contest {
    TunedTask* task = nullptr;
    Candidate candidate;
    Schedule baseline;
  };
  using Judge = std::function<void(const Contest&, const worker::Outcome&)>;

  bool is_over() const;
  std::vector<TunedTask*> pick_tasks();
  std::vector<Contest> propose(const std::vector<TunedTask*>& tasks);
  void hold(const std::vector<Contest>& contests, const worker::Effort& effort, const Judge& judge);
  void challenge_incumbents(const std::vector<TunedTask*>& tasks);

  void judge_trial(const Contest& contest, const worker::Outcome& outcome);
  void judge_challenge(const Contest& contest, const worker::Outcome& outcome);
  void record_failure(const Contest& contest, const worker::Outcome& outcome);
  void stop_if_all_fail_alike(size_t least) const;

  TuningRun& run_;
  TaskScheduler scheduler_;
  double deadline_ = 0;
  double grace_ = 0;
  int64_t trials_ = 0;
  int64_t failures_ = 0;
  /// Until the first success.
  std::vector<worker::Outcome> first_failures_;
  bool has_succeeded_ = false;
};

}  // namespace ingot
