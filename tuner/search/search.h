#pragma once

#include <functional>
#include <optional>
#include <random>
#include <unordered_set>
#include <vector>

#include "tuner/search/cost_model.h"

namespace ingot {

/// Asks a task's choices of the chooser. Returns the features of the result, or none if that is
/// not worth building.
using SearchSpace = std::function<std::optional<std::vector<float>>(Chooser&)>;

/// Proposes what to measure next for one task, knowing its template only by the choices it asks.
///
/// It breeds wishes: answers to some of the choices. A wish becomes a schedule when the template
/// is given the nearest option for each, and its default for the rest.
class Search {
 public:
  Search(SearchSpace space, uint64_t seed);

  const Schedule& default_schedule() const { return default_; }

  /// `relative` is its time over the default's, or none if it failed.
  void observe(const Schedule& schedule, std::optional<double> relative);

  /// Up to `count` candidates that are new: the most promising of several times as many, made by
  /// sampling, mutation and crossing, and from `hints`, which are answers that won elsewhere.
  std::vector<Candidate> propose(size_t count, const CostModel& model,
                                 const std::vector<Schedule>& hints);
  /// Up to `count` new candidates, by sampling alone.
  std::vector<Candidate> sample(size_t count);

 private:
  /// Adds to the pool until it has grown by `count`, or the wishes bring nothing new.
  void grow_pool(size_t count, const std::function<Schedule()>& make_wish);
  void realise(const Schedule& wish);
  void learn_choices(const Chooser& chooser);
  void sort_pool(const CostModel& model);
  Candidate take(size_t position);

  size_t below(size_t count) { return random_() % count; }
  bool chance(int percent) { return static_cast<int>(below(100)) < percent; }
  /// Earlier ones are likelier.
  size_t favoured_below(size_t count) { return below(below(count) + 1); }
  Schedule random_wish();
  Schedule mutation_of(Schedule parent);
  Schedule crossing_of(Schedule first, const Schedule& second);
  Schedule offspring(const std::vector<Schedule>& hints);

  SearchSpace space_;
  std::mt19937_64 random_;
  Schedule default_;
  /// Each choice that was ever asked, in order, with every option that it ever had.
  std::vector<Choice> choices_;
  /// The fastest measured schedules by relative time, the default among them.
  std::multimap<double, Schedule> parents_;
  /// Candidates that have not been proposed yet.
  std::vector<Candidate> pool_;
  std::unordered_set<uint64_t> tried_wishes_;
  std::unordered_set<uint64_t> known_schedules_;
};

}  // namespace ingot
