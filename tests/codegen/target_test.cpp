#include "codegen/target.h"

#include "codegen/schedule.h"
#include "common/helpers.h"

namespace ingot {
namespace {

TEST(Target, EverySpellingMeansTheSame) {
  for (const char* text :
       {"llvm -mtriple=x86_64-linux-gnu -mcpu=znver3 -num-cores=3",
        " llvm -mtriple x86_64-pc-linux-gnu -mcpu znver3 --num-cores=3 -keys=cpu",
        R"({"kind": "llvm", "mtriple": "x86_64", "mcpu": "znver3", "num-cores": 3})"}) {
    const Target target = parse_target(text);
    EXPECT_EQ(to_string(target), "llvm -mtriple=x86_64-linux-gnu -mcpu=znver3");
    EXPECT_EQ(target.threads, 3);
  }
}

TEST(Target, VectorsFollowTheProcessor) {
  const auto vectors = [](const std::string& options) {
    const Target target = parse_target("llvm " + options);
    return std::pair(target.vector_bytes, target.vector_registers);
  };
  EXPECT_EQ(vectors("-mtriple=x86_64"), std::pair(16, 16));
  EXPECT_EQ(vectors("-mtriple=x86_64 -mcpu=x86-64-v3"), std::pair(32, 16));
  EXPECT_EQ(vectors("-mtriple=x86_64 -mcpu=x86-64-v4"), std::pair(64, 32));
  EXPECT_EQ(vectors("-mtriple=x86_64 -mcpu=znver4 -mattr=-avx512f"), std::pair(32, 16));
  EXPECT_EQ(vectors("-mtriple=aarch64-linux-gnu -mcpu=cortex-a76"), std::pair(16, 32));
}

TEST(Target, ItsSpellingReadsBack) {
  for (const char* text : {"native", "llvm -mtriple=x86_64 -mattr=+avx2,+fma",
                           "llvm -mtriple=x86_64 -mcpu=skylake-avx512 -mattr=-avx512f"}) {
    const Target target = parse_target(text);
    EXPECT_EQ(parse_target(to_string(target)).features, target.features) << text;
  }
}

TEST(Target, MistakesAreNamed) {
  EXPECT_REFUSAL(parse_target("llvm -mtriple=x86_64 -mcpu=znvr3"), "the nearest name is znver3");
  EXPECT_REFUSAL(parse_target("llvm -mcpu"), "needs a value");
  EXPECT_REFUSAL(parse_target("llvm -cpu=znver3"), "-cpu is unknown");
  EXPECT_REFUSAL(parse_target("llvm -num-cores=0"), "-num-cores=0");
  EXPECT_REFUSAL(parse_target("llvm -mtriple=riscv64-linux-gnu"), "not supported");
  EXPECT_REFUSAL(parse_target("{\"kind\":"), "JSON");
  EXPECT_REFUSAL(parse_target(""), "unknown");
}

TEST(Chooser, AnOldRecordReplaysWithDefaultsForWhatItLacks) {
  Chooser chooser = Chooser::replaying({{"kept", 4}, {"withdrawn", 9}, {"gone", 1}});
  EXPECT_EQ(chooser.choose("kept", {4, 8}, 2), 4);
  EXPECT_EQ(chooser.choose("withdrawn", {1, 2}, 2), 2);
  EXPECT_EQ(chooser.choose("new", {1, 2}, 1), 1);
  EXPECT_EQ(to_string(chooser.answers()), "kept=4 new=1 withdrawn=2");
}

}  // namespace
}  // namespace ingot
