#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <iostream>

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

template <typename Job>
Outcome serve(const Job& job, Blobs& blobs) {
  const std::vector<std::string> needed = blobs_of(job);
  std::erase_if(blobs, [&](const auto& blob) {
    return std::find(needed.begin(), needed.end(), blob.first) == needed.end();
  });
  const CoreClaim claim;
  wait_for_cores(claim, job.effort);
  return run_isolated([&](Sandbox& sandbox) { return run_job(job, blobs, sandbox); },
                      memory_cap(job));
}

void serve_until_input_closes() {
  say(this_machine());
  Blobs blobs;
  for (std::string line; std::getline(std::cin, line);) {
    const Message message = decode(line);
    if (const auto* blob = std::get_if<Blob>(&message)) {
      const engine::Mapping& content = blobs[blob->id] = engine::Mapping(blob->bytes);
      std::cin.read(reinterpret_cast<char*>(content.data()), blob->bytes).ignore();
    } else if (const auto* kernels = std::get_if<KernelJob>(&message)) {
      say(serve(*kernels, blobs));
    } else if (const auto* models = std::get_if<ModelJob>(&message)) {
      say(serve(*models, blobs));
    } else if (!std::cin.eof()) {
      throw std::runtime_error("its input is garbled; the runner must pass bytes on unchanged");
    }
  }
}

}  // namespace
}  // namespace ingot::worker

int main(int argc, char** /*argv*/) {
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
  try {
    ingot::worker::serve_until_input_closes();
    return 0;
  } catch (const std::exception& error) {
    std::cerr << "ingot-worker: " << error.what() << '\n';
    return 1;
  }
}
