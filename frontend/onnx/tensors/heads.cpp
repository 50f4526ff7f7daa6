#include "frontend/onnx/tensors/heads.h"

#include <cmath>
#include <limits>

#include "frontend/onnx/tensors/math.h"
#include "frontend/onnx/tensors/views.h"

namespace ingot {

Value split_heads(TensorBuilder& b, const Value& x, int64_t heads) {
  expect_rank(x, 3, "an input");
  const int64_t width = static_size(x.shape()[2]);
  if (heads < 1 || width % heads != 0) {
    refuse_shapes("a width of {} does not divide into {} heads.", width, heads);
  }
  return move_axis(b, reshape(b, x, {x.shape()[0], x.shape()[1], heads, width / heads}), 2, 1);
}

Value join_heads(TensorBuilder& b, const Value& x) {
  const Shape& shape = x.shape();
  return reshape(b, move_axis(b, x, 1, 2), {shape[0], shape[2], merged(b, {shape[1], shape[3]})});
}

Value grouped_matmul(TensorBuilder& b, const Value& x, const Value& y) {
  const int64_t heads = static_size(x.shape()[1]);
  const int64_t shared = static_size(y.shape()[1]);
  if (shared == 0 || heads % shared != 0) {
    refuse_shapes("{} query heads do not divide among {} key and value heads.", heads, shared);
  }
  if (heads == shared) return matmul(b, x, y);
  const Shape grouped = inserted(replaced(x.shape(), 1, shared), 2, heads / shared);
  const Value product = matmul(b, reshape(b, x, grouped), unsqueeze(b, y, 2));
  return reshape(b, product, replaced(removed(product.shape(), 2), 1, heads));
}

double inverse_root(const Dim& size) {
  return 1 / std::sqrt(static_cast<double>(static_size(size)));
}

Value attention_scores(TensorBuilder& b, const Value& queries, const Value& keys, double scale) {
  return map(b, grouped_matmul(b, queries, transposed(b, keys)),
             [&](const Expr& v) { return v * like(v, scale); });
}

Value soft_capped(TensorBuilder& b, const Value& scores, double cap) {
  if (cap == 0) return scores;
  return map(b, scores,
             [&](const Expr& v) { return unary(Op::Tanh, v / like(v, cap)) * like(v, cap); });
}

Value masked(TensorBuilder& b, const Value& scores, const Element& is_seen) {
  const Expr never = literal(scores.dtype(), -std::numeric_limits<double>::infinity());
  return b.compute(scores.shape(),
                   [&](const Indices& i) { return select(is_seen(i), scores(i), never); });
}

Value rows_at(TensorBuilder& b, const Value& table, const Value& positions, const Dim& pairs) {
  expect_rank(table, 2, "a cache");
  if (table.extents()[0] == 0) refuse_shapes("a cache is empty.");
  const Value rows = conform(b, table, replaced(table.shape(), 1, pairs), "a cache");
  return b.compute(chain(positions.shape(), {pairs}), [&](const Indices& i) {
    return rows({checked_index(to_index(positions({i[0], i[1]})), rows.shape()[0].extent()), i[2]});
  });
}

Value rotated(TensorBuilder& b, const Value& x, const Value& cosines, const Value& sines,
              bool pairs_neighbours) {
  const Shape& shape = x.shape();
  const int64_t pairs = static_size(cosines.shape()[2]);
  if (pairs < 1 || 2 * pairs > static_size(shape[3])) {
    refuse_shapes("cannot rotate {} pairs in a head of {} elements.", pairs, shape[3].bound);
  }
  const auto half = [&](bool is_second) {
    return b.compute(replaced(shape, 3, pairs), [&](const Indices& i) {
      const Expr first = x(replaced(i, 3, pairs_neighbours ? i[3] * 2 : i[3]));
      const Expr second = x(replaced(i, 3, pairs_neighbours ? i[3] * 2 + 1 : i[3] + pairs));
      const Expr cosine = cosines(removed(i, 1));
      const Expr sine = sines(removed(i, 1));
      return is_second ? sine * first + cosine * second : cosine * first - sine * second;
    });
  };
  const Value halves = stack(b, {half(false), half(true)}, pairs_neighbours ? 4 : 3);
  const Value turned = reshape(b, halves, replaced(shape, 3, 2 * pairs));
  return concat(b, {turned, slice(b, x, 3, 2 * pairs, static_size(shape[3]) - 2 * pairs)}, 3);
}

}  // namespace ingot
