#pragma once

#include <functional>
#include <string>
#include <unordered_map>
#include <vector>

#include "codegen/loop/kernel.h"
#include "graph/tasks/task.h"

namespace ingot {

/// Writes the kernel of one task, statement by statement.
class KernelBuilder {
 public:
  using Emit = std::function<void()>;
  using EmitAt = std::function<void(const Expr& index)>;
  using EmitAtPoint = std::function<void(const Indices& point)>;

  explicit KernelBuilder(const Task& task);

  /// Where an element of a tensor lies.
  struct Location {
    Value buffer;
    Expr index;
  };
  /// Tensors are the task's inputs and outputs, and stages that were given storage.
  Location locate(const Value& tensor, const Indices& indices);
  /// Keeps the result of an inner stage in memory, where `locator` says.
  void give_storage(const Value& stage_output, std::function<Location(const Indices&)> locator);

  /// A tensor whose element at some indices is that of `tensor` at those plus `offsets`.
  Value shifted(const Value& tensor, Indices offsets);

  /// `expr`, which loads tensors, as loads of buffers. An inner stage without storage is computed
  /// in place: this is how prologues are fused.
  Expr lower(const Expr& expr);
  Expr load(const Value& tensor, const Indices& indices) { return lower(tensor(indices)); }
  void store_element(const Value& tensor, const Indices& indices, const Expr& value);

  /// A buffer that holds `packed`, a derived constant that is made from the input `constant`.
  Value packed_input(const Value& constant, const Value& packed);
  /// Records a decision about the packing, for other kernels that read the same weights.
  void note_packing(const std::string& name, int64_t value) { kernel_.packing[name] = value; }
  /// Aligned memory of any content, for one work item or for the whole kernel.
  Value private_scratch(const std::string& name, DType type, int64_t count);
  Value shared_scratch(const std::string& name, DType type, int64_t count);
  /// The memory of `scratch`, as elements of another type.
  Value view_as(const Value& scratch, DType type);

  /// A phase with one work item per point of `sizes`. Every statement is inside a phase.
  void parallel(const Indices& sizes, const EmitAtPoint& body);
  /// The same for blocks of work that may `overlap`. Their order then makes no bit differ.
  void parallel_blocks(const Indices& sizes, bool overlap, const EmitAtPoint& body);
  /// Emits two variants of the same work, as phases of which only one's run. `condition` depends
  /// only on symbols.
  void variants(const Expr& condition, const Emit& if_true, const Emit& if_false);
  /// Within a phase: emits the phases of another kernel as loops of this work item, which gets all
  /// of that kernel's scratch memory for itself.
  void inline_phases(const Emit& kernel);
  /// Emits `count` independent kernels of fixed sizes. Their first phases become one, which has the
  /// work items of them all, and so do their later ones.
  void side_by_side(size_t count, const std::function<void(size_t)>& kernel);
  /// A phase for a GPU, where an item is a block of `threads`.
  void parallel(const Extents& extents, int64_t threads,
                const std::function<void(const Indices& block, const Expr& thread)>& body);
  /// `extent` needs a bounded range for the index to have one.
  void loop(const std::string& name, const Expr& extent, const EmitAt& body);
  /// Nested loops over the axes' extents, with new variables.
  void loops(const std::vector<Axis>& axes, const EmitAtPoint& body);
  void loop_while(const Expr& condition, const Emit& body);
  void when(const Expr& condition, const Emit& then_body, const Emit& else_body = {});

  /// Evaluates `value` here and now. An expression that is not bound so is evaluated anew by each
  /// statement that has it.
  Expr let(const std::string& name, const Expr& value);
  /// The same for each of `values`.
  Indices let_all(const std::string& name, Indices values);
  /// A register that can be assigned to.
  Expr local(const std::string& name, const Expr& initial);
  void assign(const Expr& local, const Expr& value);
  void store(const Value& buffer, const Expr& index, const Expr& value);
  void prefetch(const Value& buffer, const Expr& index);
  void together(Collective collective);
  /// Shapes the matrix registers of this phase. All its products must agree on them.
  void use_matrices(std::vector<MatrixRegister> matrices);
  void matrix_step(MatrixStep step);

  Kernel finish() &&;

 private:
  Statements collect(const Emit& body);
  void emit(Statement statement);
  size_t position_of_input(const Value& tensor) const;
  Value buffer_of(const Value& tensor);
  Value add_scratch(const std::string& name, DType type, int64_t count, bool is_shared);

  const Task& task_;
  Kernel kernel_;
  std::vector<Statements> open_blocks_;
  std::vector<MatrixRegister> matrices_;
  bool inlines_phases_ = false;
  std::unordered_map<Value, std::pair<Value, Indices>> shifts_;
  std::unordered_map<Value, Value> buffers_;
  std::unordered_map<Value, std::function<Location(const Indices&)>> stage_storage_;
};

}  // namespace ingot
