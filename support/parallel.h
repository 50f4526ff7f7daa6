#pragma once

#include <cstddef>
#include <functional>

namespace ingot {

/// The number of cores that this process may run on.
int available_cores();

/// Calls `body(i)` for each i below `count`, on all available cores. After a call throws, no new
/// one starts, and the exception of the lowest index is thrown again here.
void parallel_for_each(size_t count, const std::function<void(size_t)>& body);

}  // namespace ingot
