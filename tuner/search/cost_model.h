#pragma once

#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "codegen/schedule/chooser.h"

namespace ingot {

/// A point of a task's search space.
struct Candidate {
  Schedule schedule;
  std::vector<float> features;
};

/// Gradient-boosted trees that predict a candidate's time relative to its task's default. One
/// model serves all tasks: a choice is a column by its name.
class CostModel {
 public:
  /// None for a candidate that failed. Only the latest few thousand examples are kept.
  void add(Candidate candidate, std::optional<double> relative);

  /// Fits the trees anew, if enough has been added since the last time.
  void update();

  bool is_trained() const { return booster_ != nullptr; }
  /// The logarithm of each relative time. Needs a trained model. Safe on many threads at once.
  std::vector<float> predict(const std::vector<Candidate>& candidates) const;

 private:
  struct Example {
    Candidate candidate;
    float label = 0;
  };
  using Handle = std::shared_ptr<void>;

  Handle matrix_of(const std::vector<const Candidate*>& candidates) const;

  std::deque<Example> examples_;
  size_t added_since_update_ = 0;
  size_t feature_count_ = 0;
  std::map<std::string, size_t> choice_columns_;
  Handle booster_;
  mutable std::mutex mutex_;
};

}  // namespace ingot
