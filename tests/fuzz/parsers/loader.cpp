// A compiled model, through the C API. The input stands in for the file that it starts like, and
// the other two come from the folder that INGOT_FUZZ_MODEL names.

#include <cstdlib>

#include "entry.h"
#include "ingot/file_format.h"
#include "ingot/runtime.h"
#include "support/files.h"
#include "support/hash.h"

namespace ingot {
namespace {

std::string intact(std::string_view name) {
  const char* folder = std::getenv("INGOT_FUZZ_MODEL");
  INGOT_CHECK(folder != nullptr);
  return read_file(fmt::format("{}/{}", folder, name));
}

/// With a right checksum, so that the reader gets as far as the content.
std::string resealed(std::string_view graph) {
  constexpr size_t kTail = file_format::kDigits + file_format::kGraphEnding.size();
  const std::string_view covered = graph.substr(0, std::max(graph.size(), kTail) - kTail);
  return fmt::format("{}{:016x}{}", covered, checksum(covered), file_format::kGraphEnding);
}

/// Nothing is run: kernels are native code, and trust the plan that was sealed with them.
bool loads(std::string_view graph, std::string_view library, std::string_view parameters) {
  const IngotModelFiles files = {graph.data(),   graph.size(),      library.data(),
                                 library.size(), parameters.data(), parameters.size()};
  IngotModel* model = nullptr;
  const IngotStatus status = ingot_model_load_from_memory(&files, nullptr, &model);
  INGOT_CHECK(status != INGOT_ERROR_INTERNAL);
  if (status != INGOT_OK) return false;
  for (size_t plan = 0; plan < ingot_model_plan_count(model); ++plan) {
    IngotPort port;
    for (size_t i = 0; i < ingot_model_input_count(model); ++i) {
      INGOT_CHECK(ingot_model_input(model, plan, i, &port) == INGOT_OK);
    }
    for (size_t i = 0; i < ingot_model_output_count(model); ++i) {
      INGOT_CHECK(ingot_model_output(model, plan, i, &port) == INGOT_OK);
    }
  }
  const IngotExecutorOptions options = {.struct_size = sizeof options, .threads = 1};
  IngotExecutor* executor = nullptr;
  INGOT_CHECK(ingot_executor_create(model, &options, &executor) != INGOT_ERROR_INTERNAL);
  ingot_executor_release(executor);
  ingot_model_release(model);
  return true;
}

void load_in_its_role(std::string_view content) {
  static const std::string graph = intact(file_format::kGraphFile);
  static const std::string library = intact(file_format::kLibraryFile);
  static const std::string parameters = intact(file_format::kParameterFile);
  static const bool has_model = loads(graph, library, parameters);
  INGOT_CHECK(has_model);
  if (content.starts_with(library[0])) {
    INGOT_CHECK(loads(graph, content, parameters) == (content == library));
  } else if (content.starts_with(parameters[0])) {
    INGOT_CHECK(loads(graph, library, content) == (content == parameters));
  } else {
    loads(content, library, parameters);
    loads(resealed(content), library, parameters);
  }
}

}  // namespace
}  // namespace ingot

INGOT_FUZZ_TARGET(ingot::load_in_its_role)
