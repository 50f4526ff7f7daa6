/* Loads and runs models that `ingot compile` made. For C99 and C++; runtime.hpp wraps it in
 * classes.
 *
 * A model is immutable: any threads may use it at once. An executor holds the state of one run at a
 * time: use each from one thread at a time, and make several to run in parallel.
 *
 * A function that returns a status changes nothing when it fails, and ingot_last_error() then names
 * the cause. No function keeps a pointer that it is given unless it says so. */
#ifndef INGOT_RUNTIME_H
#define INGOT_RUNTIME_H

#include <stddef.h>
#include <stdint.h>

#define INGOT_API __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

/* Later releases may add values to each enumeration, so they travel as plain integers. */

typedef int32_t IngotStatus;
enum {
  INGOT_OK = 0,
  /* The call is at fault: a null pointer, an unknown name, a wrong type or shape. */
  INGOT_ERROR_ARGUMENT = 1,
  /* A file cannot be read. */
  INGOT_ERROR_FILE = 2,
  /* The files are damaged or do not belong together. */
  INGOT_ERROR_DAMAGED = 3,
  /* The model needs another processor, a device or a newer runtime. */
  INGOT_ERROR_UNSUPPORTED = 4,
  /* The system has no more memory or threads to give. */
  INGOT_ERROR_RESOURCES = 5,
  /* The inputs' data made the run fail: an index out of range, a loop that does not end. */
  INGOT_ERROR_RUN = 6,
  /* A bug in Ingot. */
  INGOT_ERROR_INTERNAL = 7,
  /* The GPU or its driver failed. After a fault on the GPU, only a new process can use it. */
  INGOT_ERROR_DEVICE = 8,
  /* The run was ended early, as the caller asked. */
  INGOT_ERROR_CANCELLED = 9
};

/* The numbers are those of ONNX's TensorProto.DataType. */
typedef int32_t IngotDType;
enum {
  INGOT_FLOAT32 = 1,
  INGOT_UINT8 = 2,
  INGOT_INT8 = 3,
  INGOT_UINT16 = 4,
  INGOT_INT16 = 5,
  INGOT_INT32 = 6,
  INGOT_INT64 = 7,
  INGOT_BOOL = 9, /* One byte, 0 or 1. */
  INGOT_FLOAT16 = 10,
  INGOT_FLOAT64 = 11,
  INGOT_UINT32 = 12,
  INGOT_UINT64 = 13,
  INGOT_BFLOAT16 = 16
};

/* Where a tensor's data lies. */
typedef int32_t IngotMemory;
enum {
  INGOT_MEMORY_HOST = 0,
  /* On the model's GPU, as from cudaMalloc. Only for a model that was compiled for CUDA. */
  INGOT_MEMORY_CUDA = 1
};

typedef struct IngotModel IngotModel;
typedef struct IngotExecutor IngotExecutor;
/* A model that is part of the program. The header from `ingot compile --static` declares one. */
typedef struct IngotLinkedModel IngotLinkedModel;

/* A dense row-major array. It owns nothing. */
typedef struct IngotTensor {
  void* data;
  const int64_t* shape;
  int32_t rank;
  IngotDType dtype;
  IngotMemory memory;
} IngotTensor;

/* An input or output. Its pointers are valid as long as the model is. */
typedef struct IngotPort {
  const char* name;
  /* The upper bound, for a dimension that has a range or depends on data. */
  const int64_t* shape;
  int32_t rank;
  IngotDType dtype;
  /* The size of the data at `shape`. */
  size_t bytes;
  /* Nonzero if a run may have a smaller shape. */
  int32_t data_dependent;
} IngotPort;

/* One dimension of a port: any of low, low + step and so on up to high. */
typedef struct IngotDimension {
  /* As in --dim. Empty for a fixed size, and for one that follows from others or from data. Valid
   * as long as the model is. */
  const char* name;
  int64_t low;
  int64_t high;
  int64_t step;
} IngotDimension;

/* Later releases may add fields at the end of each structure that starts with `struct_size`. Fill
 * it with zeros, which are the defaults, and set `struct_size` to its sizeof. */

typedef struct IngotModelOptions {
  size_t struct_size;
  /* Which GPU holds the model, counted from 0. A model for the CPU takes only 0. */
  int64_t device;
  /* For a library of several levels: the one to run, by its name in -mcpu, such as "x86-64-v3".
   * Null picks the best that this processor can run. Levels may round differently. */
  const char* level;
} IngotModelOptions;

/* The contents of the three files. */
typedef struct IngotModelFiles {
  const void* graph; /* deploy_graph.json */
  size_t graph_bytes;
  const void* library; /* deploy_lib.so */
  size_t library_bytes;
  const void* parameters; /* deploy_param.params */
  size_t parameter_bytes;
} IngotModelFiles;

typedef struct IngotExecutorOptions {
  size_t struct_size;
  /* The threads that share a run, the caller's included. 0 means ingot_default_threads(). */
  int32_t threads;
  /* Nonzero to pin each worker to one of the cores that the creating thread may use, from the
   * second on. The caller's own thread is never pinned. */
  int32_t pin_threads;
  /* For CUDA: the cudaStream_t that runs are queued on, which must outlive the executor. With null
   * it makes its own, which keeps in order with the default stream. */
  void* stream;
} IngotExecutorOptions;

/* Returns nonzero to cancel the run that calls it. */
typedef int32_t (*IngotPoll)(void* data);

/* ---- General. Safe on any thread. Returned text is never freed by the caller. ---- */

/* Such as "0.1.0". */
INGOT_API const char* ingot_version(void);

/* The message of this thread's latest failed call, valid until its next. */
INGOT_API const char* ingot_last_error(void);

/* The cores that this thread's affinity and the process's cgroup quota allow. */
INGOT_API int32_t ingot_default_threads(void);

/* NumPy's spelling, such as "float32", and the bytes per element. Null and 0 for an unknown type.
 */
INGOT_API const char* ingot_dtype_name(IngotDType dtype);
INGOT_API size_t ingot_dtype_size(IngotDType dtype);

/* ---- Models. Safe on any thread. ---- */

/* Loads the three files in `directory`, after checking every byte. The parameters are mapped, so
 * replace their file only by renaming another over it, as `ingot compile` does. `options` may be
 * null. The caller releases `*model`. */
INGOT_API IngotStatus ingot_model_load(const char* directory, const IngotModelOptions* options,
                                       IngotModel** model);

/* The same from memory. The parameters must stay unchanged until the model and its executors are
 * released: they are used in place if they start at a multiple of 64, and copied otherwise. */
INGOT_API IngotStatus ingot_model_load_from_memory(const IngotModelFiles* files,
                                                   const IngotModelOptions* options,
                                                   IngotModel** model);

/* The same for a model that is linked into the program. It opens no file and loads no library, and
 * the parameters are used in place. */
INGOT_API IngotStatus ingot_model_load_linked(const IngotLinkedModel* linked,
                                              const IngotModelOptions* options, IngotModel** model);

/* No other thread may be using this handle. Its executors stay usable, and keep the weights alive.
 * Accepts null. */
INGOT_API void ingot_model_release(IngotModel* model);

/* A model has one plan for each set of input shapes or ranges that it was compiled for. All plans
 * have the same inputs and outputs, by name, type and order. Each count is 0 for a null model. */
INGOT_API size_t ingot_model_plan_count(const IngotModel* model);
INGOT_API size_t ingot_model_input_count(const IngotModel* model);
INGOT_API size_t ingot_model_output_count(const IngotModel* model);

/* Fill the caller's `*port`, for the input or output `index` of the plan `plan`. */
INGOT_API IngotStatus ingot_model_input(const IngotModel* model, size_t plan, size_t index,
                                        IngotPort* port);
INGOT_API IngotStatus ingot_model_output(const IngotModel* model, size_t plan, size_t index,
                                         IngotPort* port);

/* Fill the caller's `*dimension`, for `axis` of such a port. */
INGOT_API IngotStatus ingot_model_input_dimension(const IngotModel* model, size_t plan,
                                                  size_t index, size_t axis,
                                                  IngotDimension* dimension);
INGOT_API IngotStatus ingot_model_output_dimension(const IngotModel* model, size_t plan,
                                                   size_t index, size_t axis,
                                                   IngotDimension* dimension);

/* The index of an input or output, by its name in the ONNX file. */
INGOT_API IngotStatus ingot_model_find_input(const IngotModel* model, const char* name,
                                             size_t* index);
INGOT_API IngotStatus ingot_model_find_output(const IngotModel* model, const char* name,
                                              size_t* index);

/* What the code in use was compiled for, such as "llvm -mtriple=x86_64-linux-gnu -mcpu=znver3", and
 * its level, which is the name in -mcpu. The model owns the text. */
INGOT_API const char* ingot_model_target(const IngotModel* model);
INGOT_API const char* ingot_model_level(const IngotModel* model);

/* The ONNX file's own metadata, such as "names" for a detector's classes. Null for an index past
 * the last key, and for a key that is not there. The model owns the text. */
INGOT_API const char* ingot_model_metadata_key(const IngotModel* model, size_t index);
INGOT_API const char* ingot_model_metadata(const IngotModel* model, const char* key);

/* ---- Executors. Any thread may create or cancel; the rest need one thread at a time. ---- */

/* Reserves all the memory and threads that runs need. `options` may be null. The caller releases
 * `*executor`. A child of fork() may release one that it inherits, and runs it without its workers,
 * so make a new one there. */
INGOT_API IngotStatus ingot_executor_create(const IngotModel* model,
                                            const IngotExecutorOptions* options,
                                            IngotExecutor** executor);

/* Ends its threads, and frees the outputs that it owns. Accepts null. */
INGOT_API void ingot_executor_release(IngotExecutor* executor);

/* The threads that share its runs, the caller's included. 0 for null. */
INGOT_API int32_t ingot_executor_threads(const IngotExecutor* executor);

/* Copies `tensor` into the executor. An input keeps its value from run to run. */
INGOT_API IngotStatus ingot_executor_set_input(IngotExecutor* executor, size_t index,
                                               const IngotTensor* tensor);

/* The same without a copy: each run reads `tensor->data`, and never writes it, until this input is
 * set or bound again. The data must be aligned to its element's size. A GPU copies host
 * memory at the start of each run. */
INGOT_API IngotStatus ingot_executor_bind_input(IngotExecutor* executor, size_t index,
                                                const IngotTensor* tensor);

/* Makes each run write this output to `data`, until it is bound again; null gives it back to the
 * executor. The buffer must hold the `bytes` that ingot_executor_next_output() gives, be aligned to
 * the element's size, and overlap no input or other output. */
INGOT_API IngotStatus ingot_executor_bind_output(IngotExecutor* executor, size_t index, void* data,
                                                 size_t bytes, IngotMemory memory);

/* For CUDA: leaves this output in the executor's own memory on the GPU, until it is bound again. */
INGOT_API IngotStatus ingot_executor_keep_output_on_device(IngotExecutor* executor, size_t index);

/* Describes an output of the next run, for the inputs' present shapes. Only a size that depends on
 * data is still a bound. The shape is valid until this is called for that output again. */
INGOT_API IngotStatus ingot_executor_next_output(IngotExecutor* executor, size_t index,
                                                 IngotPort* port);

/* A state is an input that each successful run replaces by one of the model's outputs, as --state
 * asks. It has the input's name, and neither of the two is a port. It starts as zeros, with the
 * lowest size in each range that the inputs do not decide. A failed run leaves it as it was, and so
 * does an output without elements. */
INGOT_API size_t ingot_model_state_count(const IngotModel* model);
INGOT_API IngotStatus ingot_model_state(const IngotModel* model, size_t plan, size_t index,
                                        IngotPort* port);
INGOT_API IngotStatus ingot_model_find_state(const IngotModel* model, const char* name,
                                             size_t* index);

/* Makes every state as it was at the start. */
INGOT_API IngotStatus ingot_executor_reset_states(IngotExecutor* executor);
/* Fills `*tensor` with a dense copy in host memory, which is valid until a run or another of these
 * functions changes that state. */
INGOT_API IngotStatus ingot_executor_get_state(IngotExecutor* executor, size_t index,
                                               IngotTensor* tensor);
/* Copies the data. */
INGOT_API IngotStatus ingot_executor_set_state(IngotExecutor* executor, size_t index,
                                               const IngotTensor* tensor);
/* Cuts every state back to `length` along the range called `dimension`. Null means the one range
 * that only states have. */
INGOT_API IngotStatus ingot_executor_truncate_states(IngotExecutor* executor, const char* dimension,
                                                     int64_t length);

/* Random operators draw new numbers in each run. The runs after this call draw the same as those
 * after any other with that seed. A new executor has the seed 0. */
INGOT_API IngotStatus ingot_executor_set_seed(IngotExecutor* executor, uint64_t seed);

/* Runs the plan that fits the inputs' shapes, and returns when the outputs are written. It
 * allocates nothing unless it fails, and leaves the thread's floating-point mode and flags as they
 * were. After a failure there are no outputs, and the executor can run again. */
INGOT_API IngotStatus ingot_executor_run(IngotExecutor* executor);

/* The same, and calls `poll(data)` on this thread between kernels, about ten times a second. A
 * shorter run never calls it. `poll` may use the executor only to cancel it. */
INGOT_API IngotStatus ingot_executor_run_with_poll(IngotExecutor* executor, IngotPoll poll,
                                                   void* data);

/* A run in two halves. On a GPU the first returns once the work is in the stream, so work that you
 * queue there next sees the outputs in device memory. It waits only where the host must decide or
 * compute something. On a CPU it does all the work. Until the second half, bound buffers must stay
 * as they are and the executor takes no other call. Without a started run, that returns at once. */
INGOT_API IngotStatus ingot_executor_start(IngotExecutor* executor);
INGOT_API IngotStatus ingot_executor_wait(IngotExecutor* executor);

/* Makes the run in progress fail with INGOT_ERROR_CANCELLED before its next kernel or its loop's
 * next iteration, if it has one. It does not wait for that. Returns 0 if no run is in progress, and
 * then has no effect. Safe on any thread and in a signal handler, until the executor's release. */
INGOT_API int32_t ingot_executor_cancel(IngotExecutor* executor);

/* An output of the latest run, at its true shape. The executor owns the shape, and the data unless
 * it is bound; both are valid until the next run or the release. */
INGOT_API IngotStatus ingot_executor_get_output(const IngotExecutor* executor, size_t index,
                                                IngotTensor* tensor);

#ifdef __cplusplus
}
#endif

#endif
