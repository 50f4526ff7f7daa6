#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <variant>
#include <vector>

#include "graph/ir/expr.h"

namespace ingot {

// The loop IR. Buffers are one-dimensional values, and expressions may have lanes but no Reduce.

struct Statement;
using Statements = std::vector<Statement>;

/// Defines `variable` for the statements that follow. Only a mutable one may be assigned to.
struct Define {
  Expr variable;
  Expr value;
  bool is_mutable = false;
};

struct Assign {
  Expr variable;
  Expr value;
};

/// Writes adjacent elements from a scalar `index`, or one per lane of a vector `index`.
struct Store {
  Value buffer;
  Expr index;
  Expr value;
};

/// Asks for an element to be cached. The index may be out of range.
struct Prefetch {
  Value buffer;
  Expr index;
};

/// for (variable = 0; variable < extent; ++variable), with `extent` evaluated once.
struct For {
  Expr variable;
  Expr extent;
  Statements body;
};

struct While {
  Expr condition;
  Statements body;
};

struct When {
  Expr condition;
  Statements then_body;
  Statements else_body;
};

/// What the threads of a GPU's work item do together. All of them must reach it.
struct Collective {
  enum class Kind : uint8_t {
    /// Waits for all threads, and makes their writes to private scratch visible.
    Barrier,
    /// (value, distance). Gives the value of the thread whose number is this one's xor `distance`,
    /// which is below 32.
    Exchange,
    /// (eight adjacent float16 of private scratch). Each eight threads of a warp name the rows of
    /// one 8x8 quarter of a matrix, and each gets its part for MultiplyFragments.
    LoadFragment,
    /// The same with each quarter transposed.
    LoadTransposedFragment,
    /// (a, b). Adds the product of a and b transposed, both 16x16, to the float32 result.
    MultiplyFragments,
    /// (a Load of private scratch, a value). Starts to store the value there. Not all threads need
    /// reach this one.
    StartCopy,
    /// Makes a group of the copies that a thread has started since the last group.
    CloseCopies,
    /// (a constant). Waits until at most that many of a thread's groups are under way.
    AwaitCopies,
    /// (counter, blocks). A barrier that also publishes the block's writes. Gives whether this is
    /// the last of `blocks` to reach that counter; it then sees the writes of them all.
    Arrive,
  };

  Kind kind = Kind::Barrier;
  /// A mutable variable, for the kinds that give something.
  Expr result;
  std::vector<Expr> operands;
};

/// A register of a CPU's matrix unit. As the right-hand operand of a product, each of its rows has,
/// for every column, the group of depth elements that fills four bytes.
struct MatrixRegister {
  DType type = DType::Float32;
  int rows = 0;
  int row_elements = 0;

  bool operator==(const MatrixRegister&) const = default;
};

/// One instruction of that unit. Registers are named by their position in Phase::matrices.
struct MatrixStep {
  enum class Kind : uint8_t { Clear, Load, Store, MultiplyAdd };

  Kind kind = Kind::Clear;
  int matrix = 0;
  /// For Load and Store: the first element, and the elements from one row to the next.
  Value buffer;
  Expr index;
  int64_t pitch = 0;
  /// For MultiplyAdd, which adds their product to `matrix`.
  int left = 0;
  int right = 0;
};

struct Statement {
  std::variant<Define, Assign, Store, Prefetch, For, While, When, Collective, MatrixStep> action;
};

/// Work items that run in any order, on any threads. Two items may write the same element only if
/// they write the same bits.
struct Phase {
  Expr item;
  int64_t items = 1;
  Statements body;
  /// Which of two NaNs an operation gives depends on the order of its registers. With this, every
  /// NaN that is stored outside private scratch has all its bits set.
  bool unifies_nans = false;
  /// On a GPU an item is a block of `threads`, which all run the body and share its scratch.
  Expr thread;
  int64_t threads = 1;
  std::vector<MatrixRegister> matrices;

  /// How many of the items exist in a run, if that depends on symbols. Only on a CPU.
  Expr true_items;
};

struct KernelInput {
  Value buffer;
  /// Its position in Task::inputs.
  size_t source = 0;
  /// If set, the kernel reads this in place of that constant. It is a recipe over `placeholder`.
  Value packed;
  Value placeholder;

  /// What the kernel is given by a task that has `input` at that position.
  Value argument_for(const Value& input) const;
};

/// The decisions that fix how a kernel's weights lie in memory, by name.
using Packing = std::map<std::string, int64_t>;

struct ScratchBuffer {
  Value buffer;
  /// Whether all threads see it, in every phase. Otherwise it lasts for one work item.
  bool is_shared = false;
  int64_t offset = 0;
};

/// A task under one schedule. Its arguments are its inputs, then the task's outputs.
struct Kernel {
  std::string template_name;
  /// Changes when recorded answers to the template's choices lose their meaning.
  int template_version = 0;
  /// Whose back end it is from: "cpu" or "cuda".
  std::string device = "cpu";
  std::vector<KernelInput> inputs;
  Packing packing;
  std::vector<Value> outputs;
  /// The inputs and outputs that a GPU must not take to start at a multiple of 16 bytes.
  std::vector<Value> unaligned;
  std::vector<ScratchBuffer> scratch;
  int64_t shared_scratch_bytes = 0;
  int64_t thread_scratch_bytes = 0;
  /// A Define for each symbol, which loads it. They also stand at the start of each phase.
  Statements symbols;
  std::vector<Phase> phases;
};

/// Throws InternalError on a variable or buffer out of scope, or on mismatched types or lanes.
void verify(const Kernel& kernel);

std::string to_string(const Kernel& kernel);

}  // namespace ingot
