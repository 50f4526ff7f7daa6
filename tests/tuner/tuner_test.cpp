#include "tuner/tuner.h"

#include "codegen/lower_task.h"
#include "common/helpers.h"
#include "graph/builder/builder.h"
#include "support/error.h"

// Whole runs of the tuner, on a real task whose candidates are tampered with.
namespace ingot {
namespace {

enum Flaw : uint8_t { kSluggish, kNone, kCrashes, kHangs, kWrong, kUnbuildable, kGreedy };

std::vector<Program> one_map() {
  GraphBuilder builder;
  const Value x = builder.input("x", DType::Float32, {4096});
  builder.output("y", builder.compute({4096}, [&](const Indices& i) { return x(i) * 3 + 1; }));
  return {build_program(std::move(builder).finish(), parse_target("native"))};
}

Kernel with_flaw(Kernel kernel, int64_t flaw) {
  const Value& output = kernel.outputs.at(0);
  Statements& body = kernel.phases.at(0).body;
  const Expr zero = literal(DType::Float32, 0);
  switch (flaw) {
    case kSluggish: kernel.phases.insert(kernel.phases.end(), 20, Phase(kernel.phases[0])); break;
    case kCrashes: body.push_back({Store{output, output.count(), zero}}); break;
    case kHangs: body.push_back({While{boolean(true), {{Store{output, 0, zero}}}}}); break;
    case kWrong: body.clear(); break;  // The fastest of all.
    case kUnbuildable: bug("the planted reason");
    case kGreedy: kernel.shared_scratch_bytes = int64_t{1} << 36; break;
    default: break;
  }
  return kernel;
}

class Tuning : public testing::Test, public TuningObserver {
 protected:
  Tuning() {
    settings.target = parse_target("native");
    settings.target.threads = 1;
    settings.database = folder / "db.jsonl";
  }

  /// The default is sluggish, and each of `flaws` comes in `variants` schedules.
  void plant(const std::vector<int64_t>& flaws, const std::vector<int64_t>& variants = {0}) {
    settings.lower = [=](const Task& task, const Target& target, const AlgorithmLimits& limits,
                         Chooser& chooser) {
      const int64_t flaw = chooser.choose("flaw", flaws, kSluggish);
      if (flaw != kSluggish) chooser.choose("variant", variants, 0);
      Chooser defaults;
      return with_flaw(lower_task(task, target, limits, defaults), flaw);
    };
  }

  void on_record(size_t /*task*/, const Record& record) override {
    if (record.event == Record::Event::Trial) trials.emplace(record.schedule.at("flaw"), record);
    if (record.event == Record::Event::Winner) winners.push_back(record.schedule.at("flaw"));
    if (std::ssize(trials) == interrupt_after) interrupt = true;
  }

  TuningResult tune() {
    return tune_model([](Chooser&) { return one_map(); }, settings, *this);
  }
  std::string result_of(Flaw flaw) const {
    const auto found = trials.find(flaw);
    return found == trials.end() ? "not tried" : found->second.stage + ": " + found->second.error;
  }

  TemporaryFolder folder;
  TuningSettings settings;
  std::multimap<int64_t, Record> trials;
  std::vector<int64_t> winners;
  int64_t interrupt_after = -1;
  std::atomic<bool> interrupt = false;
};

TEST_F(Tuning, EachBadCandidateCostsOneTrialAndNoneWins) {
  plant({kNone, kCrashes, kHangs, kWrong, kUnbuildable, kGreedy});
  const TuningStatus status = tune().status;
  EXPECT_EQ(winners, std::vector<int64_t>{kNone});
  EXPECT_EQ(status.trials, 5);
  EXPECT_EQ(status.failures, 4);
  EXPECT_GE(status.dropped, 1);
  EXPECT_TRUE(contains(result_of(kCrashes), "crash: the candidate ended with signal 11"));
  EXPECT_EQ(result_of(kHangs), "timeout: the candidate ran past its time limit");
  EXPECT_TRUE(contains(result_of(kWrong), "check: the candidate computes a wrong result"));
  EXPECT_EQ(result_of(kUnbuildable), "build: the planted reason");
  EXPECT_EQ(result_of(kGreedy), "not tried");
}

TEST_F(Tuning, StopsAtOnceWhenTheFirstTrialsAllFailAlike) {
  plant({kUnbuildable}, {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15});
  EXPECT_REFUSAL(tune(), "the first 8 trials all failed alike, at the stage 'build': the planted");
  EXPECT_EQ(trials.size(), 8);
}

TEST_F(Tuning, ResumesAfterAnInterruptWithoutRepeatingATrial) {
  plant({kNone}, {0, 1, 2, 3, 4, 5, 6});
  settings.interrupt = &interrupt;
  interrupt_after = 2;
  EXPECT_REFUSAL(tune(), "interrupted; " + settings.database + " holds every finished trial");
  EXPECT_EQ(trials.size(), 2);

  settings.interrupt = nullptr;
  settings.trials = 3;
  EXPECT_EQ(tune().status.trials, 3);
  settings.trials = 100;
  EXPECT_EQ(tune().status.trials, 2);
  std::set<Schedule> distinct;
  for (const auto& [flaw, record] : trials) distinct.insert(record.schedule);
  EXPECT_EQ(distinct.size(), 7);
}

// A model that does its work once or many times over, by a choice of its arrangement.
ProgramBuilder wasteful_by(const std::string& choice, bool by_default) {
  return [=](Chooser& arranger) {
    std::vector<Program> programs = one_map();
    std::vector<Instruction>& body = programs[0].body;
    if (arranger.choose_flag(choice, false) != by_default)
      body.insert(body.end(), 200, Instruction(body[0]));
    return programs;
  };
}

TEST_F(Tuning, KeepsTheArrangementThatMakesTheWholeModelFaster) {
  settings.seconds = 600;
  plant({});
  const ProgramBuilder build = wasteful_by("thrifty", true);
  EXPECT_EQ(tune_model(build, settings, *this).programs[0].body.size(), 1);
  // A later run finds the answer, and does not try it again.
  EXPECT_EQ(tune_model(build, settings, *this).programs[0].body.size(), 1);

  const Catalog catalog = read_catalog(settings.database, [](const std::string&) { FAIL(); });
  EXPECT_EQ(build_as_recorded(catalog, build, settings.target, {})[0].body.size(), 1);
  const std::vector<Program> untuned = build_as_recorded({}, build, settings.target, {});
  EXPECT_EQ(untuned[0].body.size(), 201);
  EXPECT_EQ(catalog.at(arrangement_key(untuned, settings.target, {})).trials, 1);
}

TEST_F(Tuning, RejectsAnArrangementThatMakesItSlower) {
  settings.seconds = 600;
  plant({});
  const TuningResult result = tune_model(wasteful_by("wasteful", false), settings, *this);
  EXPECT_EQ(result.programs[0].body.size(), 1);
  const Catalog catalog = read_catalog(settings.database, [](const std::string&) { FAIL(); });
  const TaskHistory& history = catalog.at(arrangement_key(result.programs, settings.target, {}));
  EXPECT_EQ(history.trials, 1);
  EXPECT_EQ(history.best(), nullptr);
}

}  // namespace
}  // namespace ingot
