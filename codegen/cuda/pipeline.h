#pragma once

#include "codegen/target/target.h"
#include "graph/pipeline.h"

namespace ingot::cuda {

/// What build_program() must add for `gpu`. Kernels are right only for programs built with it.
PipelineExtensions pipeline_extensions(const Gpu& gpu);

}  // namespace ingot::cuda
