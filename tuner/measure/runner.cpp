#include "tuner/measure/runner.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <climits>
#include <csignal>
#include <cstdlib>
#include <cstring>

#include "support/error.h"
#include "support/timing.h"

namespace ingot {
namespace {

/// A login, or a turn in a cluster's queue, can take a while.
constexpr double kStartPatience = 300;
constexpr double kSendPatience = 60;
constexpr size_t kLastWordsKept = 1000;

struct Channel {
  engine::Descriptor ours;
  engine::Descriptor theirs;
};

/// Sockets, since a write to a closed pipe would raise a signal.
Channel make_channel() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    refuse("cannot start a worker: {}", errno_text());
  }
  return {engine::Descriptor(ends[0]), engine::Descriptor(ends[1])};
}

/// Appends what is waiting. Returns false once the other end has closed.
bool drain(const engine::Descriptor& source, std::string& text) {
  std::array<char, 1 << 14> buffer{};
  const ssize_t size = recv(source.get(), buffer.data(), buffer.size(), MSG_DONTWAIT);
  if (size > 0) text.append(buffer.data(), size);
  return size > 0 || (size < 0 && (errno == EAGAIN || errno == EINTR));
}

std::string status_text(int status) {
  if (!WIFSIGNALED(status)) return fmt::format("status {}", WEXITSTATUS(status));
  return fmt::format("signal {} ({})", WTERMSIG(status), strsignal(WTERMSIG(status)));
}

const worker::Effort& effort_of(const worker::Message& job) {
  const auto* kernels = std::get_if<worker::KernelJob>(&job);
  return kernels != nullptr ? kernels->effort : std::get<worker::ModelJob>(job).effort;
}

/// The ingot-worker that came with the program or shared library that holds this code, if any.
std::string installed_worker() {
  Dl_info info;
  void* module = nullptr;
  dladdr1(reinterpret_cast<void*>(&installed_worker), &info, &module, RTLD_DL_LINKMAP);
  const std::string library = module != nullptr ? static_cast<link_map*>(module)->l_name : "";
  std::array<char, PATH_MAX> buffer{};
  if (realpath(library.empty() ? "/proc/self/exe" : library.c_str(), buffer.data()) == nullptr) {
    return "";
  }
  const std::string file = buffer.data();
  // From bin, from lib, and from lib/x86_64-linux-gnu.
  for (const char* way : {"", "../bin/", "../../bin/"}) {
    std::string path = file.substr(0, file.rfind('/') + 1) + way + "ingot-worker";
    if (file_exists(path)) return path;
  }
  return "";
}

}  // namespace

void Runner::start() {
  std::array<Channel, 3> channels = {make_channel(), make_channel(), make_channel()};
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (int i = 0; i < 3; ++i)
    posix_spawn_file_actions_adddup2(&actions, channels[i].theirs.get(), i);
  std::string shell = "/bin/sh";
  std::string flag = "-c";
  const std::array<char*, 4> words = {shell.data(), flag.data(), command_.data(), nullptr};
  errno = posix_spawn(&process_, words[0], &actions, nullptr, words.data(), environ);
  const std::string cause = errno == 0 ? "" : errno_text();
  posix_spawn_file_actions_destroy(&actions);
  if (!cause.empty()) {
    process_ = 0;
    throw RunnerLost("it cannot be started: " + cause);
  }
  input_ = std::move(channels[0].ours);
  output_ = std::move(channels[1].ours);
  errors_ = std::move(channels[2].ours);
  received_.clear();
  last_words_.clear();
  last_sign_of_life_ = now();
}

// Closing its input is the polite way, and the only one that reaches another machine.
int Runner::reap() {
  input_ = engine::Descriptor();
  int status = 0;
  for (int step = 0; waitpid(process_, &status, WNOHANG) == 0; ++step) {
    if (step == 500) kill(process_, SIGTERM);
    if (step == 1000) kill(process_, SIGKILL);
    usleep(2000);
  }
  process_ = 0;
  machine_.reset();
  blobs_held_.clear();
  return status;
}

void Runner::stop() {
  if (process_ != 0) reap();
}

void Runner::lose(const std::string& what) {
  const int status = reap();
  drain(errors_, last_words_);
  last_words_.erase(last_words_.find_last_not_of(" \r\n") + 1);
  throw RunnerLost(fmt::format("{}{}{}",
                               what.empty() ? "it ended with " + status_text(status) : what,
                               last_words_.empty() ? "" : ": ", last_words_));
}

void Runner::exchange(engine::Bytes& outgoing, double patience) {
  std::array<pollfd, 3> events = {{{output_.get(), POLLIN, 0},
                                   {errors_.get(), POLLIN, 0},
                                   {outgoing.empty() ? -1 : input_.get(), POLLOUT, 0}}};
  poll(events.data(), events.size(), 50);
  if (events[1].revents != 0 && !drain(errors_, last_words_)) errors_ = engine::Descriptor();
  if (last_words_.size() > kLastWordsKept)
    last_words_.erase(0, last_words_.size() - kLastWordsKept);
  if (events[0].revents != 0 && !drain(output_, received_)) lose("");
  if (received_.size() > size_t{1} << 28) lose("it does not speak as ingot-worker does");
  if (events[2].revents != 0) {
    const ssize_t sent =
        ::send(input_.get(), outgoing.data(), outgoing.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent < 0 && errno != EAGAIN && errno != EINTR) lose("");
    if (sent > 0) outgoing = outgoing.subspan(sent);
    last_sign_of_life_ = now();
  }
  if (events[0].revents == 0 && now() - last_sign_of_life_ > patience) {
    lose(fmt::format("it has not answered for {:.0f} s", patience));
  }
}

bool Runner::send(engine::Bytes bytes, const GiveUp& give_up) {
  last_sign_of_life_ = now();
  while (!bytes.empty() && !give_up()) exchange(bytes, kSendPatience);
  return bytes.empty();
}

std::optional<worker::Message> Runner::receive(double patience, const GiveUp& give_up) {
  engine::Bytes nothing;
  for (; !give_up(); exchange(nothing, patience)) {
    for (size_t end = 0; (end = received_.find('\n')) != std::string::npos;) {
      const std::string line = received_.substr(0, end + 1);
      received_.erase(0, end + 1);
      worker::Message message = worker::decode(line);
      if (std::holds_alternative<std::monostate>(message)) {
        last_words_ += line;
        continue;
      }
      last_sign_of_life_ = now();
      return message;
    }
  }
  return std::nullopt;
}

const worker::Machine* Runner::connect(const GiveUp& give_up) {
  if (process_ == 0) start();
  if (!machine_) {
    const std::optional<worker::Message> greeting = receive(kStartPatience, give_up);
    if (!greeting) return nullptr;
    if (!std::holds_alternative<worker::Machine>(*greeting)) lose("it did not introduce itself");
    machine_ = std::get<worker::Machine>(*greeting);
    last_words_.clear();
  }
  return &*machine_;
}

std::optional<worker::Outcome> Runner::measure(const Request& request, const GiveUp& give_up,
                                               const OnWait& on_wait) {
  const auto send_text = [&](const std::string& text) { return send(bytes_of(text), give_up); };
  const std::vector<std::string> needed = worker::blobs_of(request.job);
  bool going = true;
  for (const std::string& id : needed) {
    if (!blobs_held_.insert(id).second) continue;
    const Pieces& pieces = request.payloads.at(id).pieces;
    worker::Blob blob{id};
    for (const engine::Bytes piece : pieces) blob.bytes += std::ssize(piece);
    going = going && send_text(worker::encode(blob));
    for (const engine::Bytes piece : pieces) going = going && send(piece, give_up);
    going = going && send_text("\n");
  }
  blobs_held_ = {needed.begin(), needed.end()};

  const worker::Effort& effort = effort_of(request.job);
  const double patience = effort.seconds + (4 * effort.time_limit);
  std::optional<worker::Message> answer =
      going && send_text(worker::encode(request.job)) ? receive(patience, give_up) : std::nullopt;
  while (answer && std::holds_alternative<worker::Waiting>(*answer)) {
    on_wait(std::get<worker::Waiting>(*answer));
    answer = receive(patience, give_up);
  }
  if (!answer) {
    stop();
    return std::nullopt;
  }
  if (!std::holds_alternative<worker::Outcome>(*answer)) lose("it answered out of turn");
  return std::get<worker::Outcome>(*answer);
}

std::string local_worker_command() {
  const std::string path = installed_worker();
  if (path.empty()) return "exec ingot-worker";
  std::string quoted;
  for (const char c : path) quoted += c == '\'' ? std::string("'\\''") : std::string(1, c);
  return "exec '" + quoted + "'";
}

}  // namespace ingot
