// Scan and ArgSort, which treat each line along an axis on its own.

#include <algorithm>
#include <utility>

#include "codegen/cpu/templates/algorithms/algorithms.h"
#include "codegen/schedule/heap.h"
#include "codegen/schedule/nest.h"
#include "graph/ir/linear_form.h"
#include "support/arithmetic.h"

namespace ingot::cpu {
namespace {

constexpr int64_t kShortestRadixLine = 128;
constexpr int64_t kLongestRadixLine = int64_t{1} << 26;
/// For each element that it keeps, than a radix sort is for each of the line.
constexpr int64_t kHeapIsDearerBy = 32;

/// The indices of the element at a position of the current line.
using Line = std::function<Indices(const Expr& position)>;

/// A phase that calls `body` for each line of a tensor with the sizes `others`.
void for_each_line(TemplateContext& context, Indices others, int axis,
                   const std::function<void(const Line&, const Expr& length)>& body) {
  KernelBuilder& builder = context.builder;
  const int64_t grain = context.chooser.choose("grain", {1 << 8, 1 << 16}, 1 << 12);
  const Expr length = std::exchange(others[axis], 1);
  const Expr lines = product_of(others);
  const int64_t per_item = std::max<int64_t>(
      std::min(grain / std::max<int64_t>(typical(length), 1), lines.range().high), 1);
  builder.parallel({ceil_div(lines, per_item)}, [&](const Indices& item) {
    const Expr first = item[0] * per_item;
    builder.loop("line", minimum(lines - first, per_item), [&](const Expr& number) {
      const Indices start = point_at(first + number, others);
      const Line line = [&](const Expr& position) {
        Indices indices = start;
        indices[axis] = position;
        return indices;
      };
      body(line, builder.let("length", length));
    });
  });
}

// One whose elements lie side by side, other than that of the scan.
std::optional<int> dimension_to_vectorize(KernelBuilder& builder, const Scan& scan) {
  constexpr int64_t kShortestRow = 4;
  constexpr int64_t kLongestRow = 1 << 20;
  const std::vector<Axis> axes = make_axes("i", scan.input.shape());
  const Expr address = largest_address(builder.load(scan.input, indices_of(axes)));
  for (int d = 0; d < std::ssize(axes); ++d) {
    if (d != scan.axis && typical(axes[d]) >= kShortestRow && axes[d].bound() <= kLongestRow &&
        stride_along(address, axes[d].variable) == 1) {
      return d;
    }
  }
  return std::nullopt;
}

// Scans all the lines of a row at once, so that memory is read in order.
void emit_scan_of_rows(TemplateContext& context, const Scan& scan, const Value& output, int across,
                       const Expr& start) {
  KernelBuilder& builder = context.builder;
  const Axis column("column", scan.input.shape()[across]);
  const Value totals = builder.private_scratch("totals", start.dtype(), column.bound());
  const auto for_each_vector = [&](const std::function<void(const Lanes&)>& emit) {
    for_each_piece(builder, "column", column.extent, context.lanes_of(start.dtype()),
                   [&](const Expr& first, int64_t count) {
                     emit({column.variable, first, static_cast<int>(count)});
                   });
  };
  Indices sizes = sizes_of(scan.input.shape());
  sizes[across] = 1;
  for_each_line(context, sizes, scan.axis, [&](const Line& line, const Expr& length) {
    for_each_vector([&](const Lanes& lanes) {
      store_lanes(builder, totals, column.variable, lanes, vectorize(start, lanes));
    });
    builder.loop("position", length, [&](const Expr& position) {
      Indices at = line(position);
      at[across] = column.variable;
      const Expr element = cast(start.dtype(), builder.load(scan.input, at));
      const Expr next = binary(scan.combiner, totals({column.variable}), element);
      const KernelBuilder::Location to = builder.locate(output, at);
      for_each_vector([&](const Lanes& lanes) {
        const Expr total = builder.let("total", vectorize(next, lanes));
        store_lanes(builder, totals, column.variable, lanes, total);
        store_lanes(builder, to.buffer, to.index, lanes, cast(output.dtype(), total));
      });
    });
  });
}

// A heap holds the k earliest elements so far, with the latest of them on top. Most vectors of
// elements then cost one comparison, and the whole takes O(n log k).
void emit_heap_sort(TemplateContext& context, const ArgSort& sort, const Value& output) {
  KernelBuilder& builder = context.builder;
  const Dim& wanted = output.shape()[sort.axis];
  Heap heap(builder, wanted.bound);
  for_each_line(
      context, sizes_of(sort.input.shape()), sort.axis, [&](const Line& line, const Expr& length) {
        const auto key_at = [&](const Expr& position) {
          const Expr key = ordering_key(builder.load(sort.input, line(position)));
          return sort.descending ? unary(Op::Not, key) : key;
        };
        const auto entry_at = [&](const Expr& position) {
          return Heap::Entry{builder.let("key", key_at(position)), position};
        };
        const Expr kept = builder.let("kept", minimum(length, wanted.extent()));
        builder.loop("position", kept, [&](const Expr& slot) { heap.write(slot, entry_at(slot)); });
        heap.arrange(kept);
        const auto offer = [&](const Expr& first, int64_t count) {
          builder.loop("later", count, [&](const Expr& later) {
            const Heap::Entry entry = entry_at(kept + first + later);
            builder.when(lt(entry.key, heap.read(0).key), [&] { heap.replace(0, entry, kept); });
          });
        };
        for_each_piece(builder, "vector", select(gt(kept, 0), length - kept, 0),
                       context.lanes_of(DType::Float32), [&](const Expr& first, int64_t count) {
                         if (count == 1) return offer(first, count);
                         const Expr position = index_variable("position", length.range().high);
                         const Expr enters =
                             vectorize(lt(key_at(position), heap.read(0).key),
                                       {position, kept + first, static_cast<int>(count)});
                         builder.when(horizontal(Op::Or, enters), [&] { offer(first, count); });
                       });
        builder.loop("done", kept, [&](const Expr& done) {
          builder.store_element(output, line(kept - 1 - done), heap.pop(kept - done).tag);
        });
      });
}

// Sorts the whole line by each byte of the keys in turn, from the lowest. That is stable, and has
// no branch to mispredict. Keys and positions go back and forth between two halves of the scratch.
void emit_radix_sort(TemplateContext& context, const ArgSort& sort, const Value& output) {
  constexpr int64_t kDigits = 256;
  KernelBuilder& builder = context.builder;
  const DType type = sort.input.dtype();
  const bool is_wide = size_of(type) == 8 || type == DType::UInt32;
  const DType key_type = is_wide ? DType::Int64 : DType::Int32;
  const int64_t passes = size_of(key_type);
  const int64_t half = sort.input.shape()[sort.axis].bound;
  const Value keys = builder.private_scratch("keys", key_type, 2 * half);
  const Value positions = builder.private_scratch("positions", DType::Int32, 2 * half);
  const Value places = builder.private_scratch("places", DType::Int64, passes * kDigits);
  const auto counter_of = [&](const Expr& key, int64_t pass) {
    const Expr byte = binary(Op::Shr, cast(DType::Int64, key), 8 * pass);
    // The highest byte has the sign.
    const Expr digit = binary(Op::Xor, byte, pass + 1 == passes ? kDigits / 2 : 0) & (kDigits - 1);
    return builder.let("counter", pass * kDigits + digit);
  };

  for_each_line(
      context, sizes_of(sort.input.shape()), sort.axis, [&](const Line& line, const Expr& length) {
        builder.loop("counter", passes * kDigits,
                     [&](const Expr& i) { builder.store(places, i, 0); });
        builder.loop("position", length, [&](const Expr& position) {
          Expr key = ordering_key(builder.load(sort.input, line(position)));
          if (!is_wide) key = minimum(key, INT32_MAX);
          key = builder.let("key", cast(key_type, sort.descending ? unary(Op::Not, key) : key));
          builder.store(keys, position, key);
          builder.store(positions, position, cast(DType::Int32, position));
          for (int64_t pass = 0; pass < passes; ++pass) {
            const Expr counter = counter_of(key, pass);
            builder.store(places, counter, places({counter}) + 1);
          }
        });
        for (int64_t pass = 0; pass < passes; ++pass) {
          const int64_t from = pass % 2 * half;
          const Expr next = builder.local("next", half - from);
          builder.loop("digit", kDigits, [&](const Expr& digit) {
            const Expr count = builder.let("count", places({pass * kDigits + digit}));
            builder.store(places, pass * kDigits + digit, next);
            builder.assign(next, next + count);
          });
          builder.loop("entry", length, [&](const Expr& entry) {
            const Expr key = builder.let("key", keys({from + entry}));
            const Expr counter = counter_of(key, pass);
            const Expr place = builder.let("place", places({counter}));
            builder.store(places, counter, place + 1);
            builder.store(keys, place, key);
            builder.store(positions, place, positions({from + entry}));
          });
        }
        const Expr kept = minimum(length, output.shape()[sort.axis].extent());
        builder.loop("rank", kept, [&](const Expr& rank) {
          builder.store_element(output, line(rank), cast(DType::Int64, positions({rank})));
        });
      });
}

}  // namespace

bool emit_scan(TemplateContext& context) {
  const Node& node = context.task.stages.back();
  const auto* scan = node.as<Scan>();
  if (scan == nullptr) return false;
  KernelBuilder& builder = context.builder;
  const DType stored = scan->input.dtype();
  // One chain of operations is no slower in double, and a long one loses nothing.
  const DType type = is_float(stored) ? DType::Float64 : stored;
  const Expr start(identity_of(scan->combiner, type));
  if (const auto across = dimension_to_vectorize(builder, *scan)) {
    emit_scan_of_rows(context, *scan, node.output(), *across, start);
    return true;
  }
  for_each_line(context, sizes_of(scan->input.shape()), scan->axis,
                [&](const Line& line, const Expr& length) {
                  const Expr total = builder.local("total", start);
                  builder.loop("position", length, [&](const Expr& position) {
                    const Expr element = cast(type, builder.load(scan->input, line(position)));
                    builder.assign(total, binary(scan->combiner, total, element));
                    builder.store_element(node.output(), line(position), cast(stored, total));
                  });
                });
  return true;
}

bool emit_arg_sort(TemplateContext& context) {
  const Node& node = context.task.stages.back();
  const auto* sort = node.as<ArgSort>();
  if (sort == nullptr) return false;
  const Dim& all = sort->input.shape()[sort->axis];
  const int64_t length = typical(all.extent());
  const int64_t kept = typical(node.output().shape()[sort->axis].extent());
  const bool uses_radix =
      length >= kShortestRadixLine && all.bound <= kLongestRadixLine &&
      context.chooser.choose("radix", {0, 1}, kept * kHeapIsDearerBy >= length ? 1 : 0) == 1;
  (uses_radix ? emit_radix_sort : emit_heap_sort)(context, *sort, node.output());
  return true;
}

}  // namespace ingot::cpu
