#pragma once

#include <map>
#include <string>
#include <vector>

#include "codegen/target/target.h"

namespace ingot {

/// The GPU of a target whose kind is "cuda" or a tag. Leaves in `options` only those of the host.
Gpu read_gpu(const std::string& kind, std::map<std::string, std::string>& options,
             const GpuProbe& probe);

/// The names that stand for a GPU, such as "nvidia/tesla-p100".
std::vector<std::string> gpu_tags();

/// Such as "cuda -arch=sm_86 -precision=fp16". Limits at their defaults are left out.
std::string to_string(const Gpu& gpu, Precision precision);

}  // namespace ingot
