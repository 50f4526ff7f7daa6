#include "codegen/artifact/static_model.h"

#include <algorithm>
#include <cctype>

#include "ingot/kernel_abi.h"
#include "support/error.h"

namespace ingot {
namespace {

/// A program's code reaches its data by 32-bit offsets, and has data of its own too.
constexpr size_t kMostParameterBytes = size_t{3} << 29;

constexpr const char* kHeader = R"(/* Written by `ingot compile`. Link the program with {0}.o. */
#ifndef INGOT_MODEL_{0}_H
#define INGOT_MODEL_{0}_H

#include <ingot/runtime.h>

#ifdef __cplusplus
extern "C" {{
#endif

/* For ingot_model_load_linked(), or the constructor of ingot::runtime::Model. */
extern const IngotLinkedModel {0};

#ifdef __cplusplus
}}
#endif

#endif
)";

}  // namespace

std::string static_symbol(const std::string& name) {
  const auto is_allowed = [](unsigned char c) { return c < 128 && (std::isalnum(c) || c == '_'); };
  if (name.empty() || name.size() > 128 || (name[0] >= '0' && name[0] <= '9') ||
      !std::all_of(name.begin(), name.end(), is_allowed)) {
    refuse("'{}' cannot name a model in C; use letters, digits and _, as in --static yolo", name);
  }
  return name + "_model";
}

std::map<std::string, std::string> static_files(const std::string& symbol,
                                                const CompiledModel& model,
                                                std::vector<ObjectCode> kernels,
                                                const Target& target) {
  const Artifact artifact(model);
  const size_t graph_bytes = artifact.graph.size();
  const size_t parameter_bytes = artifact.parameters.size();
  if (parameter_bytes > kMostParameterBytes) {
    refuse("{} bytes of parameters are too many to link into a program; load the three files",
           parameter_bytes);
  }
  std::vector<TableEntry> addresses;
  for (const CompiledLevel& level : model.levels) {
    for (const KernelInfo& kernel : level.kernels) addresses.emplace_back(kernel.symbol);
    if (!level.preparation) continue;
    for (const KernelInfo& kernel : level.preparation->kernels)
      addresses.emplace_back(kernel.symbol);
  }
  // The fields of IngotLinkedModel.
  const std::vector<TableEntry> fields = {
      sizeof(IngotLinkedModel), symbol + "_graph",   graph_bytes,     symbol + "_parameters",
      parameter_bytes,          symbol + "_kernels", addresses.size()};
  INGOT_CHECK(fields.size() * sizeof(uint64_t) == sizeof(IngotLinkedModel));

  std::vector<ObjectCode> objects = std::move(kernels);
  objects.push_back(embed_data(artifact.graph, symbol + "_graph", target));
  objects.push_back(embed_data(artifact.parameters, symbol + "_parameters", target));
  objects.push_back(embed_table(addresses, symbol + "_kernels", target));
  objects.push_back(embed_table(fields, symbol, target));
  std::map<std::string, std::string> files;
  files[symbol + ".o"] = join_objects(objects);
  files[symbol + ".h"] = fmt::format(kHeader, symbol);
  return files;
}

}  // namespace ingot
