// Random layers for the tests of templates. INGOT_TEST_ROUNDS multiplies the number of cases.
#pragma once

#include <cstdlib>

#include "codegen/guarded_run.h"
#include "graph/pipeline/layers.h"

namespace ingot {

struct Case : Layers {
  explicit Case(uint64_t seed) : Layers(seed), options{random_target(dice), {}, seed, {}} {}

  Value operand(DType type, const Extents& extents, bool is_constant) {
    if (!is_constant) return builder.input(builder.unique_name(), type, extents);
    const uint64_t seed = dice.between(0, 1000);
    return builder.constant(is_integer(type) ? random_integers(type, extents, seed)
                                             : random_tensor(type, extents, seed));
  }

  // An image as layers meet one: the model's input, or channels last, whole or a slice.
  Value image(const Extents& extents) {
    if (dice.one_in(3)) return input(extents);
    const int64_t spare = dice.between(0, 3);
    Extents stored = {extents[0]};
    stored.insert(stored.end(), extents.begin() + 2, extents.end());
    stored.push_back(extents[1] + spare);
    const Value x = input(stored);
    const bool has_prologue = dice.one_in(4);
    return builder.compute(static_shape(extents), [&](const Indices& i) {
      Indices index = {i[0]};
      index.insert(index.end(), i.begin() + 2, i.end());
      index.push_back(i[1] + spare);
      return has_prologue ? x(index) * x(index) - 1 : x(index);
    });
  }

  // One of the usual epilogues, then a result that is row-major or a slice of channels.
  Graph finished(Value y) {
    if (y.rank() == 4 && y.dtype() == DType::Float32) {
      if (dice.one_in(2)) y = combine(Op::Add, y, weights({y.extents()[1]}), 1);
      if (dice.one_in(2)) y = dice.one_in(2) ? relu(y) : silu(y);
      if (dice.one_in(3)) y = add(y, input(y.extents()));
      if (dice.one_in(2)) y = swap_axes(builder.concat({input(y.extents()), y}, 1), 1, 3);
    }
    return finish(builder, {y});
  }

  RunOptions options;
};

struct Geometry {
  Extents size, taps, stride, dilation, before, after;

  Extents padded() const {
    Extents result;
    for (size_t d = 0; d < size.size(); ++d) result.push_back(before[d] + size[d] + after[d]);
    return result;
  }
  Extents output() const {
    Extents result = padded();
    for (size_t d = 0; d < size.size(); ++d) {
      result[d] = (result[d] - (taps[d] - 1) * dilation[d] - 1) / stride[d] + 1;
    }
    return result;
  }
  Indices sample(const Indices& output, const Expr& channel, const Expr* tap) const {
    Indices index = {output[0], channel};
    for (size_t d = 0; d < size.size(); ++d)
      index.push_back(output[d + 2] * stride[d] + tap[d] * dilation[d]);
    return index;
  }
};

inline Geometry random_geometry(Dice& dice, int64_t fewest_taps) {
  Geometry g;
  const auto rank = dice.pick<int64_t>({1, 2, 2, 2, 2, 3});
  for (int64_t d = 0; d < rank; ++d) {
    g.taps.push_back(dice.between(fewest_taps, rank == 3 ? 3 : 5));
    g.stride.push_back(dice.pick<int64_t>({1, 1, 2, 3}));
    g.dilation.push_back(dice.pick<int64_t>({1, 1, 1, 2}));
    g.size.push_back((g.taps[d] - 1) * g.dilation[d] + g.stride[d] +
                     dice.between(1, 60 / rank / rank));
    g.before.push_back(dice.between(0, 2));
    g.after.push_back(dice.between(0, 2));
  }
  return g;
}

inline Extents followed_by(Extents front, const Extents& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

inline Value padded(Case& c, const Geometry& g, const Value& x, double fill) {
  return c.builder.compute(static_shape(followed_by({x.extents()[0], x.extents()[1]}, g.padded())),
                           [&](Indices i) {
                             Expr inside = boolean(true);
                             for (size_t d = 0; d < g.size.size(); ++d) {
                               i[d + 2] = i[d + 2] - g.before[d];
                               inside = inside & ge(i[d + 2], 0) & lt(i[d + 2], g.size[d]);
                             }
                             return guard(inside, x(i), literal(x.dtype(), fill));
                           });
}

inline Value padded_image(Case& c, const Geometry& g, int64_t channels, double fill) {
  const int64_t batch = c.dice.pick<int64_t>({1, 1, 2});
  return padded(c, g, c.image(followed_by({batch, channels}, g.size)), fill);
}

// Of `image`, or else of a new one.
inline Value convolution(Case& c, const Geometry& g, int64_t groups, int64_t in, int64_t out,
                         bool has_constant_weights = true, const Value& image = {}) {
  const Value x = image ? padded(c, g, image, 0) : padded_image(c, g, groups * in, 0);
  const Value w =
      c.operand(DType::Float32, followed_by({groups * out, in}, g.taps), has_constant_weights);
  const Shape shape = static_shape(followed_by({x.extents()[0], groups * out}, g.output()));
  return c.builder.compute(shape, [&](const Indices& i) {
    return reduce(Op::Add, static_shape(followed_by({in}, g.taps)), [&](const Indices& k) {
      Indices filter = k;
      filter.insert(filter.begin(), i[1]);
      return x(g.sample(i, floor_div(i[1], out) * in + k[0], &k[1])) * w(filter);
    });
  });
}

inline void for_each_case(uint64_t count, const std::function<void(Case&)>& check) {
  const char* rounds = std::getenv("INGOT_TEST_ROUNDS");
  if (rounds != nullptr) count *= std::stoul(rounds);
  for (uint64_t seed = 1; seed <= count && !testing::Test::HasFailure(); ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    Case c(seed);
    check(c);
  }
}

// [batch, head, position, feature], with the heads or the positions outermost.
inline Value sequences(Case& c, const Extents& extents) {
  const int outer = static_cast<int>(c.dice.between(1, 3));
  Extents stored = extents;
  std::swap(stored[2], stored[outer]);
  return outer == 2 ? c.input(extents) : c.swap_axes(c.input(stored), 2, outer);
}

struct AttentionCase {
  explicit AttentionCase(Case& c)
      : c(c),
        heads(c.dice.between(1, 3)),
        queries(c.dice.between(32, 90)),
        keys(c.dice.between(16, 150)) {}

  Value scores() const {
    const int64_t depth = c.dice.between(2, 20);
    const Value q = sequences(c, {2, heads, queries, depth});
    const Value k = sequences(c, {2, heads, keys, depth});
    return c.builder.compute({2, heads, queries, keys}, [&](const Indices& i) {
      return reduce(Op::Add, {depth},
                    [&](const Indices& d) {
                      return q({i[0], i[1], i[2], d[0]}) * k({i[0], i[1], i[3], d[0]});
                    }) *
             literal(DType::Float32, 3);
    });
  }

  Value masked(const Value& x, const std::function<Expr(const Indices&)>& is_hidden) const {
    return c.builder.compute(x.shape(), [&](const Indices& i) {
      return select(is_hidden(i), literal(DType::Float32, -std::numeric_limits<double>::infinity()),
                    x(i));
    });
  }

  Graph weighted_values(const Value& weights) const {
    const int64_t features = c.dice.between(4, 40);
    const Value v = sequences(c, {2, heads, keys, features});
    return c.finished(c.builder.compute({2, heads, queries, features}, [&](const Indices& i) {
      return reduce(Op::Add, {keys}, [&](const Indices& k) {
        return weights({i[0], i[1], i[2], k[0]}) * v({i[0], i[1], k[0], i[3]});
      });
    }));
  }

  Case& c;
  int64_t heads, queries, keys;
};

}  // namespace ingot
