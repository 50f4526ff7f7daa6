#pragma once

#include <ingot/runtime.hpp>

#include "ingot/vision/detector.hpp"

namespace ingot::vision {

/// What a model's outputs hold.
struct Head {
  /// How the first output lists objects; see boxes.hpp.
  enum class Form { Raw, Final, Queries, QueriesWithClasses, Scores };

  /// Throws std::runtime_error unless metadata and shapes agree on one. `classes` is how many the
  /// metadata names, or 0.
  Head(const runtime::Model& model, int64_t classes);

  /// As the model was trained.
  Fit fit() const;

  Task task = Task::Detect;
  Form form = Form::Raw;
  /// The values after each object's scores: a mask's coefficients, its keypoints, or its angle.
  int64_t extras = 0;
  int values_per_keypoint = 3;
};

}  // namespace ingot::vision
