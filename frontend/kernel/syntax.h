#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "graph/ir/tensor.h"
#include "ingot/compiler.hpp"

// The syntax of .kernel files. docs/kernels.md describes the language.
namespace ingot::kernel_language {

/// A piece of the text. Lines and columns count from 1.
struct Token {
  enum class Kind : uint8_t { Name, Number, Symbol, EndOfLine };

  Kind kind = Kind::EndOfLine;
  std::string text;
  int line = 0;
  int column = 0;
};

/// Throws UserError with the place in front of `message`.
[[noreturn]] void reject(const std::string& file, const Token& at, const std::string& message);

struct Term;

/// `name`, or `name in first..last`, without the last.
struct Range {
  Token name;
  /// None, or those two.
  std::vector<Term> bounds;
};

struct Term {
  /// An Operation's token is a symbol or a function's name.
  enum class Kind : uint8_t { Number, Name, Element, Operation, Reduction };

  Kind kind = Kind::Number;
  Token token;
  std::vector<Term> operands;
  std::vector<Range> ranges;
};

struct Declaration {
  enum class Role : uint8_t { Input, Output, Local };

  Role role = Role::Input;
  Token name;
  DType dtype = DType::Float32;
  std::vector<Term> sizes;
};

/// `size name: low..high:step`, with both ends.
struct SizeDeclaration {
  Token name;
  SizeRange range;
};

struct Statement {
  Term target;
  bool adds = false;
  Term value;
  std::vector<Range> ranges;
};

using Line = std::variant<Declaration, SizeDeclaration, Statement>;

std::vector<Line> parse(std::string_view text, const std::string& file);

/// The value of a Number that is a whole one below 2^31.
int64_t whole_number(const Token& token, const std::string& file);

}  // namespace ingot::kernel_language
