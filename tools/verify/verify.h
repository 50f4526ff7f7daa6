#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tools/session.h"
#include "tools/verify/kernel_check.h"

namespace ingot {

struct VerifyOptions {
  /// The folder that the session's model was loaded from.
  std::string folder;
  /// If given, samples that take the place of the session's inputs; see sample_folder.h.
  std::string samples;
  /// The relative error that outputs may have, in place of their type's.
  std::optional<double> tolerance;
};

/// An output, or a piece of one that a kernel writes. Pieces are judged alone because large values
/// (a detector's boxes) would hide errors in small ones (its scores).
struct Result {
  std::string name;
  Comparison comparison;
  /// False where the error is only reported.
  bool has_limit = true;
  bool is_all_nan = false;
};

/// How one plan of a compiled model stands to its references, on one set of inputs.
struct Verdict {
  size_t plan = 0;
  /// Empty for the session's own inputs.
  std::string sample;
  /// For a plan with ranges: those of the inputs, such as "x=1x3x32x32".
  std::string shapes;
  /// Against the interpreter on the unoptimised graph.
  std::vector<Result> results;
  /// Against the outputs that the sample holds.
  std::vector<Result> sample_results;

  /// Only for a model that rounds to a narrow type on its way. One step there can grow without any
  /// fault, so the kernels are judged one by one, and the results have no limit unless one is
  /// given.
  std::optional<KernelVerdict> kernels;

  /// Otherwise, of the tensors that kernels write and the model names.
  size_t values_compared = 0;
  /// Rounding alone can cause this, at a jump such as Floor's, so it is no failure by itself.
  std::optional<KernelDifference> first_difference;

  bool passed() const;
};

/// Runs `session` and the interpreter for each sample, or else for each plan that the session's
/// inputs allow. Input shapes and images are the session's, not those of `model`.
std::vector<Verdict> verify(const ModelSource& model, Session& session,
                            const VerifyOptions& options, Reporter& reporter);

/// Writes the inputs that verify() would use into `folder`, as a sample for each plan.
void save_inputs(const ModelSource& model, Session& session, const std::string& folder,
                 Reporter& reporter);

}  // namespace ingot
