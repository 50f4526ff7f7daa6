/* The contract between the runtime and the kernels in deploy_lib.so. Programs that only run models
 * do not need this header. A released layout only ever grows at its end. */
#ifndef INGOT_KERNEL_ABI_H
#define INGOT_KERNEL_ABI_H

#include <stdint.h>

#define INGOT_KERNEL_ABI_VERSION 1

/* The alignment, in bytes, of the arena, both kinds of scratch memory and every parameter. Inputs
 * and outputs need only their element's. */
#define INGOT_BUFFER_ALIGNMENT 64

/* Positions in IngotKernelContext::math. */
enum IngotMathFunction {
  INGOT_MATH_EXP,
  INGOT_MATH_LOG,
  INGOT_MATH_TANH,
  INGOT_MATH_ERF,
  INGOT_MATH_LOG1P,
  INGOT_MATH_EXPM1,
  INGOT_MATH_SIN,
  INGOT_MATH_COS,
  INGOT_MATH_TAN,
  INGOT_MATH_ASIN,
  INGOT_MATH_ACOS,
  INGOT_MATH_ATAN,
  INGOT_MATH_SINH,
  INGOT_MATH_COSH,
  INGOT_MATH_ASINH,
  INGOT_MATH_ACOSH,
  INGOT_MATH_ATANH,
  INGOT_MATH_POW,
  INGOT_MATH_FMOD,
  INGOT_MATH_FUNCTION_COUNT
};

/* Values of IngotKernelContext::fault. */
enum IngotFault { INGOT_FAULT_NONE, INGOT_FAULT_INDEX_OUT_OF_RANGE };

struct IngotKernelContext;

/* A libm function. One that takes a single argument ignores `y`. */
typedef double (*IngotMath)(double x, double y);

/* One work item of a phase. `thread_scratch` is the calling thread's own, with any content. */
typedef void (*IngotPhase)(void* const* arguments, struct IngotKernelContext* context, int64_t item,
                           void* thread_scratch);

/* A kernel: one exported function, which runs its phases one after another. */
typedef void (*IngotKernel)(void* const* arguments, struct IngotKernelContext* context);

/* Owned by the runtime, one per executor, and valid for the length of a kernel's call. */
struct IngotKernelContext {
  /* Calls `phase` once for each item in [0, items), on any threads and in any order, and returns
   * when all are done and their writes are visible. Neighbouring items touch neighbouring data.
   * Never called from inside a phase. */
  void (*parallel_for)(struct IngotKernelContext* context, IngotPhase phase, void* const* arguments,
                       int64_t items);
  /* Memory that a kernel's phases share, with any content when the kernel starts. */
  void* shared_scratch;
  const IngotMath* math;
  /* A kernel that meets bad data stores an IngotFault here, as a relaxed atomic, and finishes
   * without a stray access. The runtime then fails the run. */
  int32_t fault;
};

/* What `ingot compile --static` puts into a program. Every field takes 64 bits. */
struct IngotLinkedModel {
  uint64_t struct_size;
  /* The contents of deploy_graph.json and deploy_param.params. */
  const char* graph;
  uint64_t graph_bytes;
  const void* parameters;
  uint64_t parameter_bytes;
  /* The address of each kernel's symbol, in the graph's order, level after level. The kernels
   * of a level's preparation follow its own. */
  void* const* kernels;
  uint64_t kernel_count;
};

#endif
