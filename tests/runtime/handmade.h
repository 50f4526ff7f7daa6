#pragma once

#include <string>

#include "codegen/artifact/compiled_model.h"
#include "ingot/runtime.hpp"

// Models made by hand from the kernels in kernels.c.
namespace ingot::handmade {

using Space = BufferRef::Space;
enum Kernel : uint8_t { kScale, kIncrement };

/// With the kernels, and without a plan. The scale kernel adds `variant`, which is 0 or 1.
CompiledModel empty_model(int variant = 0);

/// y = 3 x + variant, with a plan for each length of x.
CompiledModel scale_model(const std::vector<int64_t>& lengths, int variant = 0);

Step call(Kernel kernel, const std::vector<BufferRef>& inputs, BufferRef output);

/// Through a temporary folder.
runtime::Model load(const CompiledModel& model);

std::vector<float> run_scale(runtime::Executor& executor, const std::vector<float>& x);

template <typename T>
std::vector<T> values_of(const runtime::TensorView& view) {
  return {view.data<T>(), view.data<T>() + view.size()};
}

Parameter parameter(const std::string& name, const Tensor& data);

}  // namespace ingot::handmade
