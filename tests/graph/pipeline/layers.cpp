#include "graph/pipeline/layers.h"
#include "graph/ir/sizes.h"

#include <algorithm>
#include <cmath>

namespace ingot {
namespace {

Indices with_index(Indices indices, int axis, const Expr& index) {
  indices[axis] = index;
  return indices;
}

Shape with_size(const Value& x, int axis, const Dim& size) {
  Shape shape = x.shape();
  shape[axis] = size;
  return shape;
}

}  // namespace

Value Layers::input(const Extents& extents) {
  return builder.input(builder.unique_name(), DType::Float32, extents);
}

Value Layers::ranged_input(const Shape& shape) {
  return builder.ranged_input(builder.unique_name(), DType::Float32, shape);
}

Dim Layers::range(int64_t low, int64_t high) {
  const Value size(builder.unique_name(), DType::Int64, {});
  return Dim::of(symbol(size, {low, high}, dice.between(low, high)));
}

Value Layers::weights(const Extents& extents) {
  return builder.constant(random_tensor(DType::Float32, extents, dice.between(0, 1 << 30)));
}

Value Layers::map(const Value& x, const std::function<Expr(const Expr&)>& function) {
  return builder.compute(x.shape(), [&](const Indices& i) { return function(x(i)); });
}

Value Layers::relu(const Value& x) {
  return map(x, [](const Expr& element) { return maximum(element, 0); });
}

Value Layers::silu(const Value& x) {
  const Value gate = map(x, [](const Expr& element) { return unary(Op::Sigmoid, element); });
  return builder.compute(x.shape(), [&](const Indices& i) { return x(i) * gate(i); });
}

Value Layers::add(const Value& a, const Value& b) {
  return builder.compute(a.shape(), [&](const Indices& i) { return a(i) + b(i); });
}

Value Layers::combine(Op op, const Value& x, const Value& factors, int axis, bool reversed) {
  return builder.compute(x.shape(), [&](const Indices& i) {
    const Expr factor = factors({i[axis]});
    return reversed ? binary(op, factor, x(i)) : binary(op, x(i), factor);
  });
}

Value Layers::pad(const Value& x, int64_t margin, double fill) {
  const Indices n = sizes_of(x.shape());
  const Shape shape = {x.shape()[0], x.shape()[1], Dim::of(n[2] + 2 * margin),
                       Dim::of(n[3] + 2 * margin)};
  return builder.compute(shape, [&](const Indices& i) {
    const Expr row = i[2] - margin;
    const Expr column = i[3] - margin;
    return guard(ge(row, 0) & lt(row, n[2]) & ge(column, 0) & lt(column, n[3]),
                 x({i[0], i[1], row, column}), literal(x.dtype(), fill));
  });
}

Value Layers::convolve(const Value& x, int64_t channels, int64_t kernel, int64_t stride,
                       int64_t groups) {
  const Extents& n = x.extents();
  const int64_t inputs = n[1] / groups;
  const Value padded = pad(x, kernel / 2, 0);
  const Value filters = map(weights({channels, inputs, kernel, kernel}), [&](const Expr& weight) {
    return weight / literal(x.dtype(), std::sqrt(inputs) * static_cast<double>(kernel));
  });
  const auto strided = [&](int axis) {
    return Dim::of(ceil_div(x.shape()[axis].extent(), stride));
  };
  const Shape shape = {x.shape()[0], channels, strided(2), strided(3)};
  return builder.compute(shape, [&](const Indices& i) {
    return reduce(Op::Add, {inputs, kernel, kernel}, [&](const Indices& k) {
      const Expr channel = floor_div(i[1], channels / groups) * inputs + k[0];
      return padded({i[0], channel, i[2] * stride + k[1], i[3] * stride + k[2]}) *
             filters({i[1], k[0], k[1], k[2]});
    });
  });
}

Value Layers::max_pool(const Value& x) {
  const Value padded = pad(x, 1, -kInf);
  return builder.compute(x.shape(), [&](const Indices& i) {
    return reduce(Op::Max, {3, 3},
                  [&](const Indices& k) { return padded({i[0], i[1], i[2] + k[0], i[3] + k[1]}); });
  });
}

Value Layers::softmax(const Value& x, int axis) {
  const auto against_total = [&](const Value& y, Op combiner, Op op) {
    const Value total = builder.compute(with_size(y, axis, 1), [&](const Indices& i) {
      return reduce(combiner, {y.shape()[axis]},
                    [&](const Indices& k) { return y(with_index(i, axis, k[0])); });
    });
    return builder.compute(y.shape(), [&](const Indices& i) {
      return binary(op, y(i), total(with_index(i, axis, 0)));
    });
  };
  const Value powers =
      map(against_total(x, Op::Max, Op::Sub), [](const Expr& e) { return unary(Op::Exp, e); });
  return against_total(powers, Op::Add, Op::Div);
}

Value Layers::gram(const Value& x) {
  const Value turned = swap_axes(map(x, [](const Expr& e) { return unary(Op::Tanh, e); }), 2, 3);
  return builder.compute(with_size(x, 3, x.shape()[2]), [&](const Indices& i) {
    return reduce(Op::Add, {x.shape()[3]}, [&](const Indices& k) {
      return x(with_index(i, 3, k[0])) * turned(with_index(i, 2, k[0]));
    });
  });
}

Value Layers::slice(const Value& x, int axis, int64_t start, int64_t size, int64_t step) {
  return builder.compute(with_size(x, axis, size), [&](const Indices& i) {
    return x(with_index(i, axis, i[axis] * step + start));
  });
}

Value Layers::swap_axes(const Value& x, int a, int b) {
  Shape shape = x.shape();
  std::swap(shape[a], shape[b]);
  return builder.compute(
      shape, [&](const Indices& i) { return x(with_index(with_index(i, a, i[b]), b, i[a])); });
}

Value Layers::reshape(const Value& x, const Extents& extents) {
  return builder.compute(static_shape(extents), [&](const Indices& i) {
    return x(unflatten(flatten(i, row_major_strides(extents)), x.extents()));
  });
}

Value Layers::upsample(const Value& x, int axis) {
  return builder.compute(
      with_size(x, axis, Dim::of(x.shape()[axis].extent() * 2)),
      [&](const Indices& i) { return x(with_index(i, axis, floor_div(i[axis], 2))); });
}

namespace {

class RandomGraph : Layers {
 public:
  using Layers::Layers;

  Graph build() {
    for (int i = 0; i < 2; ++i) {
      pool_.push_back(input({dice.between(1, 2), dice.pick<int64_t>({1, 3, 4, 8}),
                             dice.between(1, 5), dice.between(2, 6)}));
    }
    flag_ = builder.input("flag", DType::Bool, {});
    number_ = builder.input("number", DType::Int64, {});
    for (int64_t steps = dice.between(3, 14); steps > 0; --steps) {
      const Value y = any_layer(dice.one_in(3) ? dice.pick(pool_) : pool_.back());
      if (y.count() <= 1500) pool_.push_back(y);
    }
    std::vector<Value> outputs = {pool_.back()};
    while (dice.one_in(2)) outputs.push_back(dice.pick(pool_));
    if (dice.one_in(4)) outputs.push_back(relu(prefix(pool_.back())));
    return finish(builder, outputs);
  }

 private:
  int any_axis() { return static_cast<int>(dice.between(0, 3)); }

  /// A value with the extents of `x`, except perhaps along `axis`.
  Value partner(const Value& x, int axis = -1) {
    std::vector<Value> found = {x};
    for (const Value& other : pool_) {
      if ((axis < 0 ? other.shape() : with_size(other, axis, x.extents()[axis])) == x.shape()) {
        found.push_back(other);
      }
    }
    return dice.pick(found);
  }

  Value any_layer(const Value& x) {
    const Extents& n = x.extents();
    const int axis = any_axis();
    const int64_t start = dice.between(0, n[axis] - 1);
    switch (dice.between(0, 15)) {
      case 0: return convolve(x, dice.pick<int64_t>({1, 4, 6, 8}), 1);
      case 1: return normalize(convolve(x, 8, 3, dice.between(1, 2), n[1] % 2 == 0 ? 2 : 1));
      case 2: return softmax(x, axis);
      case 3: return gram(x);
      case 4: return slice(x, axis, start, dice.between(1, n[axis] - start));
      case 5: return slice(x, axis, start, start / 2 + 1, -2);
      case 6: return swap_axes(x, axis, any_axis());
      case 7:
        return reshape(
            x, dice.pick<Extents>({{n[0], n[1], 1, n[2] * n[3]}, {n[1], n[0], n[3], n[2]}}));
      case 8: return dice.one_in(2) ? upsample(x, axis) : pad(x, 1, 0.5);
      case 9: return builder.concat({x, partner(x, axis), same_shape_layer(x)}, axis);
      case 10: return split_and_join(x, axis);
      default: return same_shape_layer(x);
    }
  }

  Value same_shape_layer(const Value& x) {
    const int64_t channels = x.extents()[1];
    switch (dice.between(0, 11)) {
      case 0: return relu(x);
      case 1: return silu(x);
      case 2: return add(x, partner(x));
      case 3: return normalize(convolve(x, channels, 3, 1, channels));
      case 4: return add(x, silu(normalize(convolve(x, channels, 3))));
      case 5: return max_pool(x);
      case 6: return add(relu(x), relu(x));
      case 7: return gather(x);
      case 8: return branch(x);
      case 9: return loop(x);
      case 10: return builder.add(Scan{x, any_axis()}, {declare_like(x)})[0];
      default: return softmax(x, any_axis());
    }
  }

  Value declare_like(const Value& x) { return builder.declare(x.dtype(), x.shape()); }

  /// A chain as BatchNormalization leaves behind, or one that only looks like it.
  Value normalize(Value x) {
    for (int64_t steps = dice.between(0, 3); steps > 0; --steps) {
      if (dice.one_in(6)) x = relu(x);
      const int axis = dice.one_in(4) ? any_axis() : 1;
      const Op op = dice.pick<Op>({Op::Add, Op::Sub, Op::Mul, Op::Mul, Op::Div});
      const Value factors = map(weights({x.extents()[axis]}),
                                [&](const Expr& e) { return op == Op::Div ? e + 2 : e; });
      x = combine(op, x, factors, axis, op != Op::Div && dice.one_in(3));
      if (dice.one_in(6)) pool_.push_back(x);
    }
    return x;
  }

  /// Two parts that mostly make up `x` again, in either order, beside another value.
  Value split_and_join(const Value& x, int axis) {
    const int64_t size = x.extents()[axis];
    const int64_t cut = dice.between(1, size);
    const int64_t resume = dice.one_in(4) ? cut - 1 : cut;
    std::vector<Value> pieces = {slice(x, axis, 0, cut), slice(x, axis, resume, size - cut)};
    if (dice.one_in(4)) std::swap(pieces[0], pieces[1]);
    if (pieces[1].count() > 0) pieces.push_back(same_shape_layer(pieces[1]));
    return builder.concat(pieces, axis);
  }

  Value gather(const Value& x) {
    const int axis = any_axis();
    const int64_t size = x.extents()[axis];
    return builder.compute(x.shape(), [&](const Indices& i) {
      const Expr shifted = select(lt(i[axis], 1), i[axis], i[axis] - number_({}));
      return x(with_index(i, axis, checked_index(shifted, size)));
    });
  }

  /// The first columns of `x`, of a number that depends on data.
  Value prefix(const Value& x) {
    Shape shape = x.shape();
    shape[3] = builder.dimension(number_({}) * 2, x.extents()[3]);
    return builder.compute(shape, x);
  }

  Block inner_block(std::vector<Value> parameters,
                    const std::function<std::vector<Value>()>& fill) {
    const size_t outer_values = pool_.size();
    Block block = builder.block(std::move(parameters), fill);
    pool_.resize(outer_values);
    return block;
  }

  Value branch(const Value& x) {
    const auto side = [&] {
      return std::vector{dice.one_in(3) ? partner(x) : same_shape_layer(x)};
    };
    return builder.add(If{flag_, inner_block({}, side), inner_block({}, side)},
                       {declare_like(x)})[0];
  }

  /// Carries two values that trade places, and stacks a third.
  Value loop(const Value& x) {
    const Value a = declare_like(x);
    const Value b = declare_like(x);
    const Value always = builder.constant(Tensor::of_integers(DType::Bool, {}, {1}));
    const Block body = inner_block({builder.declare(DType::Int64, {}), a, b}, [&] {
      const Value next = add(same_shape_layer(b), partner(x));
      const Value bounded = map(next, [](const Expr& e) { return unary(Op::Tanh, e); });
      return std::vector{always, bounded, a, dice.one_in(2) ? next : b};
    });
    Shape stacked = x.shape();
    stacked.insert(stacked.begin(), 3);
    const std::vector<Value> results =
        builder.add(Loop{builder.constant(integers({}, {3})), always, {x, partner(x)}, 3, body},
                    {builder.declare(DType::Int64, {}), declare_like(x), declare_like(x),
                     builder.declare(x.dtype(), stacked)});
    const int64_t row = dice.between(0, 2);
    return builder.compute(x.shape(), [&](const Indices& i) {
      return results[1](i) - results[2](i) + results[3]({row, i[0], i[1], i[2], i[3]});
    });
  }

  std::vector<Value> pool_;
  Value flag_;
  Value number_;
};

}  // namespace

Graph random_graph(uint64_t seed) { return RandomGraph(seed).build(); }

}  // namespace ingot
