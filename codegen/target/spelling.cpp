#include "codegen/target/spelling.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <sstream>

#include "codegen/target/gpus.h"
#include "codegen/target/processors.h"
#include "support/error.h"
#include "support/spelling.h"

namespace ingot {
namespace {

constexpr const char* kExamples =
    "write native, portable, \"llvm -mcpu=x86-64-v3\", \"llvm -mtriple=aarch64-linux-gnu "
    "-mcpu=cortex-a76\" or \"cuda -arch=sm_86\"";

struct CpuTag {
  const char* name;
  const char* triple;
  const char* cpu;
  /// A board's fast cores. A server's are those of a small instance.
  int cores;
};

constexpr const char* kArm = "aarch64-linux-gnu";
constexpr const char* kX86 = "x86_64-linux-gnu";
constexpr auto kCpuTags = std::to_array<CpuTag>({
    {"raspberry-pi/zero-2w-aarch64", kArm, "cortex-a53", 4},
    {"raspberry-pi/3b-aarch64", kArm, "cortex-a53", 4},
    {"raspberry-pi/4b-aarch64", kArm, "cortex-a72", 4},
    {"raspberry-pi/5-aarch64", kArm, "cortex-a76", 4},
    {"rockchip/rk3399", kArm, "cortex-a72", 2},
    {"rockchip/rk3568", kArm, "cortex-a55", 4},
    {"rockchip/rk3588", kArm, "cortex-a76", 4},
    {"nxp/imx8m-plus", kArm, "cortex-a53", 4},
    {"nvidia/jetson-nano-cpu", kArm, "cortex-a57", 4},
    {"nvidia/jetson-xavier-cpu", kArm, "carmel", 6},
    {"nvidia/jetson-orin-cpu", kArm, "cortex-a78ae", 6},
    {"nvidia/grace", kArm, "neoverse-v2", 8},
    {"ampere/altra", kArm, "neoverse-n1", 8},
    {"aws/graviton2", kArm, "neoverse-n1", 8},
    {"aws/graviton3", kArm, "neoverse-v1", 8},
    {"aws/graviton4", kArm, "neoverse-v2", 8},
    {"aws/cpu/c5.large", kX86, "skylake-avx512", 1},
    {"aws/cpu/c5.xlarge", kX86, "skylake-avx512", 2},
    {"aws/cpu/c5.2xlarge", kX86, "skylake-avx512", 4},
    {"aws/cpu/c5.4xlarge", kX86, "skylake-avx512", 8},
});

TargetSpelling read_words(const std::string& text) {
  std::istringstream words(text);
  TargetSpelling spelling;
  words >> spelling.kind;
  for (std::string word; words >> word;) {
    const size_t start = word.find_first_not_of('-');
    if (start == 0 || start == std::string::npos) {
      refuse("the target has '{}' where an option such as -mcpu=NAME should be", word);
    }
    const size_t equals = word.find('=');
    std::string& value = spelling.options[word.substr(start, equals - start)];
    if (equals != std::string::npos) {
      value = word.substr(equals + 1);
    } else if (!(words >> value)) {
      refuse("the target's option {} needs a value", word);
    }
  }
  return spelling;
}

/// A list's items are joined by commas.
std::string option_text(const std::string& key, const nlohmann::json& value) {
  std::string text;
  for (const auto& part : value) {
    if (value.is_object() || part.is_structured()) {
      refuse("the target's \"{}\" must be a text, a number or a list of them", key);
    }
    text += (text.empty() ? "" : ",") + (part.is_string() ? part.get<std::string>() : part.dump());
  }
  return text;
}

/// A host's own target becomes text, as it is in the option -host.
TargetSpelling read_json(const std::string& text) {
  const auto object = nlohmann::json::parse(text, nullptr, false);
  if (!object.is_object()) refuse("the target is not a valid JSON object; {}", kExamples);
  TargetSpelling spelling;
  for (const auto& [key, value] : object.items()) {
    if (key == "host" && value.is_object()) {
      nlohmann::json host = nlohmann::json::object();
      for (const auto& [name, part] : value.items()) host[name] = option_text(name, part);
      spelling.options[key] = host.dump();
    } else {
      (key == "kind" ? spelling.kind : spelling.options[key]) = option_text(key, value);
    }
  }
  if (const auto tag = spelling.options.extract("tag"); tag && spelling.kind.empty()) {
    spelling.kind = tag.mapped();
  }
  return spelling;
}

/// Takes the words that other tools use for a device, and an architecture or a triple alone.
void expand_plain_word(TargetSpelling& spelling) {
  const std::string word = spelling.kind;
  if (word == "cpu" || word == "host") spelling.kind = "native";
  if (word == "gpu" || word == "nvidia") spelling.kind = "cuda";
  if (!architecture_named(word.substr(0, word.find('-')))) return;
  const std::string& triple = spelling.options.try_emplace("mtriple", word).first->second;
  if (architecture_of(word) != architecture_of(triple)) {
    refuse("the target '{}' contradicts its -mtriple={}; give only one of them", word, triple);
  }
  spelling.kind = "portable";
}

/// Refuses a word that names part of a target, or a machine that Ingot makes no code for.
void refuse_known_mistake(const std::string& word) {
  const auto is_one_of = [&](std::initializer_list<std::string_view> words) {
    return std::ranges::find(words, word) != words.end();
  };
  if (const auto options = options_for_processor(word)) {
    refuse("the target '{}' is only a processor's name; write \"llvm {}\"", word, *options);
  }
  if (word.starts_with("sm_")) {
    refuse("the target '{0}' is only a GPU's architecture; write \"cuda -arch={0}\"", word);
  }
  if (is_one_of({"avx2", "avx512", "avx512f"})) {
    refuse("the target '{}' is only an instruction set; write \"x86_64 -mcpu=x86-64-{}\"", word,
           word == "avx2" ? "v3" : "v4");
  }
  if (is_one_of({"arm", "armv8", "armv9", "neon", "x86", "intel"})) {
    refuse("the target '{}' may mean 32 bits or 64; write {} for the 64 that Ingot needs", word,
           word == "x86" || word == "intel" ? "x86_64" : "arm64");
  }
  if (is_one_of({"android", "armhf", "armv7", "armv7l", "hip", "i386", "i686", "ios", "macos",
                 "metal", "opencl", "riscv64", "rocm", "vulkan", "wasm", "webgpu", "windows"}) ||
      word.find("-linux") != std::string::npos) {
    refuse(
        "the target '{}' is not supported: Ingot makes code for Linux on x86-64 and AArch64, and "
        "for NVIDIA's GPUs; {}",
        word, kExamples);
  }
}

/// The levels of `portable`, for a model whose products are of the type `work`.
std::string portable_levels(Target::Architecture architecture, Precision work) {
  const bool is_x86 = architecture == Target::Architecture::X86_64;
  std::string basic = is_x86 ? "x86-64-v2,x86-64-v3,x86-64-v4" : "generic";
  if (work == Precision::Int8) {
    return basic + (is_x86 ? ",alderlake,cascadelake,icelake-server,sapphirerapids"
                           : ",cortex-a76,neoverse-v1");
  }
  if (work == Precision::BFloat16)
    return basic + (is_x86 ? ",znver4,sapphirerapids" : ",neoverse-v1");
  return basic;
}

void expand_tag(TargetSpelling& spelling, Precision work) {
  std::map<std::string, std::string>& options = spelling.options;
  if (spelling.kind == "portable") {
    const auto triple = options.find("mtriple");
    const Target::Architecture architecture =
        triple != options.end() ? architecture_of(triple->second) : host_architecture();
    options.try_emplace("mcpu", portable_levels(architecture, work));
    // Not the count of the machine that compiles, which says nothing about those that will run it.
    options.try_emplace("num-cores", "4");
    spelling.kind = "llvm";
  }
  for (const CpuTag& tag : kCpuTags) {
    if (spelling.kind != tag.name) continue;
    options.insert(
        {{"mtriple", tag.triple}, {"mcpu", tag.cpu}, {"num-cores", std::to_string(tag.cores)}});
    spelling.kind = "llvm";
  }
}

void require_known_kind(const std::string& kind) {
  std::vector<std::string> kinds = {"native", "portable", "llvm",    "cuda",  "cpu",
                                    "gpu",    "arm64",    "aarch64", "x86_64"};
  for (const std::vector<std::string>& tags : {cpu_tags(), gpu_tags()}) {
    kinds.insert(kinds.end(), tags.begin(), tags.end());
  }
  if (std::find(kinds.begin(), kinds.end(), kind) != kinds.end()) return;
  if (kind.empty()) refuse("the target's kind is unknown; {}", kExamples);
  refuse_known_mistake(kind);
  const std::string nearest = nearest_name(kind, kinds);
  const std::string maker = nearest.substr(0, nearest.find('/')) + "/";
  std::erase_if(kinds, [&](const std::string& name) { return !name.starts_with(maker); });
  refuse("the target '{}' is unknown; the nearest name is {}. Otherwise {}{}{}", kind, nearest,
         kExamples, kinds.empty() ? "" : ", or one of ", fmt::join(kinds, " "));
}

TargetSpelling read_without_host(const std::string& text, Precision work) {
  const size_t start = text.find_first_not_of(" \t\r\n");
  TargetSpelling spelling =
      start != std::string::npos && text[start] == '{' ? read_json(text) : read_words(text);
  expand_plain_word(spelling);
  require_known_kind(spelling.kind);
  expand_tag(spelling, work);
  // TVM's hints to its own schedules and packaging.
  for (const char* hint : {"keys", "device", "model", "link-params"}) spelling.options.erase(hint);
  return spelling;
}

}  // namespace

TargetSpelling read_target_spelling(const std::string& text, Precision work) {
  TargetSpelling spelling = read_without_host(text, work);
  if (const auto given = spelling.options.extract("host")) {
    TargetSpelling host = read_without_host(given.mapped(), work);
    if (host.kind == "native") host.options.try_emplace("mcpu", "native");
    if (host.kind != "native" && host.kind != "llvm") refuse("a target's host must be a CPU");
    spelling.options.merge(host.options);
  }
  return spelling;
}

std::vector<std::string> cpu_tags() {
  std::vector<std::string> names;
  for (const CpuTag& tag : kCpuTags) names.emplace_back(tag.name);
  return names;
}

}  // namespace ingot
