#pragma once

#include "codegen/schedule/backend.h"

namespace ingot::cpu {

const Backend& backend();

}  // namespace ingot::cpu
