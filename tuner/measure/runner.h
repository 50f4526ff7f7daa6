#pragma once

#include <sys/types.h>

#include <functional>
#include <optional>
#include <set>
#include <stdexcept>
#include <string>

#include "runtime/platform/memory.h"
#include "tuner/measure/request.h"

namespace ingot {

/// Polled during every wait. True ends the wait.
using GiveUp = std::function<bool()>;

/// Gets what a worker says while it waits for its machine's cores.
using OnWait = std::function<void(const worker::Waiting&)>;

/// A worker ended or fell silent. The message has its last words.
class RunnerLost : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A shell command that starts a worker, here or elsewhere, and the conversation with that worker.
/// The worker ends when its input closes, so it never outlives this process.
class Runner {
 public:
  explicit Runner(std::string command) : command_(std::move(command)) {}
  Runner(const Runner&) = delete;
  Runner& operator=(const Runner&) = delete;
  ~Runner() { stop(); }

  const std::string& command() const { return command_; }

  /// Starts the worker unless it runs, and returns what it says of its machine. Null if given up,
  /// in which case it goes on starting. Throws RunnerLost.
  const worker::Machine* connect(const GiveUp& give_up);

  /// Needs a connection. None if given up, which ends the worker. Throws RunnerLost.
  std::optional<worker::Outcome> measure(const Request& request, const GiveUp& give_up,
                                         const OnWait& on_wait);

  void stop();

 private:
  void start();
  /// Returns the command's status.
  int reap();
  [[noreturn]] void lose(const std::string& what);
  /// Waits a moment, reads what has come, and sends what it can of `outgoing`.
  void exchange(engine::Bytes& outgoing, double patience);
  bool send(engine::Bytes bytes, const GiveUp& give_up);
  std::optional<worker::Message> receive(double patience, const GiveUp& give_up);

  std::string command_;
  pid_t process_ = 0;
  engine::Descriptor input_;
  engine::Descriptor output_;
  engine::Descriptor errors_;
  std::string received_;
  std::string last_words_;
  double last_sign_of_life_ = 0;
  std::optional<worker::Machine> machine_;
  std::set<std::string> blobs_held_;
};

/// The command for the ingot-worker installed with this code, or else for the one on the PATH.
std::string local_worker_command();

}  // namespace ingot
