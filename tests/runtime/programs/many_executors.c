/* many_executors DIR RUNS: eight executors of one model share that many runs. Each must give the
 * bits that a lone executor gave for the same input. Prints how many KiB the process grew by after
 * the first tenth of the runs. The model takes and gives one tensor of float32. */
#include <ingot/runtime.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>

enum { kExecutors = 8, kCases = 7 };

static IngotModel* model;
static IngotPort input_port;
static IngotPort output_port;
static float* inputs[kCases];
static void* wanted[kCases];
static long runs_each;
static pthread_barrier_t all_there;

static void require(int condition, const char* complaint) {
  if (condition) return;
  fprintf(stderr, "%s: %s\n", complaint, ingot_last_error());
  exit(1);
}

static IngotExecutor* new_executor(int32_t threads) {
  const IngotExecutorOptions options = {sizeof options, threads, 0, NULL};
  IngotExecutor* executor = NULL;
  require(!ingot_executor_create(model, &options, &executor), "no executor");
  return executor;
}

static const void* run(IngotExecutor* executor, long number) {
  IngotTensor tensor = {inputs[number], input_port.shape, input_port.rank, INGOT_FLOAT32, 0};
  require(!ingot_executor_bind_input(executor, 0, &tensor) && !ingot_executor_run(executor) &&
              !ingot_executor_get_output(executor, 0, &tensor),
          "a run failed");
  return tensor.data;
}

/* Stands still while the main thread measures. */
static void be_measured(void) {
  pthread_barrier_wait(&all_there);
  pthread_barrier_wait(&all_there);
}

static void* work(void* argument) {
  const int index = *(const int*)argument;
  IngotExecutor* executor = new_executor(1 + (index % 3));
  for (long i = 0; i < runs_each; ++i) {
    if (i == runs_each / 10) be_measured();
    const long number = (i + index) % kCases;
    require(memcmp(run(executor, number), wanted[number], output_port.bytes) == 0, "bits differ");
  }
  be_measured();
  ingot_executor_release(executor);
  return NULL;
}

/* Not by getrusage(), whose peak starts at that of the process that started this one. */
static long measure_kib(void) {
  static const char label[] = "Anonymous:";
  pthread_barrier_wait(&all_there);
  FILE* mappings = fopen("/proc/self/smaps", "r");
  require(mappings != NULL, "no /proc");
  long total = 0;
  for (char line[256]; fgets(line, sizeof line, mappings) != NULL;) {
    if (strncmp(line, label, strlen(label)) == 0) total += strtol(line + strlen(label), NULL, 10);
  }
  fclose(mappings);
  require(total > 0, "no memory is listed");
  pthread_barrier_wait(&all_there);
  return total;
}

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  /* A stack that became a huge page would look like a leak. */
  prctl(PR_SET_THP_DISABLE, 1UL, 0UL, 0UL, 0UL);
  runs_each = strtol(argv[2], NULL, 10) / kExecutors;
  require(!ingot_model_load(argv[1], NULL, &model) &&
              !ingot_model_input(model, 0, 0, &input_port) &&
              !ingot_model_output(model, 0, 0, &output_port),
          "no model");
  IngotExecutor* alone = new_executor(1);
  for (int number = 0; number < kCases; ++number) {
    inputs[number] = malloc(input_port.bytes);
    for (size_t i = 0; i < input_port.bytes / sizeof(float); ++i) {
      inputs[number][i] = (float)((i * (number + 2)) % 17) - 8;
    }
    wanted[number] = memcpy(malloc(output_port.bytes), run(alone, number), output_port.bytes);
  }
  ingot_executor_release(alone);

  pthread_t threads[kExecutors];
  int indices[kExecutors];
  pthread_barrier_init(&all_there, NULL, kExecutors + 1);
  for (int i = 0; i < kExecutors; ++i) {
    indices[i] = i;
    require(!pthread_create(&threads[i], NULL, work, &indices[i]), "no thread");
  }
  const long before = measure_kib();
  printf("%ld\n", measure_kib() - before);
  for (int i = 0; i < kExecutors; ++i) pthread_join(threads[i], NULL);
  ingot_model_release(model);
  return 0;
}
