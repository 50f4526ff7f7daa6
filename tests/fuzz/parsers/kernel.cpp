// A .kernel file, from its text to a program of tasks.

#include "codegen/lower_task.h"
#include "entry.h"
#include "frontend/kernel/translation.h"

namespace ingot {
namespace {

void translate_and_optimize(std::string_view text) {
  build_program(translate_kernel_file(text, "fuzz.kernel"), parse_target("llvm"));
}

}  // namespace
}  // namespace ingot

INGOT_FUZZ_TARGET(ingot::translate_and_optimize)
