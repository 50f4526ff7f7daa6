// The primitives that no index expression describes: Concat, Scan, ArgSort and NonMaxSuppression.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "graph/interpreter/primitives.h"
#include "graph/interpreter/strided.h"

namespace ingot {
namespace {

/// The lines of a value along one axis.
struct Lines {
  Lines(const Value& value, int axis) : length(value.extents()[axis]) {
    Extents sizes = value.extents();
    const Extents strides = row_major_strides(value.extents());
    stride = strides[axis];
    sizes[axis] = 1;
    starts = strided_positions(sizes, strides);
  }

  int64_t length;
  int64_t stride = 0;
  std::vector<int64_t> starts;
};

bool is_nan(Scalar x) { return is_float(x.dtype()) && std::isnan(x.as_float()); }

bool sorts_before(Scalar a, Scalar b) {
  return is_nan(b) ? !is_nan(a) : apply(Op::Lt, a, b).as_integer() != 0;
}

float area(const float* box) { return (box[2] - box[0]) * (box[3] - box[1]); }

float intersection_over_union(const float* a, const float* b) {
  const auto overlap = [&](int axis) {
    return std::max(std::min(a[axis + 2], b[axis + 2]) - std::max(a[axis], b[axis]), 0.0F);
  };
  const float intersection = overlap(0) * overlap(1);
  return intersection / (area(a) + area(b) - intersection);
}

/// The boxes that one class of one batch keeps, best first.
std::vector<int64_t> select_boxes(const NonMaxSuppression& nms, const ValueStore& store,
                                  const float* boxes, std::span<const float> scores) {
  const int64_t most = store.scalar(nms.max_per_class).as_integer();
  const double iou_threshold = store.scalar(nms.iou_threshold).as_float();
  const double score_threshold = store.scalar(nms.score_threshold).as_float();
  std::vector<int64_t> candidates;
  for (int64_t box = 0; box < std::ssize(scores); ++box) {
    if (scores[box] > score_threshold) candidates.push_back(box);
  }
  std::stable_sort(candidates.begin(), candidates.end(),
                   [&](int64_t a, int64_t b) { return scores[a] > scores[b]; });
  std::vector<int64_t> taken;
  for (const int64_t box : candidates) {
    if (std::ssize(taken) >= most) break;
    const bool covered = std::any_of(taken.begin(), taken.end(), [&](int64_t other) {
      return intersection_over_union(boxes + box * 4, boxes + other * 4) > iou_threshold;
    });
    if (!covered) taken.push_back(box);
  }
  return taken;
}

}  // namespace

Tensor evaluate(const Concat& concat, const Value& output, const ValueStore& store) {
  Tensor result(output.dtype(), output.extents());
  const Extents strides = row_major_strides(output.extents());
  int64_t start = 0;
  for (const Value& piece : concat.pieces) {
    const Extents& extents = piece.extents();
    INGOT_CHECK(start + extents[concat.axis] <= output.extents()[concat.axis]);
    copy_box(extents, store[piece], {0, row_major_strides(extents)}, result,
             {start * strides[concat.axis], strides});
    start += extents[concat.axis];
  }
  return result;
}

Tensor evaluate(const Scan& scan, const Value& output, const ValueStore& store) {
  Tensor result(output.dtype(), output.extents());
  const Tensor& input = store[scan.input];
  const DType type = is_float(input.dtype()) ? DType::Float64 : input.dtype();
  const Lines lines(scan.input, scan.axis);
  for (const int64_t start : lines.starts) {
    Scalar total = identity_of(scan.combiner, type);
    for (int64_t i = 0; i < lines.length; ++i) {
      total = apply(scan.combiner, total, cast(type, input.get(start + i * lines.stride)));
      result.set(start + i * lines.stride, total);
    }
  }
  return result;
}

Tensor evaluate(const ArgSort& sort, const Value& output, const ValueStore& store) {
  Tensor result(DType::Int64, output.extents());
  const Tensor& input = store[sort.input];
  const Lines from(sort.input, sort.axis);
  const Lines to(output, sort.axis);
  const int64_t wanted = std::min(from.length, to.length);
  std::vector<Scalar> keys(from.length);
  std::vector<int64_t> order(from.length);
  for (size_t line = 0; line < from.starts.size(); ++line) {
    for (int64_t i = 0; i < from.length; ++i) {
      keys[i] = input.get(from.starts[line] + i * from.stride);
    }
    std::iota(order.begin(), order.end(), 0);
    std::stable_sort(order.begin(), order.end(), [&](int64_t a, int64_t b) {
      return sort.descending ? sorts_before(keys[b], keys[a]) : sorts_before(keys[a], keys[b]);
    });
    for (int64_t i = 0; i < wanted; ++i) {
      result.data<int64_t>()[to.starts[line] + i * to.stride] = order[i];
    }
  }
  return result;
}

std::vector<Tensor> suppress(const NonMaxSuppression& nms, const Value& rows,
                             const ValueStore& store) {
  const Extents& sizes = nms.scores.extents();
  const Extents score_strides = row_major_strides(nms.scores.extents());
  const int64_t batch_stride = row_major_strides(nms.boxes.extents())[0];
  std::vector<int64_t> selected;
  for (int64_t batch = 0; batch < sizes[0]; ++batch) {
    const float* boxes = store[nms.boxes].data<float>() + batch * batch_stride;
    for (int64_t label = 0; label < sizes[1]; ++label) {
      const float* scores =
          store[nms.scores].data<float>() + batch * score_strides[0] + label * score_strides[1];
      for (const int64_t box : select_boxes(nms, store, boxes, {scores, scores + sizes[2]})) {
        selected.insert(selected.end(), {batch, label, box});
      }
    }
  }
  const int64_t count = std::ssize(selected) / 3;
  if (count > rows.extents()[0]) {
    refuse("{} boxes are selected, and there is room for {}; select fewer per class", count,
           rows.extents()[0]);
  }
  const Tensor result(DType::Int64, {count, 3});
  std::copy(selected.begin(), selected.end(), result.data<int64_t>());
  return {Tensor::of_scalar(Scalar::of_integer(DType::Int64, count)), result};
}

}  // namespace ingot
