// Stands in for NVRTC where kernels are to run under the stand-in driver: its "cubin" and its "PTX"
// are the source itself, under a line that says what they would be.

#include <nvrtc.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <string>

struct _nvrtcProgram {
  std::string source;
  std::string architecture;

  std::string image(const char* kind) const {
    return std::string("ingot-stand-in ") + kind + " " + architecture + "\n" + source;
  }
};

namespace {

constexpr std::array kArchitectures = {60, 70, 75, 80, 86, 87, 89, 90};

nvrtcResult give_size(const std::string& text, size_t* size) {
  *size = text.size() + 1;
  return NVRTC_SUCCESS;
}

nvrtcResult give(const std::string& text, char* to) {
  std::memcpy(to, text.c_str(), text.size() + 1);
  return NVRTC_SUCCESS;
}

}  // namespace

nvrtcResult nvrtcVersion(int* major, int* minor) {
  *major = 13;
  *minor = 2;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetNumSupportedArchs(int* count) {
  *count = kArchitectures.size();
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetSupportedArchs(int* list) {
  std::copy(kArchitectures.begin(), kArchitectures.end(), list);
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcCreateProgram(nvrtcProgram* program, const char* source, const char*, int,
                               const char* const*, const char* const*) {
  *program = new _nvrtcProgram{source, ""};
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcDestroyProgram(nvrtcProgram* program) {
  delete *program;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram program, int count, const char* const* options) {
  const std::string prefix = "--gpu-architecture=sm_";
  for (int i = 0; i < count; ++i) {
    if (std::string(options[i]).starts_with(prefix))
      program->architecture = options[i] + prefix.size();
  }
  return program->architecture.empty() ? NVRTC_ERROR_INVALID_OPTION : NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram, size_t* size) { return give_size("", size); }
nvrtcResult nvrtcGetProgramLog(nvrtcProgram, char* log) { return give("", log); }
nvrtcResult nvrtcGetCUBINSize(nvrtcProgram p, size_t* size) {
  return give_size(p->image("cubin"), size);
}
nvrtcResult nvrtcGetCUBIN(nvrtcProgram p, char* cubin) { return give(p->image("cubin"), cubin); }
nvrtcResult nvrtcGetPTXSize(nvrtcProgram p, size_t* size) {
  return give_size(p->image("ptx"), size);
}
nvrtcResult nvrtcGetPTX(nvrtcProgram p, char* ptx) { return give(p->image("ptx"), ptx); }
