#pragma once

#include <vector>

namespace ingot {

/// Seconds on a clock that never goes back.
double now();

/// Measures seconds from its construction.
class Stopwatch {
 public:
  double seconds() const { return now() - start_; }

 private:
  double start_ = now();
};

/// The value that `share` of the values do not exceed, interpolated. There must be at least one.
double quantile(std::vector<double> values, double share);
double median(const std::vector<double>& values);

}  // namespace ingot
