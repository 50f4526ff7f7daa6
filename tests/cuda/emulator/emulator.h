#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "cuda/emulator/hooks.h"

// Runs CUDA source on the CPU, with a fiber for each thread. Only for tests, one launch at a time.
namespace ingot::emulator {

struct Entry {
  void (*call)(void* const* parameters) = nullptr;
  int parameter_count = 0;
};

/// An entry point of a source, with the most threads that it may be launched with.
struct Declaration {
  std::string name;
  unsigned most_threads = 0;
};

std::vector<Declaration> entry_points_of(const std::string& source);

/// Compiles the sources together, as if for `architecture`. Gives the entry points of each.
std::vector<std::vector<Entry>> compile(const std::vector<std::string>& sources, int architecture);

struct Launch {
  Entry entry;
  unsigned blocks = 0;
  unsigned threads = 0;
  std::vector<void*> parameters;
  /// Whether the bytes lie within one allocation.
  std::function<bool(const void*, size_t)> is_allocated;
  /// Decides the order of blocks and threads.
  uint64_t seed = 0;
  /// Beyond what the kernel declares.
  unsigned shared_bytes = 0;
  /// Makes it a fault if threads of a warp wait for each other at a bank of shared memory.
  bool forbids_bank_conflicts = false;
};

struct Outcome {
  /// What the kernel did wrong, or nothing.
  std::string fault;
  int64_t accesses = 0;
};

Outcome run(const Launch& launch);

const Hooks& hooks();

}  // namespace ingot::emulator
