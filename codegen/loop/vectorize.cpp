#include "codegen/loop/vectorize.h"

#include <algorithm>
#include <numeric>

#include "graph/ir/linear_form.h"

namespace ingot {
namespace {

class Vectorizer {
 public:
  Vectorizer(const Lanes& lanes, Substitution vectors)
      : lanes_(lanes), lane_(index_variable("lane", lanes.count)), done_(std::move(vectors)) {
    done_.emplace(lane_, iota(lanes.count));
  }

  // The lane's own small range lets the simplifier take divisions and guards out of the vector.
  Expr per_lane(const Expr& expr) const {
    return substitute(expr, {{lanes_.variable, lanes_.first + (lanes_.count > 1 ? lane_ : 0)}});
  }

  Expr widen(const Expr& expr) {
    if (const auto found = done_.find(expr); found != done_.end()) return found->second;
    Expr result = expr.op() == Op::Load    ? widen_load(expr)
                  : expr.op() == Op::Guard ? widen_guard(expr)
                                           : widen_operands(expr);
    done_.emplace(expr, result);
    return result;
  }

  // The step of `index` from lane to lane, if it is a constant.
  std::optional<int64_t> stride_of(const Expr& index) {
    return widen(first_lane(index)).lanes() == 1 ? stride_along(index, lane_) : std::nullopt;
  }

  Expr first_lane(const Expr& index) const { return substitute(index, {{lane_, 0}}); }

 private:
  Expr widen_operands(const Expr& expr) {
    std::vector<Expr> operands;
    for (const Expr& operand : expr.operands()) operands.push_back(widen(operand));
    return operands == expr.operands() ? expr : with_operands(expr, std::move(operands));
  }

  Expr widen_guard(const Expr& expr) {
    const Expr condition = widen(expr.operand(0));
    if (condition.lanes() == 1) return widen_operands(expr);
    Vectorizer masked = *this;
    masked.is_masked_ = true;
    std::erase_if(masked.done_, [](const auto& entry) { return entry.first.op() != Op::Var; });
    return guard(condition, masked.widen(expr.operand(1)), masked.widen(expr.operand(2)));
  }

  Expr widen_load(const Expr& load) {
    const Value& buffer = load.source();
    const Expr& index = load.operand(0);
    const int count = lanes_.count;
    const auto stride = stride_of(index);
    if (stride == 0 || count == 1) return buffer({widen(index)});
    const Expr first = widen(first_lane(index));
    if (stride == 1) return load_lanes(buffer, first, count);
    // Whole vectors and a shuffle, where no lane has to be kept from memory.
    std::vector<int> pattern(count);
    if (stride >= 2 && stride <= kWidestShuffledStride && !is_masked_) {
      // Each vector adds its lanes to those taken so far. The last ends with the last lane.
      Expr taken = load_lanes(buffer, first, count);
      const int span = (count - 1) * static_cast<int>(*stride) + 1;
      for (int done = count; done < span; done += count) {
        const int start = std::min(done, span - count);
        for (int i = 0; i < count; ++i) {
          const int element = i * static_cast<int>(*stride);
          const bool is_new = element >= done && element < start + count;
          pattern[i] = is_new                            ? count + element - start
                       : done == count && element < done ? element
                                                         : i;
        }
        taken = shuffle(taken, load_lanes(buffer, first + start, count), pattern);
      }
      return taken;
    }
    if (stride == -1 && !is_masked_) {
      std::iota(pattern.rbegin(), pattern.rend(), 0);
      const Expr forward = load_lanes(buffer, first - (count - 1), count);
      return shuffle(forward, forward, pattern);
    }
    return load_lanes(buffer, broadcast(widen(index), count), count);
  }

  Lanes lanes_;
  Expr lane_;
  Substitution done_;
  bool is_masked_ = false;
};

// Interleaves runs of `run` lanes from the lower or upper half of each group of two vectors.
Expr interleave(const Expr& a, const Expr& b, int run, int group, bool upper) {
  std::vector<int> pattern;
  for (int start = 0; start < a.lanes(); start += group) {
    for (int i = 0; i < group; ++i) {
      const int source = i / run % 2 * a.lanes();
      pattern.push_back(source + start + (upper ? group / 2 : 0) + i / (2 * run) * run + i % run);
    }
  }
  return shuffle(a, b, pattern);
}

}  // namespace

Expr vectorize(const Expr& expr, const Lanes& lanes, const Substitution& vectors) {
  Vectorizer vectorizer(lanes, vectors);
  return broadcast(vectorizer.widen(vectorizer.per_lane(expr)), lanes.count);
}

void store_lanes(KernelBuilder& builder, const Value& buffer, const Expr& index, const Lanes& lanes,
                 const Expr& value) {
  Vectorizer vectorizer(lanes, {});
  const Expr per_lane = vectorizer.per_lane(index);
  const bool is_adjacent = lanes.count == 1 || vectorizer.stride_of(per_lane) == 1;
  builder.store(buffer,
                is_adjacent ? vectorizer.first_lane(per_lane)
                            : broadcast(vectorizer.widen(per_lane), lanes.count),
                value);
}

Expr concatenate(std::vector<Expr> vectors) {
  for (size_t count = vectors.size(); count > 1; count /= 2) {
    std::vector<int> pattern(size_t{2} * vectors[0].lanes());
    std::iota(pattern.begin(), pattern.end(), 0);
    for (size_t i = 0; i < count / 2; ++i) {
      vectors[i] = shuffle(vectors[2 * i], vectors[2 * i + 1], pattern);
    }
  }
  return vectors[0];
}

Expr slice_lanes(const Expr& vector, int first, int count) {
  if (count == vector.lanes()) return vector;
  std::vector<int> pattern(count);
  std::iota(pattern.begin(), pattern.end(), first);
  return shuffle(vector, vector, pattern);
}

std::vector<Expr> transpose(KernelBuilder& builder, std::vector<Expr> rows) {
  // The first two steps stay within groups of four lanes, where shuffles are cheapest.
  const auto size = static_cast<int>(rows.size());
  for (int run = 1; run < size; run *= 2) {
    const int group = std::max(4, 2 * run);
    for (int i = 0; i < size; ++i) {
      if ((i & run) != 0) continue;
      const Expr lower = builder.let("low", interleave(rows[i], rows[i + run], run, group, false));
      rows[i + run] = builder.let("high", interleave(rows[i], rows[i + run], run, group, true));
      rows[i] = lower;
    }
  }
  for (int i = 0; i < size; i += 4) std::swap(rows[i + 1], rows[i + 2]);
  return rows;
}

}  // namespace ingot
