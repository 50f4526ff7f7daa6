#include "codegen/target/target.h"

#include "codegen/schedule/chooser.h"
#include "codegen/target/gpus.h"
#include "codegen/target/processors.h"
#include "codegen/target/spelling.h"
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

TEST(Target, NarrowFeaturesFollowTheProcessor) {
  const auto narrow = [](const std::string& text) {
    std::string list;
    for (const std::string& name : parse_target(text).features) {
      if (is_narrow_feature(name)) list += name + " ";
    }
    return list;
  };
  EXPECT_EQ(narrow("x86_64 -mcpu=x86-64-v4"), "");
  EXPECT_EQ(narrow("x86_64 -mcpu=alderlake"), "avxvnni ");
  EXPECT_EQ(narrow("x86_64 -mcpu=znver4"), "avx512bf16 avx512vbmi avx512vnni ");
  EXPECT_EQ(narrow("x86_64 -mcpu=znver4 -mattr=-avx512f"), "");
  EXPECT_EQ(narrow("x86_64 -mcpu=x86-64-v4 -mattr=+avx512vnni"), "avx512vnni ");
  EXPECT_EQ(narrow("arm64 -mcpu=cortex-a72 -mattr=+fp16"), "");
  EXPECT_EQ(narrow("arm64 -mcpu=cortex-a76"), "dotprod ");
  EXPECT_EQ(narrow("arm64 -mcpu=neoverse-v1"), "bf16 dotprod i8mm ");
  EXPECT_EQ(narrow("arm64 -mcpu=neoverse-v1 -mattr=-i8mm"), "bf16 dotprod ");
  EXPECT_EQ(narrow("arm64 -mattr=+dotprod"), "dotprod ");
}

TEST(Target, ItsSpellingReadsBack) {
  for (const char* text : {"native", "llvm -mtriple=x86_64 -mattr=+avx2,+fma",
                           "llvm -mtriple=x86_64 -mcpu=skylake-avx512 -mattr=-avx512f"}) {
    const Target target = parse_target(text);
    EXPECT_EQ(parse_target(to_string(target)).features, target.features) << text;
  }
}

TEST(Target, BoardsAndHostsAreSpelledAsInTvm) {
  for (const char* text :
       {"raspberry-pi/4b-aarch64", R"({"tag": "raspberry-pi/4b-aarch64"})",
        "raspberry-pi/5-aarch64 -mcpu cortex-a72",
        "llvm -keys=arm_cpu,cpu -device=arm_cpu -model=bcm2711 -link-params=0 -mattr=+neon,+v8a "
        "-mtriple=aarch64-linux-gnu -mcpu=cortex-a72 -num-cores=4"}) {
    EXPECT_EQ(to_string(parse_target(text)), "llvm -mtriple=aarch64-linux-gnu -mcpu=cortex-a72");
    EXPECT_EQ(parse_target(text).threads, 4);
  }
  for (const char* text :
       {"cuda --arch=sm_72 --host=nvidia/jetson-xavier-cpu",
        R"({"kind": "cuda", "arch": "sm_72", "thread_warp_size": 32, "keys": ["cuda", "gpu"],
            "max_threads_per_block": 1024, "max_shared_memory_per_block": 49152, "tag": "",
            "host": {"kind": "llvm", "mtriple": "aarch64-linux-gnu", "mcpu": "carmel"}})"}) {
    EXPECT_EQ(to_string(parse_target(text)),
              "cuda -arch=sm_72 -mtriple=aarch64-linux-gnu -mcpu=carmel");
  }
}

TEST(Target, EveryTagIsATarget) {
  for (const std::string& tag : cpu_tags()) EXPECT_FALSE(parse_target(tag).gpu) << tag;
  for (const std::string& tag : gpu_tags()) {
    if (tag == "nvidia/jetson-nano" || tag == "nvidia/jetson-tx2") {
      EXPECT_REFUSAL(parse_target(tag), "CUDA 10.2");
    } else {
      EXPECT_TRUE(parse_target(tag).gpu) << tag;
    }
  }
}

TEST(Target, LevelsAreOrderedByWhatTheyNeed) {
  const auto names = [](const std::string& text) {
    std::string list;
    for (const Target& level : parse_levels(text)) list += level.cpu + " ";
    return list;
  };
  EXPECT_EQ(names("portable -mtriple=x86_64"), "x86-64-v2 x86-64-v3 x86-64-v4 ");
  EXPECT_EQ(names("portable -mtriple=aarch64-linux-gnu"), "generic ");
  EXPECT_EQ(names("llvm -mtriple=x86_64 -mcpu=znver4,x86-64,haswell"), "x86-64 haswell znver4 ");
  EXPECT_EQ(names(R"({"kind": "llvm", "mtriple": "x86_64", "mcpu": ["znver3", "x86-64"]})"),
            "x86-64 znver3 ");
  EXPECT_REFUSAL(names("llvm -mtriple=x86_64 -mcpu=znver3,skylake"), "the same instructions");
  EXPECT_REFUSAL(names("llvm -mtriple=x86_64 -mcpu=znver3,"), "an empty name");
  EXPECT_REFUSAL(names("cuda -arch=sm_86 -mcpu=x86-64,znver3"), "takes one -mcpu");
  EXPECT_REFUSAL(parse_target("portable -mtriple=x86_64"), "several levels");
}

TEST(Target, ATypoGetsTheNearestName) {
  EXPECT_REFUSAL(parse_target("lvlm -mcpu=znver3"), "the nearest name is llvm.");
  EXPECT_REFUSAL(parse_target("CUDA"), "the nearest name is cuda.");
  EXPECT_REFUSAL(parse_target("raspberry-pi/4b"), "name is raspberry-pi/4b-aarch64.");
  EXPECT_REFUSAL(parse_target("graviton3"), "name is aws/graviton3.");
  EXPECT_REFUSAL(parse_target("nvidia/geforce-rtx3090ti"), "name is nvidia/geforce-rtx-3090-ti.");
  EXPECT_REFUSAL(parse_target("llvm -num_cores=2"), "the nearest is -num-cores.");
  EXPECT_REFUSAL(parse_target("cuda -arch=sm_86 -precison=fp16"), "the nearest is -precision.");
  EXPECT_REFUSAL(parse_target("llvm -mtriple=x86_64 -mattr=+avx512"), "name is avx512f");
  EXPECT_REFUSAL(parse_target("llvm -mtriple=x86_64 -mcpu=x86_64_v3"), "name is x86-64-v3");
  EXPECT_REFUSAL(parse_target("x86-64-v3"), "\"llvm -mtriple=x86_64-linux-gnu -mcpu=x86-64-v3\"");
  EXPECT_REFUSAL(parse_target("llvm -mtriple=x86_64 -mcpu=cortex-a76"), "write -mtriple=aarch64");
  EXPECT_NO_THROW(parse_target("llvm -mtriple=x86_64 -mattr=+avx512cd,+sse4a,+bmi2"));
}

TEST(Target, MistakesAreNamed) {
  EXPECT_REFUSAL(parse_target(R"({"kind": "llvm", "mcpu": [["znver3"]]})"), "must be a text");
  EXPECT_REFUSAL(parse_target("cuda -arch=sm_86 -host=cuda"), "must be a CPU");
  EXPECT_REFUSAL(parse_target("llvm -mtriple=x86_64 -mcpu=znvr3"), "the nearest name is znver3");
  EXPECT_REFUSAL(parse_target("llvm -mcpu"), "needs a value");
  EXPECT_REFUSAL(parse_target("llvm -cpu=znver3"), "-cpu is unknown");
  EXPECT_REFUSAL(parse_target("llvm -num-cores=0"), "-num-cores=0");
  EXPECT_REFUSAL(parse_target("llvm -mtriple=riscv64-linux-gnu"), "not supported");
  EXPECT_REFUSAL(parse_target("{\"kind\":"), "JSON");
  EXPECT_REFUSAL(parse_target(""), "unknown");
}

TEST(Target, OnlyLinuxsUsualAbiIsTaken) {
  for (const std::string triple :
       {"aarch64-linux-android", "aarch64-unknown-linux-android24", "x86_64-linux-android",
        "x86_64-linux-gnux32", "x86_64-pc-linux-muslx32", "aarch64-linux-gnu_ilp32",
        "aarch64-linux-ohos", "aarch64_be-linux-gnu", "arm64_32-linux-gnu", "arm64ec",
        "arm64-apple-darwin", "x86_64-pc-windows-msvc", "aarch64-none-elf", "i686-linux-gnu",
        "x86_64-linux-gnu-elf", ""}) {
    EXPECT_REFUSAL(parse_target("llvm -mtriple=" + triple), "is not supported");
  }
  for (const std::string triple : {"aarch64-poky-linux", "aarch64-none-linux-gnu",
                                   "aarch64-alpine-linux-musl", "arm64-linux", "arm64"}) {
    EXPECT_EQ(parse_target("llvm -mtriple=" + triple).triple(), "aarch64-linux-gnu");
  }
}

TEST(Target, PlainWordsAreTakenOrGetAdviceThatWorks) {
  const auto levels = [](const std::string& text) {
    std::string list;
    for (const Target& level : parse_levels(text, [] { return Gpu{{86}}; })) {
      list += to_string(level) + "\n";
    }
    return list;
  };
  EXPECT_EQ(levels("cpu"), levels("native"));
  EXPECT_EQ(levels("gpu"), levels("cuda -arch=sm_86 -multiprocessors=40"));
  for (const char* word : {"arm64", "aarch64", "aarch64-linux-gnu"}) {
    EXPECT_EQ(levels(word), levels("portable -mtriple=aarch64-linux-gnu"));
  }
  EXPECT_EQ(levels("amd64"), levels("portable -mtriple=x86_64-linux-gnu"));
  EXPECT_REFUSAL(levels("arm64 -mtriple=x86_64"), "contradicts");
  EXPECT_REFUSAL(levels("aarch64-linux-android"), "'android' is another");
  EXPECT_REFUSAL(levels("arm-linux-gnueabihf"), "is not supported");
  EXPECT_REFUSAL(levels("rocm"), "is not supported");
  EXPECT_REFUSAL(levels("GPU"), "the nearest name is gpu.");
  EXPECT_REFUSAL(levels("arm"), "write arm64");
  EXPECT_REFUSAL(levels("sm_86"), "write \"cuda -arch=sm_86\"");
  EXPECT_REFUSAL(levels("avx2"), "write \"x86_64 -mcpu=x86-64-v3\"");
  EXPECT_EQ(levels("x86_64 -mcpu=x86-64-v3"), "llvm -mtriple=x86_64-linux-gnu -mcpu=x86-64-v3\n");
}

TEST(Target, DeepJsonIsRefused) {
  const std::string deep = std::string(200'000, '[') + std::string(200'000, ']');
  EXPECT_REFUSAL(parse_target(R"({"mcpu": )" + deep + R"(, "kind": "llvm"})"), "must be a text");
  EXPECT_REFUSAL(parse_target(R"({"kind": "cuda", "host": {"mcpu": )" + deep + "}}"), "must be a");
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
