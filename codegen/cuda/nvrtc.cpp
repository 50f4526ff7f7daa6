#include "codegen/cuda/nvrtc.h"

#include <dlfcn.h>
#include <glob.h>

#include <algorithm>
#include <cstdlib>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "support/error.h"
#include "support/spelling.h"

namespace ingot::cuda {
namespace {

constexpr const char* kHowToInstall =
    "install it, or set INGOT_NVRTC to the path of its libnvrtc.so (PyPI has them too, as "
    "nvidia-cuda-nvrtc and nvidia-cuda-nvrtc-cu12)";

std::string environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

// Patterns for the folders that pip installs into: of this package, of each Python on the PATH, and
// of the user.
std::vector<std::string> package_folders() {
  std::vector<std::string> folders = split_text(environment("PYTHONPATH"), ':');
  if (Dl_info own; dladdr(reinterpret_cast<void*>(&package_folders), &own) != 0) {
    const std::string file = own.dli_fname;
    folders.push_back(file.substr(0, file.rfind("/ingot/native/")));
  }
  std::vector<std::string> programs = split_text(environment("PATH"), ':');
  programs.push_back(environment("HOME") + "/.local/bin");
  for (const std::string& folder : programs)
    folders.push_back(folder + "/../lib/python3*/*-packages");
  return folders;
}

std::vector<std::string> paths_of_version(const std::string& major) {
  const std::string name = "libnvrtc.so." + major;
  std::vector<std::string> paths = {name};
  for (const std::string& root : {environment("CUDA_HOME"), environment("CUDA_PATH"),
                                  std::string("/usr/local/cuda"), "/usr/local/cuda-" + major}) {
    if (!root.empty()) paths.push_back(root + "/lib64/" + name);
  }
  for (const std::string& folder : package_folders()) {
    glob_t found{};
    glob((folder + "/nvidia/*/lib/" + name).c_str(), 0, nullptr, &found);
    paths.insert(paths.end(), found.gl_pathv, found.gl_pathv + found.gl_pathc);
    globfree(&found);
  }
  return paths;
}

// As 12040 for 12.4, or 0 without a driver. Asking does not start it.
int driver_version() {
  int version = 0;
  void* library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  void* function = library != nullptr ? dlsym(library, "cuDriverGetVersion") : nullptr;
  if (function != nullptr) reinterpret_cast<int (*)(int*)>(function)(&version);
  return version;
}

// The newest first, unless this machine's driver could not run its code.
std::vector<std::string> candidate_paths() {
  if (std::string chosen = environment("INGOT_NVRTC"); !chosen.empty()) return {chosen};
  static const std::vector<std::string> paths = [] {
    std::vector<std::string> first = paths_of_version("13");
    std::vector<std::string> second = paths_of_version("12");
    if (driver_version() / 1000 == 12) std::swap(first, second);
    first.insert(first.end(), second.begin(), second.end());
    return first;
  }();
  return paths;
}

// NVRTC opens its builtins by name alone, so outside the loader's paths they must be open already.
void load_builtins(const std::string& path, int version) {
  const size_t slash = path.rfind('/');
  if (slash == std::string::npos) return;
  const std::string builtins = fmt::format("{}/libnvrtc-builtins.so.{}.{}", path.substr(0, slash),
                                           version / 1000, version % 1000 / 10);
  dlopen(builtins.c_str(), RTLD_NOW | RTLD_LOCAL);
}

/// Null if it cannot be loaded. A library stays for the life of the process.
const Nvrtc* load(const std::string& path) {
  static std::mutex mutex;
  static std::map<std::string, Nvrtc> loaded;
  const std::scoped_lock lock(mutex);
  if (!loaded.contains(path)) {
    void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (library == nullptr) return nullptr;
    load_builtins(path, loaded.emplace(path, library).first->second.version());
  }
  return &loaded.at(path);
}

// The number before each `phrase` in ptxas's report.
std::vector<int64_t> numbers_before(const std::string& log, const std::string& phrase) {
  std::vector<int64_t> numbers;
  for (size_t at = log.find(phrase); at != std::string::npos; at = log.find(phrase, at + 1)) {
    const size_t start = log.find_last_not_of("0123456789", at - 1) + 1;
    if (start < at) numbers.push_back(std::stoll(log.substr(start, at - start)));
  }
  return numbers;
}

}  // namespace

template <typename... Arguments>
int Nvrtc::call(const char* function, Arguments... arguments) const {
  void* address = dlsym(library_, function);
  if (address == nullptr)
    refuse("NVRTC lacks {}; CUDA 12 or 13 is needed: {}", function, kHowToInstall);
  return reinterpret_cast<int (*)(Arguments...)>(address)(arguments...);
}

Nvrtc::Nvrtc(void* library) : library_(library) {
  int major = 0;
  int minor = 0;
  INGOT_CHECK(call("nvrtcVersion", &major, &minor) == 0);
  version_ = 1000 * major + 10 * minor;
}

bool Nvrtc::supports(int architecture) const {
  int count = 0;
  INGOT_CHECK(call("nvrtcGetNumSupportedArchs", &count) == 0);
  std::vector<int> supported(count);
  INGOT_CHECK(call("nvrtcGetSupportedArchs", supported.data()) == 0);
  return std::count(supported.begin(), supported.end(), architecture) > 0;
}

const Nvrtc& Nvrtc::serving(int first, int last) {
  const Nvrtc* newest = nullptr;
  for (const std::string& path : candidate_paths()) {
    const Nvrtc* nvrtc = load(path);
    if (nvrtc != nullptr && nvrtc->supports(first) && nvrtc->supports(last)) return *nvrtc;
    if (newest == nullptr) newest = nvrtc;
  }
  const char* needed = first < 75 ? "CUDA 12" : "CUDA 12 or 13";
  if (newest == nullptr) {
    refuse("compiling for a GPU needs NVRTC from the toolkit of {}, and {} cannot be loaded; {}",
           needed, candidate_paths().front(), kHowToInstall);
  }
  const int lacking = newest->supports(first) ? last : first;
  refuse("the installed NVRTC {}.{} cannot compile for sm_{}, which needs {}; {}",
         newest->version() / 1000, newest->version() % 1000 / 10, lacking,
         lacking < 75 ? "the toolkit of CUDA 12" : "a newer toolkit if there is such a GPU",
         kHowToInstall);
}

std::string Nvrtc::text_of(void* program, const std::string& part) const {
  size_t size = 0;
  INGOT_CHECK(call(("nvrtcGet" + part + "Size").c_str(), program, &size) == 0);
  std::string text(size, '\0');
  INGOT_CHECK(call(("nvrtcGet" + part).c_str(), program, text.data()) == 0);
  return text;
}

Binary Nvrtc::compile(const std::string& source, int architecture) const {
  if (!supports(architecture)) refuse("NVRTC knows no sm_{}; correct -arch", architecture);
  void* program = nullptr;
  const char* const* none = nullptr;
  INGOT_CHECK(
      call("nvrtcCreateProgram", &program, source.c_str(), "model_kernel.cu", 0, none, none) == 0);
  const auto destroy = [this](void** owned) { call("nvrtcDestroyProgram", owned); };
  const std::unique_ptr<void*, decltype(destroy)> owner(&program, destroy);

  // Only the products that a template fuses may skip a rounding: others can decide an index.
  const std::string target = fmt::format("--gpu-architecture=sm_{}", architecture);
  std::vector<const char*> options = {target.c_str(), "--std=c++17", "--fmad=false",
                                      "--ptxas-options=-v"};
  // The cache would start the driver, and swallow ptxas's report.
  if (version_ >= 12090) options.push_back("--no-cache");
  const int status =
      call("nvrtcCompileProgram", program, static_cast<int>(options.size()), options.data());
  const std::string log = text_of(program, "ProgramLog").c_str();
  constexpr int kBuiltinOperationFailure = 7;
  if (status == kBuiltinOperationFailure) refuse("NVRTC is not installed completely: {}", log);
  if (status != 0)
    bug("NVRTC refused a kernel for sm_{} (error {}):\n{}", architecture, status, log);

  Binary binary{text_of(program, "CUBIN"), text_of(program, "PTX").c_str()};
  for (const int64_t count : numbers_before(log, " registers")) {
    binary.registers = std::max(binary.registers, count);
  }
  for (const int64_t bytes : numbers_before(log, " bytes spill stores"))
    binary.spilled_bytes += bytes;
  return binary;
}

}  // namespace ingot::cuda
