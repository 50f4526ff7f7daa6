#pragma once

#include <string>
#include <vector>

// The two limits of a roofline, measured on this machine in a few tenths of a second.
namespace ingot {

/// Float32 operations a second on `threads`, with the widest vectors among `cpu_features`.
double measure_peak_flops(const std::vector<std::string>& cpu_features, int threads);

/// Bytes a second that `threads` read from main memory.
double measure_bandwidth(int threads);

}  // namespace ingot
