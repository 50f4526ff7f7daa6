#pragma once

#include <optional>
#include <string>
#include <vector>

#include "graph/interpreter/compare.h"
#include "tools/session.h"

namespace ingot {

/// A kernel whose result is not the interpreter's.
struct KernelDifference {
  std::string symbol;
  std::string schedule;
  std::vector<std::string> origins;
  std::string value;
  Comparison comparison;
};

/// How one plan of a compiled model stands to the interpreter.
struct Verdict {
  size_t plan = 0;
  /// Each output, and then each piece of one that a kernel wrote and got wrong. Pieces are judged
  /// alone because large values (a detector's boxes) would hide errors in small ones (its scores).
  std::vector<std::pair<std::string, Comparison>> results;
  size_t values_compared = 0;
  /// Rounding alone can cause this, at a jump such as Floor's, so it is no failure by itself.
  std::optional<KernelDifference> first_difference;

  bool passed() const;
};

/// Runs `session` and the interpreter, on the model's unoptimised graph, for each plan that the
/// session's inputs allow. Input shapes and images are the session's, not those of `model`.
std::vector<Verdict> verify(ModelSource model, Session& session, Reporter& reporter);

}  // namespace ingot
