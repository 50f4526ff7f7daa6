// TfIdfVectorizer, on token numbers.

#include <algorithm>
#include <bit>
#include <set>

#include "frontend/onnx/tensors/math.h"
#include "frontend/onnx/tensors/views.h"
#include "frontend/onnx/translation/operator_table.h"

namespace ingot {
namespace {

/// Whether the tokens `a` come before the tokens `b`, as words do in a dictionary.
Expr precedes(const Indices& a, const Indices& b) {
  Expr result = boolean(false);
  for (size_t n = a.size(); n-- > 0;) result = lt(a[n], b[n]) | (eq(a[n], b[n]) & result);
  return result;
}

/// Narrows a search among sorted grams to those whose first token has the same high bits.
struct Buckets {
  explicit Buckets(const std::vector<Extents>& sorted)
      : lowest(sorted.front()[0]), highest(sorted.back()[0]) {
    while ((highest >> shift) / 4 - (lowest >> shift) / 4 > std::ssize(sorted)) ++shift;
    for (int64_t number = 0; number < std::ssize(sorted); ++number) {
      starts.resize((sorted[number][0] >> shift) - (lowest >> shift) + 1, number);
      fullest = std::max(fullest, number - starts.back() + 1);
    }
  }

  Expr bucket_of(const Expr& token) const {
    return binary(Op::Shr, clamp(token, lowest, highest), shift) - Expr(lowest >> shift);
  }

  int64_t lowest;
  int64_t highest;
  int shift = 0;
  /// Of each bucket, the number of its first gram.
  Extents starts;
  int64_t fullest = 1;
};

/// How often each of `grams`, which are equally long, occurs in each of `rows` [row, token], with
/// up to `most_skipped` tokens left out between neighbours. Each occurrence is found by bisection.
Value count_grams(TensorBuilder& b, const Value& rows, const std::vector<Extents>& grams,
                  int64_t most_skipped) {
  const std::set<Extents> distinct(grams.begin(), grams.end());
  const std::vector<Extents> sorted(distinct.begin(), distinct.end());
  const int64_t size = std::ssize(sorted);
  const int64_t length = std::ssize(sorted.front());
  Extents words;
  for (const Extents& gram : sorted) words.insert(words.end(), gram.begin(), gram.end());
  const Value table = b.constant(Tensor::of_integers(DType::Int64, {size, length}, words));
  const auto entry = [&](const Expr& number) {
    Indices gram;
    for (int64_t n = 0; n < length; ++n) gram.push_back(table({trusted_index(number, size), n}));
    return gram;
  };

  // An occurrence is a row, a spacing and a first token.
  const Dim& tokens = rows.shape()[1];
  const Shape space = {rows.shape()[0], length == 1 ? 1 : std::min(most_skipped, tokens.bound) + 1,
                       tokens};
  const auto occurrence = [&](const Indices& i) {
    Indices gram;
    for (int64_t n = 0; n < length; ++n)
      gram.push_back(rows({i[0], trusted_index(i[2] + (i[1] + 1) * n, tokens)}));
    return gram;
  };
  const Buckets buckets(sorted);
  const int64_t bucket_count = std::ssize(buckets.starts);
  const Value starts =
      b.constant(Tensor::of_integers(DType::Int64, {bucket_count}, buckets.starts));
  Value found = b.compute(space, [&](const Indices& i) {
    return starts({trusted_index(buckets.bucket_of(occurrence(i)[0]), bucket_count)});
  });
  for (auto step = static_cast<int64_t>(std::bit_floor<uint64_t>(buckets.fullest - 1)); step > 0;
       step /= 2) {
    found = b.compute(space, [&](const Indices& i) {
      const Expr later = minimum(found(i) + step, size - 1);
      return select(precedes(occurrence(i), entry(later)), found(i), later);
    });
  }
  const auto count_one = [&](const Indices& i) {
    Expr matches = lt(i[2] + (i[1] + 1) * (length - 1), tokens.extent());
    for (int64_t n = 0; n < length; ++n)
      matches = matches & eq(occurrence(i)[n], entry(found(i))[n]);
    return Write{{i[0], trusted_index(found(i), size)}, cast(DType::Float32, matches)};
  };
  const Value zeros = b.filled({rows.shape()[0], size}, literal(DType::Float32, 0));
  const Value counts = scatter(b, zeros, space, count_one, Op::Add);

  Extents ranks;
  for (const Extents& gram : grams)
    ranks.push_back(std::ranges::lower_bound(sorted, gram) - sorted.begin());
  const Value rank_of = b.constant(Tensor::of_integers(DType::Int64, {std::ssize(ranks)}, ranks));
  return b.compute({rows.shape()[0], std::ssize(ranks)}, [&](const Indices& i) {
    return counts({i[0], trusted_index(rank_of({i[1]}), size)});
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
    if (std::ssize(tokens) % length != 0) refuse("the pool ends within a gram.");
    std::vector<Extents> grams;
    for (int64_t first = 0; first < std::ssize(tokens); first += length)
      grams.push_back(part(tokens, first, first + length));
    const bool may_occur =
        length >= shortest && length <= longest && !grams.empty() && rows.count() > 0;
    counts.push_back(
        may_occur ? count_grams(b, rows, grams, most_skipped)
                  : b.filled({rows.shape()[0], std::ssize(grams)}, literal(DType::Float32, 0)));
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
