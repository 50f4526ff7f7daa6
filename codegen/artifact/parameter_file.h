#pragma once

#include <string>
#include <vector>

#include "codegen/artifact/compiled_model.h"
#include "support/files.h"

namespace ingot {

/// The layout of deploy_param.params: TVM's container, with each parameter's data aligned.
class ParameterFile {
 public:
  /// `stamp` names the first tensor. The parameters must outlive this.
  ParameterFile(const std::vector<Parameter>& parameters, const std::string& stamp);

  /// Each parameter's name, made distinct, and where its data starts.
  const std::vector<std::string>& names() const { return names_; }
  const std::vector<int64_t>& offsets() const { return offsets_; }

  /// Works out, hands over and releases one parameter after another.
  void write(const ByteSink& sink) const;

 private:
  const std::vector<Parameter>& parameters_;
  std::string head_;
  /// What comes before each parameter's data.
  std::vector<std::string> headers_;
  std::vector<std::string> names_;
  std::vector<int64_t> offsets_;
};

}  // namespace ingot
