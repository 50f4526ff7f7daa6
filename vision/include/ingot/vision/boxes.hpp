#pragma once

#include <cstddef>
#include <vector>

#include "ingot/vision/letterbox.hpp"

namespace ingot::vision {

struct Box {
  float left = 0;
  float top = 0;
  float right = 0;
  float bottom = 0;
};

/// An object as the model reports it, in the pixels of the model's input.
struct Candidate {
  Box box;
  float score = 0;
  int class_id = 0;
  /// Its anchor or row in the output, where its mask's coefficients are.
  size_t position = 0;
};

// The decoders keep what scores above `threshold`, best first.

/// A raw output, [4 + classes + any more][anchors]: centre and size, then a score per class.
std::vector<Candidate> decode_raw(const float* output, size_t classes, size_t anchors,
                                  float threshold);

/// Final boxes, as from nms=True, YOLOv10 and YOLO26: [rows][columns], each row starting with left,
/// top, right, bottom, score and class.
std::vector<Candidate> decode_final(const float* output, size_t rows, size_t columns,
                                    float threshold);

/// RT-DETR's output, [rows][columns]: centre and size as shares of the input, and then either a
/// score and a class, or a score per class.
std::vector<Candidate> decode_queries(const float* output, size_t rows, size_t columns,
                                      bool names_classes, const Letterbox& letterbox,
                                      float threshold);

float intersection_over_union(const Box& a, const Box& b);

/// Non-maximum suppression: up to `most` of `candidates`, which come best first, without those that
/// overlap a better one of their class by more than `iou`.
std::vector<Candidate> suppress(const std::vector<Candidate>& candidates, float iou, size_t most);

/// In the frame's pixels, and cut to the frame.
float to_frame(float position, const Span& span);
Box to_frame(const Box& box, const Letterbox& letterbox);

}  // namespace ingot::vision
