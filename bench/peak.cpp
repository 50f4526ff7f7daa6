// Prints this machine's float32 multiply-add rate, and its memory's bandwidth.

#include <cstdio>
#include <cstdlib>

#include "codegen/target/target.h"
#include "tools/report/roofs.h"

int main(int argc, char** argv) {
  const int threads = argc == 2 ? std::atoi(argv[1]) : 0;
  if (threads < 1) {
    std::fputs("Usage: ingot-peak THREADS\n", stderr);
    return 2;
  }
  const double flops = ingot::measure_peak_flops(ingot::parse_target("native").features, threads);
  std::printf("{\"gflops\": %.1f, \"gigabytes\": %.1f}\n", flops / 1e9,
              ingot::measure_bandwidth(threads) / 1e9);
}
