#include "runtime/execution/thread_pool.h"

#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cfenv>
#include <chrono>
#include <climits>
#include <csignal>

#include "runtime/platform/cpu.h"
#include "runtime/platform/error.h"

namespace ingot::engine {
namespace {

using Clock = std::chrono::steady_clock;

/// Long enough to bridge the gap between two runs in a tight loop.
constexpr std::chrono::microseconds kIdlePatience{200};
/// Beyond this a step is so long that the cost of waking is lost in it.
constexpr std::chrono::milliseconds kBusyPatience{5};
/// A few microseconds' worth.
constexpr int kSpinsPerYield = 128;
/// Finer than this, balance gains less than taking a chunk costs.
constexpr int64_t kChunksPerThread = 64;

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#else
  asm volatile("isb");
#endif
}

/// Polls briefly, then offers the core to whoever else wants it, which may be the awaited thread.
template <typename Condition>
bool spin_until(const Condition& condition) {
  for (int i = 0; i < kSpinsPerYield; ++i) {
    if (condition()) return true;
    relax();
  }
  sched_yield();
  return false;
}

/// Takes the first or the last chunk of `range`. Returns -1 if it is empty.
int64_t take(std::atomic<uint64_t>& range, bool from_front) {
  uint64_t seen = range.load(std::memory_order_relaxed);
  while (true) {
    const auto first = static_cast<uint32_t>(seen);
    const auto last = static_cast<uint32_t>(seen >> 32);
    if (first == last) return -1;
    const uint64_t rest = from_front ? seen + 1 : seen - (uint64_t{1} << 32);
    if (range.compare_exchange_weak(seen, rest, std::memory_order_acquire,
                                    std::memory_order_relaxed)) {
      return from_front ? first : last - 1;
    }
  }
}

void pin_to(pthread_t thread, int core) {
  cpu_set_t set;
  CPU_ZERO(&set);
  CPU_SET(core, &set);
  pthread_setaffinity_np(thread, sizeof set, &set);
}

}  // namespace

ThreadPool::ThreadPool(int threads, bool pin) : shares_(std::max(threads, 1)) {
  start_workers(pin);
}

ThreadPool::~ThreadPool() {
  if (!process_.is_inherited()) stop_workers();
}

void ThreadPool::start_workers(bool pin) {
  const std::vector<int> cores = pin ? allowed_cores() : std::vector<int>();
  workers_.reserve(threads());
  const auto entry = [](void* argument) -> void* {
    const auto* worker = static_cast<Worker*>(argument);
    worker->pool->work(worker->index);
    return nullptr;
  };

  // Workers inherit this mask, so the program's signals go to its own threads.
  sigset_t blocked;
  sigset_t previous;
  sigfillset(&blocked);
  for (const int fault : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGPROF}) sigdelset(&blocked, fault);
  pthread_sigmask(SIG_BLOCK, &blocked, &previous);
  int error = 0;
  for (int index = 1; index < threads() && error == 0; ++index) {
    Worker& worker = workers_.emplace_back(Worker{this, index, {}});
    error = pthread_create(&worker.handle, nullptr, entry, &worker);
    if (error != 0) {
      workers_.pop_back();
    } else if (!cores.empty()) {
      pin_to(worker.handle, cores[index % cores.size()]);
    }
  }
  pthread_sigmask(SIG_SETMASK, &previous, nullptr);

  if (error != 0) {
    stop_workers();
    errno = error;
    fail(INGOT_ERROR_RESOURCES, {"cannot start ", std::to_string(threads()),
                                 " threads: ", system_error_text(), "; ask for fewer"});
  }
}

void ThreadPool::stop_workers() {
  stopping_ = true;
  ++loop_number_;
  wake_sleepers();
  for (const Worker& worker : workers_) pthread_join(worker.handle, nullptr);
}

void ThreadPool::for_each(int64_t items, Body body, void* closure) {
  if (items <= 0) return;
  const int64_t count = threads();
  if (items == 1 || count == 1) {
    body(closure, 0, items, 0);
    return;
  }
  body_ = body;
  closure_ = closure;
  items_ = items;
  chunk_items_ = std::max<int64_t>(1, items / (count * kChunksPerThread));
  const int64_t chunks = ((items - 1) / chunk_items_) + 1;
  unfinished_chunks_.store(chunks, std::memory_order_relaxed);

  // Rounding up gives the caller, who is surely awake, the first chunk.
  const auto boundary = [&](int64_t thread) -> uint64_t {
    return ((chunks * thread) + count - 1) / count;
  };
  for (int64_t thread = 0; thread < count; ++thread) {
    shares_[thread].range.store(boundary(thread) | (boundary(thread + 1) << 32),
                                std::memory_order_release);
  }
  ++loop_number_;
  wake_sleepers();

  take_chunks(0);
  while (!spin_until([&] { return unfinished_chunks_.load(std::memory_order_acquire) == 0; })) {
  }
}

// A late worker may wander from one loop into the next. That is harmless: whatever chunk it takes
// belongs to the loop that is current then.
void ThreadPool::take_chunks(int thread) {
  int64_t done = 0;
  for (int distance = 0; distance < threads(); ++distance) {
    std::atomic<uint64_t>& range = shares_[(thread + distance) % threads()].range;
    for (int64_t chunk = 0; (chunk = take(range, distance == 0)) >= 0; ++done) {
      const int64_t first = chunk * chunk_items_;
      body_(closure_, first, std::min(first + chunk_items_, items_), thread);
    }
  }
  if (done > 0) unfinished_chunks_.fetch_sub(done, std::memory_order_release);
}

void ThreadPool::work(int thread) {
  pthread_setname_np(pthread_self(), "ingot-pool");
  std::fesetenv(FE_DFL_ENV);
  while (true) {
    const uint64_t loop = loop_number_;
    if (stopping_) return;
    take_chunks(thread);
    await_loop_after(loop);
  }
}

void ThreadPool::await_loop_after(uint64_t loop) {
  const auto started = [&] { return loop_number_ != loop; };
  if (spin_until(started)) return;
  const Clock::time_point since = Clock::now();
  do {
    if (spin_until(started)) return;
  } while (Clock::now() - since <
           (work_expected_.load(std::memory_order_relaxed) ? kBusyPatience : kIdlePatience));

  // The word is made odd before the loop's number is read, and the caller does the reverse, so one
  // of the two sees the other.
  while (true) {
    const uint32_t word = sleep_word_.fetch_or(1) | 1;
    if (started()) return;
    syscall(SYS_futex, &sleep_word_, FUTEX_WAIT_PRIVATE, word, nullptr);
  }
}

void ThreadPool::wake_sleepers() {
  if (sleep_word_ % 2 == 0) return;
  ++sleep_word_;
  syscall(SYS_futex, &sleep_word_, FUTEX_WAKE_PRIVATE, INT_MAX);
}

}  // namespace ingot::engine
