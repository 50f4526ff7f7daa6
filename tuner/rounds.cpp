#include "tuner/rounds.h"

#include <algorithm>

#include "support/error.h"
#include "support/parallel.h"

namespace ingot {
namespace {

constexpr worker::Effort kTrialEffort{
    .least_rounds = 3, .most_rounds = 25, .seconds = 0.02, .is_screening = true};
constexpr worker::Effort kChallengeEffort{.least_rounds = 9, .most_rounds = 101, .seconds = 0.15};
/// A challenger must win this share of the rounds, besides the median.
constexpr double kWinningShare = 0.65;

constexpr size_t kCandidatesPerTask = 3;
/// Each candidate holds its own copy of the weights, so this bounds the memory.
constexpr size_t kLargestRound = 24;
constexpr size_t kFailuresThatStop = 8;
constexpr int kMishapsThatClose = 3;

/// Errors that differ only in their figures are alike.
std::string kind_of(const worker::Outcome& failure) {
  std::string text = failure.stage + failure.error;
  std::erase_if(text, [](char c) { return c >= '0' && c <= '9'; });
  return text;
}

}  // namespace

void Rounds::run(double deadline, double grace) {
  deadline_ = deadline;
  grace_ = grace;
  run_.observer().on_status(status());
  while (!is_over()) {
    run_.catch_up();
    const std::vector<TunedTask*> tasks = pick_tasks();
    if (tasks.empty()) break;
    hold(propose(tasks), kTrialEffort, std::bind_front(&Rounds::judge_trial, this));
    challenge_incumbents(tasks);
    for (const TunedTask* task : tasks) run_.forget_losers(*task);
    run_.observer().on_status(status());
  }
  run_.check_interrupt();
  stop_if_all_fail_alike(kMishapsThatClose);
}

bool Rounds::is_over() const {
  return run_.is_interrupted() || now() >= deadline_ || trials_ >= run_.settings().trials;
}

std::vector<TunedTask*> Rounds::pick_tasks() {
  std::vector<TaskOutlook> outlooks;
  for (const auto& task : run_.tasks()) outlooks.push_back(task->outlook());
  const size_t width = std::max<size_t>(available_cores(), run_.runners().size());
  std::vector<TunedTask*> tasks;
  for (const size_t i : scheduler_.pick(
           outlooks, std::clamp<size_t>(width, 4, kLargestRound / kCandidatesPerTask))) {
    tasks.push_back(run_.tasks()[i].get());
  }
  return tasks;
}

std::vector<Rounds::Contest> Rounds::propose(const std::vector<TunedTask*>& tasks) {
  // With few tasks, each gets more, so that every core has some to build.
  const size_t width = std::min<size_t>(2 * available_cores(), kLargestRound);
  const size_t each = std::max(kCandidatesPerTask, width / tasks.size());
  const bool is_guided = run_.settings().is_guided;
  std::vector<std::vector<Candidate>> proposals(tasks.size());
  run_.with_cores([&] {
    if (is_guided) run_.cost_model().update();
    parallel_for_each(tasks.size(), [&](size_t i) {
      Search& search = tasks[i]->search();
      proposals[i] = is_guided ? search.propose(each, run_.cost_model(), run_.hints_for(*tasks[i]))
                               : search.sample(each);
    });
  });

  std::vector<Contest> contests;
  for (size_t i = 0; i < tasks.size(); ++i) {
    if (proposals[i].empty()) tasks[i]->close("exhausted");
    for (Candidate& candidate : proposals[i]) {
      if (trials_ + std::ssize(contests) >= run_.settings().trials) break;
      contests.push_back({tasks[i], std::move(candidate), tasks[i]->default_schedule()});
    }
  }
  return contests;
}

void Rounds::hold(const std::vector<Contest>& contests, const worker::Effort& effort,
                  const Judge& judge) {
  // Contests of one task share their baseline, so each distinct kernel is built once.
  struct Build {
    std::optional<Contestant> contestant;
    std::string error;
  };
  std::map<std::pair<const TunedTask*, Schedule>, Build> builds;
  std::vector<decltype(builds)::iterator> order;
  for (const Contest& contest : contests) {
    for (const Schedule* schedule : {&contest.baseline, &contest.candidate.schedule}) {
      const auto [entry, is_new] = builds.try_emplace({contest.task, *schedule});
      if (is_new) order.push_back(entry);
    }
  }
  const GiveUp give_up = [&] { return run_.is_interrupted() || now() >= deadline_ + grace_; };
  run_.with_cores([&] {
    parallel_for_each(order.size(), [&](size_t i) {
      auto& [key, build] = *order[i];
      try {
        if (!give_up()) build.contestant = run_.build(*key.first, key.second);
      } catch (const std::exception& error) {
        build.error = error.what();
      }
    });
  });

  std::vector<const Contest*> ready;
  std::vector<Request> requests;
  for (const Contest& contest : contests) {
    const Build& baseline = builds[{contest.task, contest.baseline}];
    const Build& candidate = builds[{contest.task, contest.candidate.schedule}];
    if (!baseline.error.empty()) {
      judge(contest, {"build", baseline.error, false});
    } else if (!candidate.error.empty()) {
      judge(contest, {"build", candidate.error, true});
    } else if (baseline.contestant && candidate.contestant) {
      ready.push_back(&contest);
      requests.push_back(
          run_.contest(*contest.task, *baseline.contestant, *candidate.contestant, effort));
    }
  }
  run_.runners().measure(
      requests, [&](size_t i, const worker::Outcome& outcome) { judge(*ready[i], outcome); },
      give_up);
}

void Rounds::challenge_incumbents(const std::vector<TunedTask*>& tasks) {
  std::vector<Contest> contests;
  for (TunedTask* task : tasks) {
    if (std::optional<Schedule> challenger = task->take_challenger()) {
      contests.push_back({task, {std::move(*challenger)}, task->best_schedule()});
    }
  }
  hold(contests, kChallengeEffort, std::bind_front(&Rounds::judge_challenge, this));
}

void Rounds::judge_trial(const Contest& contest, const worker::Outcome& outcome) {
  if (!outcome.stage.empty()) {
    record_failure(contest, outcome);
    return;
  }
  has_succeeded_ = true;
  ++trials_;
  Record record = contest.task->record(Record::Event::Trial, contest.candidate.schedule);
  record.seconds = median(outcome.times.at(1));
  record.relative = paired_ratio(outcome.times[1], outcome.times[0]).median;
  record.features = contest.candidate.features;
  run_.save(*contest.task, record);
}

void Rounds::judge_challenge(const Contest& contest, const worker::Outcome& outcome) {
  if (!outcome.stage.empty()) {
    record_failure(contest, outcome);
    return;
  }
  const PairedRatio ratio = paired_ratio(outcome.times.at(1), outcome.times[0]);
  // Another tuner may have replaced the incumbent meanwhile.
  if (ratio.median >= kWinningRatio || ratio.share_faster < kWinningShare ||
      contest.task->best_schedule() != contest.baseline) {
    return;
  }
  const Record* incumbent = contest.task->winner();
  Record record = contest.task->record(Record::Event::Winner, contest.candidate.schedule);
  record.seconds = median(outcome.times[1]);
  record.relative = ratio.median * (incumbent != nullptr ? incumbent->relative : 1);
  run_.save(*contest.task, record);
}

void Rounds::record_failure(const Contest& contest, const worker::Outcome& outcome) {
  TunedTask& task = *contest.task;
  if (outcome.blames_candidate) {
    ++trials_;
    ++failures_;
    Record record = task.record(Record::Event::Trial, contest.candidate.schedule);
    record.stage = outcome.stage;
    record.error = outcome.error;
    record.features = contest.candidate.features;
    run_.save(task, record);
  } else if (task.count_mishap() >= kMishapsThatClose && task.is_open()) {
    task.close("cannot be measured");
    run_.observer().on_note(fmt::format("warning: task {} cannot be measured ({}): {}",
                                        task.number(), outcome.stage, outcome.error));
  }
  if (!has_succeeded_ && first_failures_.size() < kFailuresThatStop) {
    first_failures_.push_back(outcome);
    stop_if_all_fail_alike(kFailuresThatStop);
  }
}

void Rounds::stop_if_all_fail_alike(size_t least) const {
  if (has_succeeded_ || first_failures_.size() < least) return;
  const worker::Outcome& first = first_failures_.front();
  for (const worker::Outcome& failure : first_failures_) {
    if (kind_of(failure) != kind_of(first)) return;
  }
  refuse("the first {} trials all failed alike, at the stage '{}': {}", first_failures_.size(),
         first.stage, first.error);
}

TuningStatus Rounds::status() const {
  const TuningSettings& settings = run_.settings();
  TuningStatus status{.trials = trials_, .failures = failures_, .elapsed = now() - settings.start};
  status.remaining = std::max(0., settings.seconds - status.elapsed);
  for (const auto& task : run_.tasks()) {
    status.tasks.push_back(task->status());
    status.dropped += task->dropped();
    if (task->is_open() && scheduler_.is_stopped(task->outlook())) {
      status.tasks.back().state = "stopped early";
    }
  }
  return status;
}

}  // namespace ingot
