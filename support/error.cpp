#include "support/error.h"

namespace ingot {

void check_failed(const char* condition, const char* file, int line) {
  bug("{}:{}: expected {}", file, line, condition);
}

}  // namespace ingot
