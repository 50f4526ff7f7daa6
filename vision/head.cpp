#include "head.h"

#include <algorithm>
#include <cctype>
#include <cstdio>
#include <map>
#include <optional>
#include <stdexcept>

#include "model_facts.h"

namespace ingot::vision {
namespace {

/// A box, a score and a class.
constexpr int64_t kFinalColumns = 6;

Task task_of(const runtime::Model& model) {
  const std::map<std::string, Task> tasks = {
      {"", model.outputs().size() == 2 ? Task::Segment : Task::Detect},
      {"detect", Task::Detect},
      {"segment", Task::Segment},
      {"pose", Task::Pose},
      {"obb", Task::Oriented},
      {"classify", Task::Classify}};
  const std::string name = metadata(model, "task");
  if (tasks.count(name) > 0) return tasks.at(name);
  throw std::runtime_error("the model's task is '" + name +
                           "'; give one for detect, segment, pose, obb or classify");
}

// Older exports name it only in their description.
bool is_rt_detr(const runtime::Model& model) {
  std::string letters;
  for (const unsigned char c : metadata(model, "head") + metadata(model, "description")) {
    if (std::isalpha(c) != 0) letters += static_cast<char>(std::tolower(c));
  }
  return letters.find("rtdetr") != std::string::npos;
}

std::optional<Head::Form> form_of(const std::vector<int64_t>& shape, int64_t classes,
                                  int64_t extras, bool has_queries) {
  // No input size gives as few anchors as a final box has columns.
  if (shape[2] == kFinalColumns + extras)
    return has_queries ? Head::Form::QueriesWithClasses : Head::Form::Final;
  const int64_t scores = shape[1] - 4 - extras;
  if (!has_queries && (classes > 0 ? scores == classes : scores > 0 && scores < shape[2]))
    return Head::Form::Raw;
  if (classes > 0 && extras == 0 && shape[2] == 4 + classes) return Head::Form::Queries;
  return std::nullopt;
}

}  // namespace

Head::Head(const runtime::Model& model, int64_t classes) : task(task_of(model)) {
  const std::vector<runtime::Port> outputs = model.outputs();
  bool is_known = outputs.size() == (task == Task::Segment ? 2U : 1U) &&
                  is_real(outputs[0], task == Task::Classify ? 2 : 3);
  if (is_known && task == Task::Segment) {
    is_known = is_real(outputs[1], 4);
    extras = is_known ? outputs[1].shape[1] : 0;
  } else if (task == Task::Pose) {
    int points = 0;
    std::sscanf(metadata(model, "kpt_shape").c_str(), "%*c%d, %d", &points, &values_per_keypoint);
    if (points < 1 || (values_per_keypoint != 2 && values_per_keypoint != 3))
      throw std::runtime_error("the model's task is 'pose', and its metadata lacks a kpt_shape");
    extras = int64_t{points} * values_per_keypoint;
  } else if (task == Task::Oriented) {
    extras = 1;
  }
  std::optional<Form> found;
  if (is_known) {
    found = task == Task::Classify ? Form::Scores
                                   : form_of(outputs[0].shape, classes, extras, is_rt_detr(model));
  }
  if (!found) {
    throw std::runtime_error("the model gives " + describe(outputs) +
                             ", not [1 x 4+classes x anchors] or [1 x boxes x 6], with what its "
                             "task adds; export it with Ultralytics 8 or later");
  }
  form = *found;
  // Those exports give the score of each class where there are two.
  if (form == Form::QueriesWithClasses && classes == 2 && metadata(model, "head").empty())
    form = Form::Queries;
}

Fit Head::fit() const {
  if (form == Form::Queries || form == Form::QueriesWithClasses) return Fit::Stretch;
  return form == Form::Scores ? Fit::Crop : Fit::Letterbox;
}

}  // namespace ingot::vision
