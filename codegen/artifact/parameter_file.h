#pragma once

#include <deque>
#include <string>
#include <vector>

#include "codegen/artifact/compiled_model.h"
#include "support/files.h"

namespace ingot {

/// The layout of deploy_param.params: TVM's container, with each parameter's data aligned. It
/// refers to the parameters' data, and does not copy it.
class ParameterFile {
 public:
  /// `stamp` names the first tensor.
  ParameterFile(const std::vector<Parameter>& parameters, const std::string& stamp);
  ParameterFile(const ParameterFile&) = delete;
  ParameterFile& operator=(const ParameterFile&) = delete;

  const Pieces& pieces() const { return pieces_; }
  int64_t bytes() const { return bytes_; }
  /// Each parameter's name, made distinct, and where its data starts.
  const std::vector<std::string>& names() const { return names_; }
  const std::vector<int64_t>& offsets() const { return offsets_; }

 private:
  void append(std::span<const std::byte> piece);
  void append_owned(std::string text);

  std::deque<std::string> owned_;
  Pieces pieces_;
  int64_t bytes_ = 0;
  std::vector<std::string> names_;
  std::vector<int64_t> offsets_;
};

}  // namespace ingot
