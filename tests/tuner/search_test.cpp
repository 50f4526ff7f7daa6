#include "tuner/search/search.h"

#include <gtest/gtest.h>

#include <cmath>
#include <set>

#include "tuner/search/features.h"
#include "tuner/search/scheduler.h"
#include "tuner/whole_model.h"

namespace ingot {
namespace {

/// Each later choice's options depend on the answer before, and a = 3 is over a limit.
std::optional<std::vector<float>> small_space(Chooser& chooser) {
  const int64_t a = chooser.choose("a", {1, 2, 3}, 1);
  const int64_t b = chooser.choose("b", {a, 10 * a}, a);
  if (b >= 10) chooser.choose_flag("c", false);
  return a == 3 ? std::nullopt : std::optional(std::vector<float>{1});
}

TEST(Search, ProposesEachValidScheduleOnce) {
  Search search(small_space, 1);
  search.observe({{"a", 2}, {"b", 2}}, std::nullopt);
  CostModel model;
  std::multiset<std::string> proposed;
  for (int round = 0; round < 10; ++round) {
    for (const Candidate& candidate : search.propose(2, model, {{{"b", 99}, {"unknown", 1}}})) {
      proposed.insert(to_string(candidate.schedule));
      search.observe(candidate.schedule, 0.9);
    }
  }
  EXPECT_EQ(proposed, (std::multiset<std::string>{"a=1 b=10 c=0", "a=1 b=10 c=1", "a=2 b=20 c=0",
                                                  "a=2 b=20 c=1"}));
}

/// A bowl over five choices of six options, whose default is off its bottom.
double bowl(const Schedule& schedule) {
  double cost = 0.5;
  for (int64_t best = 0; const auto& [name, answer] : schedule)
    cost += 0.05 * std::abs(answer - best++);
  return cost;
}

double best_of_trials(int trials, bool is_guided, uint64_t seed) {
  Search search(
      [](Chooser& chooser) {
        for (const char* name : {"a", "b", "c", "d", "e"})
          chooser.choose(name, {0, 1, 2, 3, 4, 5}, 4);
        return std::vector<float>{0};
      },
      seed);
  CostModel model;
  double best = 1;
  for (int done = 0; done < trials; done += 6) {
    if (is_guided) model.update();
    for (const Candidate& candidate : is_guided ? search.propose(6, model, {}) : search.sample(6)) {
      best = std::min(best, bowl(candidate.schedule));
      search.observe(candidate.schedule, bowl(candidate.schedule));
      model.add(candidate, bowl(candidate.schedule));
    }
  }
  return best;
}

TEST(Search, GuidedBeatsRandomWithHalfTheTrials) {
  double guided = 0;
  double random = 0;
  for (uint64_t seed = 1; seed <= 5; ++seed) {
    guided += best_of_trials(48, true, seed);
    random += best_of_trials(96, false, seed);
  }
  EXPECT_LT(guided, random);
}

TEST(CostModel, CarriesWhatItLearnsToOtherTasks) {
  CostModel model;
  EXPECT_FALSE(model.is_trained());
  for (int task = 0; task < 6; ++task) {
    const std::vector<float> features = {static_cast<float>(task)};
    model.add({{{"unroll", 1}}, features}, 1.2);
    model.add({{{"unroll", 4}}, features}, 0.8);
    model.add({{{"unroll", 64}}, features}, std::nullopt);
  }
  model.update();
  const std::vector<float> costs = model.predict(
      {{{{"unroll", 4}, {"new", 1}}, {9}}, {{{"unroll", 1}}, {9}}, {{{"unroll", 64}}, {9}}});
  EXPECT_NEAR(costs[0], std::log(0.8), 0.05);
  EXPECT_LT(costs[0], costs[1]);
  EXPECT_LT(costs[1], costs[2]);
}

TEST(Features, CountAKernelsLoopsAndDropWhatExceedsTheRegisters) {
  Target target;
  target.vector_bytes = 32;
  const auto statistics = [&](int accumulators) {
    const Value buffer("x", DType::Float32, {1000});
    const Expr k = index_variable("k", 10);
    For loop{k, 10};
    for (int i = 0; i < accumulators; ++i) {
      const Expr sum = variable("sum", DType::Float32, 8);
      const Expr x = load_lanes(buffer, k * 8, 8);
      loop.body.push_back({Assign{sum, mul_add(x, x, sum)}});
    }
    return statistics_of({.phases = {{index_variable("item", 3), 3, {{loop}}}}}, target);
  };
  EXPECT_EQ(statistics(12).multiply_adds, 3 * 10 * 12);
  EXPECT_EQ(statistics(12).vector_loads, 3 * 10);
  EXPECT_EQ(statistics(12).accumulators, 12);
  EXPECT_EQ(exceeded_limit(statistics(15), statistics(12), target), std::nullopt);
  EXPECT_EQ(exceeded_limit(statistics(16), statistics(12), target), "registers");
  EXPECT_EQ(exceeded_limit({.shared_scratch_bytes = 1e9}, {}, target), "scratch memory");
}

TEST(TaskScheduler, SpendsWhereTheModelCanGainMost) {
  using Picks = std::vector<size_t>;
  const auto pick = [](const std::vector<TaskOutlook>& tasks) {
    return TaskScheduler().pick(tasks, 2);
  };
  EXPECT_EQ(pick({{1, 0, 0, 0, true}, {3, 0, 0, 0, true}, {2, 0, 0, 0, true}}), (Picks{1, 2}));
  EXPECT_EQ(pick({{3, 40, 40, 0, true}, {1, 0, 0, 0, true}}), (Picks{1, 0})) << "less is left";
  EXPECT_EQ(pick({{1, 9, 0, 0, true}, {1, 9, 0, 0.1, true}}), (Picks{1, 0})) << "it just gained";
  EXPECT_EQ(pick({{9, 0, 0, 0, false}, {1, 0, 0, 0, true}, {0.01, 0, 0, 0, true}}), Picks{1});
  EXPECT_EQ(pick({{9, 70, 70, 0, true}, {1, 70, 0, 0, true}}), Picks{1}) << "stopped early";
  EXPECT_EQ(pick({{9, 700, 700, 0, true}, {1, 0, 0, 0, false}}), Picks{0}) << "revived";
  EXPECT_EQ(pick({{9, 0, 0, 0, false}}), Picks{});
}

TEST(WholeModel, KeepsOnlyWhatHelps) {
  using Kept = std::vector<bool>;
  const Thresholds contested = {1, 1, std::nullopt};
  const std::vector<std::vector<double>> by_default(3, {1, 1, 1});
  EXPECT_EQ(pick_helpful(contested, by_default, {{0.8, 5, 0.8}, {1.1, 0.1, 1.1}, {1, 1, 1}}),
            (Kept{true, false, false}));
  EXPECT_EQ(pick_helpful(contested, by_default, {{0.9, 0.9, 0.9}, {0.9, 0.9, 0.9}, {2, 2, 2}}),
            (Kept{false, false, false}))
      << "they slow the third kernel by more than they gain";
  EXPECT_EQ(
      pick_helpful(contested, by_default, {{0.9, 0.9, 0.9}, {0.9, 1.01, 1.1}, {0.8, 1.2, 1.5}}),
      (Kept{true, true, false}))
      << "noise rejects nothing";
  EXPECT_EQ(pick_helpful({0.8, 0.95, std::nullopt}, by_default,
                         {{0.9, 0.9, 0.9}, {0.9, 0.9, 0.9}, {1, 1, 1}}),
            (Kept{false, true, false}))
      << "a new winner must beat the one that was kept before it";
}

}  // namespace
}  // namespace ingot
