#pragma once

#include <string>
#include <vector>

#include "graph/ir/graph.h"

namespace ingot {

/// An output or, where that is a concatenation, one of its pieces. Pieces are judged apart because
/// large values (a detector's boxes) would hide errors in small ones (its scores).
struct OutputPart {
  /// Such as "output0[:, 4:84]".
  std::string name;
  size_t output = 0;
  int axis = 0;
  int64_t first = 0;
  int64_t end = INT64_MAX;
};

std::vector<OutputPart> find_output_parts(const Graph& graph);

/// How far a model's outputs are from those wanted, over any number of runs.
class OutputErrors {
 public:
  explicit OutputErrors(const std::vector<OutputPart>& parts)
      : parts_(&parts), differences_(parts.size()), norms_(parts.size()) {}

  void add(const std::vector<Tensor>& got, const std::vector<Tensor>& wanted);

  /// The L2 norm of the difference over that of what was wanted. For integers, the share that
  /// differ.
  double of(size_t part) const;
  size_t worst_part() const;
  double worst() const { return parts_->empty() ? 0 : of(worst_part()); }

 private:
  const std::vector<OutputPart>* parts_;
  /// By part: sums of squares, or for integers counts.
  std::vector<double> differences_;
  std::vector<double> norms_;
  std::vector<bool> are_counts_ = std::vector<bool>(norms_.size());
};

}  // namespace ingot
