#include "frontend/onnx/tensors/control_flow.h"

#include <algorithm>
#include <exception>

#include "frontend/common/limits.h"
#include "frontend/onnx/tensors/advice.h"
#include "frontend/onnx/tensors/loop_counting.h"
#include "frontend/onnx/tensors/math.h"
#include "frontend/onnx/tensors/views.h"

namespace ingot {
namespace {

constexpr int64_t kShortLoop = 8;
// Short loops within each other multiply, and are unrolled to at most this many copies of a body.
constexpr int64_t kMostCopies = 64;
// A loop may end long before its trip count, so it is given this many nodes to show that.
constexpr int64_t kTrialNodes = 100'000;
// Stands for "no limit", and leaves room for index arithmetic.
constexpr int64_t kEndless = int64_t{1} << 59;

/// What a branch or loop could do only if it were decided at compile time. The message lacks a
/// remedy, since that depends on what decides it.
class NeedsDecision : public UserError {
 public:
  using UserError::UserError;
};

bool has_symbol_newer_than(const Dim& dim, const Value& first) {
  return std::ranges::any_of(symbols_in(dim.extent()),
                             [&](const Expr& symbol) { return symbol.source().id() > first.id(); });
}

/// How tensors of differing shapes cross the border of a block: padded to one shape, after the size
/// of each dimension that varies.
class Crossing {
 public:
  explicit Crossing(const Value& first)
      : type_(first.dtype()), shape_(first.shape()), varies_(first.rank()) {}

  /// Lets each dimension vary in which `other` differs. Returns whether one did not before.
  bool let_vary(const Value& other) {
    if (other.dtype() != type_ || other.rank() != std::ssize(shape_)) {
      throw NeedsDecision(fmt::format(
          "a value is {}[{}] on one path and {}[{}] on another, but its type and rank must be "
          "known at compile time.",
          to_string(type_), to_string(shape_), to_string(other.dtype()), to_string(other.shape())));
    }
    bool has_changed = false;
    for (size_t axis = 0; axis < shape_.size(); ++axis) {
      if (varies_[axis] != 0 || other.shape()[axis] == shape_[axis]) continue;
      shape_[axis] = shape_[axis].bound;
      varies_[axis] = 1;
      has_changed = true;
    }
    return has_changed;
  }

  /// Makes room for `other`, and for `steps` times as much growth again. Returns whether anything
  /// had to change.
  bool admit(const Value& other, int64_t steps = 0) {
    bool has_changed = let_vary(other);
    for (size_t axis = 0; axis < shape_.size(); ++axis) {
      const int64_t growth = other.extents()[axis] - shape_[axis].bound;
      if (growth <= 0) continue;
      shape_[axis].bound += growth * (1 + steps);
      has_changed = true;
    }
    return has_changed;
  }

  /// For rows of a stack, which are static. Lets each dimension vary whose symbol is newer than
  /// `first`, a block's first value.
  Crossing& stack_within(const Value& first) {
    is_row_ = true;
    for (size_t axis = 0; axis < shape_.size(); ++axis) {
      if (!has_symbol_newer_than(shape_[axis], first)) continue;
      shape_[axis] = shape_[axis].bound;
      varies_[axis] = 1;
    }
    return *this;
  }

  /// Appends what stands for `x`. The run fails if there is no room for it.
  void pack(TensorBuilder& b, const Value& x, std::vector<Value>& packed) const {
    for (size_t axis = 0; axis < shape_.size(); ++axis) {
      const Expr size = x.shape()[axis].extent();
      if (varies_[axis] == 0) continue;
      b.require(le(size, shape_[axis].bound), "a value grows past {} in a loop. Raise --max-size.",
                shape_[axis].bound);
      packed.push_back(b.scalar(size));
    }
    const Value padded =
        pad(b, x, Indices(shape_.size(), 0), is_row_ ? static_shape(bounds_of(shape_)) : shape_,
            integer_literal(type_, 0));
    packed.push_back(convert(b, padded, b.working_type(type_)));
  }

  /// Takes from `next` on what pack() made.
  Value unpack(TensorBuilder& b, std::vector<Value>::const_iterator& next) const {
    Shape shape = shape_;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (varies_[axis] != 0) shape[axis] = b.dimension((*next++)({}), shape[axis].bound);
    }
    const Value& stored = *next++;
    if (stored.shape() == shape && stored.dtype() == type_) return stored;
    return b.compute(shape, [&](const Indices& i) { return cast(type_, stored(i)); });
  }

  /// The same for the stack of `count` rows that pack() made. The run fails if their sizes differ.
  Value unpack_rows(TensorBuilder& b, const Dim& count,
                    std::vector<Value>::const_iterator& next) const {
    Shape shape = shape_;
    std::vector<std::pair<Value, Dim>> sizes;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (varies_[axis] == 0) continue;
      shape[axis] = b.dimension(guard(lt(0, count.extent()), (*next)({0}), 0), shape[axis].bound);
      sizes.emplace_back(*next++, shape[axis]);
    }
    const Value& stored = *next++;
    return b.compute(inserted(shape, 0, count), [&](const Indices& i) {
      Expr agree = boolean(true);
      for (const auto& [by_row, dim] : sizes) agree = agree & eq(by_row({i[0]}), dim.extent());
      return provided(agree, cast(type_, stored(i)));
    });
  }

 private:
  DType type_;
  Shape shape_;
  std::vector<char> varies_;
  bool is_row_ = false;
};

using Crossings = std::vector<Crossing>;

std::vector<Value> pack(TensorBuilder& b, const Crossings& crossings,
                        const std::vector<Value>& tensors) {
  std::vector<Value> packed;
  for (size_t i = 0; i < tensors.size(); ++i) crossings[i].pack(b, tensors[i], packed);
  return packed;
}

Items unpack(TensorBuilder& b, const Crossings& crossings,
             std::vector<Value>::const_iterator next) {
  Items items;
  for (const Crossing& crossing : crossings) items.emplace_back(crossing.unpack(b, next));
  return items;
}

std::vector<Value> declare_like(TensorBuilder& b, const std::vector<Value>& models) {
  std::vector<Value> values;
  values.reserve(models.size());
  for (const Value& model : models) values.push_back(b.declare(model.dtype(), model.shape()));
  return values;
}

/// A block, or the error that says why its shapes do not fit.
struct Attempt {
  Block block;
  std::exception_ptr error;
};

Attempt attempt(TensorBuilder& b, const std::function<Items()>& build) {
  try {
    return {.block = b.block({}, [&] { return tensors_in(build()); })};
  } catch (const ShapeError&) {
    return {.error = std::current_exception()};
  }
}

/// `block` with its results packed.
Block packing(TensorBuilder& b, Block block, const Crossings& crossings) {
  const Block tail = b.block({}, [&] { return pack(b, crossings, block.results); });
  return {{}, chain(std::move(block.nodes), tail.nodes), tail.results};
}

/// The shape that is that of `if_true` or of `if_false`, as `condition` says. None unless all their
/// sizes are known before `first`, a value from just before the branches.
std::optional<Shape> chosen_shape(TensorBuilder& b, const Expr& condition, const Value& if_true,
                                  const Value& if_false, const Value& first) {
  if (if_true.rank() != if_false.rank()) return std::nullopt;
  Shape shape = if_true.shape();
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const Dim& other = if_false.shape()[axis];
    if (has_symbol_newer_than(shape[axis], first) || has_symbol_newer_than(other, first))
      return std::nullopt;
    if (shape[axis] == other) continue;
    shape[axis] = b.dimension(select(condition, shape[axis].extent(), other.extent()),
                              std::max(shape[axis].bound, other.bound));
  }
  return shape;
}

/// Gives a result of `block` a `shape` whose true sizes are its own whenever the block runs.
void restate_result(TensorBuilder& b, Block& block, size_t position, const Shape& shape) {
  const Value x = block.results[position];
  const Block tail = b.block({}, [&] {
    const auto element = [&](Indices i) {
      if (x.count() == 0) return integer_literal(x.dtype(), 0);
      for (size_t d = 0; d < i.size(); ++d) i[d] = minimum(i[d], x.extents()[d] - 1);
      return x(i);
    };
    return std::vector{b.compute(shape, element)};
  });
  block.nodes = chain(std::move(block.nodes), tail.nodes);
  block.results[position] = tail.results[0];
}

/// True, in a run that fails unless `is_taken`. The check has a block of its own, or it would be
/// fused with the branch that fits, and the error would list the nodes of that one.
Expr check_branch(TensorBuilder& b, const Expr& is_taken) {
  const auto returning = [&](const Expr& result) {
    return b.block({}, [&] { return std::vector{b.scalar(result)}; });
  };
  If node = {b.scalar(is_taken), returning(boolean(true)),
             returning(provided(is_taken, boolean(true)))};
  return b.add(std::move(node), DType::Bool, {})({});
}

/// The results of the one branch that can run. They depend on `is_checked`, to keep its check.
Items only_branch(TensorBuilder& b, const Expr& is_checked, const std::function<Items()>& build) {
  Items items;
  for (const Value& result : tensors_in(build())) {
    items.emplace_back(map(b, result, [&](const Expr& v) { return unless_failed(is_checked, v); }));
  }
  return items;
}

Items branch_at_run_time(TensorBuilder& b, const Expr& condition,
                         const std::function<Items()>& if_true,
                         const std::function<Items()>& if_false) {
  const std::string origin = b.graph().origin();
  const std::string name = b.graph().value_name();
  const Value before = b.declare(DType::Int64, {});
  Attempt first = attempt(b, if_true);
  Attempt second = attempt(b, if_false);
  if (first.error && second.error) std::rethrow_exception(first.error);
  if (first.error || second.error) {
    b.graph().set_origin(fmt::format("{}, whose {}_branch does not fit the compiled shapes", origin,
                                     first.error ? "then" : "else"),
                         name + ".check");
    return first.error ? only_branch(b, check_branch(b, !condition), if_false)
                       : only_branch(b, check_branch(b, condition), if_true);
  }

  const std::vector<Value>& others = second.block.results;
  if (first.block.results.size() != others.size()) {
    refuse("the two branches differ in their number of outputs.");
  }
  // Sizes that are known beforehand spare a result from being padded to its bounds.
  for (size_t i = 0; i < others.size(); ++i) {
    const auto shape = chosen_shape(b, condition, first.block.results[i], others[i], before);
    for (Block* block : {&first.block, &second.block}) {
      if (shape && *shape != block->results[i].shape()) restate_result(b, *block, i, *shape);
    }
  }
  Crossings crossings(first.block.results.begin(), first.block.results.end());
  for (size_t i = 0; i < others.size(); ++i) crossings[i].admit(others[i]);
  If node = {b.scalar(condition), packing(b, std::move(first.block), crossings),
             packing(b, std::move(second.block), crossings)};
  std::vector<Value> outputs = declare_like(b, node.then_block.results);
  if (outputs.empty()) return {};
  outputs = b.graph().add(std::move(node), outputs);
  return unpack(b, crossings, outputs.begin());
}

/// While it lives, what is built on this thread is one of `count` copies, in an unrolled loop.
class Copies {
 public:
  explicit Copies(int64_t count) { in_all_ = std::min(outer_ * count, kMostCopies); }
  Copies(const Copies&) = delete;
  Copies& operator=(const Copies&) = delete;
  ~Copies() { in_all_ = outer_; }

  /// How many iterations a loop here may have, and still be called short.
  static int64_t room() { return std::min(kShortLoop, kMostCopies / in_all_); }

 private:
  static inline thread_local int64_t in_all_ = 1;
  int64_t outer_ = in_all_;
};

/// None unless the loop is known to end within `limit` iterations.
std::optional<Items> unroll(TensorBuilder& b, const Repetition& loop, int64_t limit) {
  const std::optional<int64_t> trip_count = loop.trip_count.as_integer();
  if (!trip_count) return std::nullopt;
  // A loop that has to be unrolled gets its chance to end by its condition.
  const bool may_end_early =
      *trip_count >= kEndless || (loop.condition_varies && limit > kShortLoop);
  if (*trip_count > limit && !may_end_early) return std::nullopt;
  // Such a loop ends after its first iteration, or never.
  if (*trip_count >= kEndless && !loop.condition_varies) limit = 1;
  const Copies copies(std::clamp<int64_t>(*trip_count, 1, limit));
  Iteration state = {.carried = loop.initial, .goes_on = loop.condition};
  std::vector<std::vector<Value>> stacks;
  int64_t done = 0;
  int64_t nodes = 0;
  for (; done < *trip_count && state.goes_on != boolean(false); ++done) {
    if (state.goes_on != boolean(true) || done == limit) return std::nullopt;
    if (is_too_long_to_unroll(*trip_count, done, nodes)) return std::nullopt;
    state = loop.body(done, state.carried);
    nodes += state.nodes;
    stacks.resize(state.stacked.size());
    for (size_t i = 0; i < stacks.size(); ++i) stacks[i].push_back(state.stacked[i]);
  }
  if (done == 0) {
    // Only the body knows what it would have stacked. The sizes that it works out stay inside it.
    const Value first = b.declare(DType::Int64, {});
    b.block({}, [&] {
      state.stacked = loop.body(0, loop.initial).stacked;
      return std::vector<Value>();
    });
    for (const Value& row : state.stacked) {
      Shape shape = inserted(row.shape(), 0, 0);
      for (Dim& dim : shape) {
        if (has_symbol_newer_than(dim, first)) dim = dim.bound;
      }
      state.carried.emplace_back(b.filled(shape, integer_literal(row.dtype(), 0)));
    }
  }
  for (const std::vector<Value>& rows : stacks) state.carried.emplace_back(stack(b, rows, 0));
  return state.carried;
}

/// Builds a Loop node. The carried values' shapes are found by trying: each attempt that fails
/// leaves more room for the next.
class RolledLoop {
 public:
  RolledLoop(TensorBuilder& b, const Repetition& loop)
      : b_(b),
        loop_(loop),
        initial_(tensors_in(loop.initial)),
        crossings_(initial_.begin(), initial_.end()),
        most_(std::clamp<int64_t>(loop.trip_count.range().high, 1, kEndless)) {
    const bool is_certain = loop.trip_count.op() == Op::Const && most_ < INT32_MAX;
    if (most_ > kMaxStackedIterations && !is_certain)
      most_ = std::max<int64_t>(b.max_size().value_or(most_), 1);
  }

  std::optional<Items> try_to_build() {
    Loop node = {.trip_count = b_.scalar(loop_.trip_count),
                 .condition = b_.scalar(loop_.condition),
                 .initial = pack(b_, crossings_, initial_)};
    const Value number = b_.declare(DType::Int64, {});
    const std::vector<Value> carried = declare_like(b_, node.initial);
    const Expr iteration = clamp(number({}), 0, most_ - 1);
    Iteration pass;
    Crossings stacks;
    bool fits = false;
    const auto build_body = [&] {
      pass = loop_.body(iteration, unpack(b_, crossings_, carried.begin()));
      const std::vector<Value> next = tensors_in(pass.carried);
      fits = admit(next);
      if (!fits) return std::vector<Value>();
      std::vector<Value> results = inserted(pack(b_, crossings_, next), 0, b_.scalar(pass.goes_on));
      for (const Value& row : pass.stacked) {
        stacks.emplace_back(row).stack_within(number).pack(b_, row, results);
      }
      return results;
    };
    node.body = b_.block(inserted(carried, 0, number), build_body, iteration);
    if (!fits) return std::nullopt;
    return finish(std::move(node), pass.goes_on, stacks);
  }

 private:
  bool admit(const std::vector<Value>& next) {
    // What outgrows its room twice gets enough for as much growth in every iteration. Its bound
    // then outgrows that too, but its true size is checked when it is packed.
    const bool is_growing = ++attempts_ > 1 && most_ <= kMaxStackedIterations;
    bool fits = true;
    for (size_t i = 0; i < next.size(); ++i) {
      if (has_room_to_grow_ ? crossings_[i].let_vary(next[i])
                            : crossings_[i].admit(next[i], is_growing ? most_ : 0)) {
        fits = false;
      }
    }
    has_room_to_grow_ = is_growing;
    return fits;
  }

  int64_t most_iterations(const std::vector<Value>& rows) const {
    const bool is_certain = loop_.trip_count.op() == Op::Const && most_ < INT32_MAX;
    if (rows.empty() || is_certain || most_ <= kMaxStackedIterations) return most_;
    int64_t bytes = 1;
    for (const Value& row : rows) bytes += row.count() * size_of(row.dtype());
    return std::clamp<int64_t>(kMaxStackedBytes / bytes, 1, kMaxStackedIterations);
  }

  Items finish(Loop node, const Expr& goes_on, const Crossings& stacks) {
    const std::vector<Value> rows = part(node.body.results, 1 + node.initial.size());
    const bool runs_through = (loop_.condition & goes_on) == boolean(true);
    const std::optional<CountedLoop> counted =
        runs_through ? std::nullopt : count_iterations(node, b_.counting_budget());
    const int64_t most = node.max_iterations =
        counted ? std::max<int64_t>(counted->iterations, 1) : most_iterations(rows);
    std::vector<Value> outputs =
        inserted(declare_like(b_, node.initial), 0, b_.declare(DType::Int64, {}));
    for (const Value& row : rows) {
      outputs.push_back(b_.declare(row.dtype(), inserted(row.shape(), 0, most)));
    }
    outputs = b_.graph().add(std::move(node), outputs);
    for (size_t i = 0; counted && i < counted->last.size(); ++i) {
      if (counted->last[i]) outputs[1 + i] = b_.graph().constant(counted->last[i].constant());
    }

    Items results = unpack(b_, crossings_, outputs.begin() + 1);
    if (stacks.empty()) return results;
    const Expr iterations = counted ? Expr(counted->iterations) : outputs[0]({});
    const Dim done = b_.dimension(runs_through ? loop_.trip_count : iterations, most);
    auto next = outputs.cend() - std::ssize(rows);
    for (const Crossing& stack : stacks) results.emplace_back(stack.unpack_rows(b_, done, next));
    return results;
  }

  TensorBuilder& b_;
  const Repetition& loop_;
  std::vector<Value> initial_;
  Crossings crossings_;
  int64_t most_;
  int attempts_ = 0;
  bool has_room_to_grow_ = false;
};

/// `items`, with a stack taken as a list wherever `like` has a list.
Items as_lists(Items items, const Items& like) {
  for (size_t i = 0; i < like.size(); ++i) {
    if (std::holds_alternative<Sequence>(like[i]))
      items[i] = Sequence{{}, std::get<Value>(items[i])};
  }
  return items;
}

Items repeat_long_loop(TensorBuilder& b, const Repetition& loop) {
  std::optional<RolledLoop> rolled;
  try {
    if (auto results = rolled.emplace(b, loop).try_to_build()) return *results;
  } catch (const UserError&) {
    // The body may need the iteration's number at compile time.
    if (auto results = unroll(b, loop, kMaxListLength)) return *results;
    throw;
  }
  // Shapes change from one iteration to the next. Unrolled, each is still static.
  if (auto results = unroll(b, loop, kMaxListLength)) return *results;
  for (int attempts = 0; attempts < 3; ++attempts) {
    if (auto results = rolled->try_to_build()) return *results;
  }
  refuse("a value grows with each iteration, and nothing bounds their number. {}",
         binding_advice(b, loop.trip_count, max_size_advice(b)));
}

/// `loop` with each list that it carries as a stack, which can grow at run time.
Repetition with_stacks_for_lists(TensorBuilder& b, const Repetition& loop) {
  // Only the body knows what goes into a list that starts empty.
  Items later;
  b.block({}, [&] {
    later = loop.body(0, loop.initial).carried;
    return std::vector<Value>();
  });
  Repetition stacked = loop;
  for (size_t i = 0; i < later.size(); ++i) {
    const auto* list = std::get_if<Sequence>(&loop.initial[i]);
    const auto* grown = std::get_if<Sequence>(&later[i]);
    if (list == nullptr || grown == nullptr) continue;
    if (list->stack || !list->tensors.empty() || grown->tensors.empty()) {
      stacked.initial[i] = list->as_stack(b);
    } else {
      const Value& model = grown->tensors.front();
      stacked.initial[i] =
          b.filled(inserted(model.shape(), 0, 0), integer_literal(model.dtype(), 0));
    }
  }
  stacked.body = [&b, &loop](const Expr& number, const Items& carried) {
    Iteration pass = loop.body(number, as_lists(carried, loop.initial));
    for (Item& item : pass.carried) {
      if (const auto* list = std::get_if<Sequence>(&item)) item = list->as_stack(b);
    }
    return pass;
  };
  return stacked;
}

}  // namespace

Value Sequence::as_stack(TensorBuilder& b) const {
  if (stack) return stack;
  if (tensors.empty()) refuse("a sequence that stays empty cannot pass through this loop.");
  return ingot::stack(b, tensors, 0);
}

const Value& tensor_in(const Item& item, std::string_view what) {
  if (const auto* tensor = std::get_if<Value>(&item)) return *tensor;
  if (const auto* unusable = std::get_if<Unusable>(&item)) {
    refuse(
        "{} has the type {}, which is not supported. Export the model with the types in "
        "docs/operators.md.",
        what, unusable->type_name);
  }
  refuse("{} must be a tensor, but is {}.", what,
         std::holds_alternative<Sequence>(item) ? "a sequence" : "missing");
}

std::vector<Value> tensors_in(const Items& items) {
  std::vector<Value> tensors;
  for (const Item& item : items) {
    if (!std::holds_alternative<Value>(item)) {
      throw NeedsDecision(
          "only tensors can pass through a branch or loop that is decided at run time or is too "
          "long to unroll, not sequences or optionals.");
    }
    tensors.push_back(std::get<Value>(item));
  }
  return tensors;
}

Items branch(TensorBuilder& b, const Expr& condition, const std::function<Items()>& if_true,
             const std::function<Items()>& if_false) {
  if (const auto known = condition.as_integer()) return *known != 0 ? if_true() : if_false();
  try {
    return branch_at_run_time(b, condition, if_true, if_false);
  } catch (const NeedsDecision& error) {
    refuse("{} {}", error.what(),
           binding_advice(b, condition, "Export the model with one branch, or with like results."));
  }
}

bool is_too_long_to_unroll(int64_t count, int64_t done, int64_t nodes) {
  return nodes > kTrialNodes && count > kMaxNodes * done / nodes;
}

Items repeat(TensorBuilder& b, const Repetition& loop) {
  if (auto results = unroll(b, loop, Copies::room())) return *results;
  try {
    const auto is_list = [](const Item& item) { return std::holds_alternative<Sequence>(item); };
    if (std::ranges::none_of(loop.initial, is_list)) return repeat_long_loop(b, loop);
    if (auto results = unroll(b, loop, kMaxListLength)) return *results;
    return as_lists(repeat_long_loop(b, with_stacks_for_lists(b, loop)), loop.initial);
  } catch (const NeedsDecision& error) {
    constexpr std::string_view kOtherwise = "Export the loop with a constant length.";
    // Its two inputs decide the length only if the body has no say.
    const Expr length = select(loop.condition, loop.trip_count, 0);
    refuse("{} {}", error.what(),
           loop.condition_varies ? std::string(kOtherwise) : binding_advice(b, length, kOtherwise));
  }
}

}  // namespace ingot
