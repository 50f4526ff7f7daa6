#pragma once

#include <sys/types.h>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "runtime/platform/memory.h"
#include "tuner/worker/protocol.h"

namespace ingot::worker {

using Blobs = std::map<std::string, engine::Mapping>;
using Times = std::vector<std::vector<double>>;

/// A job's end, by its own finding.
struct JobFailure {
  std::string stage;
  std::string error;
};

/// The limits of the process that a job runs in, as the job sets them.
class Sandbox {
 public:
  explicit Sandbox(engine::Descriptor report) : report_(std::move(report)) {}

  /// From now on, the process may grow by at most `bytes`, and the stacks of `threads`.
  void limit_memory(int64_t bytes, int64_t threads);
  /// Starts a part of the job, which is ended after `seconds`. `subject` names it in messages.
  void begin(const std::string& subject, bool is_candidate, double seconds);
  /// Gives the outcome the kind of GPU that the job uses.
  void name_device(std::string device) { device_ = std::move(device); }
  /// Runs `job` and reports how it ended.
  void run(const std::function<Times(Sandbox&)>& job);

 private:
  engine::Descriptor report_;
  std::string subject_;
  std::string device_;
  bool is_candidate_ = false;
  int64_t memory_limit_ = 0;
};

/// A child process for jobs, so that nothing they do can harm this one. It ends with this object.
class JobProcess {
 public:
  /// The child runs `work`, and reads what send() writes as its standard input. Throws JobFailure.
  explicit JobProcess(const std::function<void(Sandbox&)>& work);
  JobProcess(const JobProcess&) = delete;
  JobProcess& operator=(const JobProcess&) = delete;
  ~JobProcess();

  void send(engine::Bytes bytes) const { input_.write(bytes); }
  /// How the child's next job ends. Exits if standard input closes meanwhile. `memory_limit` is the
  /// cap that the job will set, or 0 for none.
  Outcome await(int64_t memory_limit);

 private:
  engine::Descriptor input_;
  engine::Descriptor reports_;
  int64_t resident_bytes_;
  pid_t child_ = -1;
};

/// Waits up to that long for standard input to close, and exits if it does.
void exit_if_abandoned(int milliseconds);

double seconds_now();

/// The clock that kernels are timed by. On one thread it stands still while another process has
/// the core; several threads wait for each other, so only the wall clock tells their time.
double kernel_clock(int64_t threads);

/// Whether `effort` asks for another round, after `done` rounds since `start`.
bool wants_round(const Effort& effort, size_t done, double start);

/// The most that a job's process may grow by, with its buffers, or 0 for no cap. A GPU's driver
/// reserves far more than it uses, and a whole model needs what it needs.
int64_t memory_cap(const KernelJob& job);
inline int64_t memory_cap(const ModelJob& /*job*/) { return 0; }

Times run_job(const KernelJob& job, const Blobs& blobs, Sandbox& sandbox);
/// What the first does with kernels for a GPU.
Times run_gpu_job(const KernelJob& job, const Blobs& blobs, Sandbox& sandbox);
Times run_job(const ModelJob& job, const Blobs& blobs, Sandbox& sandbox);

}  // namespace ingot::worker
