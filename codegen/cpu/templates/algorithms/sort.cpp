// ArgSort, by one of three methods: repeated selection for a very few elements of a short line, a
// heap for a few of a long one, and a radix sort for many.

#include <algorithm>

#include "codegen/cpu/templates/algorithms/algorithms.h"
#include "codegen/cpu/templates/algorithms/lines.h"
#include "codegen/schedule/heap.h"
#include "codegen/schedule/nest.h"
#include "support/arithmetic.h"

namespace ingot::cpu {
namespace {

constexpr int64_t kShortestRadixLine = 128;
constexpr int64_t kLongestRadixLine = int64_t{1} << 26;
/// For each element that it keeps, than a radix sort is for each of the line.
constexpr int64_t kHeapIsDearerBy = 128;
/// Of the line's length times the number that is kept.
constexpr int64_t kMostSelectionSteps = 4096;

class Sorter {
 public:
  Sorter(TemplateContext& context, const ArgSort& sort, const Value& output)
      : context_(context),
        builder_(context.builder),
        sort_(sort),
        output_(output),
        bound_(sort.input.shape()[sort.axis].bound),
        key_type_(size_of(sort.input.dtype()) == 8 || sort.input.dtype() == DType::UInt32
                      ? DType::Int64
                      : DType::Int32) {}

  void emit() {
    const int64_t length = typical(sort_.input.shape()[sort_.axis].extent());
    const int64_t kept = typical(wanted().extent());
    Chooser& chooser = context_.chooser;
    auto method = &Sorter::emit_heap;
    if (key_type_ == DType::Int32 && bound_ * wanted().bound <= kMostSelectionSteps &&
        chooser.choose_flag("select", 4 * kept <= length)) {
      method = &Sorter::emit_selection;
    } else if (length >= kShortestRadixLine && bound_ <= kLongestRadixLine &&
               chooser.choose_flag("radix", kept * kHeapIsDearerBy >= length)) {
      method = &Sorter::emit_radix;
      filters_ = 2 * kept <= length;
    }
    for_each_line(context_, sizes_of(sort_.input.shape()), sort_.axis,
                  [&](const Line& line, const Expr& size) {
                    line_ = line;
                    length_ = size;
                    kept_ = builder_.let("kept", minimum(size, wanted().extent()));
                    (this->*method)();
                  });
  }

 private:
  const Dim& wanted() const { return output_.shape()[sort_.axis]; }
  int lanes() const { return context_.lanes_of(key_type_); }

  /// Least for the element that comes first.
  Expr key_at(const Expr& position) {
    Expr key = ordering_key(builder_.load(sort_.input, line_(position)));
    if (key_type_ == DType::Int32) key = minimum(key, INT32_MAX);
    return cast(key_type_, sort_.descending ? unary(Op::Not, key) : key);
  }

  void give(const Expr& rank, const Expr& position) {
    builder_.store_element(output_, line_(rank), cast(DType::Int64, position));
  }

  /// Covers `count` positions from `start`.
  void for_each_vector(const Expr& start, const Expr& count,
                       const std::function<void(const Lanes&)>& emit) {
    const Expr position = index_variable("position", bound_);
    for_each_piece(builder_, "vector", count, lanes(), [&](const Expr& first, int64_t size) {
      emit({position, start + first, static_cast<int>(size)});
    });
  }

  void fill(const Value& buffer, const std::function<Expr(const Expr&)>& element) {
    for_each_vector(0, length_, [&](const Lanes& at) {
      store_lanes(builder_, buffer, at.variable, at, vectorize(element(at.variable), at));
    });
  }

  /// Combines `term` over the whole line.
  Expr reduce_line(Op combiner, DType type, const std::function<Expr(const Expr&)>& term) {
    const Expr identity(identity_of(combiner, type));
    const Expr totals = builder_.local("totals", broadcast(identity, lanes()));
    const Expr rest = builder_.local("rest", identity);
    for_each_vector(0, length_, [&](const Lanes& at) {
      const Expr terms = vectorize(term(at.variable), at);
      const Expr& total = at.count == lanes() ? totals : rest;
      builder_.assign(
          total, binary(combiner, total, total == totals ? terms : horizontal(combiner, terms)));
    });
    return builder_.let("total", binary(combiner, rest, horizontal(combiner, totals)));
  }

  // With its position in the low half, no two entries are equal. Each rank is then the least entry
  // above the one before.
  void emit_selection() {
    const Value entries = builder_.private_scratch("entries", DType::Int64, bound_);
    fill(entries, [&](const Expr& position) {
      return binary(Op::Shl, cast(DType::Int64, key_at(position)), 32) | position;
    });
    const Expr least = builder_.local("least", INT64_MIN);
    builder_.loop("rank", kept_, [&](const Expr& rank) {
      const Expr entry = reduce_line(Op::Min, DType::Int64, [&](const Expr& position) {
        return select(ge(entries({position}), least), entries({position}), INT64_MAX);
      });
      give(rank, entry & INT32_MAX);
      builder_.assign(least, entry + 1);
    });
  }

  // The heap holds the earliest elements so far, with the latest of them on top. Most vectors of
  // elements then cost one comparison, and the whole takes O(n log k).
  void emit_heap() {
    Heap heap(builder_, wanted().bound);
    const auto wide_key_at = [&](const Expr& at) { return cast(DType::Int64, key_at(at)); };
    builder_.loop("position", kept_, [&](const Expr& slot) {
      heap.write(slot, {builder_.let("key", wide_key_at(slot)), slot});
    });
    heap.arrange(kept_);
    for_each_vector(kept_, select(gt(kept_, 0), length_ - kept_, 0), [&](const Lanes& at) {
      const Expr enters = vectorize(lt(wide_key_at(at.variable), heap.read(0).key), at);
      builder_.when(horizontal(Op::Or, enters), [&] {
        builder_.loop("lane", at.count, [&](const Expr& lane) {
          const Heap::Entry entry{builder_.let("key", wide_key_at(at.first + lane)),
                                  at.first + lane};
          builder_.when(lt(entry.key, heap.read(0).key), [&] { heap.replace(0, entry, kept_); });
        });
      });
    });
    builder_.loop("done", kept_,
                  [&](const Expr& done) { give(kept_ - 1 - done, heap.pop(kept_ - done).tag); });
  }

  // A key that at least the kept ones do not exceed, and not many more, found by bisection.
  Expr find_threshold(const Value& keys) {
    const auto key = [&](const Expr& position) { return keys({position}); };
    const Expr low = builder_.local("low", reduce_line(Op::Min, key_type_, key));
    const Expr high = builder_.local("high", reduce_line(Op::Max, key_type_, key));
    const Expr within = builder_.local("within", length_);
    builder_.loop_while(lt(low, high) & gt(within, kept_ + floor_div(kept_, 4)), [&] {
      const Expr middle =
          builder_.let("middle", (low & high) + binary(Op::Shr, binary(Op::Xor, low, high), 1));
      const Expr count = cast(DType::Int64, reduce_line(Op::Add, key_type_, [&](const Expr& at) {
                                return cast(key_type_, le(key(at), middle));
                              }));
      builder_.when(
          lt(count, kept_), [&] { builder_.assign(low, middle + 1); },
          [&] {
            builder_.assign(high, middle);
            builder_.assign(within, count);
          });
    });
    return high;
  }

  // Moves the keys that may be kept to the front, in order, and returns how many they are.
  Expr gather_candidates(const Value& keys, const Value& positions) {
    if (!filters_) {
      fill(positions, [](const Expr& position) { return cast(DType::Int32, position); });
      return length_;
    }
    const Expr threshold = find_threshold(keys);
    const Expr count = builder_.local("count", 0);
    builder_.loop("position", length_, [&](const Expr& position) {
      const Expr key = builder_.let("key", keys({position}));
      builder_.store(keys, count, key);
      builder_.store(positions, count, cast(DType::Int32, position));
      builder_.assign(count, count + cast(DType::Int64, le(key, threshold)));
    });
    return builder_.let("candidates", clamp(count, 0, bound_));
  }

  // Sorts by each byte of the keys in turn, from the lowest. That is stable, and has no branch to
  // mispredict. Keys and positions go back and forth between two halves of the scratch.
  void emit_radix() {
    constexpr int64_t kDigits = 256;
    const int64_t passes = size_of(key_type_);
    const Value keys = builder_.private_scratch("keys", key_type_, 2 * bound_);
    const Value positions = builder_.private_scratch("positions", DType::Int32, 2 * bound_);
    const Value places = builder_.private_scratch("places", DType::Int64, passes * kDigits);
    const auto counter_of = [&](const Expr& key, int64_t pass) {
      const Expr byte = binary(Op::Shr, cast(DType::Int64, key), 8 * pass);
      // The highest byte has the sign.
      const Expr digit =
          binary(Op::Xor, byte, pass + 1 == passes ? kDigits / 2 : 0) & (kDigits - 1);
      return builder_.let("counter", pass * kDigits + digit);
    };

    fill(keys, [&](const Expr& position) { return key_at(position); });
    const Expr entries = gather_candidates(keys, positions);
    builder_.loop("counter", passes * kDigits,
                  [&](const Expr& i) { builder_.store(places, i, 0); });
    builder_.loop("entry", entries, [&](const Expr& entry) {
      const Expr key = builder_.let("key", keys({entry}));
      for (int64_t pass = 0; pass < passes; ++pass) {
        const Expr counter = counter_of(key, pass);
        builder_.store(places, counter, places({counter}) + 1);
      }
    });
    for (int64_t pass = 0; pass < passes; ++pass) {
      const int64_t from = pass % 2 * bound_;
      const Expr next = builder_.local("next", bound_ - from);
      builder_.loop("digit", kDigits, [&](const Expr& digit) {
        const Expr count = builder_.let("count", places({pass * kDigits + digit}));
        builder_.store(places, pass * kDigits + digit, next);
        builder_.assign(next, next + count);
      });
      builder_.loop("entry", entries, [&](const Expr& entry) {
        const Expr key = builder_.let("key", keys({from + entry}));
        const Expr counter = counter_of(key, pass);
        const Expr place = builder_.let("place", places({counter}));
        builder_.store(places, counter, place + 1);
        builder_.store(keys, place, key);
        builder_.store(positions, place, positions({from + entry}));
      });
    }
    builder_.loop("rank", kept_, [&](const Expr& rank) { give(rank, positions({rank})); });
  }

  TemplateContext& context_;
  KernelBuilder& builder_;
  const ArgSort& sort_;
  const Value& output_;
  int64_t bound_;
  DType key_type_;
  /// Whether the radix sort first drops most of what it will not keep.
  bool filters_ = false;

  // Of the current line.
  Line line_;
  Expr length_;
  Expr kept_;
};

}  // namespace

bool emit_arg_sort(TemplateContext& context) {
  const Node& node = context.task.stages.back();
  const auto* sort = node.as<ArgSort>();
  if (sort != nullptr) Sorter(context, *sort, node.output()).emit();
  return sort != nullptr;
}

}  // namespace ingot::cpu
