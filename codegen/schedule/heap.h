#pragma once

#include "codegen/loop/kernel_builder.h"

namespace ingot {

/// An int64 that orders as the number `value` does, with NaN the largest and both zeros equal.
Expr ordering_key(const Expr& value);

/// Emits the operations of a binary heap in a work item's scratch memory. Entries are int64 pairs,
/// ordered by key and then by tag, and the greatest is at slot 0. The caller keeps the size.
class Heap {
 public:
  struct Entry {
    Expr key;
    Expr tag;
  };

  Heap(KernelBuilder& builder, int64_t capacity);

  /// The entry as it is now.
  Entry read(const Expr& slot);
  void write(const Expr& slot, const Entry& entry);

  /// Makes a heap of the first `size` slots.
  void arrange(const Expr& size);
  /// Puts `entry` in the place of the one at `slot`, and restores the order below it.
  void replace(const Expr& slot, const Entry& entry, const Expr& size);
  /// Removes and returns the greatest of `size` entries, of which there is at least one.
  Entry pop(const Expr& size);

 private:
  KernelBuilder& builder_;
  Value words_;
};

}  // namespace ingot
