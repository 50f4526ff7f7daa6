#include "runtime/platform/error.h"

#include <cerrno>
#include <system_error>

namespace ingot::engine {

void fail(IngotStatus status, std::initializer_list<std::string_view> pieces) {
  std::string message;
  for (const std::string_view piece : pieces) message += piece;
  throw Error(status, message);
}

std::string system_error_text() { return std::generic_category().message(errno); }

}  // namespace ingot::engine
