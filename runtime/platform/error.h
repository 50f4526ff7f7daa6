#pragma once

#include <initializer_list>
#include <stdexcept>
#include <string>
#include <string_view>

#include "ingot/runtime.h"

/// What is behind the runtime's C API.
namespace ingot::engine {

/// A failure, with the status that the C API returns for it.
class Error : public std::runtime_error {
 public:
  Error(IngotStatus status, const std::string& message)
      : std::runtime_error(message), status_(status) {}
  IngotStatus status() const { return status_; }

 private:
  IngotStatus status_;
};

/// Throws an Error whose message is the pieces joined.
[[noreturn]] void fail(IngotStatus status, std::initializer_list<std::string_view> pieces);

/// What errno means.
std::string system_error_text();

}  // namespace ingot::engine
