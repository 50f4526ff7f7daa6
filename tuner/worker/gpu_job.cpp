// A KernelJob on the first GPU.

#include <unistd.h>

#include <algorithm>
#include <array>

#include "runtime/cuda/device_kernel.h"
#include "runtime/loading/library.h"
#include "tuner/worker/buffers.h"
#include "tuner/worker/sandbox.h"

namespace ingot::worker {
namespace {

namespace cuda = engine::cuda;

/// Poison on both sides of each output shows a write that strays.
constexpr size_t kMargin = 4096;

class GpuBench {
 public:
  struct Contestant {
    cuda::DeviceKernel kernel;
    cuda::Parameters parameters;
    cuda::DevicePointer scratch;
    size_t scratch_bytes;
    cuda::DevicePointer status = 0;
  };

  GpuBench(const KernelJob& job, const Blobs& blobs) : job_(job), blobs_(blobs) {
    for (const Buffer& output : job.outputs)
      outputs_.push_back(reserve(output.bytes + (2 * kMargin)));
  }

  /// The slices of one GPU have its name, and differ in their multiprocessors.
  std::string device_kind() const {
    const cuda::DeviceProperties& gpu = device_.properties();
    return gpu.name + ", sm_" + std::to_string(gpu.architecture) + ", " +
           std::to_string(gpu.multiprocessors) + " multiprocessors";
  }

  bool drives_display() const { return device_.properties().has_watchdog; }

  Contestant load(const Kernel& kernel) {
    const engine::Library library(blobs_.at(kernel.library).bytes());
    Contestant loaded{
        {device_, *static_cast<const IngotCudaKernel*>(library.address(kernel.symbol))},
        cuda::Parameters(kernel.inputs.size() + outputs_.size() + 2),
        reserve(kernel.shared_scratch_bytes),
        static_cast<size_t>(kernel.shared_scratch_bytes)};
    size_t count = 0;
    for (const Buffer& input : kernel.inputs) loaded.parameters[count++] = upload(input);
    for (const cuda::DevicePointer output : outputs_) loaded.parameters[count++] = output + kMargin;
    loaded.parameters[count] = loaded.scratch;
    loaded.parameters[count + 1] = loaded.status =
        reserve(loaded.kernel.status_words() * sizeof(int32_t));
    return loaded;
  }

  /// Keeps the first result as the right one, unless the job gives that, and checks against it.
  /// Returns the seconds that the kernel took.
  double check(Contestant& contestant) {
    for (size_t i = 0; i < outputs_.size(); ++i) {
      stream_.fill(outputs_[i], static_cast<unsigned char>(kPoison),
                   job_.outputs[i].bytes + (2 * kMargin));
    }
    stream_.fill(contestant.scratch, 0xFF, contestant.scratch_bytes);
    stream_.fill(contestant.status, 0, contestant.kernel.status_words() * sizeof(int32_t));
    const double seconds =
        time([&] { contestant.kernel.launch(stream_, contestant.parameters.get()); });
    if (download(contestant.status, sizeof(int32_t)) != std::vector<std::byte>(sizeof(int32_t))) {
      throw JobFailure{"run", "met an index out of range"};
    }
    for (size_t i = 0; i < outputs_.size(); ++i) check_output(i);
    return seconds;
  }

  /// Back to back in a graph, as a model launches its kernels.
  cuda::Graph repeat(Contestant& contestant, int calls) const {
    return {device_, [&](const cuda::Stream& stream) {
              for (int i = 0; i < calls; ++i)
                contestant.kernel.launch(stream, contestant.parameters.get());
            }};
  }

  double time(const cuda::Graph& graph) const {
    return time([&] { graph.launch(stream_); });
  }

 private:
  double time(const std::function<void()>& launch) const {
    timer_.start(stream_);
    launch();
    timer_.stop(stream_);
    stream_.wait();
    const double seconds = timer_.seconds();
    // A display gets the GPU at least half of the time.
    if (drives_display()) usleep(static_cast<useconds_t>(1e6 * std::min(seconds, 0.5)));
    return seconds;
  }

  cuda::DevicePointer reserve(size_t bytes) {
    return memory_.emplace_back(cuda::allocate(device_, bytes, "a buffer")).get();
  }

  cuda::DevicePointer upload(const Buffer& input) {
    const auto [entry, is_new] = inputs_.try_emplace({input.content, input.bytes});
    if (is_new) {
      std::vector<std::byte> content(input.bytes);
      fill_with_repeats(content, blobs_.at(input.content).bytes());
      entry->second = reserve(content.size());
      stream_.upload(entry->second, content.data(), content.size());
      stream_.wait();
    }
    return entry->second;
  }

  std::vector<std::byte> download(cuda::DevicePointer from, size_t bytes) const {
    std::vector<std::byte> content(bytes);
    stream_.download(content.data(), from, bytes);
    stream_.wait();
    return content;
  }

  void check_output(size_t index) {
    const Buffer& output = job_.outputs[index];
    const std::vector<std::byte> whole = download(outputs_[index], output.bytes + (2 * kMargin));
    const engine::Bytes got = engine::Bytes(whole).subspan(kMargin, output.bytes);
    if (std::count(whole.begin(), whole.begin() + kMargin, kPoison) != kMargin ||
        std::count(whole.end() - kMargin, whole.end(), kPoison) != kMargin) {
      throw JobFailure{"check", "writes outside its output"};
    }
    if (index == references_.size()) {
      const engine::Bytes right = output.content.empty() ? got : blobs_.at(output.content).bytes();
      references_.emplace_back(right.begin(), right.end());
    }
    if (const auto mismatch = find_mismatch(got, references_[index], output)) {
      throw JobFailure{"check", "computes a wrong result: " + *mismatch};
    }
  }

  const KernelJob& job_;
  const Blobs& blobs_;
  cuda::Gpu device_{0};
  cuda::ContextScope context_{device_};
  cuda::Stream stream_{device_};
  cuda::EventTimer timer_{device_};
  std::vector<cuda::Owned<cuda::DevicePointer>> memory_;
  std::map<std::pair<std::string, int64_t>, cuda::DevicePointer> inputs_;
  std::vector<cuda::DevicePointer> outputs_;
  std::vector<std::vector<std::byte>> references_;
};

}  // namespace

Times run_gpu_job(const KernelJob& job, const Blobs& blobs, Sandbox& sandbox) {
  const std::array<std::string, 2> names = {"the baseline", "the candidate"};
  sandbox.begin(names[0], false, job.effort.time_limit);
  // This keeps the context for the process's next job.
  static const cuda::Gpu lasting(0);
  GpuBench bench(job, blobs);
  sandbox.name_device(bench.device_kind());
  GpuBench::Contestant baseline = bench.load(job.baseline);
  const double start_of_check = seconds_now();
  const double first_run = bench.check(baseline);
  const double slack = bench.drives_display() ? 1 : 2;
  const double limit =
      std::min(job.effort.time_limit, slack + (20 * (seconds_now() - start_of_check)));

  // Loading may compile PTX, which is slow and does not hold the GPU.
  sandbox.begin(names[1], true, job.effort.time_limit);
  GpuBench::Contestant candidate = bench.load(job.candidate);
  sandbox.begin(names[1], true, limit);
  bench.check(candidate);

  // Long enough that the events' resolution, about a microsecond, does not matter.
  constexpr double kShortest = 2e-4;
  const int calls = static_cast<int>(std::clamp(kShortest / std::max(first_run, 1e-9), 1., 20.));
  const std::array graphs = {bench.repeat(baseline, calls), bench.repeat(candidate, calls)};
  Times times(2);
  const double start = seconds_now();
  for (size_t round = 0; wants_round(job.effort, round, start); ++round) {
    for (const size_t side : {round % 2, 1 - (round % 2)}) {
      sandbox.begin(names[side], side == 1, limit);
      if (round == 0) bench.time(graphs[side]);  // The first launch also uploads the graph.
      times[side].push_back(bench.time(graphs[side]) / calls);
    }
  }

  // A race may show only now.
  sandbox.begin(names[1], true, limit);
  bench.check(candidate);
  return times;
}

}  // namespace ingot::worker
