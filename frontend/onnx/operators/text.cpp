// TfIdfVectorizer, on token numbers.

#include <algorithm>

#include "frontend/onnx/tensors/math.h"
#include "frontend/onnx/tensors/views.h"
#include "frontend/onnx/translation/operator_table.h"

namespace ingot {
namespace {

/// How often each of `grams` [gram, token] occurs in each of `rows` [row, token], with up to
/// `most_skipped` tokens left out between neighbours.
Value count_grams(TensorBuilder& b, const Value& rows, const Value& grams, int64_t most_skipped) {
  const int64_t length = grams.extents()[1];
  const Dim& tokens = rows.shape()[1];
  const int64_t spacings = length == 1 ? 1 : std::min(most_skipped, tokens.bound) + 1;
  return b.compute({rows.shape()[0], grams.shape()[0]}, [&](const Indices& i) {
    return reduce(Op::Add, Shape{spacings, tokens}, [&](const Indices& k) {
      Expr matches = lt(k[1] + (k[0] + 1) * (length - 1), tokens.extent());
      for (int64_t n = 0; n < length; ++n) {
        const Expr place = trusted_index(k[1] + (k[0] + 1) * n, tokens);
        matches = matches & eq(rows({i[0], place}), grams({i[1], n}));
      }
      return cast(DType::Float32, matches);
    });
  });
}

/// The counts of the whole pool, as [row, gram].
Value count_pool(Call& call, TensorBuilder& b, const Value& rows) {
  constexpr int64_t kLongestGram = 64;
  const Extents pool = call.integers("pool_int64s");
  const Extents starts = chain(call.integers("ngram_counts"), {std::ssize(pool)});
  const int64_t shortest = call.integer("min_gram_length");
  const int64_t longest = call.integer("max_gram_length");
  const int64_t most_skipped = std::max<int64_t>(call.integer("max_skip_count"), 0);
  if (starts.size() < 2 || starts.size() > kLongestGram + 1 || starts.front() != 0 ||
      !std::is_sorted(starts.begin(), starts.end())) {
    refuse("ngram_counts does not divide the pool into grams of 1 to {} tokens.", kLongestGram);
  }
  std::vector<Value> counts;
  for (int64_t length = 1; length < std::ssize(starts); ++length) {
    const Extents tokens = part(pool, starts[length - 1], starts[length]);
    const int64_t grams = std::ssize(tokens) / length;
    if (grams * length != std::ssize(tokens)) refuse("the pool ends within a gram.");
    const Value table = b.constant(Tensor::of_integers(DType::Int64, {grams, length}, tokens));
    counts.push_back(length >= shortest && length <= longest
                         ? count_grams(b, rows, table, most_skipped)
                         : b.filled({rows.shape()[0], grams}, literal(DType::Float32, 0)));
  }
  return concat(b, counts, 1);
}

Results import_tf_idf_vectorizer(Call& call, TensorBuilder& b) {
  const Value x = convert(b, call.input(0, Types::Integer), DType::Int64);
  const Value rows = x.rank() == 1 ? unsqueeze(b, x, 0) : x;
  expect_rank(rows, 2, "the input");
  const Extents places = call.integers("ngram_indexes");
  const auto [least, most] = std::minmax_element(places.begin(), places.end());
  if (places.empty() || *least < 0 || *most >= kMaxElements)
    refuse("ngram_indexes is out of range.");
  const int64_t grams = std::ssize(places);
  const Value counts = conform(b, count_pool(call, b, rows), {rows.shape()[0], grams}, "the pool");

  const std::string_view mode = call.choice("mode", {"TF", "IDF", "TFIDF"});
  std::vector<double> given = call.numbers("weights");
  if (given.empty() || mode == "TF") given.assign(grams, 1);
  if (given.size() != places.size()) refuse("weights and ngram_indexes differ in length.");
  const Value weights = b.constant(Tensor::of_floats(DType::Float32, {grams}, given));
  const Value place_of = b.constant(Tensor::of_integers(DType::Int64, {grams}, places));
  const Dim width = *most + 1;
  const auto write = [&](const Indices& i) {
    const Expr count = mode == "IDF" ? minimum(counts(i), 1) : counts(i);
    return Write{{i[0], trusted_index(place_of({i[1]}), width)}, count * weights({i[1]})};
  };
  const Value zeros = b.filled({rows.shape()[0], width}, literal(DType::Float32, 0));
  const Value y = scatter(b, zeros, counts.shape(), write, Op::Add);
  return x.rank() == 1 ? take(b, y, 0, 0) : y;
}

}  // namespace

Operators text_operators() {
  return {{"TfIdfVectorizer", 9, import_tf_idf_vectorizer, "Integer tokens only."}};
}

}  // namespace ingot
