// A .kernel file, from its text to a program of tasks.

#include "entry.h"
#include "frontend/kernel/translation.h"
#include "graph/pipeline.h"

namespace ingot {
namespace {

void translate_and_optimize(std::string_view text) {
  build_program(translate_kernel_file(text, "fuzz.kernel"));
}

}  // namespace
}  // namespace ingot

INGOT_FUZZ_TARGET(ingot::translate_and_optimize)
