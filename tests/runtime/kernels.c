/* Kernels written by hand, so that the runtime is tested apart from the code generator. */
#include "ingot/kernel_abi.h"

/* Arguments: x, the weights {count, scale}, y. */
static void scale_item(void* const* arguments, struct IngotKernelContext* context, int64_t item,
                       void* scratch) {
  (void)context;
  volatile float* staged = scratch;
  *staged = ((const float*)arguments[0])[item] * ((const float*)arguments[1])[1];
  ((float*)arguments[2])[item] = *staged + VARIANT;
}

/* y = x * scale + VARIANT, where the build sets VARIANT. */
void scale(void* const* arguments, struct IngotKernelContext* context) {
  context->parallel_for(context, scale_item, arguments, (int64_t)((const float*)arguments[1])[0]);
}

/* Arguments: an int64, and its successor. A negative one is a fault. */
void increment(void* const* arguments, struct IngotKernelContext* context) {
  const int64_t value = *(const int64_t*)arguments[0];
  if (value < 0) context->fault = INGOT_FAULT_INDEX_OUT_OF_RANGE;
  *(int64_t*)arguments[1] = value + 1;
}
