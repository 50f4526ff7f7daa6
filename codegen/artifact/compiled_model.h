#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "graph/ir/value.h"

namespace ingot {

/// An address that the runtime resolves.
struct BufferRef {
  /// Prepared is the memory that a level's preparation fills while the model loads.
  enum class Space : uint8_t { Arena, Parameter, Input, Output, Prepared };

  Space space = Space::Arena;
  /// Which parameter, input or output. Zero in the other spaces.
  int index = 0;
  /// In bytes.
  int64_t offset = 0;
};

/// A size that the runtime works out.
struct Formula {
  enum class Kind : uint8_t { Number, Dimension, Stored, Add, Mul, Div, Mod, Min, Max };

  Kind kind = Kind::Number;
  /// The number itself, or a position in Plan::dimensions.
  int64_t number = 0;
  /// The int64 that is Stored.
  BufferRef address;
  std::vector<Formula> operands;
};

/// A tensor that a kernel reads or writes.
struct KernelArgument {
  BufferRef buffer;
  /// The graph value that it holds, by which `verify` finds the interpreter's. A name that the
  /// imported graph has always means that graph's value.
  std::string name;
  DType dtype = DType::Float32;
  /// At the bounds. The strides are in elements.
  Extents extents;
  Extents strides;
  /// All three are empty unless something here depends on symbols. The offset is in elements.
  std::vector<Formula> true_extents;
  std::vector<Formula> true_strides;
  std::optional<Formula> offset;
};

struct Step;

/// Calls a kernel with the inputs' addresses followed by the outputs'.
struct KernelStep {
  int kernel = 0;
  std::vector<KernelArgument> inputs;
  std::vector<KernelArgument> outputs;
  std::vector<std::string> origins;
  /// Where it is not simply the kernel's.
  std::optional<Formula> flop;
};

/// Copies `bytes` bytes. With a `slot` (an int64), the destination moves on by slot times `bytes`.
struct CopyStep {
  BufferRef from;
  BufferRef to;
  int64_t bytes = 0;
  std::optional<BufferRef> slot;
};

struct IfStep {
  BufferRef condition;  // bool
  std::vector<Step> then_steps;
  std::vector<Step> else_steps;
};

/// for (counter = 0; counter < trip_count && condition; ++counter) body. The run fails when the
/// body would start with the counter at `max_iterations`.
struct LoopStep {
  BufferRef counter;     // int64
  BufferRef trip_count;  // int64
  BufferRef condition;   // bool
  int64_t max_iterations = 0;
  std::vector<Step> body;
  std::vector<std::string> origins;
};

/// Fails the run unless the bool `condition` holds.
struct RequireStep {
  BufferRef condition;
  std::string message;
  std::vector<std::string> origins;
};

struct Step {
  std::variant<KernelStep, CopyStep, IfStep, LoopStep, RequireStep> action;
};

/// An input or output of the model. It is dense and row-major at its true sizes.
struct Port {
  std::string name;
  DType dtype = DType::Float32;
  Extents extents;
  /// As in KernelArgument. These stay valid until the run ends.
  std::vector<Formula> true_extents;
  /// For a state that grows in place: it has the strides of its bounds, and starts with its input.
  bool extends_input = false;
};

/// A size of the inputs that may be any of low, low + step and so on up to high.
struct Dimension {
  std::string name;
  int64_t low = 0;
  int64_t high = 0;
  int64_t step = 1;
  int64_t typical = 0;
  /// The int64 that gets the size divided by the step, before each run.
  BufferRef symbol;
};

/// A stretch of the arena that holds one tensor, or the pieces of a concatenation. For viewers.
struct ArenaBuffer {
  std::string name;
  int64_t offset = 0;
  int64_t bytes = 0;
  /// Its first and last use, counting the plan's kernel steps in the order of the file.
  int64_t first_call = 0;
  int64_t last_call = 0;
};

/// How to run the model for one set of input shapes, or of ranges.
struct Plan {
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  int64_t arena_bytes = 0;
  std::vector<Step> steps;
  std::vector<ArenaBuffer> buffers;
  std::vector<Dimension> dimensions;
  /// The uint64 that gets a new number before each run, if the model draws random ones.
  std::optional<BufferRef> seed;
  /// So many of the last outputs are the next run's last inputs.
  size_t state_count = 0;
};

struct KernelInfo {
  /// The IngotKernel that the library exports.
  std::string symbol;
  /// The key of its task, as in tuning databases.
  std::string task_key;
  /// The template and its choices, as text.
  std::string schedule;
  /// Arithmetic operations per call, by the task's definition, at typical sizes.
  int64_t flop = 0;
  int64_t shared_scratch_bytes = 0;
  int64_t thread_scratch_bytes = 0;
  /// Only for a kernel that a GPU leaves to its host: the bytes to copy for each argument.
  std::vector<int64_t> host_copies;
  /// The type that it multiplies in.
  DType operands = DType::Float32;
  /// Only for a kernel on a GPU: the bytes that it may touch from each argument's address.
  std::vector<int64_t> spans;
};

struct Parameter {
  std::string name;
  /// A constant. If it has a recipe, that is worked out only as the file is written.
  Value data;
  /// Stands for its content.
  std::string fingerprint;

  int64_t bytes() const { return data.count() * size_of(data.dtype()); }
};

/// Packs the weights while the model loads. Its kernels run on the host, and its plan has no ports:
/// what it leaves in its arena is the prepared memory.
struct Preparation {
  std::vector<KernelInfo> kernels;
  Plan plan;
};

/// The code for one kind of processor, and how to run it.
struct CompiledLevel {
  /// The target's canonical spelling, and its processor.
  std::string target;
  std::string cpu;
  /// The instruction set extensions that the code may use, by LLVM's names ("avx2", "fma").
  std::vector<std::string> cpu_features;
  /// The thread count that schedules were chosen for.
  int threads = 1;
  std::string precision = "fp32";
  std::vector<KernelInfo> kernels;
  std::vector<Plan> plans;
  /// With one, the plans read all their constants from the prepared memory.
  std::optional<Preparation> preparation;
};

/// All that goes into the three files.
struct CompiledModel {
  /// "cpu" or "cuda".
  std::string device = "cpu";
  /// "x86_64" or "aarch64".
  std::string architecture;
  /// At least one. The least demanding comes first.
  std::vector<CompiledLevel> levels;
  /// A shared library that exports each kernel of each level and has no undefined symbol.
  std::vector<std::byte> library;
  std::vector<Parameter> parameters;
  std::map<std::string, std::string> metadata;
};

}  // namespace ingot
