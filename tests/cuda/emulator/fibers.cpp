// A thread runs until it must wait for others, in an order that changes at every barrier. Races in
// shared memory are found from its shadow, whichever order happens to be taken.
//
// The warp's operations follow the PTX ISA: "shfl.sync", "ldmatrix", and "Matrix Fragments for
// mma.m16n8k8" and "for mma.m16n8k16 with floating point type". So does "cp.async": a copy lands
// only when its thread waits for it, and until then nothing may touch its destination.

#include <ucontext.h>

#include <algorithm>
#include <array>
#include <bit>
#include <csetjmp>
#include <cstring>
#include <memory>
#include <numeric>
#include <random>
#include <utility>

#include "cuda/emulator/banks.h"
#include "cuda/emulator/emulator.h"

namespace ingot::emulator {
namespace {

constexpr unsigned kWarp = 32;
constexpr size_t kStackBytes = size_t{1} << 20;
constexpr short kSeveral = -1;

struct Copy {
  Buffer buffer;
  long long at;
  const void* source;
  /// How many groups its thread had closed before it.
  int group;
};

// swapcontext makes a system call, so it only starts a fiber, and jumps do the rest.
struct Fiber {
  std::unique_ptr<std::array<char, kStackBytes>> stack{new std::array<char, kStackBytes>};
  jmp_buf start{};
  jmp_buf paused{};
  bool is_running = false;
  std::vector<Copy> copies;
  int closed_groups = 0;
};

/// What each thread of a warp brings to an operation.
using Contributions = std::array<std::array<uint16_t, 16>, kWarp>;

enum class Operation : uint8_t { Shuffle, LoadMatrix, MultiplyMatrix };

struct Warp {
  /// Two, since a thread may bring its next before the others have read the last.
  std::array<Contributions, 2> brought{};
  unsigned round = 0;
  unsigned arrived = 0;
  Operation operation{};
};

struct Machine {
  std::vector<std::unique_ptr<Fiber>> fibers;
  jmp_buf scheduler{};
  /// These two never go back, so the shadows of earlier blocks need no clearing.
  unsigned period = 0;
  unsigned first_period_of_block = 0;

  const Launch* launch = nullptr;
  std::minstd_rand random;
  Outcome outcome;
  unsigned block = 0;
  unsigned thread = 0;
  std::vector<unsigned> ready;
  std::vector<Warp> warps;
  unsigned finished = 0;
  unsigned at_barrier = 0;
  int barrier_line = 0;
  BankWatch banks;
};

Machine machine;

void note_fault(const char* what, long long number) {
  machine.outcome.fault = "block " + std::to_string(machine.block) + ", thread " +
                          std::to_string(machine.thread) + ": " + what + " " +
                          std::to_string(number);
}

[[noreturn]] void fault(const char* what, long long number) {
  note_fault(what, number);
  _longjmp(machine.scheduler, 1);
}

void pause_thread() {
  if (_setjmp(machine.fibers[machine.thread]->paused) == 0) _longjmp(machine.scheduler, 1);
}

void fiber_main() {
  if (_setjmp(machine.fibers.back()->start) != 0) {
    machine.launch->entry.call(machine.launch->parameters.data());
    if (const auto& left = machine.fibers[machine.thread]->copies; !left.empty())
      fault("nothing waits for the copy to shared element", left[0].at);
    ++machine.finished;
  }
  _longjmp(machine.scheduler, 1);
}

void add_fiber() {
  machine.fibers.push_back(std::make_unique<Fiber>());
  ucontext_t context;
  getcontext(&context);
  context.uc_stack = {.ss_sp = machine.fibers.back()->stack->data(), .ss_size = kStackBytes};
  context.uc_link = nullptr;
  makecontext(&context, fiber_main, 0);
  if (_setjmp(machine.scheduler) == 0) setcontext(&context);
}

void resume_thread() {
  if (_setjmp(machine.scheduler) != 0) return;
  Fiber& fiber = *machine.fibers[machine.thread];
  _longjmp(std::exchange(fiber.is_running, true) ? fiber.paused : fiber.start, 1);
}

void check_shared(Shadow& shadow, long long at, bool is_write) {
  const auto thread = static_cast<short>(machine.thread);
  if (shadow.copied_in >= machine.first_period_of_block)
    fault("race: no wait for the copy to shared element", at);
  if (shadow.written_in == machine.period && shadow.writer != thread) {
    fault("race: no barrier since another thread wrote shared element", at);
  }
  if (is_write) {
    if (shadow.read_in == machine.period && shadow.reader != thread) {
      fault("race: no barrier since another thread read shared element", at);
    }
    shadow.written_in = machine.period;
    shadow.writer = thread;
    return;
  }
  if (shadow.written_in < machine.first_period_of_block)
    fault("nothing has written shared element", at);
  shadow.reader = shadow.read_in == machine.period && shadow.reader != thread ? kSeveral : thread;
  shadow.read_in = machine.period;
}

void access(const Buffer& buffer, long long at, int bytes, int alignment, bool is_write) {
  ++machine.outcome.accesses;
  const int count = bytes / buffer.element_bytes;
  if (at < 0 || at + count > buffer.size) {
    fault(is_write ? "stray write at element" : "stray read at element", at);
  }
  const char* address = static_cast<const char*>(buffer.data) + at * buffer.element_bytes;
  if ((reinterpret_cast<uintptr_t>(address) & (alignment - 1)) != 0)
    fault("misaligned access at element", at);
  if (buffer.shadow != nullptr) {
    for (int i = 0; i < count; ++i) check_shared(buffer.shadow[at + i], at + i, is_write);
    if (machine.launch->forbids_bank_conflicts &&
        machine.banks.conflicts(machine.thread, buffer.data, at * buffer.element_bytes, bytes,
                                is_write)) {
      fault("bank conflict at shared element", at);
    }
  } else if (!machine.launch->is_allocated(address, bytes)) {
    fault("unallocated memory at element", at);
  }
}

void start_copy(const Buffer& buffer, long long at, const void* source) {
  access(buffer, at, 16, 16, true);
  for (int i = 0; i < 16 / buffer.element_bytes; ++i)
    buffer.shadow[at + i].copied_in = machine.period;
  Fiber& fiber = *machine.fibers[machine.thread];
  fiber.copies.push_back({buffer, at, source, fiber.closed_groups});
}

void await_copies(int pending) {
  Fiber& fiber = *machine.fibers[machine.thread];
  std::erase_if(fiber.copies, [&](const Copy& copy) {
    if (copy.group >= fiber.closed_groups - pending) return false;
    const auto& [data, shadows, size, element_bytes] = copy.buffer;
    constexpr std::array<char, 16> kZeros{};
    std::memcpy(static_cast<char*>(const_cast<void*>(data)) + copy.at * element_bytes,
                copy.source != nullptr ? copy.source : kZeros.data(), kZeros.size());
    for (int i = 0; i < 16 / element_bytes; ++i) {
      shadows[copy.at + i].copied_in = 0;
      check_shared(shadows[copy.at + i], copy.at + i, true);
    }
    return true;
  });
}

void need_shared(long long bytes) {
  if (bytes > machine.launch->shared_bytes) fault("the launch lacks shared bytes:", bytes);
}

void barrier(int line) {
  if (machine.at_barrier++ > 0 && line != machine.barrier_line)
    fault("threads are at different barriers; line", line);
  machine.barrier_line = line;
  pause_thread();
}

const Contributions& meet(Operation operation, const void* own, size_t bytes) {
  const unsigned first = machine.thread / kWarp * kWarp;
  Warp& warp = machine.warps[machine.thread / kWarp];
  if (warp.arrived > 0 && operation != warp.operation) fault("divergence in warp", first / kWarp);
  warp.operation = operation;
  Contributions& brought = warp.brought[warp.round % 2];
  std::memcpy(brought[machine.thread % kWarp].data(), own, bytes);
  if (++warp.arrived == kWarp) {
    warp.arrived = 0;
    ++warp.round;
    const auto flip = static_cast<unsigned>(machine.random() % kWarp);
    for (unsigned lane = 0; lane < kWarp; ++lane) machine.ready.push_back(first + (lane ^ flip));
  }
  pause_thread();
  return brought;
}

void shuffle_xor(unsigned mask, void* value, int bytes, int distance) {
  if (mask != ~0U || distance < 0 || distance >= static_cast<int>(kWarp))
    fault("bad shuffle, by", distance);
  const Contributions& values = meet(Operation::Shuffle, value, bytes);
  std::memcpy(value, values[(machine.thread % kWarp) ^ distance].data(), bytes);
}

// Threads 8m to 8m+7 name the rows of matrix m. In register m, thread 4g+t gets elements 2t and
// 2t+1 of row g or, transposed, of column g.
void ldmatrix_x4(unsigned* result, const void* row, bool transposed) {
  const Contributions& rows = meet(Operation::LoadMatrix, row, 16);
  const unsigned g = machine.thread % kWarp / 4;
  const unsigned t = machine.thread % 4;
  for (unsigned m = 0; m < 4; ++m) {
    const auto element = [&](unsigned i) -> unsigned {
      return transposed ? rows[8 * m + 2 * t + i][g] : rows[8 * m + g][2 * t + i];
    };
    result[m] = element(0) | element(1) << 16;
  }
}

float widen(uint16_t bits) {
  static const std::vector<float> table = [] {
    std::vector<float> values(1 << 16);
    for (size_t i = 0; i < values.size(); ++i)
      values[i] = std::bit_cast<_Float16>(static_cast<uint16_t>(i));
    return values;
  }();
  return table[bits];
}

// Thread 4g+t has these elements, where i counts its halves or its sums:
//   a[i]: row g + 8 * (i / 2 % 2), column 2t + i % 2 + 8 * (i / 4)
//   b[i]: row 2t + i % 2 + 8 * (i / 2), column g
//   sums[i]: row g + 8 * (i / 2), column 2t + i % 2
void mma(int depth, float* sums, const unsigned* a, const unsigned* b) {
  constexpr int kFirstOfB = 8;
  std::array<uint16_t, 12> own{};
  std::memcpy(own.data(), a, depth);
  std::memcpy(own.data() + kFirstOfB, b, depth / 2);
  const Contributions& parts = meet(Operation::MultiplyMatrix, own.data(), sizeof own);
  for (unsigned i = 0; i < 4; ++i) {
    const unsigned row = machine.thread % kWarp / 4 + 8 * (i / 2);
    const unsigned column = 2 * (machine.thread % 4) + i % 2;
    for (int k = 0; k < depth; ++k) {
      sums[i] += widen(parts[4 * (row % 8) + k % 8 / 2][k % 2 + 2 * (row / 8) + 4 * (k / 8)]) *
                 widen(parts[4 * column + k % 8 / 2][kFirstOfB + k % 2 + 2 * (k / 8)]);
    }
  }
}

std::vector<unsigned> shuffled(unsigned count) {
  std::vector<unsigned> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::shuffle(order.begin(), order.end(), machine.random);
  return order;
}

void run_block(unsigned threads) {
  for (unsigned i = 0; i < threads; ++i) {
    machine.fibers[i]->is_running = false;
    machine.fibers[i]->copies.clear();
  }
  machine.warps.assign((threads + kWarp - 1) / kWarp, {});
  machine.finished = 0;
  machine.first_period_of_block = machine.period + 1;
  do {
    ++machine.period;
    machine.at_barrier = 0;
    machine.banks.start_period();
    machine.ready = shuffled(threads);
    while (!machine.ready.empty()) {
      machine.thread = machine.ready.back();
      machine.ready.pop_back();
      resume_thread();
      if (!machine.outcome.fault.empty()) return;
    }
  } while (machine.at_barrier == threads);
  if (machine.finished < threads)
    note_fault("deadlock; threads that wait in vain:", threads - machine.finished);
}

}  // namespace

Outcome run(const Launch& launch) {
  while (machine.fibers.size() < launch.threads) add_fiber();
  machine.launch = &launch;
  machine.random.seed(launch.seed + 1);
  machine.outcome = {};
  for (const unsigned block : shuffled(launch.blocks)) {
    machine.block = block;
    run_block(launch.threads);
    if (!machine.outcome.fault.empty()) break;
  }
  return machine.outcome;
}

const Hooks& hooks() {
  static const Hooks table = {[] { return machine.thread; },
                              [] { return machine.block; },
                              access,
                              barrier,
                              shuffle_xor,
                              ldmatrix_x4,
                              mma,
                              start_copy,
                              [] { ++machine.fibers[machine.thread]->closed_groups; },
                              await_copies,
                              need_shared};
  return table;
}

}  // namespace ingot::emulator
