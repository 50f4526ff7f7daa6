#pragma once

#include "codegen/loop/vectorize.h"
#include "graph/analysis/patterns.h"

namespace ingot {

/// The store callback of a tiled kernel: applies what is fused after the reduction, and writes.
class Epilogue {
 public:
  /// Writes wherever `builder` locates `destination`, the output of the reduction's stage.
  Epilogue(KernelBuilder& builder, const TiledReduction& reduction, const Value& destination);

  /// The same with some output axes fixed, or expressed by other variables.
  Epilogue at(const Substitution& position) const;

  /// Loads of the element that store() writes and of those that it reads, such as a residual. They
  /// are left at the reduction's column.
  std::vector<Expr> accesses() const;

  /// The variable of that column.
  const Expr& column() const { return column_; }

  /// Finishes `sums`, whose lanes are neighbouring columns from `first_column`. Every other axis
  /// has been fixed.
  void store(const Expr& first_column, const Expr& sums) const;

 private:
  KernelBuilder* builder_;
  Expr column_;
  Expr result_;
  Expr value_;
  KernelBuilder::Location location_;
  int64_t output_count_;
};

}  // namespace ingot
