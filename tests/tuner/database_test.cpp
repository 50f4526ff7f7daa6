#include <fcntl.h>
#include <sys/file.h>

#include <fstream>
#include <thread>

#include "common/helpers.h"
#include "support/files.h"
#include "tuner/database/catalog.h"

namespace ingot {
namespace {

using Event = Record::Event;

const RecordKey kKey{"task", "llvm -mcpu=znver3", 2, "", "contraction", 1};

Record record(int64_t tile, Event event = Event::Trial, double relative = 0.5, double time = 1) {
  return {event, kKey, "a \"product\"\n", {{"tile", tile}}, time, 0.25, relative};
}

std::string line(int64_t tile) { return to_line(record(tile)); }

class DatabaseFile : public testing::Test {
 protected:
  void write(const std::string& text) { write_file(path, {bytes_of(text)}); }
  Database open() {
    return {path, Database::Access::Append, [&](const std::string& text) { warnings += text; }};
  }
  static std::vector<int64_t> new_tiles(Database& database) {
    std::vector<int64_t> tiles;
    database.read_new([&](const Record& read) { tiles.push_back(read.schedule.at("tile")); });
    return tiles;
  }
  std::vector<int64_t> tiles() {
    Database database = open();
    return new_tiles(database);
  }

  TemporaryFolder folder;
  std::string path = folder / "db.jsonl";
  std::string warnings;
};

TEST(Record, OfFormatOneStaysReadable) {
  const Record read =
      parse_record(R"({"format":1,"event":"winner","task":"k","summary":"s","target":"t",)"
                   R"("threads":4,"template":"rows","version":3,"schedule":{"unroll":2},)"
                   R"("time":1.5,"limits":"l","seconds":0.001,"relative":0.9,"added_later":[]})",
                   "db")
          .value();
  EXPECT_EQ(read.event, Event::Winner);
  EXPECT_TRUE(read.key == (RecordKey{"k", "t", 4, "l", "rows", 3}));
  EXPECT_EQ(read.schedule, (Schedule{{"unroll", 2}}));
  EXPECT_EQ(read.seconds, 0.001);
  EXPECT_EQ(read.relative, 0.9);
  EXPECT_REFUSAL(parse_record(R"({"format":2})", "db"), "db has records of format 2");
}

TEST(Record, KeepsAFailuresStageAndText) {
  Record failed = record(1, Event::Trial, 1, 1798171234.123456);
  failed.stage = "build";
  failed.error = "line one\nline two";
  failed.features = {0.5, -2};
  const Record read = parse_record(to_line(failed), "db").value();
  EXPECT_EQ(read.stage, failed.stage);
  EXPECT_EQ(read.error, failed.error);
  EXPECT_EQ(read.features, failed.features);
  EXPECT_EQ(read.time, failed.time);
}

/// A record in which `member`, as the last of its name, replaces the usual one.
std::optional<Record> parse_with(const std::string& member) {
  std::string text = line(1);
  return parse_record(text.insert(text.size() - 1, "," + member), "db");
}

TEST(Record, WithANumberOutOfRangeIsDamaged) {
  EXPECT_EQ(parse_with(R"("threads":4.0)").value().key.threads, 4);
  for (const char* member :
       {R"("format":1e300)", R"("threads":4294967297)", R"("threads":1.5)", R"("version":-1)",
        R"("schedule":{"tile":1e19})", R"("schedule":[])", R"("seconds":1.79769e308)",
        R"("relative":1e-320)", R"("feature_set":1,"features":[1e39])"}) {
    EXPECT_FALSE(parse_with(member)) << member;
  }
}

TEST(Record, IsReadAtAnyDepthAndWithAnyBracketsInItsText) {
  const std::string deep = std::string(200'000, '[') + std::string(200'000, ']');
  EXPECT_TRUE(parse_with(R"("later":)" + deep + R"(,"a":1,"b":1,"c":1,"d":1,"e":1)"));
  EXPECT_FALSE(parse_with(R"("summary":)" + deep));
  EXPECT_EQ(parse_with(R"("summary":")" + deep + '"').value().summary, deep);
}

TEST_F(DatabaseFile, AcceptsOrdinaryVariations) {
  write("\xEF\xBB\xBF" + line(1) + "\r\n\r\n  \n\xEF\xBB\xBF" + line(2) + "\r" + line(3));
  EXPECT_EQ(tiles(), (std::vector<int64_t>{1, 2, 3}));
  EXPECT_EQ(warnings, "");
}

TEST_F(DatabaseFile, LosesOnlyATornLineWhereverItIsCut) {
  for (size_t cut = 1; cut < line(2).size(); cut += 7) {
    const std::string torn = line(1) + "\n" + line(2).substr(0, cut);
    write(torn);
    warnings.clear();
    open().append(record(3));
    EXPECT_EQ(tiles(), (std::vector<int64_t>{1, 3}));
    EXPECT_TRUE(contains(warnings, "db.jsonl:2: skipped a torn"));
    write(torn + line(4) + "\n");
    EXPECT_EQ(tiles(), (std::vector<int64_t>{1, 4})) << "as `cat` joins them";
  }
}

TEST_F(DatabaseFile, RefusesAFileOfAnotherKind) {
  for (const char* text : {"\x08\x09pytorch", R"({"input": ["llvm", "conv2d"]})", "[0, [[]]]"}) {
    write(text);
    EXPECT_REFUSAL(tiles(), "is not a tuning database");
  }
  write(std::string("\xFF\xFE{\0", 4));
  EXPECT_REFUSAL(tiles(), "is UTF-16");
}

TEST_F(DatabaseFile, IsWholeAfterAFullDisk) {
  Database database = open();
  database.append(record(1));
  {
    const FileSizeLimit limit(line(1).size() + 50);
    EXPECT_REFUSAL(database.append(record(2)), "File too large. It holds every earlier trial");
  }
  database.append(record(3));
  EXPECT_EQ(tiles(), (std::vector<int64_t>{1, 3}));
  EXPECT_EQ(warnings, "");
}

TEST_F(DatabaseFile, IsSharedBetweenWriters) {
  const auto work = [&](int64_t first) {
    Database database = open();
    size_t seen = 0;
    for (int64_t tile = first; tile < first + 200; ++tile) {
      database.append(record(tile));
      seen += new_tiles(database).size();
    }
    EXPECT_GE(seen, 200);
    EXPECT_LE(seen, 400);
  };
  std::thread other(work, 200);
  work(0);
  other.join();
  const std::vector<int64_t> all = tiles();
  EXPECT_EQ(std::set(all.begin(), all.end()).size(), 400);
  EXPECT_EQ(warnings, "");
}

TEST_F(DatabaseFile, FollowsAFileThatTakesItsName) {
  write(line(1) + "\n");
  Database database = open();
  database.append(record(2));
  database.append(record(3));
  EXPECT_EQ(new_tiles(database), (std::vector<int64_t>{1, 2, 3}));
  write_file(folder / "new", {bytes_of(line(7) + "\r\n" + line(2) + "\r\n")});
  ASSERT_EQ(std::rename((folder / "new").c_str(), path.c_str()), 0);
  database.append(record(4));
  EXPECT_EQ(tiles(), (std::vector<int64_t>{7, 2, 3, 4})) << "only its own come back, and once";
  EXPECT_EQ(new_tiles(database), (std::vector<int64_t>{7, 4}));
  EXPECT_TRUE(contains(warnings, "was replaced or removed during the run"));

  ASSERT_EQ(std::remove(path.c_str()), 0);
  database.follow_replacement();
  EXPECT_EQ(tiles(), (std::vector<int64_t>{2, 3, 4}));
  EXPECT_EQ(warnings.find("lost"), std::string::npos);
}

TEST_F(DatabaseFile, StartsAgainInAFileThatIsOverwritten) {
  Database database = open();
  database.append(record(1));
  database.append(record(2));
  new_tiles(database);
  std::ofstream(path) << line(1) << "\n" << line(77) << "\n" << line(88) << "\n";
  database.append(record(3));
  EXPECT_EQ(new_tiles(database), (std::vector<int64_t>{77, 88, 3}));
  EXPECT_TRUE(contains(warnings, "1 were overwritten, and are lost"));
}

TEST_F(DatabaseFile, DoesNotSpoilAReplacementOfAnotherKind) {
  Database database = open();
  database.append(record(1));
  write_file(folder / "new", {bytes_of("my notes")});
  ASSERT_EQ(std::rename((folder / "new").c_str(), path.c_str()), 0);
  EXPECT_REFUSAL(database.append(record(2)), "is not a tuning database");
  EXPECT_EQ(read_file(path), "my notes");
}

TEST_F(DatabaseFile, GoesOnBesideAWriterThatStoppedHalfway) {
  Database database = open();
  database.append(record(1));
  const engine::Descriptor other(::open(path.c_str(), O_WRONLY | O_APPEND));
  ASSERT_EQ(flock(other.get(), LOCK_EX), 0);
  const std::string second = line(2) + "\n";
  other.write(bytes_of(second).first(20));
  EXPECT_EQ(new_tiles(database), std::vector<int64_t>{1});
  other.write(bytes_of(second).subspan(20));
  database.append(record(3));
  EXPECT_EQ(new_tiles(database), (std::vector<int64_t>{2, 3}));
  EXPECT_EQ(warnings, "warning: another process, perhaps a suspended tuner, keeps " + path +
                          " locked; going on without waiting for it");
}

/// The best tile, or 0 for the default. The records are in the order of time, and added in reverse.
int64_t best_after(const std::vector<std::tuple<Event, int64_t, double>>& events) {
  TaskHistory history;
  for (size_t time = events.size(); time-- > 0;) {
    const auto& [event, tile, relative] = events[time];
    history.add(record(tile, event, relative, time));
  }
  return history.best() != nullptr ? history.best()->schedule.at("tile") : 0;
}

TEST(TaskHistory, UsesOnlyConfirmedWinnersThatTheWholeModelDidNotReject) {
  using enum Event;
  EXPECT_EQ(best_after({{Trial, 1, 0.1}}), 0);
  EXPECT_EQ(best_after({{Winner, 1, 0.9}, {Winner, 2, 0.7}, {Winner, 3, 0.8}}), 2);
  EXPECT_EQ(best_after({{Winner, 1, 0.9}, {Winner, 2, 0.8}, {Rejected, 2, 1.1}}), 0);
  EXPECT_EQ(best_after({{Winner, 1, 0.9}, {Kept, 1, 0.9}, {Winner, 2, 0.8}, {Rejected, 2, 1}}), 1);
  EXPECT_EQ(best_after({{Winner, 1, 0.9}, {Kept, 1, 0.9}, {Rejected, 1, 1.1}}), 0);
  EXPECT_EQ(best_after({{Winner, 1, 0.9}, {Rejected, 1, 1.1}, {Winner, 1, 0.9}}), 1);
}

TEST(TaskHistory, RemembersWhatTheWholeModelMeasuredOfTheLastKeptWinner) {
  TaskHistory history;
  history.add(record(1, Event::Winner, 0.9, 0));
  EXPECT_EQ(history.last_kept(), nullptr);
  history.add(record(1, Event::Kept, 0.95, 1));
  history.add(record(2, Event::Winner, 0.8, 2));
  history.add(record(2, Event::Rejected, 0.99, 3));
  EXPECT_EQ(history.last_kept()->relative, 0.95);
  history.add(record(1, Event::Rejected, 1.1, 4));
  EXPECT_EQ(history.last_kept(), nullptr);
}

TEST(Catalog, SaysWhyARecordIsNotUsed) {
  const auto lookup = [](const std::function<void(RecordKey&)>& change) {
    RecordKey recorded = kKey;
    change(recorded);
    RecordKey far = recorded;
    far.threads = 64;
    const Catalog catalog = {{recorded, {}}, {far, {}}};
    const Lookup found = look_up(catalog, kKey);
    return (found.history != nullptr ? "used: " : "unused: ") + found.remark;
  };
  EXPECT_EQ(lookup([](RecordKey&) {}), "used: ");
  EXPECT_EQ(lookup([](RecordKey& key) { key.threads = 4; }), "used: tuned for --threads 4");
  EXPECT_EQ(lookup([](RecordKey& key) { key.task = "task2"; }), "unused: not tuned");
  EXPECT_EQ(lookup([](RecordKey& key) { key.target = "cuda"; }),
            "unused: tuned for another target (cuda)");
  EXPECT_TRUE(contains(lookup([](RecordKey& key) { ++key.template_version; }), "unused: stale"));
  EXPECT_TRUE(
      contains(lookup([](RecordKey& key) { key.limits = "x"; }), "unused: tuned with other"));
}

}  // namespace
}  // namespace ingot
