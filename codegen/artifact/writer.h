#pragma once

#include <map>
#include <optional>
#include <string>

#include "codegen/artifact/parameter_file.h"

namespace ingot {

/// The content of a model's three files. Equal models give equal bytes.
class Artifact {
 public:
  /// Refers to the model's library and parameters, which must outlive it.
  explicit Artifact(const CompiledModel& model);

  Pieces graph() const { return {bytes_of(graph_)}; }
  Pieces library() const { return {library_, bytes_of(stamp_)}; }
  const Pieces& parameters() const { return parameters_->pieces(); }

 private:
  std::span<const std::byte> library_;
  std::string stamp_;
  std::string graph_;
  std::optional<ParameterFile> parameters_;
};

/// In bytes.
size_t size_of(const Pieces& content);
std::string concatenate(const Pieces& content);

/// Writes the three files into `folder`, and `extra_files` (name to content) beside them. Throws
/// UserError, and leaves the folder as it was, if it cannot.
void write_artifact(const CompiledModel& model, const std::string& folder,
                    const std::map<std::string, std::string>& extra_files = {});
void write_artifact(const Artifact& artifact, const std::string& folder,
                    const std::map<std::string, std::string>& extra_files = {});

}  // namespace ingot
