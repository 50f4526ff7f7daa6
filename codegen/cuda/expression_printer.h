#pragma once

#include <functional>
#include <string>
#include <unordered_map>
#include <vector>

#include "graph/ir/expr.h"

namespace ingot::cuda {

/// Indented lines of source.
class Lines {
 public:
  void add(const std::string& line) { text_ += std::string(2 * depth_, ' ') + line + "\n"; }
  /// What `body` adds, one level deeper, handed over instead of kept.
  std::string nested(const std::function<void()>& body);
  /// `head`, and the nested lines in braces.
  void add_block(const std::string& head, const std::string& lines,
                 const std::string& else_lines = "");

 private:
  std::string text_;
  size_t depth_ = 0;
};

/// Prints the expressions of one entry point. Arithmetic on vectors is done lane by lane, and only
/// aligned loads and stores move them whole. What an expression needs first goes to the lines.
class ExpressionPrinter {
 public:
  explicit ExpressionPrinter(Lines& lines) : lines_(lines) {}

  /// Returns its name. An aligned buffer starts at a multiple of 16 bytes.
  std::string add_buffer(const Value& buffer, bool is_aligned);
  /// Returns the declaration, such as "int row_0". `value` is that of an immutable variable.
  std::string declare(const Expr& variable, const Expr& value = {});
  const std::string& name_of(const Expr& variable) const { return variables_.at(variable); }
  const std::string& name_of(const Value& buffer) const { return buffers_.at(buffer).name; }

  /// The value, in the type of a variable declared for it.
  std::string print(const Expr& expr);
  void store(const Value& buffer, const Expr& index, const Expr& value);
  /// Stores `value` where `place`, a Load, reads. It is asynchronous if the hardware can copy it.
  void start_copy(const Expr& place, const Expr& value);

 private:
  struct Buffer {
    std::string name;
    bool is_aligned = false;
  };
  struct Printed {
    std::vector<std::string> lanes;
    /// For a vector that exists as one: its name.
    std::string whole;
  };

  void start_statement(const std::vector<Expr>& roots);
  void count_uses(const Expr& expr);
  std::string new_name(const std::string& base);
  int64_t known_factor(const Expr& index) const;
  bool is_aligned(const Value& buffer, const Expr& index, int lanes) const;

  static Printed lanes_of(const std::string& name, const Expr& like);
  std::string whole(const Expr& expr);
  std::string lane(const Expr& expr, int position) { return emit(expr).lanes[position]; }
  Printed emit(const Expr& expr);
  Printed emit_operation(const Expr& expr);
  Printed emit_load(const Expr& load);
  Printed emit_guard(const Expr& guard);
  Printed emit_horizontal(const Expr& expr);

  Lines& lines_;
  std::unordered_map<Value, Buffer> buffers_;
  std::unordered_map<Expr, std::string> variables_;
  std::unordered_map<Expr, int64_t> factors_;
  std::unordered_map<std::string, int> name_counts_;
  /// Within the current statement.
  std::unordered_map<Expr, int> uses_;
  std::unordered_map<Expr, Printed> printed_;
};

}  // namespace ingot::cuda
