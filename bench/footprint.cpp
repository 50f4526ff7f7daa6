// Prints the load time and peak memory of a model in a program that links only the runtime.

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <string>
#include <vector>

#include "ingot/runtime.h"

namespace {

void require(IngotStatus status) {
  if (status == INGOT_OK) return;
  std::fprintf(stderr, "error: %s\n", ingot_last_error());
  std::exit(1);
}

/// Not getrusage(), whose peak includes the parent's from before exec.
double peak_resident_mb() {
  std::ifstream status("/proc/self/status");
  std::string word;
  while (status >> word && word != "VmHWM:") {
  }
  double kilobytes = 0;
  status >> kilobytes;
  return kilobytes / 1024;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) {
    std::fputs("Usage: ingot-footprint COMPILED_FOLDER THREADS\n", stderr);
    return 2;
  }
  const auto start = std::chrono::steady_clock::now();
  IngotModel* model = nullptr;
  IngotExecutor* executor = nullptr;
  const IngotExecutorOptions options{.struct_size = sizeof options, .threads = std::atoi(argv[2])};
  require(ingot_model_load(argv[1], nullptr, &model));
  require(ingot_executor_create(model, &options, &executor));
  const std::chrono::duration<double, std::milli> load = std::chrono::steady_clock::now() - start;

  std::vector<std::vector<char>> inputs(ingot_model_input_count(model));
  for (size_t i = 0; i < inputs.size(); ++i) {
    IngotPort port;
    require(ingot_model_input(model, 0, i, &port));
    inputs[i].assign(std::max<size_t>(port.bytes, 1), 0);
    const IngotTensor tensor{inputs[i].data(), port.shape, port.rank, port.dtype,
                             INGOT_MEMORY_HOST};
    require(ingot_executor_bind_input(executor, i, &tensor));
  }
  for (int run = 0; run < 2; ++run) require(ingot_executor_run(executor));
  std::printf("{\"load_ms\": %.2f, \"peak_mb\": %.1f}\n", load.count(), peak_resident_mb());
  ingot_executor_release(executor);
  ingot_model_release(model);
}
