#include "frontend/onnx/operators/pooling.h"

#include "frontend/onnx/operators/window.h"
#include "frontend/onnx/tensors/math.h"
#include "frontend/onnx/tensors/views.h"
#include "frontend/onnx/translation/operator_table.h"

namespace ingot {
namespace {

Window pooling_window(Call& call, TensorBuilder& b, const Value& x) {
  const Shape input = spatial_sizes(x);
  return read_window(call, b, input, call.integers("kernel_shape"), call.flag("ceil_mode"));
}

Value pool_at_once(TensorBuilder& b, Op combiner, const Value& x, const Window& window) {
  const Value padded = padded_for(b, x, window, Expr(identity_of(combiner, x.dtype())));
  return b.compute(chain(part(x.shape(), 0, 2), outputs_of(window)), [&](const Indices& i) {
    return reduce(combiner, taps_of(window), [&](const Indices& k) {
      return padded(chain(part(i, 0, 2), positions_of(window, part(i, 2), k)));
    });
  });
}

/// A large window that overlaps its neighbours is pooled along one dimension after another.
Value pool(TensorBuilder& b, Op combiner, const Value& x, const Window& window) {
  // What a pass costs beside its taps.
  constexpr double kPass = 8;
  double at_once = 1;
  double apart = 0;
  for (const SpatialAxis& spatial : window) {
    at_once *= static_cast<double>(spatial.kernel);
    apart =
        apart * static_cast<double>(spatial.stride) + static_cast<double>(spatial.kernel) + kPass;
  }
  if (at_once <= apart) return pool_at_once(b, combiner, x, window);
  Value pooled = x;
  for (size_t d = 0; d < window.size(); ++d) {
    Window pass;
    for (const Dim& size : spatial_sizes(pooled))
      pass.push_back({.input = size.extent(), .output = size.extent()});
    pass[d] = window[d];
    pooled = pool_at_once(b, combiner, pooled, pass);
  }
  return pooled;
}

/// For each maximum, where in the flattened input it first occurs.
Value positions_of_maxima(TensorBuilder& b, const Value& x, const Value& maxima,
                          const Window& window, bool is_column_major) {
  const Extents kernel = bounds_of(taps_of(window));
  const auto unpadded = [&](const Indices& i, const Indices& taps) {
    Indices place = positions_of(window, part(i, 2), taps);
    for (size_t d = 0; d < window.size(); ++d) place[d] = place[d] - window[d].pad_before;
    return place;
  };
  const Value taps = b.compute(maxima.shape(), [&](const Indices& i) {
    return reduce(Op::Min, taps_of(window), [&](const Indices& k) {
      const Indices place = unpadded(i, k);
      Expr inside = boolean(true);
      for (size_t d = 0; d < window.size(); ++d) {
        inside = inside & le(0, place[d]) & lt(place[d], window[d].input);
      }
      const Expr element = x(chain(part(i, 0, 2), place));
      const Expr is_best =
          guard(inside, eq(element, maxima(i)) | ne(element, element), boolean(false));
      return select(is_best, flatten(k, row_major_strides(kernel)), count_of(taps_of(window)) - 1);
    });
  });
  Indices strides = dense_strides(sizes_of(x.shape()));
  for (size_t d = 0; is_column_major && d < window.size(); ++d) {
    strides[2 + d] = d == 0 ? Expr(1) : strides[1 + d] * window[d - 1].input;
  }
  return b.compute(maxima.shape(), [&](const Indices& i) {
    return offset_at(chain(part(i, 0, 2), unpadded(i, unflatten(taps(i), kernel))), strides);
  });
}

Results import_max_pool(Call& call, TensorBuilder& b) {
  const Value x = widen(b, call.input(0, Types::Numeric));
  const Window window = pooling_window(call, b, x);
  const bool is_column_major = call.flag("storage_order");
  const Value maxima = pool(b, Op::Max, x, window);
  if (!call.wants_output(1)) return call.narrow(maxima);
  return {call.narrow(maxima), positions_of_maxima(b, x, maxima, window, is_column_major)};
}

/// How many taps of window `index` count towards its average.
Expr counted_taps(const SpatialAxis& spatial, const Expr& index, bool counts_padding) {
  const Expr start = index * spatial.stride - spatial.pad_before;
  const Expr low = counts_padding ? -spatial.pad_before : 0;
  const Expr high = spatial.input + (counts_padding ? spatial.pad_after : 0);
  const auto taps_before = [&](const Expr& limit) {
    return clamp(floor_div(limit - start + (spatial.dilation - 1), spatial.dilation), 0,
                 spatial.kernel);
  };
  return taps_before(high) - taps_before(low);
}

Results import_average_pool(Call& call, TensorBuilder& b) {
  return call.narrow(average_pool(call, b, call.real(0)));
}

/// The p-norm of what `sum` adds up.
Value norm(Call& call, TensorBuilder& b, const std::function<Value(const Value&)>& sum) {
  const auto p = static_cast<double>(call.integer("p", 2));
  if (p < 1) refuse("p must be at least 1.");
  const Value powers = map(b, call.real(0), [&](const Expr& v) {
    if (p == 2) return v * v;
    return p == 1 ? unary(Op::Abs, v) : binary(Op::Pow, unary(Op::Abs, v), like(v, p));
  });
  return call.narrow(map(b, sum(powers), [&](const Expr& v) {
    if (p == 2) return unary(Op::Sqrt, v);
    return p == 1 ? v : binary(Op::Pow, v, like(v, 1 / p));
  }));
}

Results import_lp_pool(Call& call, TensorBuilder& b) {
  return norm(call, b,
              [&](const Value& x) { return pool(b, Op::Add, x, pooling_window(call, b, x)); });
}

std::vector<int> spatial_axes(const Value& x) {
  expect_least_rank(x, 2, "the input");
  return axis_range(2, x.rank());
}

Results import_global_average_pool(Call& call, TensorBuilder& b) {
  return call.narrow(global_average_pool(b, call.real(0)));
}

Results import_global_max_pool(Call& call, TensorBuilder& b) {
  const Value x = call.real(0);
  return call.narrow(reduce_axes(b, Op::Max, x, spatial_axes(x)));
}

Results import_global_lp_pool(Call& call, TensorBuilder& b) {
  return norm(call, b, [&](const Value& x) { return reduce_axes(b, Op::Add, x, spatial_axes(x)); });
}

Results import_max_unpool(Call& call, TensorBuilder& b) {
  const Value x = call.input(0, Types::Float);
  const Value indices = conform(b, call.input(1, Types::Integer), x.shape(), "the indices");
  const Shape input = spatial_sizes(x);
  Shape shape = part(x.shape(), 0, 2);
  for (const SpatialAxis& spatial :
       read_strides_and_pads(call, input, call.integers("kernel_shape"))) {
    const Expr size = (spatial.input - 1) * spatial.stride + spatial.reach() - spatial.pad_before -
                      spatial.pad_after;
    shape.push_back(call.dimension(size, 0));
  }
  if (call.has_input(2) && call.shape(2) != shape) {
    refuse(
        "output_shape is {} and not {}, and ONNX and ONNX Runtime disagree on which of the two "
        "the indices count in. Use ScatterElements in its place.",
        to_string(call.shape(2)), to_string(shape));
  }
  const Value zeros = flattened(b, b.filled(shape, literal(x.dtype(), 0)));
  const auto write = [&](const Indices& i) {
    return Write{{checked_index(to_index(indices(i)), count_of(shape))}, x(i)};
  };
  return reshape(b, scatter(b, zeros, x.shape(), write), shape);
}

}  // namespace

Value average_pool(Call& call, TensorBuilder& b, const Value& x) {
  const Window window = pooling_window(call, b, x);
  const bool counts_padding = call.flag("count_include_pad");
  const auto count = [&](const Indices& i) {
    Expr taps = 1;
    for (size_t d = 0; d < window.size(); ++d) {
      // Windows in the middle have the most taps, so it is enough to look at both ends.
      const auto is_full = [&](const Expr& index) {
        return counted_taps(window[d], index, counts_padding) == Expr(window[d].kernel);
      };
      const bool are_full =
          window[d].output.has_symbols() && is_full(0) && is_full(window[d].output - 1);
      taps = taps * (are_full ? window[d].kernel : counted_taps(window[d], i[d], counts_padding));
    }
    return cast(x.dtype(), maximum(taps, 1));
  };
  const Expr anywhere = count(indices_of(make_axes("i", outputs_of(window))));
  const Value divisor =
      anywhere.op() == Op::Const ? b.scalar(anywhere) : b.compute(outputs_of(window), count);
  return combine(b, Op::Div, pool(b, Op::Add, x, window), divisor);
}

Value global_average_pool(TensorBuilder& b, const Value& x) { return mean(b, x, spatial_axes(x)); }

Operators pooling_operators() {
  return {
      {"AveragePool", 1, import_average_pool},
      {"GlobalAveragePool", 1, import_global_average_pool},
      {"GlobalLpPool", 2, import_global_lp_pool},
      {"GlobalMaxPool", 1, import_global_max_pool},
      {"LpPool", 2, import_lp_pool},
      {"MaxPool", 1, import_max_pool},
      {"MaxUnpool", 9, import_max_unpool,
       "`output_shape` must be the one that the window implies."},
  };
}

}  // namespace ingot
