#include "tuner/search/cost_model.h"

#include <xgboost/c_api.h>

#include <algorithm>
#include <cmath>

#include "support/error.h"

namespace ingot {
namespace {

constexpr size_t kFewestExamples = 6;
constexpr size_t kMostExamples = 3000;
constexpr int kTrees = 40;
/// How much slower than the default hardly matters beyond this.
constexpr double kWorstRelative = 3;

void check(int status) {
  if (status != 0) bug("XGBoost failed: {}", XGBGetLastError());
}

}  // namespace

void CostModel::add(Candidate candidate, std::optional<double> relative) {
  if (candidate.features.empty()) return;
  const double label =
      std::log(std::clamp(relative.value_or(kWorstRelative), 0.01, kWorstRelative));
  examples_.push_back({std::move(candidate), static_cast<float>(label)});
  if (examples_.size() > kMostExamples) examples_.pop_front();
  ++added_since_update_;
}

CostModel::Handle CostModel::matrix_of(const std::vector<const Candidate*>& candidates) const {
  const size_t columns = feature_count_ + choice_columns_.size();
  std::vector<float> cells(candidates.size() * columns, NAN);
  for (float* row = cells.data(); const Candidate* candidate : candidates) {
    std::copy_n(candidate->features.begin(), std::min(feature_count_, candidate->features.size()),
                row);
    for (const auto& [name, answer] : candidate->schedule) {
      const auto column = choice_columns_.find(name);
      if (column != choice_columns_.end()) row[feature_count_ + column->second] = answer;
    }
    row += columns;
  }
  DMatrixHandle matrix = nullptr;
  check(XGDMatrixCreateFromMat_omp(cells.data(), candidates.size(), columns, NAN, &matrix, 1));
  return {matrix, XGDMatrixFree};
}

void CostModel::update() {
  // Fitting takes time in proportion to the examples, so this keeps its share of the time constant.
  if (examples_.size() < kFewestExamples || added_since_update_ * 40 < examples_.size()) return;
  added_since_update_ = 0;

  std::vector<const Candidate*> candidates;
  std::vector<float> labels;
  std::vector<float> weights;
  for (const auto& [candidate, label] : examples_) {
    feature_count_ = std::max(feature_count_, candidate.features.size());
    for (const auto& answer : candidate.schedule) {
      choice_columns_.try_emplace(answer.first, choice_columns_.size());
    }
    candidates.push_back(&candidate);
    labels.push_back(label);
    // The order among the fast ones is what matters.
    weights.push_back(std::exp(-2 * std::max(label, -0.3F)));
  }
  const Handle matrix = matrix_of(candidates);
  check(XGDMatrixSetFloatInfo(matrix.get(), "label", labels.data(), labels.size()));
  check(XGDMatrixSetFloatInfo(matrix.get(), "weight", weights.data(), weights.size()));

  DMatrixHandle training = matrix.get();
  BoosterHandle booster = nullptr;
  check(XGBoosterCreate(&training, 1, &booster));
  booster_ = Handle(booster, XGBoosterFree);
  for (const auto& [name, value] : {std::pair{"verbosity", "0"},
                                    {"nthread", "1"},
                                    {"tree_method", "hist"},
                                    {"max_bin", "48"},
                                    {"max_depth", "6"},
                                    {"min_child_weight", "0.5"},
                                    {"eta", "0.2"},
                                    {"colsample_bytree", "0.7"},
                                    {"base_score", "0"}}) {
    check(XGBoosterSetParam(booster, name, value));
  }
  for (int tree = 0; tree < kTrees; ++tree) check(XGBoosterUpdateOneIter(booster, tree, training));
}

std::vector<float> CostModel::predict(const std::vector<Candidate>& candidates) const {
  if (candidates.empty()) return {};
  std::vector<const Candidate*> pointers;
  for (const Candidate& candidate : candidates) pointers.push_back(&candidate);
  const std::scoped_lock lock(mutex_);
  const Handle matrix = matrix_of(pointers);
  bst_ulong count = 0;
  const float* predictions = nullptr;
  check(XGBoosterPredict(booster_.get(), matrix.get(), 0, 0, 0, &count, &predictions));
  return {predictions, predictions + count};
}

}  // namespace ingot
