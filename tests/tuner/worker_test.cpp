#include <atomic>
#include <cstdlib>

#include "common/helpers.h"
#include "graph/interpreter/compare.h"
#include "tuner/measure/runner_pool.h"
#include "tuner/measure/self_check.h"
#include "tuner/worker/machine.h"

namespace ingot {
namespace {

const GiveUp kNever = [] { return false; };

/// No other tuner on this machine holds these tests up, or is held up by them.
const TemporaryFolder kLockFolder;
const int kLockFileSet = setenv("INGOT_LOCK_FILE", (kLockFolder / "lock").c_str(), 1);

/// A sanitized worker's malloc then fails at the memory cap as any other does.
const int kAllocatorSet = setenv("ASAN_OPTIONS", "allocator_may_return_null=1", 0);

Target one_thread() {
  Target target = parse_target("native");
  target.threads = 1;
  return target;
}

Request planted(const std::string& candidate, const std::string& baseline = "right") {
  static const std::string library = read_file(PLANTED_KERNELS);
  Request request{{}, {{"library", {{bytes_of(library)}}}}};
  const std::string x = add_payload(request.payloads, random_tensor(DType::Float32, {100}, 1));
  const worker::Buffer input{INGOT_FLOAT32, 1024, x};
  const auto [relative, absolute] = tolerance_of(DType::Float32);
  request.job = worker::KernelJob{{"library", baseline, 0, 0, {input}},
                                  {"library", candidate, 0, 0, {input}},
                                  {{INGOT_FLOAT32, 1024, "", false, {relative, absolute}}},
                                  1 << 26,
                                  {.least_rounds = 3, .most_rounds = 3, .memory_limit = 32 << 20}};
  return request;
}

struct Pool {
  explicit Pool(const std::vector<std::string>& commands = {}, const Target& target = one_thread())
      : runners(
            commands, target, true, [this](const std::string& text) { warnings += text; }, kNever) {
  }

  /// The stage and the error, or "ok".
  std::string result_of(const Request& request) {
    const worker::Outcome outcome = runners.measure(request, kNever).value();
    if (outcome.stage.empty()) return "ok";
    return outcome.stage + (outcome.blames_candidate ? ": " : " (blameless): ") + outcome.error;
  }

  std::string warnings;
  RunnerPool runners;
};

TEST(Protocol, CarriesAnyTextAndIgnoresOtherLines) {
  const worker::Outcome sent{"a b", std::string("%41\n\r\0\xff \"", 9), true, {{}, {1e-9, 0.1}}};
  const std::string line = worker::encode(sent);
  EXPECT_EQ(line.find('\n'), line.size() - 1);
  const auto received = std::get<worker::Outcome>(worker::decode("0: " + line));
  EXPECT_EQ(received.stage, sent.stage);
  EXPECT_EQ(received.error, sent.error);
  EXPECT_TRUE(received.blames_candidate);
  EXPECT_EQ(received.times, sent.times);
  EXPECT_EQ(worker::decode("Welcome to the board!").index(), 0);
  EXPECT_EQ(worker::decode(line.substr(0, line.size() - 5)).index(), 0);
}

TEST(Worker, NamesEachMisbehaviourAndGoesOn) {
  Pool pool;
  const auto result = [&](const std::string& kernel) { return pool.result_of(planted(kernel)); };
  EXPECT_EQ(result("right"), "ok");
  EXPECT_EQ(result("rounds_differently"), "ok");
  EXPECT_TRUE(contains(result("wrong"), "check: the candidate computes a wrong result: the error"));
  EXPECT_TRUE(contains(result("wrong_later"), "check: "));
  EXPECT_TRUE(contains(result("lazy"), "element 255 is not written"));
  EXPECT_EQ(result("overruns"), "crash: the candidate ended with signal 11 (Segmentation fault)");
  EXPECT_EQ(result("hangs"), "timeout: the candidate ran past its time limit");
  EXPECT_EQ(result("eats_memory"), "memory: the candidate went over the memory cap of 32 MiB");
  EXPECT_EQ(result("faults"), "run: the candidate met an index out of range");
  EXPECT_EQ(result("absent"), "load: the candidate: the library lacks the kernel absent");
  EXPECT_TRUE(contains(pool.result_of(planted("right", "overruns")), "(blameless): the baseline"));

  Request large = planted("crashes");
  std::get<worker::KernelJob>(large.job).outputs[0].bytes = 20 << 20;
  EXPECT_TRUE(contains(pool.result_of(large), "crash: ")) << "its buffers are not its greed";

  Request greedy = planted("right");
  std::get<worker::KernelJob>(greedy.job).candidate.thread_scratch_bytes = int64_t{1} << 32;
  EXPECT_TRUE(contains(pool.result_of(greedy), "memory: the candidate went over"));
  EXPECT_EQ(result("right"), "ok");
  EXPECT_EQ(pool.warnings, "");
}

TEST(Worker, WaitsWhileABuildHasTheCores) {
  Pool pool;
  {
    const worker::CoreClaim build;
    ASSERT_TRUE(build.try_take(worker::CoreClaim::Use::Build));
    EXPECT_TRUE(worker::CoreClaim().try_take(worker::CoreClaim::Use::Build));
    std::atomic<int> polls = 0;
    EXPECT_FALSE(pool.runners.measure(planted("right"), [&] { return ++polls > 25; }));
  }
  EXPECT_EQ(pool.result_of(planted("right")), "ok");
}

TEST(SelfCheck, PassesAndCanFail) {
  Pool pool;
  Request request = self_check_request(one_thread());
  pool.runners.require_success(request, "the check", kNever);
  auto& job = std::get<worker::KernelJob>(request.job);
  job.outputs[0].content = job.baseline.inputs[0].content;
  EXPECT_REFUSAL(pool.runners.require_success(request, "the check", kNever),
                 "at the stage 'check'");
}

TEST(RunnerPool, ShowsWhyAWorkerDoesNotStart) {
  EXPECT_REFUSAL(Pool({"no-such-worker"}), "it ended with status 127: ");
  EXPECT_REFUSAL(Pool({"echo libfoo.so is missing >&2; exit 3"}), "status 3: libfoo.so is missing");
}

TEST(RunnerPool, RefusesAMachineThatDoesNotFit) {
  const auto greet = [](const std::function<void(worker::Machine&)>& change) {
    worker::Machine machine = worker::this_machine();
    change(machine);
    const Pool pool({"cat <<'END'\n" + worker::encode(machine) + "END\nread rest"});
  };
  greet([](worker::Machine&) {});
  EXPECT_REFUSAL(greet([](auto& m) { m.architecture = "riscv64"; }), "it is riscv64");
  EXPECT_REFUSAL(greet([](auto& m) { m.features.clear(); }), "its processor lacks");
  EXPECT_REFUSAL(greet([](auto& m) { m.cores = 0; }), "too few to time 1 threads");
  EXPECT_REFUSAL(greet([](auto& m) { m.processor = "Other"; }), "its processor is 'Other'");
  EXPECT_REFUSAL(greet([](auto& m) { m.protocol = 99; }), "another release");
}

/// Greets as a worker does, sits on its first job, and dies. Started again, it does `afterwards`.
std::string doomed_runner(const TemporaryFolder& folder, const std::string& afterwards) {
  return "mkdir " + (folder / "started") + " || { " + afterwards + "; }\ncat <<'END'\n" +
         worker::encode(worker::this_machine()) +
         "END\nread line; sleep 0.5; echo link down >&2; exit 255";
}

TEST(RunnerPool, GivesALostRunnersJobToAnotherThatHadFinished) {
  const TemporaryFolder folder;
  // It then waits for ever, as in a cluster's queue.
  Pool pool({doomed_runner(folder, "read line; exit"), "echo Welcome; " + local_worker_command()});
  std::vector<std::string> stages(10, "never run");
  pool.runners.measure(
      std::vector(stages.size(), planted("right")),
      [&](size_t i, const worker::Outcome& outcome) { stages[i] = outcome.stage; }, kNever);
  EXPECT_EQ(stages, std::vector<std::string>(stages.size()));
  EXPECT_TRUE(contains(pool.warnings, "status 255: link down"));
  EXPECT_EQ(pool.warnings.find("has not answered"), std::string::npos);
}

TEST(RunnerPool, StopsWhenNoRunnerIsLeft) {
  const TemporaryFolder folder;
  Pool pool({doomed_runner(folder, "exit 9")});
  EXPECT_REFUSAL(pool.result_of(planted("right")), "no worker is left");
}

}  // namespace
}  // namespace ingot
