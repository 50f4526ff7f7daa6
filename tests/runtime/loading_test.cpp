#include <dirent.h>

#include <algorithm>
#include <numeric>
#include <random>

#include "codegen/artifact/writer.h"
#include "common/helpers.h"
#include "ingot/file_format.h"
#include "runtime/handmade.h"
#include "runtime/loading/checksum.h"
#include "runtime/loading/json.h"
#include "support/error.h"
#include "support/files.h"
#include "support/hash.h"

namespace ingot::handmade {
namespace {

using engine::Json;
using runtime::Executor;
using runtime::Model;

/// The contents of the three files.
struct Files {
  explicit Files(const TemporaryFolder& folder)
      : graph(read_file(folder / file_format::kGraphFile)),
        library(read_file(folder / file_format::kLibraryFile)),
        parameters(read_file(folder / file_format::kParameterFile)) {}
  bool operator==(const Files&) const = default;

  Model load() const {
    return Model(IngotModelFiles{graph.data(), graph.size(), library.data(), library.size(),
                                 parameters.data(), parameters.size()});
  }

  /// Edits the graph, and gives it a right checksum again.
  void rewrite(const std::string& from, const std::string& to) {
    ASSERT_TRUE(contains(graph, from)) << graph;
    graph.replace(graph.rfind(from), from.size(), to);
    const size_t covered = graph.size() - file_format::kGraphEnding.size() - file_format::kDigits;
    graph.replace(covered, file_format::kDigits,
                  fmt::format("{:016x}", checksum(graph.substr(0, covered))));
  }

  std::string graph;
  std::string library;
  std::string parameters;
};

Files files_of(const CompiledModel& model) {
  const TemporaryFolder folder;
  write_artifact(model, folder.path());
  return Files(folder);
}

float result_for_one(const Model& model) {
  Executor executor(model, 1);
  return run_scale(executor, {1}).at(0);
}

size_t count_entries(const std::string& folder) {
  DIR* listing = opendir(folder.c_str());
  size_t count = 0;
  while (listing != nullptr && readdir(listing) != nullptr) ++count;
  if (listing != nullptr) closedir(listing);
  return count - 2;
}

TEST(Loading, WorksFromMemoryAtAnyAlignment) {
  const Files files = files_of(scale_model({1}));
  std::string buffer(files.parameters.size() + 128, '\0');
  for (size_t shift = 0; shift < 64; ++shift) {
    std::copy(files.parameters.begin(), files.parameters.end(), &buffer[shift]);
    const IngotModelFiles shifted{files.graph.data(),   files.graph.size(),
                                  files.library.data(), files.library.size(),
                                  &buffer[shift],       files.parameters.size()};
    EXPECT_EQ(result_for_one(Model(shifted)), 3);
  }
}

TEST(Loading, GetsNewCodeFromTheSamePathAndKeepsTheOld) {
  const TemporaryFolder folder;
  write_artifact(scale_model({1}, 0), folder.path());
  const Model before(folder.path());
  write_artifact(scale_model({1}, 1), folder.path());
  const Model after(folder.path());
  EXPECT_EQ(result_for_one(before), 3);
  EXPECT_EQ(result_for_one(after), 4);
}

TEST(Loading, CatchesAFlippedBitAnywhere) {
  Files files = files_of(scale_model({1}));
  std::mt19937 random(1);
  for (std::string* content : {&files.graph, &files.library, &files.parameters}) {
    for (size_t i = 0; i < content->size(); i += content == &files.library ? 13 : 1) {
      const auto bit = static_cast<char>(1 << (random() % 8));
      (*content)[i] ^= bit;
      ASSERT_TRUE(refuses([&] { files.load(); }, "deploy_")) << "byte " << i;
      (*content)[i] ^= bit;
    }
  }
  EXPECT_EQ(result_for_one(files.load()), 3);
}

TEST(Loading, NamesWhatIsWrongWithTheFiles) {
  const Files good = files_of(scale_model({1}));
  const Files other = files_of(scale_model({1}, 1));
  const auto load_changed = [&](const std::function<void(Files&)>& change) {
    Files files = good;
    change(files);
    files.load();
  };
  EXPECT_REFUSAL(load_changed([&](Files& f) { f.library = other.library; }), "do not belong");
  EXPECT_REFUSAL(load_changed([&](Files& f) { f.parameters = other.parameters; }), "do not belong");
  EXPECT_REFUSAL(load_changed([](Files& f) { f.library.resize(9); }), "it has 9 bytes");
  EXPECT_REFUSAL(load_changed([](Files& f) { f.parameters.clear(); }), "it has 0 bytes");
  EXPECT_REFUSAL(load_changed([](Files& f) { f.graph.resize(100); }), "graph.json is damaged");
  EXPECT_REFUSAL(load_changed([](Files& f) { f.graph = R"({"nodes": []})"; }), "not written by");
  EXPECT_REFUSAL(load_changed([](Files& f) { f.rewrite("\"format\": 1", "\"format\": 3"); }),
                 "has format 3, and this runtime reads up to 2");
  EXPECT_REFUSAL(load_changed([](Files& f) { f.rewrite(":\"cpu\"", ":\"rocm\""); }), "rocm device");
  EXPECT_REFUSAL(load_changed([](Files& f) { f.rewrite("\"output\",0", "\"input\",0"); }),
                 "writes to an input");
  EXPECT_REFUSAL(load_changed([](Files& f) { f.rewrite("\"parameter\",0", "\"parameter\",1"); }),
                 "names no buffer");
  EXPECT_REFUSAL(Model("/no/such/folder"), "/no/such/folder/deploy_graph.json: No such file");
}

// Format 1 calls the true shape "sizes", and lays the elements out at the bounds.
TEST(Loading, PacksAnOutputOfFormat1ToItsTrueShape) {
  using Integers = std::vector<int64_t>;
  const auto stored = [](int64_t offset) {
    return Formula{.kind = Formula::Kind::Stored, .address = {Space::Input, 1, offset}};
  };
  CompiledModel model = empty_model();
  model.levels[0].plans = {
      {.inputs = {{"x", DType::Int64, {3, 3, 2}}, {"sizes", DType::Int64, {2}}},
       .outputs = {{"y", DType::Int64, {3, 3, 2}, {stored(0), stored(8), {.number = 2}}}},
       .steps = {{CopyStep{{Space::Input}, {Space::Output}, 144}}}}};
  Files files = files_of(model);
  files.rewrite("true_shape", "sizes");
  Executor executor(files.load());
  EXPECT_TRUE(executor.model().outputs()[0].data_dependent);
  Integers x(18);
  std::iota(x.begin(), x.end(), 0);
  executor.bind_input(0, {x.data(), {3, 3, 2}});
  const auto run = [&](const Integers& sizes) {
    executor.set_input(1, {sizes.data(), {2}});
    executor.run();
    EXPECT_EQ(executor.output(0).shape(), (Integers{sizes[0], sizes[1], 2}));
    return values_of<int64_t>(executor.output(0));
  };
  EXPECT_EQ(run({2, 2}), (Integers{0, 1, 2, 3, 6, 7, 8, 9}));
  EXPECT_EQ(run({1, 3}), (Integers{0, 1, 2, 3, 4, 5}));
  EXPECT_EQ(run({3, 0}), Integers{});
  EXPECT_EQ(run({3, 3}), x);
  EXPECT_REFUSAL(run({4, 1}), "outside its bound of 3");
}

TEST(Loading, RefusesCodeForAnotherProcessor) {
  CompiledModel model = scale_model({1});
  model.levels[0].cpu_features.emplace_back("amx-future");
  EXPECT_REFUSAL(load(model), "uses amx-future, which this processor lacks");
  model.architecture = "riscv64";
  EXPECT_REFUSAL(load(model), "the code is for riscv64");
}

TEST(Artifact, IsTheSameEachTimeAndHasGraphEdges) {
  CompiledModel model = scale_model({1, 2});
  model.levels[0].plans[0].inputs[0].name = model.levels[0].plans[1].inputs[0].name = "\"\\\n\xff";
  const Files files = files_of(model);
  EXPECT_TRUE(files == files_of(model));
  EXPECT_EQ(files.load().inputs()[0].name, "\"\\\n\uFFFD");
  EXPECT_TRUE(contains(files.graph, R"("inputs":[[0,0,0],[1,0,0]],"attrs":{"func_name":"scale")"));
  EXPECT_TRUE(contains(files.graph, R"("heads": [[2,0,0]])"));
}

TEST(Artifact, AFailedWriteLeavesTheFolderAsItWas) {
  const TemporaryFolder folder;
  write_artifact(scale_model({1}), folder.path(), {{"notes.txt", "mine"}});
  const Files before(folder);
  CompiledModel large = scale_model({1}, 1);
  large.parameters.push_back(parameter("large", Tensor(DType::Int8, {1 << 20})));
  {
    const FileSizeLimit limit(1 << 19);
    EXPECT_REFUSAL(write_artifact(large, folder.path()), "deploy_param.params: File too large");
    EXPECT_REFUSAL(write_artifact(large, folder / "new/deep"), "File too large");
  }
  EXPECT_TRUE(Files(folder) == before);
  EXPECT_EQ(count_entries(folder.path()), 4);
  EXPECT_REFUSAL(write_artifact(large, folder / "notes.txt/x"), "Not a directory");
}

TEST(Checksum, EqualsTheRealXxh64) {
  std::mt19937 random(2);
  std::string text;
  for (int length = 0; length < 300; ++length, text += static_cast<char>(random())) {
    ASSERT_EQ(engine::xxh64(bytes_of(text)), checksum(text)) << length;
  }
}

TEST(Json, ReadsEveryKindOfValue) {
  const Json json = Json::parse(
      R"( {"a": [0, -9223372036854775808, 9223372036854775808, 1.5e-3, true, null, {}, []],
           "\u0062": "\"\\\/\b\f\n\r\t\u0000\u00e9\u20ac\ud83d\ude00"} )");
  const std::vector<Json>& items = json["a"].items();
  ASSERT_EQ(items.size(), 8);
  EXPECT_EQ(items[1].integer(), INT64_MIN);
  EXPECT_EQ(items[2].kind(), Json::Kind::OtherNumber);
  EXPECT_EQ(items[3].kind(), Json::Kind::OtherNumber);
  EXPECT_EQ(items[4].kind(), Json::Kind::Bool);
  EXPECT_EQ(json["b"].string(), std::string("\"\\/\b\f\n\r\t") + '\0' + "\u00e9\u20ac\U0001F600");
  EXPECT_REFUSAL(json["c"], "\"c\" is missing");
  EXPECT_REFUSAL(json["a"].string(), "a has the wrong type");
}

TEST(Json, RefusesMalformedText) {
  for (const char* text : {"", "[1,]", "[1 2]", "{\"a\"}", "{1: 2}", "01", "-", "1.", "1e", "tru",
                           "\"a", "\"\n\"", R"("\x")", R"("\u12")", R"("\ud800")", "{} x"}) {
    EXPECT_REFUSAL(Json::parse(text), "expected") << text;
  }
  EXPECT_REFUSAL(Json::parse(std::string(100000, '[')), "less nesting");
}

}  // namespace
}  // namespace ingot::handmade
