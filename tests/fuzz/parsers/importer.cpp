// An ONNX file, from its bytes to a program of tasks.

#include "frontend/onnx/importer.h"

#include "codegen/lower_task.h"
#include "entry.h"

namespace ingot {
namespace {

void import_and_optimize(std::string_view bytes) {
  const OnnxModel model = OnnxModel::parse(bytes, "model.onnx");
  for (const Declaration& input : model.summary().inputs) type_and_shape(input);
  for (Graph& graph : model.import()) build_program(std::move(graph), parse_target("llvm"));
}

}  // namespace
}  // namespace ingot

INGOT_FUZZ_TARGET(ingot::import_and_optimize)
