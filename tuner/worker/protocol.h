#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "ingot/runtime.h"

// What the tuner and ingot-worker say to each other over the worker's standard input and output.
//
// The worker starts with Machine. The tuner then sends any Blobs and a job, and the worker answers
// with Outcome, after a Waiting for each second that another process has the cores. It exits when
// its input closes. Each message is one line, and other lines (a login's greeting) are ignored.
namespace ingot::worker {

/// Both ends must be of one version: the protocol is no stored format.
inline constexpr int kProtocolVersion = 3;

struct Machine {
  int64_t protocol = kProtocolVersion;
  std::string architecture;
  /// The processor's own name for itself.
  std::string processor;
  std::vector<std::string> features;
  int64_t cores = 0;
};

/// Followed by that many bytes and a line break. The worker keeps the blobs of its latest job.
struct Blob {
  std::string id;
  int64_t bytes = 0;
};

/// How far an output may be from the right one.
struct Tolerance {
  /// For floats, as in graph/interpreter/compare.h.
  double relative = 0;
  double absolute = 0;
  /// For integers that are rounded from floats: the share of them that may be off by one.
  double share_off_by_one = 0;
};

/// A kernel's argument.
struct Buffer {
  IngotDType dtype = 0;
  int64_t bytes = 0;
  /// The blob whose repetition fills an input. For an output, if given, the right result.
  std::string content;
  /// Whether it holds weights, which a model reads from far away, not from the kernel before.
  bool is_constant = false;
  Tolerance tolerance;
};

struct Kernel {
  std::string library;
  std::string symbol;
  int64_t shared_scratch_bytes = 0;
  int64_t thread_scratch_bytes = 0;
  std::vector<Buffer> inputs;
  bool runs_on_gpu = false;
};

struct Effort {
  int64_t threads = 1;
  /// Rounds go on until `seconds` have passed, within these bounds.
  int64_t least_rounds = 1;
  int64_t most_rounds = 1;
  double seconds = 0;
  /// The limit on the first run. Later ones get a multiple of what that took.
  double time_limit = 60;
  /// What the job may take beyond its buffers.
  int64_t memory_limit = int64_t{512} << 20;
  /// For a first look at a candidate: the rounds end once it is clearly slower, and its result is
  /// checked only before them, not after them too.
  bool is_screening = false;
  /// For a job whose times do not matter: it runs without the cores after waiting so many seconds.
  /// 0 waits for as long as it takes.
  double longest_wait = 0;
};

/// Checks the candidate's outputs against the baseline's, and then times the two in turns.
/// Times: the baseline's, then the candidate's.
struct KernelJob {
  Kernel baseline;
  Kernel candidate;
  std::vector<Buffer> outputs;
  /// How much other memory the model goes through between two calls of this kernel.
  int64_t other_bytes = 0;
  Effort effort;
};

/// The blobs of the three files.
struct Model {
  std::string graph;
  std::string library;
  std::string parameters;
};

/// Runs the models in turns, each plan once a round. Times: for each model, each of its kernels'.
struct ModelJob {
  std::vector<Model> models;
  /// For each input, the blob whose repetition fills it.
  std::vector<std::string> inputs;
  Effort effort;
};

struct Outcome {
  /// Empty on success. Otherwise "load", "crash", "timeout", "memory", "run" or "check".
  std::string stage;
  std::string error;
  /// Whether the candidate is to blame, and not the baseline or the machine.
  bool blames_candidate = false;
  /// Series of seconds, with one entry a round.
  std::vector<std::vector<double>> times;
  /// The kind of GPU that the job ran on, if it came so far.
  std::string device;
};

/// Another process has the cores. One with all its defaults says that the wait is over.
struct Waiting {
  /// Completes "waiting for".
  std::string holder;
  double seconds = 0;
};

/// The first alternative stands for a line that is no message.
using Message = std::variant<std::monostate, Machine, Blob, KernelJob, ModelJob, Outcome, Waiting>;

/// With its line break.
std::string encode(Message message);
Message decode(std::string_view line);

/// The blobs that a job needs.
std::vector<std::string> blobs_of(const Message& job);

}  // namespace ingot::worker
