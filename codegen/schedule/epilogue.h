#pragma once

#include <functional>
#include <span>

#include "codegen/loop/vectorize.h"
#include "graph/analysis/patterns.h"

namespace ingot {

/// The store callback of a tiled kernel: applies what is fused after the reduction, and writes.
class Epilogue {
 public:
  /// Writes wherever `builder` locates `destination`, the output of the reduction's stage.
  Epilogue(KernelBuilder& builder, const TiledReduction& reduction, const Value& destination);

  /// The same with `rewrite` applied to the expression of the stored value.
  Epilogue rewritten(const std::function<Expr(const Expr&)>& rewrite) const;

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

  /// The arguments of one store().
  struct Piece {
    const Epilogue* epilogue;
    Expr first_column;
    Expr sums;
  };
  /// Stores them all. Results that are rounded to a narrow type are rounded several at a time, so
  /// that each such instruction fills a register.
  static void store_all(std::span<const Piece> pieces);

 private:
  static void store_joined(std::span<const Piece> pieces);

  KernelBuilder* builder_;
  Expr column_;
  Expr result_;
  Expr value_;
  KernelBuilder::Location location_;
  int64_t output_count_;
};

}  // namespace ingot
