#include <algorithm>
#include <array>
#include <cstring>
#include <fstream>

#include "runtime/execution/kernel_host.h"
#include "runtime/loading/library.h"
#include "runtime/platform/cpu.h"
#include "tuner/worker/buffers.h"
#include "tuner/worker/sandbox.h"

namespace ingot::worker {
namespace {

using engine::Bytes;

/// The size of a cache as one core sees it. sysconf would give all of a socket's together.
size_t cache_bytes(int level, size_t usual) {
  size_t kibibytes = 0;
  std::ifstream("/sys/devices/system/cpu/cpu0/cache/index" + std::to_string(level) + "/size") >>
      kibibytes;
  return kibibytes > 0 ? kibibytes << 10 : usual;
}

/// Puts the caches into the state that a kernel finds within its model. The inputs were just
/// written, and the rest has been pushed out of the core's own caches. If the model does not fit
/// the shared cache, its weights, the outputs' memory and any large input have left that too.
class CacheConditioner {
 public:
  CacheConditioner(size_t other_bytes, int64_t threads)
      : threads_(threads),
        is_large_(other_bytes > cache_bytes(3, 4 << 20) / 2),
        near_bytes_(2 * threads * cache_bytes(2, 1 << 19)),
        other_(std::min(other_bytes, near_bytes_)) {
    std::memset(other_.bytes().data(), 1, other_.bytes().size());
  }

  void prepare(engine::KernelHost& host, const std::vector<Bytes>& weights,
               const std::vector<Bytes>& inputs, const std::vector<GuardedBuffer>& outputs) {
    if (is_large_) {
      std::for_each(weights.begin(), weights.end(), evict);
      for (const GuardedBuffer& output : outputs) evict(output.bytes());
    }
    touched_.clear();
    if (!other_.bytes().empty()) {
      touched_.emplace_back(other_.bytes());
      for (const Bytes input : inputs) {
        // Of a large input, what was written last is still near.
        const size_t far = is_large_ ? input.size() - std::min(input.size(), near_bytes_) : 0;
        evict(input.first(far));
        touched_.push_back(input.subspan(far));
      }
    }
    void* self = this;
    host.call(touch_on_each_thread, &self);
  }

 private:
  /// Also wakes the workers, as the kernel before would have.
  static void touch_on_each_thread(void* const* arguments, IngotKernelContext* context) {
    const IngotPhase share = [](void* const* same, IngotKernelContext*, int64_t item, void*) {
      const auto& self = *static_cast<const CacheConditioner*>(same[0]);
      for (const Bytes whole : self.touched_) {
        const size_t size = whole.size() / self.threads_;
        touch(whole.subspan(item * size, size));
      }
    };
    context->parallel_for(context, share, arguments,
                          static_cast<CacheConditioner*>(arguments[0])->threads_);
  }

  int64_t threads_;
  bool is_large_;
  size_t near_bytes_;
  GuardedBuffer other_;
  std::vector<Bytes> touched_;
};

/// The two kernels share the buffers that are alike, so that neither gains by where they lie.
class Workbench {
 public:
  struct Contestant {
    std::unique_ptr<engine::Library> library;
    IngotKernel kernel = nullptr;
    std::vector<void*> arguments;
    std::vector<Bytes> weights;
    std::vector<Bytes> inputs;
  };

  Workbench(const KernelJob& job, const Blobs& blobs)
      : job_(job), blobs_(blobs), conditioner_(job.other_bytes, job.effort.threads) {
    for (const Buffer& output : job.outputs) outputs_.emplace_back(output.bytes);
  }

  /// Also makes the scratch memory large enough for it.
  Contestant load(const Kernel& kernel) {
    engine::ask_for_tile_registers();
    Contestant loaded{std::make_unique<engine::Library>(blobs_.at(kernel.library).bytes())};
    loaded.kernel = loaded.library->kernel(kernel.symbol);
    for (const Buffer& input : kernel.inputs) {
      const auto [entry, is_new] = inputs_.try_emplace({input.content, input.bytes}, input.bytes);
      const std::span<std::byte> bytes = entry->second.bytes();
      if (is_new) fill_with_repeats(bytes, blobs_.at(input.content).bytes());
      loaded.arguments.push_back(bytes.data());
      (input.is_constant ? loaded.weights : loaded.inputs).emplace_back(bytes);
    }
    for (const GuardedBuffer& output : outputs_) loaded.arguments.push_back(output.bytes().data());

    needs_.threads = static_cast<int>(job_.effort.threads);
    needs_.shared_scratch_bytes =
        std::max<size_t>(needs_.shared_scratch_bytes, kernel.shared_scratch_bytes);
    needs_.thread_scratch_bytes =
        std::max<size_t>(needs_.thread_scratch_bytes, kernel.thread_scratch_bytes);
    host_.reset();
    host_.emplace(needs_).expect_calls(true);
    return loaded;
  }

  /// Returns the seconds that it took.
  double run_on_poison(const Contestant& contestant) {
    for (const GuardedBuffer& output : outputs_) {
      std::memset(output.bytes().data(), static_cast<int>(kPoison), output.bytes().size());
    }
    host_->fill_scratch(std::byte{0xFF});
    return call(contestant, 1);
  }

  void keep_outputs_as_reference() {
    for (size_t i = 0; i < outputs_.size(); ++i) {
      const std::string& given = job_.outputs[i].content;
      const Bytes right = given.empty() ? outputs_[i].bytes() : blobs_.at(given).bytes();
      fill_with_repeats(references_.emplace_back(right.size()).bytes(), right);
    }
  }

  void check_outputs() const {
    for (size_t i = 0; i < outputs_.size(); ++i) {
      const auto mismatch =
          find_mismatch(outputs_[i].bytes(), references_[i].bytes(), job_.outputs[i]);
      if (mismatch) throw JobFailure{"check", "computes a wrong result: " + *mismatch};
    }
  }

  double time(const Contestant& contestant, int calls) {
    conditioner_.prepare(*host_, contestant.weights, contestant.inputs, outputs_);
    return call(contestant, calls);
  }

 private:
  double call(const Contestant& contestant, int calls) {
    const double start = kernel_clock(job_.effort.threads);
    for (int i = 0; i < calls; ++i) {
      if (host_->call(contestant.kernel, contestant.arguments.data()) != INGOT_FAULT_NONE) {
        throw JobFailure{"run", "met an index out of range"};
      }
    }
    return (kernel_clock(job_.effort.threads) - start) / calls;
  }

  const KernelJob& job_;
  const Blobs& blobs_;
  CacheConditioner conditioner_;
  std::map<std::pair<std::string, int64_t>, GuardedBuffer> inputs_;
  std::vector<GuardedBuffer> outputs_;
  std::vector<GuardedBuffer> references_;
  engine::KernelHost::Options needs_;
  std::optional<engine::KernelHost> host_;
};

/// A kernel that the clock can barely see is called several times in a row.
int calls_per_sample(double seconds) {
  constexpr double kShortestSample = 2e-5;
  return static_cast<int>(std::clamp(kShortestSample / seconds, 1., 200.));
}

/// A candidate that seems faster will be bred from, so luck must be ruled out.
bool needs_second_look(const Times& times, const Effort& effort, double start) {
  constexpr size_t kRounds = 11;
  size_t wins = 0;
  for (size_t round = 0; round < times[0].size(); ++round) {
    wins += times[1][round] < times[0][round] ? 1 : 0;
  }
  return effort.is_screening && times[0].size() < kRounds && 2 * wins >= times[0].size() &&
         seconds_now() - start < 10 * effort.seconds;
}

/// More rounds would only say by how much it loses.
bool is_hopeless(const Times& times) {
  const auto best = [](const auto& series) {
    return *std::min_element(series.begin(), series.end());
  };
  const auto rounds = static_cast<double>(times[0].size());
  return best(times[1]) > (1.05 + (0.4 / (rounds * rounds))) * best(times[0]);
}

}  // namespace

int64_t memory_cap(const KernelJob& job) {
  if (job.baseline.runs_on_gpu) return 0;
  int64_t total = job.effort.memory_limit;
  // Each output has a copy, as the reference.
  for (const auto* list :
       {&job.baseline.inputs, &job.candidate.inputs, &job.outputs, &job.outputs}) {
    for (const Buffer& buffer : *list) total += buffer.bytes;
  }
  return total;
}

Times run_job(const KernelJob& job, const Blobs& blobs, Sandbox& sandbox) {
  if (job.baseline.runs_on_gpu) return run_gpu_job(job, blobs, sandbox);
  const std::array<std::string, 2> names = {"the baseline", "the candidate"};
  sandbox.limit_memory(memory_cap(job), job.effort.threads);
  sandbox.begin(names[0], false, job.effort.time_limit);
  Workbench bench(job, blobs);
  std::array<Workbench::Contestant, 2> contestants = {bench.load(job.baseline)};
  const double first_run = bench.run_on_poison(contestants[0]);
  bench.keep_outputs_as_reference();

  // Generous, since a busy machine can hold up any run.
  const double limit = std::min(job.effort.time_limit, 2 + (20 * first_run));
  sandbox.begin(names[1], true, limit);
  contestants[1] = bench.load(job.candidate);
  bench.run_on_poison(contestants[1]);
  bench.check_outputs();

  sandbox.begin(names[0], false, job.effort.time_limit);
  const int calls = first_run > 1e-3 ? 1 : calls_per_sample(bench.time(contestants[0], 1));
  Times times(2);
  const double start = seconds_now();
  for (size_t round = 0;
       wants_round(job.effort, round, start) || needs_second_look(times, job.effort, start);
       ++round) {
    for (const size_t side : {round % 2, 1 - (round % 2)}) {
      sandbox.begin(names[side], side == 1, limit);
      times[side].push_back(bench.time(contestants[side], calls));
    }
    if (job.effort.is_screening && is_hopeless(times)) break;
  }
  if (job.effort.is_screening) return times;

  // A race, or a write into an input, may show only now.
  sandbox.begin(names[1], true, limit);
  bench.run_on_poison(contestants[1]);
  bench.check_outputs();
  return times;
}

}  // namespace ingot::worker
