#pragma once

#include <optional>
#include <string>
#include <vector>

// The two limits of a roofline, measured on this machine in a few tenths of a second.
namespace ingot {

/// Float32 operations a second on `threads`, with the widest vectors among `cpu_features`.
double measure_peak_flops(const std::vector<std::string>& cpu_features, int threads);

/// The same for products of `operands`, a type's name, by the best instructions among the features.
/// Without dot products of bytes, an exact int8 kernel has the int16 rate. None for other types
/// than float32, bfloat16, int16 and int8, or where there are no instructions.
std::optional<double> measure_peak(const std::string& operands,
                                   const std::vector<std::string>& cpu_features, int threads);

/// Bytes a second that `threads` read from main memory.
double measure_bandwidth(int threads);

}  // namespace ingot
