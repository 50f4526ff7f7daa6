/* Kernels that misbehave in each way that a worker must survive. Arguments: x and y, 256 floats. */
#include <stdlib.h>
#include <string.h>

#include "ingot/kernel_abi.h"

#define KERNEL(name) void name(void* const* arguments, struct IngotKernelContext* context)
#define X ((const float*)arguments[0])
#define Y ((volatile float*)arguments[1])

KERNEL(right) {
  (void)context;
  for (int i = 0; i < 256; ++i) Y[i] = 2 * X[i];
}

KERNEL(rounds_differently) {
  right(arguments, context);
  Y[3] *= 1.00001F;
}

KERNEL(wrong) {
  right(arguments, context);
  Y[3] += 0.1F;
}

KERNEL(wrong_later) {
  static int calls = 0;
  (++calls < 3 ? right : wrong)(arguments, context);
}

KERNEL(lazy) {
  (void)context;
  for (int i = 0; i < 255; ++i) Y[i] = 2 * X[i];
}

KERNEL(overruns) {
  right(arguments, context);
  Y[256] = 0;
}

KERNEL(crashes) {
  right(arguments, context);
  abort();
}

KERNEL(hangs) {
  for (;;) right(arguments, context);
}

KERNEL(eats_memory) {
  right(arguments, context);
  for (;;) {
    char* volatile block = malloc(1 << 20);
    memset(block, 1, 1 << 20);
  }
}

KERNEL(faults) {
  right(arguments, context);
  context->fault = INGOT_FAULT_INDEX_OUT_OF_RANGE;
}
