#include "tools/verify/sample_folder.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>

#include "support/error.h"
#include "support/files.h"
#include "support/spelling.h"
#include "tools/tensor_files/npz.h"
#include "tools/tensor_files/tensors.h"

namespace ingot {
namespace {

bool is_sample(const std::string& path) {
  return has_extension(path, ".npz") || file_exists(path + "/input_0.pb") ||
         file_exists(path + "/output_0.pb");
}

std::map<std::string, Tensor> read_numbered(const std::string& folder, std::string_view role,
                                            const std::vector<std::string>& names) {
  const auto file = [&](size_t number) { return fmt::format("{}/{}_{}.pb", folder, role, number); };
  if (file_exists(file(names.size()))) {
    refuse("{} is for an {} that the model does not have; give this model's samples",
           file(names.size()), role);
  }
  std::map<std::string, Tensor> tensors;
  for (size_t i = 0; i < names.size(); ++i) {
    if (file_exists(file(i))) tensors[names[i]] = read_tensor_file(file(i));
  }
  return tensors;
}

}  // namespace

std::vector<std::string> list_samples(const std::string& path) {
  if (is_sample(path)) return {path};
  std::vector<std::string> samples;
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator(path, error)) {
    if (is_sample(entry.path())) samples.push_back(entry.path());
  }
  if (error) refuse("cannot read the folder {}: {}", path, error.message());
  if (samples.empty()) {
    refuse(
        "{} holds no samples; give .npz files with tensors by name, or test_data_set folders with "
        "input_0.pb, output_0.pb and so on",
        path);
  }
  std::ranges::sort(samples);
  return samples;
}

Sample read_sample(const std::string& path, const std::vector<std::string>& input_names,
                   const std::vector<std::string>& output_names) {
  if (is_directory(path)) {
    return {read_numbered(path, "input", input_names), read_numbered(path, "output", output_names)};
  }
  Sample sample;
  for (const auto& [name, tensor] : read_npz(path)) {
    const bool is_input = std::ranges::count(input_names, name) > 0;
    const bool is_output = std::ranges::count(output_names, name) > 0;
    // A misspelt output would otherwise go unchecked.
    if (!is_input && !is_output) {
      refuse("{} holds '{}', but the model's inputs are '{}' and its outputs '{}'; use those names",
             path, name, fmt::join(input_names, "', '"), fmt::join(output_names, "', '"));
    }
    (is_input ? sample.inputs : sample.outputs)[name] = tensor;
  }
  return sample;
}

}  // namespace ingot
