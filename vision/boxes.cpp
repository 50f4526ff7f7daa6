#include "ingot/vision/boxes.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

namespace ingot::vision {
namespace {

float area(const Box& box) {
  return std::max(box.right - box.left, 0.F) * std::max(box.bottom - box.top, 0.F);
}

/// Also drops boxes that are not finite, which a float16 model can give.
std::vector<Candidate> best_first(std::vector<Candidate> candidates) {
  const auto is_broken = [](const Candidate& c) {
    return !std::isfinite(c.box.left + c.box.top + c.box.right + c.box.bottom + c.score);
  };
  candidates.erase(std::remove_if(candidates.begin(), candidates.end(), is_broken),
                   candidates.end());
  std::stable_sort(candidates.begin(), candidates.end(),
                   [](const Candidate& a, const Candidate& b) { return a.score > b.score; });
  return candidates;
}

Box around(float x, float y, float width, float height) {
  return {x - width / 2, y - height / 2, x + width / 2, y + height / 2};
}

bool is_class(float number) {
  return number >= 0 && number < static_cast<float>(std::numeric_limits<int>::max());
}

}  // namespace

std::vector<Candidate> decode_raw(const float* output, size_t classes, size_t anchors,
                                  float threshold) {
  // The best score goes a class at a time, in memory order. Few anchors then need their class.
  const float* scores = output + 4 * anchors;
  std::vector<float> best(anchors, threshold);
  for (size_t c = 0; c < classes; ++c) {
    for (size_t i = 0; i < anchors; ++i) {
      const float score = scores[c * anchors + i];
      best[i] = score > best[i] ? score : best[i];
    }
  }
  std::vector<Candidate> candidates;
  for (size_t i = 0; i < anchors; ++i) {
    if (!(best[i] > threshold)) continue;
    int class_id = 0;
    while (scores[class_id * anchors + i] != best[i]) ++class_id;
    const Box box =
        around(output[i], output[anchors + i], output[2 * anchors + i], output[3 * anchors + i]);
    candidates.push_back({box, best[i], class_id, i});
  }
  return best_first(std::move(candidates));
}

std::vector<Candidate> decode_final(const float* output, size_t rows, size_t columns,
                                    float threshold) {
  std::vector<Candidate> candidates;
  for (size_t i = 0; i < rows; ++i) {
    const float* row = output + i * columns;
    if (row[4] > threshold && is_class(row[5])) {
      candidates.push_back({{row[0], row[1], row[2], row[3]}, row[4], static_cast<int>(row[5]), i});
    }
  }
  return best_first(std::move(candidates));
}

std::vector<Candidate> decode_queries(const float* output, size_t rows, size_t columns,
                                      bool names_classes, const Letterbox& letterbox,
                                      float threshold) {
  const auto width = static_cast<float>(letterbox.x.input_size);
  const auto height = static_cast<float>(letterbox.y.input_size);
  std::vector<Candidate> candidates;
  for (size_t i = 0; i < rows; ++i) {
    const float* row = output + i * columns;
    const float* score = names_classes ? row + 4 : std::max_element(row + 4, row + columns);
    const float class_id = names_classes ? row[5] : static_cast<float>(score - row - 4);
    if (!(*score > threshold) || !is_class(class_id)) continue;
    candidates.push_back({around(row[0] * width, row[1] * height, row[2] * width, row[3] * height),
                          *score, static_cast<int>(class_id), i});
  }
  return best_first(std::move(candidates));
}

float intersection_over_union(const Box& a, const Box& b) {
  const float shared = area({std::max(a.left, b.left), std::max(a.top, b.top),
                             std::min(a.right, b.right), std::min(a.bottom, b.bottom)});
  return shared > 0 ? shared / (area(a) + area(b) - shared) : 0;
}

std::vector<Candidate> suppress(const std::vector<Candidate>& candidates, float iou, size_t most) {
  std::vector<Candidate> kept;
  for (const Candidate& next : candidates) {
    if (kept.size() == most) break;
    const auto hides = [&](const Candidate& better) {
      return better.class_id == next.class_id &&
             intersection_over_union(better.box, next.box) > iou;
    };
    if (std::none_of(kept.begin(), kept.end(), hides)) kept.push_back(next);
  }
  return kept;
}

float to_frame(float position, const Span& span) {
  return std::clamp(span.to_frame(position), 0.F, static_cast<float>(span.frame_size));
}

Box to_frame(const Box& box, const Letterbox& letterbox) {
  return {to_frame(box.left, letterbox.x), to_frame(box.top, letterbox.y),
          to_frame(box.right, letterbox.x), to_frame(box.bottom, letterbox.y)};
}

}  // namespace ingot::vision
