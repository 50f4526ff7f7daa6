#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

// Sizes that are known only at run time. docs/formats.md gives their form in the file.
namespace ingot::engine {

/// A place in one of a run's buffers, which are numbered as Manifest says.
struct Address {
  size_t buffer = 0;
  size_t offset = 0;
};

/// A size of the inputs that may be any of low, low + step and so on up to high.
struct Dimension {
  std::string name;
  int64_t low = 0;
  int64_t high = 0;
  int64_t step = 1;
  int64_t typical = 0;
  /// The int64 that gets the size divided by the step, before each run.
  Address symbol;

  bool takes(int64_t size) const { return size >= low && size <= high && (size - low) % step == 0; }
  /// Such as "32..1280:32".
  std::string range_text() const {
    return std::to_string(low) + ".." + std::to_string(high) +
           (step > 1 ? ":" + std::to_string(step) : "");
  }
};

struct Formula {
  enum class Kind : uint8_t { Number, Dimension, Stored, Add, Mul, Div, Mod, Min, Max };

  Kind kind = Kind::Number;
  /// The number itself, or a position in Plan::dimensions.
  int64_t number = 0;
  /// The int64 that is Stored.
  Address address;
  std::vector<Formula> operands;

  /// Whether it needs a result of the run, and not only the inputs' shapes.
  bool depends_on_data() const {
    return kind == Kind::Stored || std::ranges::any_of(operands, &Formula::depends_on_data);
  }

  /// `leaf` gives the value of each Dimension and Stored. Arithmetic wraps, and a division by 0
  /// gives 0, as in a kernel.
  template <typename Leaf>
  int64_t evaluate(const Leaf& leaf) const {
    if (kind == Kind::Number) return number;
    if (operands.empty()) return leaf(*this);
    return combine(operands[0].evaluate(leaf), operands[1].evaluate(leaf));
  }

 private:
  int64_t combine(int64_t a, int64_t b) const {
    if (kind == Kind::Add) return static_cast<int64_t>(static_cast<uint64_t>(a) + b);
    if (kind == Kind::Mul) return static_cast<int64_t>(static_cast<uint64_t>(a) * b);
    if (kind == Kind::Min) return std::min(a, b);
    if (kind == Kind::Max) return std::max(a, b);
    if (b == 0 || (b == -1 && a == INT64_MIN)) return 0;
    const int64_t quotient = (a / b) - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
    return kind == Kind::Div ? quotient : a - (quotient * b);
  }
};

}  // namespace ingot::engine
