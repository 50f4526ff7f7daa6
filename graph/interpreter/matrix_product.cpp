#include "graph/interpreter/matrix_product.h"

#include <Eigen/Core>

namespace ingot {

void multiply_by_transpose(int64_t rows, int64_t columns, int64_t depth, const double* a,
                           const double* b, double* result) {
  // Eigen is column-major, so each matrix appears here as its transpose.
  const Eigen::Map<const Eigen::MatrixXd> left(b, depth, columns);
  const Eigen::Map<const Eigen::MatrixXd> right(a, depth, rows);
  Eigen::Map<Eigen::MatrixXd>(result, columns, rows).noalias() = left.transpose() * right;
}

}  // namespace ingot
