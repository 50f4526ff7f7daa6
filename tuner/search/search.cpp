#include "tuner/search/search.h"

#include <algorithm>
#include <numeric>

#include "support/hash.h"

namespace ingot {
namespace {

constexpr size_t kMostParents = 6;
constexpr size_t kLargestPool = 64;
/// Lowering a candidate to see its features costs a small part of building it.
constexpr size_t kBredPerProposal = 4;

uint64_t hash_of(const Schedule& schedule) { return checksum(to_string(schedule)); }

size_t nearest_position(const std::vector<int64_t>& options, int64_t wanted) {
  const auto above = std::lower_bound(options.begin(), options.end() - 1, wanted);
  const bool prefer_below = above != options.begin() && wanted - *(above - 1) < *above - wanted;
  return above - options.begin() - (prefer_below ? 1 : 0);
}

}  // namespace

Search::Search(SearchSpace space, uint64_t seed) : space_(std::move(space)), random_(seed) {
  Chooser defaults;
  space_(defaults);
  learn_choices(defaults);
  default_ = defaults.answers();
  observe(default_, 1);
}

void Search::observe(const Schedule& schedule, std::optional<double> relative) {
  known_schedules_.insert(hash_of(schedule));
  tried_wishes_.insert(hash_of(schedule));
  std::erase_if(pool_, [&](const Candidate& other) { return other.schedule == schedule; });
  if (!relative) return;
  std::erase_if(parents_, [&](const auto& parent) { return parent.second == schedule; });
  parents_.emplace(*relative, schedule);
  if (parents_.size() > kMostParents) parents_.erase(std::prev(parents_.end()));
}

void Search::learn_choices(const Chooser& chooser) {
  for (const Choice& choice : chooser.choices()) {
    const auto known = std::find_if(choices_.begin(), choices_.end(),
                                    [&](const Choice& other) { return other.name == choice.name; });
    if (known == choices_.end()) {
      choices_.push_back(choice);
      continue;
    }
    std::vector<int64_t> options;
    std::set_union(known->options.begin(), known->options.end(), choice.options.begin(),
                   choice.options.end(), std::back_inserter(options));
    known->options = std::move(options);
  }
}

void Search::realise(const Schedule& wish) {
  Chooser chooser([&](const Choice& choice) {
    const auto wanted = wish.find(choice.name);
    return wanted == wish.end() ? choice.preferred
                                : choice.options[nearest_position(choice.options, wanted->second)];
  });
  std::optional<std::vector<float>> features = space_(chooser);
  learn_choices(chooser);
  if (known_schedules_.insert(hash_of(chooser.answers())).second && features) {
    pool_.push_back({chooser.answers(), std::move(*features)});
  }
}

void Search::grow_pool(size_t count, const std::function<Schedule()>& make_wish) {
  const size_t wanted = pool_.size() + count;
  // A repeated wish costs almost nothing, and a new one a lowering.
  size_t lowerings = 3 * count;
  for (int repeats = 0; pool_.size() < wanted && lowerings > 0 && repeats < 300;) {
    const Schedule wish = make_wish();
    if (tried_wishes_.insert(hash_of(wish)).second) {
      realise(wish);
      --lowerings;
    } else {
      ++repeats;
    }
  }
}

Schedule Search::random_wish() {
  Schedule wish;
  for (const Choice& choice : choices_)
    wish[choice.name] = choice.options[below(choice.options.size())];
  return wish;
}

Schedule Search::mutation_of(Schedule parent) {
  std::vector<size_t> asked;
  for (size_t i = 0; i < choices_.size(); ++i) {
    if (parent.contains(choices_[i].name)) asked.push_back(i);
  }
  if (asked.empty()) return parent;
  do {
    const size_t changed = asked[below(asked.size())];
    const std::vector<int64_t>& options = choices_[changed].options;
    int64_t& answer = parent[choices_[changed].name];
    const size_t position = nearest_position(options, answer);
    const bool up = position == 0 || (position + 1 < options.size() && chance(50));
    answer = options[chance(30) ? below(options.size()) : position + (up ? 1 : -1)];
    // Later defaults are worked out from earlier answers, so they may suit the change better.
    if (chance(25)) {
      for (size_t i = changed + 1; i < choices_.size(); ++i) parent.erase(choices_[i].name);
      break;
    }
  } while (chance(30));
  return parent;
}

Schedule Search::crossing_of(Schedule first, const Schedule& second) {
  for (const auto& [name, answer] : second) {
    if (chance(50)) first[name] = answer;
  }
  return first;
}

Schedule Search::offspring(const std::vector<Schedule>& hints) {
  const auto parent = [&]() -> const Schedule& {
    return std::next(parents_.begin(), static_cast<ptrdiff_t>(favoured_below(parents_.size())))
        ->second;
  };
  if (!hints.empty() && chance(30)) {
    Schedule hinted = hints[below(hints.size())];
    if (chance(50)) hinted.merge(Schedule(parent()));
    return hinted;
  }
  if (chance(20)) return random_wish();
  const Schedule& first = parent();
  return chance(20) ? crossing_of(first, parent()) : mutation_of(first);
}

void Search::sort_pool(const CostModel& model) {
  if (!model.is_trained()) return;
  const std::vector<float> costs = model.predict(pool_);
  std::vector<size_t> order(pool_.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(),
                   [&](size_t a, size_t b) { return costs[a] < costs[b]; });
  std::vector<Candidate> sorted;
  for (const size_t position : order) sorted.push_back(std::move(pool_[position]));
  pool_ = std::move(sorted);
}

Candidate Search::take(size_t position) {
  Candidate taken = std::move(pool_[position]);
  pool_.erase(pool_.begin() + static_cast<ptrdiff_t>(position));
  return taken;
}

std::vector<Candidate> Search::propose(size_t count, const CostModel& model,
                                       const std::vector<Schedule>& hints) {
  grow_pool(model.is_trained() ? count * kBredPerProposal : count,
            [&] { return offspring(hints); });
  if (pool_.empty()) return sample(count);
  if (model.is_trained()) {
    // A second generation, from those that the model likes best.
    sort_pool(model);
    const size_t best = std::min(count, pool_.size());
    grow_pool(count * kBredPerProposal / 2,
              [&] { return mutation_of(pool_[below(best)].schedule); });
    sort_pool(model);
  }

  // Now and then one that the model does not like, or it would never learn that it is wrong.
  std::vector<Candidate> proposed;
  while (proposed.size() < count && !pool_.empty()) {
    proposed.push_back(take(chance(10) ? below(pool_.size()) : 0));
  }
  // A candidate that is dropped may be bred again.
  for (; pool_.size() > kLargestPool; pool_.pop_back()) {
    known_schedules_.erase(hash_of(pool_.back().schedule));
    tried_wishes_.erase(hash_of(pool_.back().schedule));
  }
  return proposed;
}

std::vector<Candidate> Search::sample(size_t count) {
  for (int attempt = 0; attempt < 8 && pool_.size() < count; ++attempt) {
    grow_pool(count - pool_.size(), [&] { return random_wish(); });
  }
  std::vector<Candidate> sampled;
  while (sampled.size() < count && !pool_.empty()) sampled.push_back(take(0));
  return sampled;
}

}  // namespace ingot
