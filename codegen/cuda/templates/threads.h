#pragma once

#include <functional>
#include <string>
#include <vector>

#include "codegen/schedule/nest.h"
#include "codegen/schedule/template.h"

// Binds loops to threads.
namespace ingot::cuda {

inline constexpr int64_t kWarp = 32;

/// The largest block that templates use: a power of two whose threads may have every register.
int64_t most_threads(const Gpu& gpu);
/// The shared memory that a kernel may declare.
int64_t most_shared_bytes(const Gpu& gpu);
/// What it may ask for at its launch, on this and every later architecture.
int64_t most_requested_shared_bytes(const Gpu& gpu);

int64_t next_power_of_two(int64_t value);
/// From `least` to `most`, both powers of two.
std::vector<int64_t> powers_of_two(int64_t least, int64_t most);

/// The most elements of `type`, up to 16 bytes and 8 lanes, that divide `extent`.
int vector_lanes(DType type, int64_t extent);
/// `count` lanes of `vector` from `first`.
Expr some_lanes(const Expr& vector, int first, int count);
/// The Load in `expr` of the largest buffer, or no expression.
Expr largest_load(const Expr& expr);

void barrier(KernelBuilder& builder);

/// Asks for the size of the blocks that `total` threads are split into.
int64_t choose_block_threads(const TemplateContext& context, const std::string& name,
                             int64_t total);

/// A phase with a thread for each point of `extents`. Neighbouring threads differ in the last.
void for_each_thread(const TemplateContext& context, const std::string& choice,
                     const Extents& extents, const KernelBuilder::EmitAtPoint& body);

/// Threads that share a nest: a part of a block, or whole blocks.
struct ThreadGroup {
  /// This thread's number in the group.
  Expr member;
  int64_t size = 1;
  /// Whether the group has any work. If not, it still takes part in what the block does together.
  Expr is_busy;
  /// This thread's number in its block.
  Expr thread;
  int64_t block_threads = kWarp;
};

/// Combines `total`, a register, over each `sharers` neighbouring threads, and leaves the result in
/// all of them. Every thread of the block must reach it.
void combine_totals(KernelBuilder& builder, Op combiner, const Expr& total,
                    const ThreadGroup& group, int64_t sharers);

/// Emits a normalised nest, which every thread of the block must reach. `sharers` neighbouring
/// threads, a power of two that divides the group and the block, compute each reduction together.
void emit_nest_by(KernelBuilder& builder, const Nest& nest, const ThreadGroup& group,
                  int64_t sharers);

/// The number of terms in the reduction of `nest`, or 1.
int64_t reduction_length(const Nest& nest);
/// Whether the terms of the reduction in a normalised nest lie next to each other.
bool reduces_adjacent_elements(const Nest& nest);

/// A nest as a phase of its own. `prefix` starts the names of its choices.
void emit_grid_nest(const TemplateContext& context, const std::string& prefix, Nest nest);

}  // namespace ingot::cuda
