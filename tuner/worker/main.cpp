#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <iostream>
#include <optional>

#include "runtime/cuda/resources.h"
#include "tuner/worker/machine.h"
#include "tuner/worker/sandbox.h"

namespace ingot::worker {
namespace {

void say(const Message& message) { std::cout << encode(message) << std::flush; }

void wait_for_cores(const CoreClaim& claim, const Effort& effort) {
  bool has_reported = false;
  const auto report = [&](const Waiting& waiting) {
    say(waiting);
    has_reported = true;
  };
  claim.take(CoreClaim::Use::Measure, report, [&](double seconds) {
    constexpr int kPauseMilliseconds = 5;
    exit_if_abandoned(kPauseMilliseconds);
    return effort.longest_wait == 0 || seconds < effort.longest_wait;
  });
  if (has_reported) say(Waiting{});
}

/// Reads standard input up to the next job, and leaves in `blobs` those that it needs. None at the
/// input's end.
std::optional<Message> next_job(Blobs& blobs) {
  for (std::string line; std::getline(std::cin, line);) {
    Message message = decode(line);
    if (const auto* blob = std::get_if<Blob>(&message)) {
      const engine::Mapping& content = blobs[blob->id] = engine::Mapping(blob->bytes);
      std::cin.read(reinterpret_cast<char*>(content.data()), blob->bytes).ignore();
    } else if (std::holds_alternative<KernelJob>(message) ||
               std::holds_alternative<ModelJob>(message)) {
      const std::vector<std::string> needed = blobs_of(message);
      std::erase_if(blobs,
                    [&](const auto& kept) { return std::ranges::count(needed, kept.first) == 0; });
      return message;
    } else if (!std::cin.eof()) {
      throw std::runtime_error("its input is garbled; the runner must pass bytes on unchanged");
    }
  }
  return std::nullopt;
}

void serve_kernel_jobs(Sandbox& sandbox) {
  Blobs blobs;
  while (const std::optional<Message> job = next_job(blobs))
    sandbox.run([&](Sandbox& own) { return run_job(std::get<KernelJob>(*job), blobs, own); });
}

class Server {
 public:
  void serve_until_input_closes() {
    say(this_machine());
    while (const std::optional<Message> job = next_job(blobs_)) {
      const auto* kernels = std::get_if<KernelJob>(&*job);
      Outcome outcome;
      try {
        outcome = kernels == nullptr              ? run_alone(std::get<ModelJob>(*job))
                  : kernels->baseline.runs_on_gpu ? run_on_gpu(*kernels)
                                                  : run_alone(*kernels);
      } catch (const JobFailure& failure) {
        outcome = {failure.stage, failure.error};
      }
      say(outcome);
    }
  }

 private:
  template <typename Job>
  Outcome run_alone(const Job& job) {
    // A GPU may allow only one process at a time.
    gpu_process_.reset();
    const CoreClaim claim;
    wait_for_cores(claim, job.effort);
    JobProcess process([&](Sandbox& sandbox) {
      sandbox.run([&](Sandbox& own) { return run_job(job, blobs_, own); });
    });
    return process.await(memory_cap(job));
  }

  // A context takes longer to make than a trial, so one process serves until a job fails.
  Outcome run_on_gpu(const KernelJob& job) {
    if (!gpu_process_) gpu_process_.emplace(serve_kernel_jobs);
    // After the fork, or the child would hold the claim too.
    const CoreClaim claim;
    wait_for_cores(claim, job.effort);
    const auto send = [&](const std::string& text) {
      gpu_process_->send(std::as_bytes(std::span(text)));
    };
    for (const auto& [id, content] : blobs_) {
      send(encode(Blob{id, static_cast<int64_t>(content.size())}));
      gpu_process_->send(content.bytes());
      send("\n");
    }
    send(encode(job));
    Outcome outcome = gpu_process_->await(0);
    if (!outcome.stage.empty()) gpu_process_.reset();
    return outcome;
  }

  Blobs blobs_;
  std::optional<JobProcess> gpu_process_;
};

// For the compiler, which must not start CUDA in its caller's process.
int describe_gpu() {
  try {
    const engine::cuda::DeviceProperties gpu = engine::cuda::describe_device(0);
    std::cout << gpu.architecture << ' ' << gpu.max_threads_per_block << ' '
              << gpu.max_shared_memory_per_block << ' ' << gpu.registers_per_block << ' '
              << gpu.multiprocessors;
    return 0;
  } catch (const std::exception& error) {
    std::cout << error.what();
    return 1;
  }
}

}  // namespace
}  // namespace ingot::worker

int main(int argc, char** argv) {
  if (argc == 2 && std::string_view(argv[1]) == "--describe-gpu")
    return ingot::worker::describe_gpu();
  if (argc > 1 || isatty(STDIN_FILENO) != 0) {
    std::cerr
        << "ingot-worker " << ingot_version()
        << " measures kernels for `ingot tune`, which starts it.\n"
           "It takes no arguments, and no terminal. Example:\n"
           "  ingot tune model.onnx --database db.jsonl --runner \"ssh board ingot-worker\"\n";
    return 2;
  }
  std::ios::sync_with_stdio(false);
  std::signal(SIGCHLD, SIG_DFL);
  // Ctrl-C is for the tuner, which then closes this input.
  std::signal(SIGINT, SIG_IGN);
  // A child that has died is found out by its report.
  std::signal(SIGPIPE, SIG_IGN);
  try {
    ingot::worker::Server().serve_until_input_closes();
    return 0;
  } catch (const std::exception& error) {
    std::cerr << "ingot-worker: " << error.what() << '\n';
    return 1;
  }
}
