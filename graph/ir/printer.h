#pragma once

#include <string>
#include <unordered_map>
#include <unordered_set>

#include "graph/ir/graph.h"

namespace ingot {

/// Writes IR as text. Variables get distinct names in order of first use, so the text does not
/// depend on what else the process has built.
class Printer {
 public:
  enum class Names : uint8_t {
    Original,
    /// Values and variables are numbered and origins are left out: equal text, equal structure.
    Canonical,
  };

  explicit Printer(Names names = Names::Original) : names_(names) {}

  std::string name_of(const Value& value);
  /// Such as "x: float32[1x3x640x640]".
  std::string declaration(const Value& value);
  /// A large subexpression that is used twice is written once, as "($0 = ...)", then as "$0".
  std::string text(const Expr& expr);
  /// One or more whole lines.
  std::string text(const Node& node, int indent = 0);
  std::string text(const Block& block, int indent = 0);

 private:
  struct Sharing;
  std::string name_of_variable(const Expr& variable);
  std::string text(const Expr& expr, int outer_precedence, Sharing& sharing);
  std::string operation(const Expr& expr, Sharing& sharing);
  std::string text(const std::vector<Axis>& axes);
  std::string list(const std::vector<Value>& values);
  std::string text(const Primitive& primitive, int indent);

  Names names_;
  std::unordered_map<Value, std::string> values_;
  std::unordered_map<Expr, std::string> variables_;
  std::unordered_map<std::string, int> variable_uses_;
};

std::string to_string(const Expr& expr);
std::string to_string(const Graph& graph);

}  // namespace ingot
