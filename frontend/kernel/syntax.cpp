#include "frontend/kernel/syntax.h"

#include <algorithm>
#include <charconv>

#include "support/error.h"

namespace ingot::kernel_language {
namespace {

/// Bounds the depth of every term.
constexpr size_t kMostTokensPerLine = 1000;

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_'; }

size_t number_length(std::string_view text) {
  const auto at = [&](size_t i) { return i < text.size() ? text[i] : '\0'; };
  const auto after_digits = [&](size_t i) {
    while (is_digit(at(i))) ++i;
    return i;
  };
  size_t end = after_digits(0);
  if (at(end) == '.' && at(end + 1) != '.') end = after_digits(end + 1);
  if (at(end) != 'e' && at(end) != 'E') return end;
  const size_t exponent = end + (at(end + 1) == '-' || at(end + 1) == '+' ? 2 : 1);
  return is_digit(at(exponent)) ? after_digits(exponent) : end;
}

/// The kind and length of the token that `text` starts with. The length is 0 for a stray character.
std::pair<Token::Kind, size_t> scan(std::string_view text) {
  if (is_digit(text[0])) return {Token::Kind::Number, number_length(text)};
  if (is_letter(text[0])) {
    const auto* end = std::find_if(text.begin(), text.end(),
                                   [](char c) { return !is_letter(c) && !is_digit(c); });
    return {Token::Kind::Name, end - text.begin()};
  }
  if (text.starts_with("+=") || text.starts_with("..")) return {Token::Kind::Symbol, 2};
  const bool is_symbol = std::string_view("[](),:=+-*/%").find(text[0]) != std::string_view::npos;
  return {Token::Kind::Symbol, is_symbol ? 1 : 0};
}

/// With all its bytes, if it is UTF-8.
std::string_view first_character(std::string_view text) {
  const auto continues = [](char c) { return (static_cast<unsigned char>(c) & 0xC0) == 0x80; };
  return {text.begin(), std::find_if_not(text.begin() + 1, text.end(), continues)};
}

/// Each line of tokens ends with EndOfLine. Inside brackets, a line goes on.
std::vector<std::vector<Token>> split_into_lines(std::string_view text, const std::string& file) {
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  if (text.find('\0') != std::string_view::npos) {
    refuse("{} is UTF-16, or not text; save it as UTF-8", file);
  }
  // Text that is copied from a web page is often indented with these.
  constexpr std::string_view kNoBreakSpace = "\xC2\xA0";
  std::vector<std::vector<Token>> lines(1);
  Token place{.line = 1, .column = 1};
  const auto end_line = [&] {
    if (lines.back().empty()) return;
    const Token& last = lines.back().back();
    lines.back().push_back(
        {.line = last.line, .column = last.column + static_cast<int>(last.text.size())});
    lines.emplace_back();
  };
  for (int depth = 0; !text.empty();) {
    size_t length = 1;
    if (text[0] == '\n' || (text[0] == '\r' && !text.starts_with("\r\n"))) {
      if (depth <= 0) end_line();
      place = {.line = place.line + 1};
    } else if (text[0] == '#') {
      length = std::min(text.find_first_of("\r\n"), text.size());
    } else if (text.starts_with(kNoBreakSpace)) {
      text.remove_prefix(kNoBreakSpace.size() - 1);
    } else if (text[0] != ' ' && text[0] != '\t' && text[0] != '\r') {
      Token token = place;
      std::tie(token.kind, length) = scan(text);
      if (length == 0)
        reject(file, place, fmt::format("unexpected character '{}'", first_character(text)));
      if (lines.back().size() == kMostTokensPerLine) {
        reject(file, place, "this statement is too long; split it with a `local` tensor");
      }
      token.text = text.substr(0, length);
      depth += static_cast<int>(token.text == "(" || token.text == "[") -
               static_cast<int>(token.text == ")" || token.text == "]");
      lines.back().push_back(std::move(token));
    }
    place.column += static_cast<int>(length);
    text.remove_prefix(length);
  }
  end_line();
  lines.pop_back();
  return lines;
}

class LineParser {
 public:
  LineParser(const std::vector<Token>& tokens, const std::string& file)
      : tokens_(tokens), file_(file) {}

  Line parse() {
    const bool declares =
        tokens_[0].kind == Token::Kind::Name && tokens_[1].kind == Token::Kind::Name;
    Line line = !declares        ? Line(statement())
                : accept("size") ? Line(size_declaration())
                                 : Line(declaration());
    if (peek().kind != Token::Kind::EndOfLine) expected("the end of the line");
    return line;
  }

 private:
  const Token& peek() const { return tokens_[position_]; }
  const Token& next() { return tokens_[position_++]; }

  [[noreturn]] void expected(std::string_view what) const {
    reject(file_, peek(),
           fmt::format("expected {}, found {}", what,
                       peek().text.empty() ? "the end of the line" : "'" + peek().text + "'"));
  }

  bool accept(std::string_view text) {
    if (peek().text != text) return false;
    ++position_;
    return true;
  }

  void require(std::string_view text) {
    if (!accept(text)) expected(fmt::format("'{}'", text));
  }

  const Token& take(Token::Kind kind, std::string_view what) {
    if (peek().kind != kind) expected(what);
    return next();
  }

  int64_t integer() { return whole_number(take(Token::Kind::Number, "a whole number"), file_); }

  Declaration declaration() {
    Declaration result;
    if (accept("output")) {
      result.role = Declaration::Role::Output;
    } else if (accept("local")) {
      result.role = Declaration::Role::Local;
    } else if (!accept("input")) {
      expected("'input', 'output', 'local' or 'size'");
    }
    result.name = next();
    require(":");
    const std::optional<DType> type = parse_dtype(peek().text);
    if (!type || *type == DType::Bool) expected("a type such as float32");
    result.dtype = *type;
    next();
    if (accept("[")) result.sizes = terms_until("]");
    return result;
  }

  SizeDeclaration size_declaration() {
    SizeDeclaration result{next()};
    require(":");
    result.range.low = integer();
    require("..");
    result.range.high = integer();
    if (accept(":")) result.range.step = integer();
    return result;
  }

  Statement statement() {
    Statement result;
    result.target = reference(take(Token::Kind::Name, "a declaration or a tensor's name"));
    result.adds = accept("+=");
    if (!result.adds && !accept("=")) expected("'=' or '+='");
    result.value = sum();
    if (accept("for")) result.ranges = ranges();
    return result;
  }

  std::vector<Range> ranges() {
    std::vector<Range> list;
    do {
      Range& range = list.emplace_back(Range{take(Token::Kind::Name, "an index's name")});
      if (!accept("in")) continue;
      range.bounds.push_back(sum());
      require("..");
      range.bounds.push_back(sum());
    } while (accept(","));
    return list;
  }

  std::vector<Term> terms_until(std::string_view closer) {
    std::vector<Term> list;
    do {
      list.push_back(sum());
    } while (accept(","));
    require(closer);
    return list;
  }

  Term reference(const Token& name) {
    if (!accept("[")) return {Term::Kind::Name, name};
    return {Term::Kind::Element, name, terms_until("]")};
  }

  static Term combine(Term left, const Token& symbol, Term right) {
    Term result{Term::Kind::Operation, symbol};
    result.operands.push_back(std::move(left));
    result.operands.push_back(std::move(right));
    return result;
  }

  Term sum() {
    Term term = product();
    while (peek().text == "+" || peek().text == "-") {
      const Token& symbol = next();
      term = combine(std::move(term), symbol, product());
    }
    return term;
  }

  Term product() {
    Term term = factor();
    while (peek().text == "*" || peek().text == "/" || peek().text == "%") {
      const Token& symbol = next();
      term = combine(std::move(term), symbol, factor());
    }
    return term;
  }

  Term factor() {
    const Token& first = peek();
    if (first.kind == Token::Kind::Number) return {Term::Kind::Number, next()};
    if (accept("-")) {
      Term negation{Term::Kind::Operation, first};
      negation.operands.push_back(factor());
      return negation;
    }
    if (accept("(")) {
      Term inner = sum();
      require(")");
      return inner;
    }
    take(Token::Kind::Name, "a value");
    if (!accept("(")) return reference(first);
    if (first.text != "sum" && first.text != "prod" && first.text != "max" && first.text != "min") {
      return {Term::Kind::Operation, first, terms_until(")")};
    }
    Term reduction{Term::Kind::Reduction, first, {}, ranges()};
    if (!accept(")")) expected("')' after the reduction's indices");
    reduction.operands.push_back(product());
    return reduction;
  }

  const std::vector<Token>& tokens_;
  const std::string& file_;
  size_t position_ = 0;
};

}  // namespace

void reject(const std::string& file, const Token& at, const std::string& message) {
  refuse("{}:{}:{}: {}", file, at.line, at.column, message);
}

int64_t whole_number(const Token& token, const std::string& file) {
  int32_t value = 0;
  const std::string_view text = token.text;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc() || end != text.end()) {
    reject(file, token, fmt::format("expected a whole number below 2^31, found '{}'", text));
  }
  return value;
}

std::vector<Line> parse(std::string_view text, const std::string& file) {
  std::vector<Line> lines;
  for (const std::vector<Token>& tokens : split_into_lines(text, file)) {
    lines.push_back(LineParser(tokens, file).parse());
  }
  return lines;
}

}  // namespace ingot::kernel_language
