#include "support/timing.h"

#include <algorithm>
#include <ctime>

#include "support/error.h"

namespace ingot {

double now() {
  timespec time{};
  clock_gettime(CLOCK_MONOTONIC, &time);
  return static_cast<double>(time.tv_sec) + (1e-9 * static_cast<double>(time.tv_nsec));
}

double quantile(std::vector<double> values, double share) {
  INGOT_CHECK(!values.empty());
  std::sort(values.begin(), values.end());
  const double position = share * static_cast<double>(values.size() - 1);
  const auto below = static_cast<size_t>(position);
  const size_t above = std::min(below + 1, values.size() - 1);
  return values[below] +
         ((position - static_cast<double>(below)) * (values[above] - values[below]));
}

double median(const std::vector<double>& values) { return quantile(values, 0.5); }

}  // namespace ingot
