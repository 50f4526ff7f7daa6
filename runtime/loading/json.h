#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace ingot::engine {

/// A JSON value. Parsing bad text, or asking a value for what it is not, throws an Error with
/// INGOT_ERROR_DAMAGED.
class Json {
 public:
  enum class Kind : uint8_t { Null, Bool, Integer, OtherNumber, String, Array, Object };

  static Json parse(std::string_view text);

  Kind kind() const { return kind_; }
  int64_t integer() const { return expect(Kind::Integer).integer_; }
  const std::string& string() const { return expect(Kind::String).string_; }
  const std::vector<Json>& items() const { return expect(Kind::Array).children_; }
  const std::vector<Json>& members() const { return expect(Kind::Object).children_; }
  /// A member's name.
  const std::string& key() const { return key_; }

  /// Null if the object has no such member.
  const Json* find(std::string_view key) const;
  const Json& operator[](std::string_view key) const;

 private:
  class Parser;
  const Json& expect(Kind kind) const;

  Kind kind_ = Kind::Null;
  int64_t integer_ = 0;
  std::string key_;
  std::string string_;
  std::vector<Json> children_;
};

}  // namespace ingot::engine
