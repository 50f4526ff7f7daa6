#include "tuner/worker/sandbox.h"

#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cmath>
#include <csignal>
#include <cstring>
#include <fstream>
#include <tuple>

#include "runtime/platform/error.h"

// The job's process writes an Outcome of the stage "crash" as each part begins, with the part's
// name as the error, and a last one when it ends by itself. So the last line says how far it came.
namespace ingot::worker {
namespace {

double read_clock(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return static_cast<double>(time.tv_sec) + (1e-9 * static_cast<double>(time.tv_nsec));
}

struct MemoryUse {
  int64_t reserved = 0;
  int64_t resident = 0;
};

MemoryUse memory_use() {
  MemoryUse pages;
  std::ifstream("/proc/self/statm") >> pages.reserved >> pages.resident;
  return {pages.reserved * getpagesize(), pages.resident * getpagesize()};
}

int64_t stack_bytes() {
  pthread_attr_t attributes;
  size_t bytes = 0;
  pthread_getattr_default_np(&attributes);
  pthread_attr_getstacksize(&attributes, &bytes);
  pthread_attr_destroy(&attributes);
  return static_cast<int64_t>(bytes);
}

std::string over_limit_text(int64_t memory_limit) {
  if (memory_limit == 0) return " ran out of memory";
  return " went over the memory cap of " + std::to_string(memory_limit >> 20) + " MiB";
}

void send(const engine::Descriptor& report, const Outcome& outcome) {
  const std::string line = encode(outcome);
  report.write(std::as_bytes(std::span(line)));
}

void prepare_child(pid_t parent) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != parent) _exit(1);
  const rlimit none{0, 0};
  setrlimit(RLIMIT_CORE, &none);
  dup2(STDERR_FILENO, STDOUT_FILENO);
  // The signal tells how the job ended, so no handler may take it, not even a sanitizer's.
  for (const int signal : {SIGALRM, SIGSEGV, SIGBUS, SIGFPE, SIGILL}) std::signal(signal, SIG_DFL);
  // If the machine does run out of memory, this is the process to end.
  std::ofstream("/proc/self/oom_score_adj") << 1000;
}

Outcome last_report(const engine::Descriptor& reports) {
  Outcome last{"crash", "the measuring process"};
  std::string text;
  std::array<char, 1 << 14> buffer{};
  while (last.stage == "crash") {
    std::array<pollfd, 2> sources = {{{reports.get(), POLLIN, 0}, {STDIN_FILENO, POLLIN, 0}}};
    if (poll(sources.data(), sources.size(), -1) <= 0) continue;
    if (sources[1].revents != 0) exit_if_abandoned(0);
    const ssize_t size = read(reports.get(), buffer.data(), buffer.size());
    if (size <= 0) break;
    text.append(buffer.data(), size);
    for (size_t end = 0; (end = text.find('\n')) != std::string::npos; text.erase(0, end + 1)) {
      const Message message = decode(std::string_view(text).substr(0, end));
      if (const auto* outcome = std::get_if<Outcome>(&message)) last = *outcome;
    }
  }
  return last;
}

/// The end to read, and the end to write.
std::pair<engine::Descriptor, engine::Descriptor> make_pipe() {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0)
    throw JobFailure{"load", "the worker cannot make a pipe: " + engine::system_error_text()};
  return {engine::Descriptor(ends[0]), engine::Descriptor(ends[1])};
}

/// Completes `outcome`, which names the part that was running, with why its process ended.
void explain_death(Outcome& outcome, int status, int64_t growth, int64_t memory_limit) {
  const int signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
  if (signal == SIGALRM) {
    outcome.stage = "timeout";
    outcome.error += " ran past its time limit";
  } else if (memory_limit > 0 && growth > memory_limit / 8 * 7) {
    outcome.stage = "memory";
    outcome.error += over_limit_text(memory_limit);
  } else if (signal != 0) {
    outcome.error +=
        " ended with signal " + std::to_string(signal) + " (" + strsignal(signal) + ")";
  } else {
    outcome.error += " exited with status " + std::to_string(WEXITSTATUS(status));
  }
}

}  // namespace

double seconds_now() { return read_clock(CLOCK_MONOTONIC); }

double kernel_clock(int64_t threads) {
  return read_clock(threads == 1 ? CLOCK_THREAD_CPUTIME_ID : CLOCK_MONOTONIC);
}

bool wants_round(const Effort& effort, size_t done, double start) {
  const auto rounds = static_cast<int64_t>(done);
  return rounds < effort.least_rounds ||
         (rounds < effort.most_rounds && seconds_now() - start < effort.seconds);
}

// The tuner sends nothing while it waits for an answer, so any event means that it is gone.
void exit_if_abandoned(int milliseconds) {
  pollfd input{STDIN_FILENO, POLLIN, 0};
  if (poll(&input, 1, milliseconds) > 0) _exit(0);
}

void Sandbox::limit_memory(int64_t bytes, int64_t threads) {
  memory_limit_ = bytes;
  const auto most = static_cast<rlim_t>(memory_use().reserved + bytes + (threads * stack_bytes()));
  const rlimit limit{most, most};
  setrlimit(RLIMIT_AS, &limit);
}

void Sandbox::begin(const std::string& subject, bool is_candidate, double seconds) {
  if (subject != subject_) send(report_, {"crash", subject, is_candidate});
  subject_ = subject;
  is_candidate_ = is_candidate;
  itimerval timer{};
  timer.it_value = {static_cast<time_t>(seconds),
                    static_cast<suseconds_t>(1e6 * (seconds - std::floor(seconds)))};
  setitimer(ITIMER_REAL, &timer, nullptr);
}

void Sandbox::run(const std::function<Times(Sandbox&)>& job) {
  Outcome outcome;
  try {
    outcome.times = job(*this);
  } catch (const JobFailure& failure) {
    outcome = {failure.stage, subject_ + " " + failure.error, is_candidate_};
  } catch (const std::bad_alloc&) {
    outcome = {"memory", subject_ + over_limit_text(memory_limit_), is_candidate_};
  } catch (const engine::Error& error) {
    const bool ran = error.status() == INGOT_ERROR_RUN || error.status() == INGOT_ERROR_DEVICE;
    outcome = {ran ? "run" : "load", subject_, is_candidate_};
    if (error.status() == INGOT_ERROR_RESOURCES) {
      outcome.stage = "memory";
      if (memory_limit_ > 0) outcome.error += over_limit_text(memory_limit_);
    }
    outcome.error += std::string(": ") + error.what();
  }
  const itimerval never{};
  setitimer(ITIMER_REAL, &never, nullptr);
  subject_.clear();
  outcome.device = device_;
  send(report_, outcome);
}

JobProcess::JobProcess(const std::function<void(Sandbox&)>& work)
    : resident_bytes_(memory_use().resident) {
  engine::Descriptor source;
  engine::Descriptor report;
  std::tie(source, input_) = make_pipe();
  std::tie(reports_, report) = make_pipe();
  const pid_t parent = getpid();
  child_ = fork();
  if (child_ < 0)
    throw JobFailure{"load", "the worker cannot fork: " + engine::system_error_text()};
  if (child_ > 0) return;
  prepare_child(parent);
  dup2(source.get(), STDIN_FILENO);
  Sandbox sandbox(std::move(report));
  work(sandbox);
  _exit(0);
}

JobProcess::~JobProcess() {
  if (child_ < 0) return;
  kill(child_, SIGKILL);
  waitpid(child_, nullptr, 0);
}

Outcome JobProcess::await(int64_t memory_limit) {
  Outcome outcome = last_report(reports_);
  if (outcome.stage != "crash") return outcome;
  int status = 0;
  rusage usage{};
  wait4(std::exchange(child_, -1), &status, 0, &usage);
  explain_death(outcome, status, (usage.ru_maxrss * 1024) - resident_bytes_, memory_limit);
  return outcome;
}

}  // namespace ingot::worker
