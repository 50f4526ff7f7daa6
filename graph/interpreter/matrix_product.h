#pragma once

#include <cstdint>

namespace ingot {

/// result[row][column] = the sum of a[row][k] * b[column][k]. All three are dense and row-major.
void multiply_by_transpose(int64_t rows, int64_t columns, int64_t depth, const double* a,
                           const double* b, double* result);

}  // namespace ingot
