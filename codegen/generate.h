#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "codegen/artifact/compiled_model.h"
#include "codegen/artifact/plan_builder.h"
#include "codegen/artifact/weight_storage.h"
#include "codegen/object/object_code.h"
#include "codegen/schedule/chooser.h"
#include "codegen/target/target.h"
#include "graph/tasks/program.h"

namespace ingot {

enum class WeightForm : uint8_t {
  /// Stored as the kernels read them.
  Packed,
  /// Stored once, as their sources, and packed while the model loads.
  Compact,
  /// Packed, unless that would store 16-bit weights in a wider type.
  PackedOrHalf,
};

struct GenerateOptions {
  AlgorithmLimits limits;
  WeightForm weights = WeightForm::PackedOrHalf;
  /// What each kernel's symbol starts with.
  std::string symbol_prefix = "ingot";
  /// The answers to replay for a task. Without any, it gets its defaults.
  std::function<std::optional<Schedule>(const Task&)> schedule_for;
  /// Stands in for build_object(), on many threads at once, unless its listings are asked for.
  std::function<ObjectCode(const Kernel&, const std::string& symbol, const Schedule&)> compile;

  Listings listings;
  /// Receives each listing asked for, with a file name such as "model.ll".
  std::function<void(const std::string& file_name, const std::string& text)> on_listing;
  /// Called, one call at a time but from any thread, as kernels are finished.
  std::function<void(size_t done, size_t total)> on_progress;
};

/// Compiles a model for one target after another, into one library. Within a level equal tasks
/// become one kernel, and across all of them equal packed weights become one parameter.
class Generator {
 public:
  /// The model is one program per set of input shapes (see build_program()). Each level must need
  /// more than the last, and have a symbol prefix of its own.
  void add_level(const std::vector<Program>& programs, const Target& target,
                 const GenerateOptions& options);
  /// Links the library. No level can be added after it.
  CompiledModel finish();

  /// What the library is linked from.
  const std::vector<ObjectCode>& objects() const { return objects_; }

 private:
  KernelTable add_kernels(const std::vector<Program>& programs, const Target& target,
                          const GenerateOptions& options, std::vector<KernelInfo>& infos);
  Preparation make_preparation(const PreparedConstants& constants, const Target& target,
                               const GenerateOptions& options);

  CompiledModel model_;
  ConstantFingerprints fingerprints_;
  ParameterTable parameters_{fingerprints_};
  std::vector<ObjectCode> objects_;
};

/// For a single target.
CompiledModel generate(const std::vector<Program>& programs, const Target& target,
                       const GenerateOptions& options = {});

}  // namespace ingot
