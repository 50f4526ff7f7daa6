#pragma once

#include <pthread.h>

#include <atomic>
#include <cstdint>
#include <vector>

#include "runtime/platform/process.h"

namespace ingot::engine {

/// Shares short loops between the calling thread and workers, without locks or allocation.
///
/// Each thread starts on its own contiguous share of the items, so that consecutive loops over the
/// same data find it in the same core's cache, and then steals from the far end of the others'.
/// The caller can do all the work alone, so it never waits for a worker that has not woken. That is
/// also how it works in a child of fork(), which has no workers.
class ThreadPool {
 public:
  /// Does the items in [first, last). `thread` is 0 for the caller.
  using Body = void (*)(void* closure, int64_t first, int64_t last, int thread);

  /// `threads` counts the caller.
  explicit ThreadPool(int threads, bool pin = false);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  int threads() const { return static_cast<int>(shares_.size()); }

  /// Returns when all items are done. One call at a time.
  void for_each(int64_t items, Body body, void* closure);

  /// While this is set, workers wait much longer for the next loop before they sleep.
  void expect_work(bool expected) { work_expected_.store(expected, std::memory_order_relaxed); }

 private:
  /// Two lines, since processors fetch them in pairs.
  static constexpr size_t kCacheLine = 128;

  /// The chunks [low half, high half) that nobody has taken yet.
  struct alignas(kCacheLine) Share {
    std::atomic<uint64_t> range = 0;
  };
  struct Worker {
    ThreadPool* pool;
    int index;
    pthread_t handle;
  };

  void start_workers(bool pin);
  void stop_workers();
  void work(int thread);
  void await_loop_after(uint64_t loop);
  void wake_sleepers();
  void take_chunks(int thread);

  // A thread reads these only while it holds a chunk, which keeps them from changing.
  Body body_ = nullptr;
  void* closure_ = nullptr;
  int64_t items_ = 0;
  int64_t chunk_items_ = 1;
  std::atomic<int64_t> unfinished_chunks_ = 0;

  std::vector<Share> shares_;
  std::vector<Worker> workers_;
  ProcessMark process_;

  // What idle workers poll.
  alignas(kCacheLine) std::atomic<uint64_t> loop_number_ = 0;
  std::atomic<bool> work_expected_ = false;
  std::atomic<bool> stopping_ = false;
  /// A futex: odd while a worker may be asleep, and raised by one to wake them. A condition
  /// variable would count sleepers that a child of fork() does not have, and wait for them.
  std::atomic<uint32_t> sleep_word_ = 0;
};

}  // namespace ingot::engine
