// Modules and launches.

#include <unistd.h>

#include <cstdlib>
#include <sstream>

#include "cuda/standin/state.h"

using namespace ingot::standin;
namespace emulator = ingot::emulator;

struct CUmod_st : Object {
  std::string source;
  int architecture = 0;
  /// Empty until the first launch, when all that are waiting are compiled together.
  std::vector<emulator::Entry> entries;
  std::vector<CUfunction> functions;
};

struct CUfunc_st : Object {
  CUmodule module = nullptr;
  size_t number = 0;
  emulator::Declaration declaration;
  unsigned most_shared_bytes = 48 << 10;
};

namespace {

void compile_waiting_modules(int architecture) {
  std::vector<CUmodule> modules;
  std::vector<std::string> sources;
  for (const auto& entry : context().objects) {
    auto* module = dynamic_cast<CUmodule>(entry.second.get());
    if (module == nullptr || !module->entries.empty() || module->architecture != architecture)
      continue;
    modules.push_back(module);
    sources.push_back(module->source);
  }
  try {
    const auto entries = emulator::compile(sources, architecture);
    for (size_t i = 0; i < modules.size(); ++i) modules[i]->entries = entries[i];
  } catch (const std::runtime_error& error) {
    throw Refusal{CUDA_ERROR_INVALID_IMAGE, error.what()};
  }
}

bool is_marked(const CUmod_st& module, const char* variable) {
  const char* text = std::getenv(variable);
  return text != nullptr && module.source.find(text) != std::string::npos;
}

void run(CUfunction function, emulator::Launch launch) {
  static uint64_t launches = 0;
  launch.seed = ++launches;
  const CUmod_st& module = *checked(function).module;
  launch.forbids_bank_conflicts = is_marked(module, "INGOT_STANDIN_NO_CONFLICTS");
  while (is_marked(module, "INGOT_STANDIN_HANG")) pause();
  emulator::Outcome outcome = emulator::run(launch);
  advance_clock(outcome.accesses);
  if (is_marked(module, "INGOT_STANDIN_FAULT")) outcome.fault = "a fault on request";
  if (outcome.fault.empty()) return;
  context().fault = CUDA_ERROR_ILLEGAL_ADDRESS;
  throw Refusal{context().fault, function->declaration.name + ", " + outcome.fault};
}

}  // namespace

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  return in_context([&] {
    const std::string text = static_cast<const char*>(image);
    std::string mark;
    std::string kind;
    int architecture = 0;
    std::istringstream(text) >> mark >> kind >> architecture;
    require(mark == "ingot-stand-in", CUDA_ERROR_INVALID_IMAGE,
            "compile with the stand-in for NVRTC");
    const char* refused = std::getenv("INGOT_STANDIN_REFUSE");
    require(refused == nullptr || text.find(refused) == std::string::npos, CUDA_ERROR_INVALID_IMAGE,
            "");
    const int64_t own = setting("ARCHITECTURE", 86);
    require(architecture <= own && (kind == "ptx" || architecture / 10 == own / 10),
            CUDA_ERROR_NO_BINARY_FOR_GPU, "the image is for another architecture");
    *module = create<CUmod_st>();
    (*module)->source = text.substr(text.find('\n'));
    (*module)->architecture = architecture;
    for (const emulator::Declaration& entry : emulator::entry_points_of(text)) {
      CUfunction function = create<CUfunc_st>();
      function->module = *module;
      function->number = (*module)->functions.size();
      function->declaration = entry;
      (*module)->functions.push_back(function);
    }
  });
}

CUresult cuModuleUnload(CUmodule module) {
  return guarded([&] {
    for (CUfunction function : checked(module).functions) context().objects.erase(function);
    context().objects.erase(module);
  });
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  return in_context([&] {
    *function = nullptr;
    for (CUfunction candidate : checked(module).functions) {
      if (candidate->declaration.name == name) *function = candidate;
    }
    require(*function != nullptr, CUDA_ERROR_NOT_FOUND, "the module lacks that function");
  });
}

CUresult cuFuncGetAttribute(int* value, CUfunction_attribute attribute, CUfunction function) {
  return in_context([&] {
    require(attribute == CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, CUDA_ERROR_INVALID_VALUE,
            "the stand-in lacks this attribute");
    *value = static_cast<int>(checked(function).declaration.most_threads);
  });
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
  return in_context([&] {
    const int most = (setting("ARCHITECTURE", 86) >= 80 ? 99 : 64) << 10;
    require(attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES && value <= most,
            CUDA_ERROR_INVALID_VALUE, "that much shared memory cannot be had");
    checked(function).most_shared_bytes = value;
  });
}

CUresult cuLaunchKernel(CUfunction function, unsigned blocks, unsigned grid_y, unsigned grid_z,
                        unsigned threads, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                        CUstream stream, void** parameters, void** extra) {
  return in_context([&] {
    require(grid_y == 1 && grid_z == 1 && block_y == 1 && block_z == 1 && extra == nullptr,
            CUDA_ERROR_NOT_SUPPORTED, "the emulator has one dimension");
    require(blocks >= 1 && blocks < 1U << 31 && threads >= 1 && threads <= 1024 &&
                threads <= checked(function).declaration.most_threads &&
                shared_bytes <= function->most_shared_bytes,
            CUDA_ERROR_INVALID_VALUE, "the launch is beyond the limits");
    CUmod_st& module = *function->module;
    if (module.entries.empty()) compile_waiting_modules(module.architecture);
    emulator::Launch launch{module.entries[function->number], blocks, threads, {}, is_allocated};
    launch.shared_bytes = shared_bytes;
    require(launch.entry.parameter_count * sizeof(void*) <= 4096, CUDA_ERROR_INVALID_VALUE,
            "too many parameters");
    for (int i = 0; i < launch.entry.parameter_count; ++i) {
      launch.parameters.push_back(host_address(*static_cast<CUdeviceptr*>(parameters[i]), 0));
    }
    if (enqueue(stream, [=] { run(function, launch); })) ++counters().kernel_launches;
  });
}
