#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "codegen/artifact/compiled_model.h"
#include "graph/interpreter/recipes.h"
#include "graph/tasks/program.h"

// The two ways to store the constants that kernels read: packed in the parameter file, or as their
// sources, from which a preparation packs them while the model loads.
namespace ingot {

/// The constants of the parameter file. Equal ones are stored once, whichever plan or level reads
/// them.
class ParameterTable {
 public:
  explicit ParameterTable(ConstantFingerprints& fingerprints) : fingerprints_(fingerprints) {}

  BufferRef add(const Value& constant);
  std::vector<Parameter> take() && { return std::move(parameters_); }

 private:
  ConstantFingerprints& fingerprints_;
  std::vector<Parameter> parameters_;
  std::unordered_map<std::string, size_t> positions_;
};

/// Lays out one level's prepared memory, and makes the program that fills it.
class PreparedConstants {
 public:
  explicit PreparedConstants(ConstantFingerprints& fingerprints) : fingerprints_(fingerprints) {}

  BufferRef add(const Value& constant);
  /// Its arena is the prepared memory, and the constants that it reads are the ones to store.
  const Program& program() const { return program_; }

 private:
  ConstantFingerprints& fingerprints_;
  Program program_;
  std::unordered_map<std::string, int64_t> offsets_;
};

/// Whether preparing `constant` would store something else than its own data.
bool can_be_prepared(const Value& constant);

/// Whether `constant` holds 16-bit weights in a wider type.
bool widens_half_weights(const Value& constant);

}  // namespace ingot
