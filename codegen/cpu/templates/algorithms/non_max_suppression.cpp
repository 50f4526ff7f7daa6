#include <algorithm>
#include <array>

#include "codegen/cpu/templates/algorithms/algorithms.h"
#include "codegen/schedule/heap.h"
#include "support/arithmetic.h"

namespace ingot::cpu {
namespace {

/// Two lower coordinates, then the two upper.
using Box = std::array<Expr, 4>;

Expr area_of(const Box& box) { return (box[2] - box[0]) * (box[3] - box[1]); }

Expr intersection_over_union(const Box& a, const Box& b) {
  const auto overlap = [&](int axis) {
    return maximum(minimum(a[axis + 2], b[axis + 2]) - maximum(a[axis], b[axis]), 0);
  };
  const Expr intersection = overlap(0) * overlap(1);
  return intersection / (area_of(a) + area_of(b) - intersection);
}

/// One phase selects within each batch and class, and a second lists the selections in order.
class Suppression {
 public:
  Suppression(const TemplateContext& context, const NonMaxSuppression& nms, const Node& node)
      : builder_(context.builder),
        nms_(nms),
        count_(node.outputs[0]),
        rows_(node.outputs[1]),
        groups_({nms.scores.extents()[0], nms.scores.extents()[1]}),
        lanes_(context.lanes_of(DType::Float32)),
        // One more than the output holds is enough to notice that it overflows.
        capacity_(std::min(nms.scores.extents()[2], rows_.extents()[0] + 1)),
        pitch_(round_up(capacity_, lanes_)),
        candidates_(builder_, nms.scores.extents()[2]),
        corners_(builder_.private_scratch("corners", DType::Float32, 4 * pitch_)),
        selected_(builder_.shared_scratch("selected", DType::Int64, product(groups_) * capacity_)),
        counts_(builder_.shared_scratch("counts", DType::Int64, product(groups_))) {}

  void emit() {
    builder_.parallel({size(0), size(1)}, [&](const Indices& group) { select_boxes(group); });
    builder_.parallel({}, [&](const Indices&) { list_selections(); });
  }

 private:
  Expr size(int dim) { return builder_.lower(nms_.scores.shape()[dim].extent()); }
  Expr number_of(const Indices& group) const { return flatten(group, row_major_strides(groups_)); }

  /// Returns the register that counts them. Negated tags put the earlier of equals on top.
  Expr collect_candidates(const Indices& group) {
    const Expr threshold = builder_.let("threshold", builder_.load(nms_.score_threshold, {}));
    Expr count = builder_.local("candidates", 0);
    builder_.loop("box", size(2), [&](const Expr& box) {
      const Expr score =
          builder_.let("score", builder_.load(nms_.scores, {group[0], group[1], box}));
      builder_.when(gt(score, threshold), [&] {
        candidates_.write(count, {ordering_key(score), -box});
        builder_.assign(count, count + 1);
      });
    });
    candidates_.arrange(count);
    return count;
  }

  /// Whether `box` overlaps too much with any of the first `taken` in `corners_`.
  Expr is_covered(const Box& box, const Expr& taken) {
    const Expr threshold = builder_.let("threshold", builder_.load(nms_.iou_threshold, {}));
    const Expr first = builder_.local("first", 0);
    Expr covered = builder_.local("covered", boolean(false));
    builder_.loop_while((!covered) & lt(first, taken), [&] {
      Box others;
      for (int i = 0; i < 4; ++i) others[i] = load_lanes(corners_, first + i * pitch_, lanes_);
      const Expr exists = lt(iota(lanes_), taken - first);
      const Expr overlaps = gt(intersection_over_union(box, others), threshold);
      builder_.assign(covered, horizontal(Op::Or, exists & overlaps));
      builder_.assign(first, first + lanes_);
    });
    return covered;
  }

  void select_boxes(const Indices& group) {
    const Expr most =
        builder_.let("most", minimum(builder_.load(nms_.max_per_class, {}), capacity_));
    const Expr left = collect_candidates(group);
    const Expr taken = builder_.local("taken", 0);
    builder_.loop_while(gt(left, 0) & lt(taken, most), [&] {
      const Expr best = -candidates_.pop(left).tag;
      builder_.assign(left, left - 1);
      Box box;
      for (int i = 0; i < 4; ++i) {
        box[i] = builder_.let("corner", builder_.load(nms_.boxes, {group[0], best, i}));
      }
      builder_.when(!is_covered(box, taken), [&] {
        for (int i = 0; i < 4; ++i) builder_.store(corners_, taken + i * pitch_, box[i]);
        builder_.store(selected_, number_of(group) * capacity_ + taken, best);
        builder_.assign(taken, taken + 1);
      });
    });
    builder_.store(counts_, number_of(group), taken);
  }

  void list_selections() {
    const int64_t room = rows_.extents()[0];
    const Expr total = builder_.local("total", 0);
    const Shape& shape = nms_.scores.shape();
    builder_.loops({Axis("batch", shape[0]), Axis("class", shape[1])}, [&](const Indices& group) {
      builder_.loop("rank", counts_({number_of(group)}), [&](const Expr& rank) {
        const Indices row = {group[0], group[1], selected_({number_of(group) * capacity_ + rank})};
        builder_.when(lt(total, room), [&] {
          for (int i = 0; i < 3; ++i) builder_.store_element(rows_, {total, i}, row[i]);
        });
        builder_.assign(total, total + 1);
      });
    });
    builder_.store_element(count_, {}, checked_index(total, room + 1));
  }

  KernelBuilder& builder_;
  const NonMaxSuppression& nms_;
  Value count_;
  Value rows_;
  Extents groups_;
  int lanes_;
  /// The most boxes that one group keeps.
  int64_t capacity_;
  /// `corners_` has a row of this length for each coordinate of the boxes that are taken.
  int64_t pitch_;
  Heap candidates_;
  Value corners_;
  Value selected_;
  Value counts_;
};

}  // namespace

bool emit_non_max_suppression(TemplateContext& context) {
  const Node& node = context.task.stages.back();
  const auto* nms = node.as<NonMaxSuppression>();
  if (nms == nullptr) return false;
  Suppression(context, *nms, node).emit();
  return true;
}

}  // namespace ingot::cpu
