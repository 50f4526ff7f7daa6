#include "codegen/target/processors.h"

#include <fmt/format.h>
#include <llvm/ADT/SmallVector.h>
#include <llvm/ADT/StringMap.h>
#include <llvm/TargetParser/AArch64TargetParser.h>
#include <llvm/TargetParser/Host.h>
#include <llvm/TargetParser/X86TargetParser.h>

#include <sys/auxv.h>

#include <algorithm>

#include "support/error.h"
#include "support/spelling.h"

namespace ingot {
namespace {

using Architecture = Target::Architecture;
using Features = llvm::StringMap<bool>;
using Names = llvm::SmallVector<llvm::StringRef>;

// The features that kernels gain from, sorted. The runtime checks for each by this name.
std::vector<std::string> useful_features(Architecture architecture) {
  if (architecture == Architecture::AArch64) return {"bf16", "dotprod", "fp-armv8", "i8mm", "neon"};
  return {"amx-bf16", "amx-int8", "amx-tile",   "avx",      "avx2",       "avx512bf16", "avx512bw",
          "avx512dq", "avx512f",  "avx512vbmi", "avx512vl", "avx512vnni", "avxvnni",    "evex512",
          "f16c",     "fma",      "sse2",       "sse3",     "sse4.1",     "sse4.2",     "ssse3"};
}

Names processors_of(Architecture architecture) {
  Names names;
  if (architecture == Architecture::X86_64) {
    llvm::X86::fillValidCPUArchList(names, true);
  } else {
    llvm::AArch64::fillValidCPUArchList(names);
  }
  return names;
}

void check_processor(const Target& target) {
  const Names names = processors_of(target.architecture);
  if (std::find(names.begin(), names.end(), target.cpu) != names.end()) return;
  if (const auto options = options_for_processor(target.cpu)) {
    refuse("-mcpu={} is not a processor for {}; write {}", target.cpu, target.triple(), *options);
  }
  refuse("-mcpu={} is not a processor for {}; the nearest name is {}", target.cpu, target.triple(),
         nearest_name(target.cpu, {names.begin(), names.end()}));
}

/// A feature that no kernel would use is ignored, but a slip in a useful one would cost speed.
void check_for_typo(const std::string& name, const std::vector<std::string>& useful) {
  static const std::vector<std::string> kX86Features = {
#define X86_FEATURE(ENUM, NAME) NAME,
#include <llvm/TargetParser/X86TargetParser.def>
  };
  if (std::find(kX86Features.begin(), kX86Features.end(), name) != kX86Features.end()) return;
  if (llvm::AArch64::parseArchExtension(name)) return;
  const std::string nearest = nearest_name(name, useful);
  if (typing_distance(name, nearest) > 2) return;
  refuse("-mattr has the unknown feature {}; the nearest name is {}", name, nearest);
}

Features features_of(const Target& target) {
  Features features;
  if (target.architecture == Architecture::AArch64) {
    features["fp-armv8"] = features["neon"] = true;
    if (const auto processor = llvm::AArch64::parseCpu(target.cpu)) {
      std::vector<llvm::StringRef> names;
      llvm::AArch64::getExtensionFeatures(processor->getImpliedExtensions(), names);
      for (const llvm::StringRef name : names) features[name.ltrim('+')] = true;
    }
    return features;
  }
  Names names;
  llvm::X86::getFeaturesForCPU(target.cpu, names);
  for (const llvm::StringRef name : names) {
    features[name] = true;
    llvm::X86::updateImpliedFeatures(name, true, features);
  }
  features["evex512"] = features["avx512f"];
  return features;
}

Features host_features() {
  Features features = llvm::sys::getHostCPUFeatures();
#if defined(__aarch64__)
  // LLVM does not look for these.
  features["fp-armv8"] = features["neon"] = true;
  features["dotprod"] = (getauxval(AT_HWCAP) >> 20 & 1) != 0;
  features["i8mm"] = (getauxval(AT_HWCAP2) >> 13 & 1) != 0;
  features["bf16"] = (getauxval(AT_HWCAP2) >> 14 & 1) != 0;
#endif
  return features;
}

void change_features(const Target& target, const std::string& changes, Features& features) {
  Names list;
  llvm::StringRef(changes).split(list, ',', -1, false);
  for (llvm::StringRef name : list) {
    const bool enable = !name.consume_front("-");
    name.consume_front("+");
    const std::vector<std::string> useful = useful_features(target.architecture);
    if (std::find(useful.begin(), useful.end(), name) == useful.end()) {
      check_for_typo(name.str(), useful);
      continue;
    }
    if (!enable && (name == "sse2" || name == "neon" || name == "fp-armv8")) {
      refuse("-mattr=-{} is not supported: every {} program needs it", name.str(), target.triple());
    }
    features[name] = enable;
    if (target.architecture == Architecture::X86_64) {
      llvm::X86::updateImpliedFeatures(name, enable, features);
    }
  }
}

}  // namespace

Architecture host_architecture() {
  return llvm::sys::getProcessTriple().starts_with("aarch64") ? Architecture::AArch64
                                                              : Architecture::X86_64;
}

std::optional<Architecture> architecture_named(const std::string& name) {
  if (name == "x86_64" || name == "amd64" || name == "x64") return Architecture::X86_64;
  if (name == "aarch64" || name == "arm64") return Architecture::AArch64;
  return std::nullopt;
}

// A triple is ARCHITECTURE[-VENDOR]-linux[-ENVIRONMENT]. Kernels call no library, so the vendor and
// the C library do not matter. Other environments change the size of a pointer (gnux32, gnu_ilp32)
// or reserve a register (android, ohos).
Architecture architecture_of(const std::string& triple) {
  const std::vector<std::string> parts = split_text(triple, '-');
  const auto reject = [&](const std::string& reason) {
    refuse("-mtriple={} is not supported: {}. Use x86_64-linux-gnu or aarch64-linux-gnu", triple,
           reason);
  };
  const std::optional<Architecture> architecture = architecture_named(parts[0]);
  if (!architecture) reject("Ingot makes code only for x86-64 and AArch64");
  if (parts.size() == 1) return architecture.value();
  const auto system = std::find(parts.begin(), parts.end(), "linux");
  if (system == parts.end() || system - parts.begin() > 2) {
    reject("Ingot makes code only for Linux");
  }
  const std::string environment = fmt::format("{}", fmt::join(system + 1, parts.end(), "-"));
  if (!environment.empty() && environment != "gnu" && environment != "musl" &&
      environment != "uclibc") {
    reject(fmt::format("Ingot makes code for Linux's usual 64-bit ABI, and '{}' is another",
                       environment));
  }
  return architecture.value();
}

std::optional<std::string> options_for_processor(const std::string& name) {
  for (const Architecture architecture : {Architecture::X86_64, Architecture::AArch64}) {
    const Names names = processors_of(architecture);
    if (std::find(names.begin(), names.end(), name) == names.end()) continue;
    return fmt::format("-mtriple={} -mcpu={}", Target{architecture}.triple(), name);
  }
  return std::nullopt;
}

void resolve_processor(Target& target, const std::string& changes) {
  const bool is_x86 = target.architecture == Architecture::X86_64;
  const bool is_native = target.cpu == "native";
  if (is_native && target.architecture != host_architecture()) {
    refuse("this machine is not {}, so name the processor with -mcpu", target.triple());
  }
  if (is_native) target.cpu = llvm::sys::getHostCPUName().str();
  if (target.cpu.empty() || target.cpu == "generic") target.cpu = is_x86 ? "x86-64" : "generic";
  check_processor(target);

  // A virtual machine may hide some of what its processor's name promises.
  Features features = is_native ? host_features() : features_of(target);
  change_features(target, changes, features);
  if (is_x86) features["evex512"] = features["avx512f"];
  // The kernels around the matrix unit are those of AVX-512.
  for (const char* name : {"amx-bf16", "amx-int8", "amx-tile"}) {
    features[name] = features[name] && features["avx512vnni"];
  }
  target.features = useful_features(target.architecture);
  std::erase_if(target.features, [&](const std::string& name) { return !features[name]; });
}

bool is_narrow_feature(const std::string& name) {
  return name.starts_with("amx") || name.ends_with("vnni") || name.ends_with("bf16") ||
         name == "avx512vbmi" || name == "dotprod" || name == "i8mm";
}

std::vector<std::string> basic_features(const Target& target) {
  std::vector<std::string> features = target.features;
  std::erase_if(features, is_narrow_feature);
  return features;
}

Target with_usual_narrow_features(Target target) {
  Features own = features_of(target);
  std::vector<std::string> features = useful_features(target.architecture);
  std::erase_if(features, [&](const std::string& name) {
    return is_narrow_feature(name) ? !own[name] : !target.has_feature(name);
  });
  target.features = std::move(features);
  return target;
}

bool has_bfloat16_products(const Target& target) {
  return target.plans_for("amx-bf16") || target.plans_for("avx512bf16") || target.plans_for("bf16");
}

std::string feature_changes(const Target& target) {
  Features own = features_of(target);
  std::string changes;
  for (const std::string& name : useful_features(target.architecture)) {
    if (own[name] == target.has_feature(name)) continue;
    changes += fmt::format("{}{}{}", changes.empty() ? "" : ",", own[name] ? '-' : '+', name);
  }
  return changes;
}

}  // namespace ingot
