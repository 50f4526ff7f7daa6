#include "codegen/target.h"

#include <algorithm>
#include <charconv>
#include <map>
#include <nlohmann/json.hpp>
#include <sstream>

#include "codegen/cpu/processors.h"
#include "codegen/cuda/gpus.h"
#include "support/error.h"
#include "support/parallel.h"

namespace ingot {
namespace {

using Architecture = Target::Architecture;

constexpr const char* kExamples =
    "write native, \"llvm -mcpu=x86-64-v3\", \"llvm -mtriple=aarch64-linux-gnu "
    "-mcpu=cortex-a76\" or \"cuda -arch=sm_86\"";
constexpr int kMostThreads = 1024;

struct Spelling {
  std::string kind;
  std::map<std::string, std::string> options;
};

Spelling read_words(const std::string& text) {
  std::istringstream words(text);
  Spelling spelling;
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

Spelling read_json(const std::string& text) {
  const auto object = nlohmann::json::parse(text, nullptr, false);
  if (!object.is_object()) refuse("the target is not a valid JSON object; {}", kExamples);
  const auto as_text = [](const nlohmann::json& value) {
    return value.is_string() ? value.get<std::string>() : value.dump();
  };
  Spelling spelling;
  for (const auto& entry : object.items()) {
    std::string value;
    for (const auto& part : entry.value()) value += (value.empty() ? "" : ",") + as_text(part);
    (entry.key() == "kind" ? spelling.kind : spelling.options[entry.key()]) = value;
  }
  return spelling;
}

std::string take(Spelling& spelling, const std::string& option, const std::string& otherwise) {
  const auto entry = spelling.options.extract(option);
  return entry ? entry.mapped() : otherwise;
}

Architecture read_triple(const std::string& triple) {
  const bool is_linux =
      triple.find("linux") != std::string::npos || triple.find('-') == std::string::npos;
  if (is_linux && triple.starts_with("x86_64")) return Architecture::X86_64;
  if (is_linux && (triple.starts_with("aarch64") || triple.starts_with("arm64"))) {
    return Architecture::AArch64;
  }
  refuse("-mtriple={} is not supported; use x86_64-linux-gnu or aarch64-linux-gnu", triple);
}

int read_thread_count(const std::string& text) {
  int threads = 0;
  const char* end = text.data() + text.size();
  if (std::from_chars(text.data(), end, threads).ptr != end || threads < 1 ||
      threads > kMostThreads) {
    refuse("-num-cores={} is not a number from 1 to {}", text, kMostThreads);
  }
  return threads;
}

// Tiles follow from the spelling alone, so that it gives the same bytes on every machine.
void derive_hardware(Target& target) {
  const bool is_arm = target.architecture == Architecture::AArch64;
  const bool has_avx512 = target.has_feature("avx512f");
  target.vector_bytes = has_avx512 ? 64 : target.has_feature("avx") ? 32 : 16;
  target.vector_registers = is_arm || has_avx512 ? 32 : 16;
  if (has_avx512) target.l2_cache_bytes = int64_t{1} << 20;
}

}  // namespace

bool Target::has_feature(const std::string& name) const {
  return std::binary_search(features.begin(), features.end(), name);
}

std::string Target::triple() const {
  return architecture == Architecture::X86_64 ? "x86_64-linux-gnu" : "aarch64-linux-gnu";
}

Target parse_target(const std::string& text, const GpuProbe& probe) {
  const size_t start = text.find_first_not_of(" \t\r\n");
  Spelling spelling =
      start != std::string::npos && text[start] == '{' ? read_json(text) : read_words(text);
  Target target;
  if (spelling.kind == "cuda" || spelling.kind.starts_with("nvidia/")) {
    target.gpu = read_gpu(spelling.kind, spelling.options, probe);
  } else if (spelling.kind != "native" && spelling.kind != "llvm") {
    refuse("the target '{}' is unknown; {}", text, kExamples);
  }

  target.architecture = host_architecture();
  target.architecture = read_triple(take(spelling, "mtriple", target.triple()));
  target.cpu = take(spelling, "mcpu", spelling.kind == "native" ? "native" : "");
  target.threads = read_thread_count(
      take(spelling, "num-cores", std::to_string(target.gpu ? 1 : available_cores())));
  resolve_processor(target, take(spelling, "mattr", ""));
  take(spelling, "keys", "");  // TVM's hint to its own schedules.
  if (!spelling.options.empty()) {
    refuse("the target's option -{} is unknown; a CPU takes -mtriple, -mcpu, -mattr and -num-cores",
           spelling.options.begin()->first);
  }
  derive_hardware(target);
  return target;
}

std::string to_string(const Target& target) {
  const std::string changes = feature_changes(target);
  return fmt::format("{} -mtriple={} -mcpu={}{}{}", target.gpu ? to_string(*target.gpu) : "llvm",
                     target.triple(), target.cpu, changes.empty() ? "" : " -mattr=", changes);
}

}  // namespace ingot
