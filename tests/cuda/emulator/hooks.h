#pragma once

// What an emulated kernel asks of the emulator. Kernels are compiled with this, so it includes
// nothing.
namespace ingot::emulator {

/// What is known of one element of shared memory. A period is the time between two barriers.
struct Shadow {
  unsigned written_in;
  unsigned read_in;
  short writer;
  short reader;
  /// The period in which a copy to it started that has not been awaited, or 0.
  unsigned copied_in;
};

struct Buffer {
  const void* data;
  /// Null for global memory.
  Shadow* shadow;
  long long size;
  int element_bytes;
};

struct Hooks {
  unsigned (*thread)();
  unsigned (*block)();
  /// Checks an access of `bytes` at element `at`, and does not return if it is at fault.
  void (*access)(const Buffer& buffer, long long at, int bytes, int alignment, bool is_write);
  void (*barrier)(int line);
  void (*shuffle_xor)(unsigned mask, void* value, int bytes, int distance);
  void (*ldmatrix_x4)(unsigned* result, const void* row, bool transposed);
  /// m16n8k8 or m16n8k16, by `depth`.
  void (*mma)(int depth, float* sums, const unsigned* a, const unsigned* b);
  /// Of 16 bytes. A null `source` gives zeros.
  void (*start_copy)(const Buffer& buffer, long long at, const void* source);
  void (*close_copies)();
  void (*await_copies)(int pending);
  /// Checks that the launch has asked for so much shared memory.
  void (*need_shared)(long long bytes);
};

}  // namespace ingot::emulator
