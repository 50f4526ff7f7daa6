#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "ingot/runtime.h"
#include "runtime/loading/sizes.h"

// The `metadata` of deploy_graph.json, as the runtime holds it. docs/formats.md gives the meaning.
namespace ingot::engine {

struct ElementType {
  IngotDType code = 0;
  const char* name = nullptr;
  size_t size = 0;
};

/// All null for an unknown one.
ElementType element_type(IngotDType code);
ElementType element_type(std::string_view name);

/// Such as "1x3x640x640", or "scalar".
std::string shape_text(std::span<const int64_t> shape);

/// A tensor that a kernel or the caller sees.
struct View {
  std::string name;
  ElementType type;
  /// The bounds.
  std::vector<int64_t> shape;
  /// Empty if the shape is the same in every run.
  std::vector<Formula> true_shape;
  /// Otherwise it has the strides of its bounds: in format 1, and as a state that grows in place.
  bool is_dense = true;
};

struct Port : View {
  /// At the bounds.
  size_t bytes = 0;

  /// For sizes of the plan's dimensions. What depends on data stays at its bound.
  int64_t size_at(size_t axis, std::span<const int64_t> dimensions) const;
  std::vector<int64_t> shape_at(std::span<const int64_t> dimensions) const;
  size_t bytes_at(std::span<const int64_t> dimensions) const;
};

struct Argument : View {
  Address address;
  /// In elements, at the bounds.
  std::vector<int64_t> strides;
  /// Empty if those always hold. The offset is in elements after the address.
  std::vector<Formula> true_strides;
  Formula offset;
};

struct Step;

struct KernelStep {
  size_t kernel = 0;
  /// The inputs' addresses and then the outputs'.
  std::vector<Address> addresses;
  std::vector<Argument> outputs;
  std::vector<std::string> origins;
  /// Of all its arguments together. 0 if the file does not say.
  size_t bytes = 0;
  /// Where it is not simply the kernel's.
  std::optional<Formula> flop;
};

struct CopyStep {
  Address from;
  Address to;
  size_t bytes = 0;
  std::optional<Address> slot;
  /// How many slots fit in the destination's buffer.
  size_t slot_count = 0;
};

struct IfStep {
  Address condition;
  std::vector<Step> then_steps;
  std::vector<Step> else_steps;
};

struct LoopStep {
  Address counter;
  Address trip_count;
  Address condition;
  int64_t max_iterations = 0;
  std::vector<Step> body;
  std::vector<std::string> origins;
};

struct RequireStep {
  Address condition;
  std::string message;
  std::vector<std::string> origins;
};

struct Step {
  std::variant<KernelStep, CopyStep, IfStep, LoopStep, RequireStep> action;
};

/// For viewers: a run does not need it.
struct ArenaBuffer {
  std::string name;
  size_t offset = 0;
  size_t bytes = 0;
  size_t first_call = 0;
  size_t last_call = 0;
};

struct Plan {
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  size_t arena_bytes = 0;
  std::vector<Step> steps;
  std::vector<ArenaBuffer> buffers;
  std::vector<Dimension> dimensions;
  std::optional<Address> seed;
  /// So many of the last outputs are the next run's last inputs.
  size_t state_count = 0;

  /// The ports that the caller sees, and the inputs that are states.
  std::span<const Port> given_inputs() const {
    return {inputs.data(), inputs.size() - state_count};
  }
  std::span<const Port> given_outputs() const {
    return {outputs.data(), outputs.size() - state_count};
  }
  std::span<const Port> states() const { return std::span(inputs).last(state_count); }
  std::vector<int64_t> typical_dimensions() const;
  /// Such as "1..8x3x32..1280:32", or "1x<=300x6".
  std::string shape_text(const Port& port) const;
};

struct KernelInfo {
  std::string symbol;
  std::string task_key;
  std::string schedule;
  int64_t flop = 0;
  size_t shared_scratch_bytes = 0;
  size_t thread_scratch_bytes = 0;
  /// Only for a kernel that a GPU leaves to its host: the bytes to copy for each argument.
  std::vector<size_t> host_copies;
  /// The name of the type that it multiplies in.
  std::string operands = "float32";
  /// For a kernel on a GPU: the bytes that it may touch from each argument's address. Empty if the
  /// file does not say.
  std::vector<size_t> spans;
};

/// Packs the weights while the model loads. What its plan leaves in its arena takes the place of
/// the parameter file for the level's own plans.
struct Preparation {
  std::vector<KernelInfo> kernels;
  /// Only calls and plain copies.
  Plan plan;
};

struct FileInfo {
  size_t bytes = 0;
  uint64_t checksum = 0;
};

/// The code for one kind of processor.
struct Level {
  std::string cpu;
  std::vector<std::string> cpu_features;
  size_t kernel_count = 0;
};

/// A stretch of a file.
struct Extent {
  size_t offset = 0;
  size_t bytes = 0;
};

/// The target, kernels and plans are those of one level.
struct Manifest {
  /// The buffers of a run: these two, then each input, then each output.
  static constexpr size_t kArena = 0;
  static constexpr size_t kParameters = 1;
  static constexpr size_t kFirstInput = 2;
  size_t first_output() const { return kFirstInput + plans.front().inputs.size(); }

  std::string build;
  std::string target;
  std::string device;
  std::string architecture;
  std::string cpu;
  std::vector<std::string> cpu_features;
  int64_t threads = 1;
  /// "fp32", "fp16", "bf16" or "int8": what the operands of float32 products may be rounded to.
  std::string precision;
  FileInfo library;
  FileInfo parameters;
  /// All that the files hold, the least demanding first.
  std::vector<Level> levels;
  /// How many kernels the levels before this one have, with those of their preparations.
  size_t first_kernel = 0;
  /// The parameters that only other levels read.
  std::vector<Extent> unused_parameters;
  std::vector<KernelInfo> kernels;
  /// The most that any kernel takes.
  size_t max_arguments = 0;
  /// At least one. Their ports agree in all but shape.
  std::vector<Plan> plans;
  std::optional<Preparation> preparation;
  std::vector<std::pair<std::string, std::string>> model_metadata;
};

/// Checks the version and checksum of `text`, and that each address lies within its buffer.
/// Messages call the file `name`. Without the name of a `level`, reads the best that this processor
/// can run, or the first if it can run none.
Manifest parse_manifest(std::string_view text, const std::string& name,
                        const std::string& level = "");

/// Reads the one in `directory`, which may be for another machine.
Manifest read_manifest(const std::string& directory, const std::string& level = "");

}  // namespace ingot::engine
