#include "runtime/loading/json.h"

#include <charconv>

#include "runtime/platform/error.h"

namespace ingot::engine {
namespace {

/// Bounds the recursion here and in all that walks a plan.
constexpr int kMaxDepth = 512;

void append_utf8(std::string& text, uint32_t code) {
  if (code < 0x80) {
    text += static_cast<char>(code);
    return;
  }
  const int following = 1 + static_cast<int>(code >= 0x800) + static_cast<int>(code >= 0x10000);
  text += static_cast<char>((0xFF80U >> following) | (code >> (6 * following)));
  for (int i = following - 1; i >= 0; --i) {
    text += static_cast<char>(0x80 | ((code >> (6 * i)) & 0x3F));
  }
}

}  // namespace

class Json::Parser {
 public:
  explicit Parser(std::string_view text) : text_(text) {}

  Json document() {
    Json root;
    read_value(root, 0);
    skip_space();
    if (position_ != text_.size()) reject("the end");
    return root;
  }

 private:
  [[noreturn]] void reject(std::string_view expected) const {
    fail(INGOT_ERROR_DAMAGED, {"expected ", expected, " at byte ", std::to_string(position_)});
  }

  char peek() const { return position_ < text_.size() ? text_[position_] : '\0'; }

  bool accept(std::string_view word) {
    if (!text_.substr(position_).starts_with(word)) return false;
    position_ += word.size();
    return true;
  }

  void skip_space() {
    while (peek() == ' ' || peek() == '\n' || peek() == '\r' || peek() == '\t') ++position_;
  }

  bool accept_token(std::string_view token) {
    skip_space();
    return accept(token);
  }

  void require_token(std::string_view token) {
    if (!accept_token(token)) reject(token);
  }

  void read_value(Json& value, int depth) {
    if (depth > kMaxDepth) reject("less nesting");
    skip_space();
    if (peek() == '"') {
      value.kind_ = Kind::String;
      value.string_ = read_string();
    } else if (accept("[")) {
      value.kind_ = Kind::Array;
      read_children(value, "]", depth);
    } else if (accept("{")) {
      value.kind_ = Kind::Object;
      read_children(value, "}", depth);
    } else if (accept("true") || accept("false")) {
      value.kind_ = Kind::Bool;
    } else if (!accept("null")) {
      read_number(value);
    }
  }

  void read_children(Json& parent, std::string_view closer, int depth) {
    if (accept_token(closer)) return;
    do {
      Json& child = parent.children_.emplace_back();
      if (parent.kind_ == Kind::Object) {
        child.key_ = read_string();
        require_token(":");
      }
      read_value(child, depth + 1);
    } while (accept_token(","));
    require_token(closer);
  }

  void skip_digits() {
    const size_t start = position_;
    while (peek() >= '0' && peek() <= '9') ++position_;
    if (position_ == start) reject("a value");
  }

  void read_number(Json& value) {
    const char* first = text_.data() + position_;
    accept("-");
    if (!accept("0")) skip_digits();
    if (accept(".")) skip_digits();
    if (accept("e") || accept("E")) {
      if (!accept("+")) accept("-");
      skip_digits();
    }
    const char* last = text_.data() + position_;
    const auto [end, error] = std::from_chars(first, last, value.integer_);
    value.kind_ = error == std::errc() && end == last ? Kind::Integer : Kind::OtherNumber;
  }

  std::string read_string() {
    require_token("\"");
    std::string result;
    while (true) {
      const size_t start = position_;
      while (static_cast<unsigned char>(peek()) >= 0x20 && peek() != '"' && peek() != '\\') {
        ++position_;
      }
      result += text_.substr(start, position_ - start);
      if (accept("\"")) return result;
      if (!accept("\\")) reject("the end of the string");
      append_utf8(result, read_escape());
    }
  }

  uint32_t read_escape() {
    constexpr std::string_view kLetters = "\"\\/bfnrt";
    constexpr std::string_view kMeanings = "\"\\/\b\f\n\r\t";
    if (const size_t found = kLetters.find(peek()); found != std::string_view::npos) {
      ++position_;
      return static_cast<unsigned char>(kMeanings[found]);
    }
    if (!accept("u")) reject("an escape");
    const uint32_t high = read_code_unit();
    if (high < 0xD800 || high > 0xDFFF) return high;
    const uint32_t low = high < 0xDC00 && accept("\\u") ? read_code_unit() : 0;
    if (low < 0xDC00 || low > 0xDFFF) reject("a surrogate pair");
    return 0x10000 + ((high - 0xD800) << 10) + (low - 0xDC00);
  }

  uint32_t read_code_unit() {
    const std::string_view digits = text_.substr(position_, 4);
    uint32_t code = 0;
    const char* end = std::from_chars(digits.begin(), digits.end(), code, 16).ptr;
    if (end - digits.begin() != 4) reject("four hexadecimal digits");
    position_ += 4;
    return code;
  }

  std::string_view text_;
  size_t position_ = 0;
};

Json Json::parse(std::string_view text) { return Parser(text).document(); }

const Json& Json::expect(Kind kind) const {
  if (kind_ != kind) {
    fail(INGOT_ERROR_DAMAGED, {key_.empty() ? "a value" : key_, " has the wrong type"});
  }
  return *this;
}

const Json* Json::find(std::string_view key) const {
  for (const Json& member : members()) {
    if (member.key_ == key) return &member;
  }
  return nullptr;
}

const Json& Json::operator[](std::string_view key) const {
  const Json* member = find(key);
  if (member == nullptr) fail(INGOT_ERROR_DAMAGED, {"\"", key, "\" is missing"});
  return *member;
}

}  // namespace ingot::engine
