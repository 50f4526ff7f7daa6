#include "runtime/loading/library.h"

#include <dlfcn.h>
#include <sys/mman.h>

#include <algorithm>

#include "runtime/loading/checksum.h"
#include "runtime/platform/error.h"

namespace ingot::engine {
namespace {

/// Another spelling of `path`, with the bits of the content's checksum written as redundant
/// separators. dlopen looks a name up among the loaded libraries before it opens any file.
std::string spelling_for(const std::string& path, Bytes image) {
  const size_t name = path.rfind('/') + 1;
  std::string spelling = path.substr(0, name);
  const uint64_t bits = xxh64(image);
  for (int i = 0; i < 64; ++i) spelling += ((bits >> i) & 1) != 0 ? ".//" : "./";
  return spelling + path.substr(name);
}

void* open_library(const std::string& path, Bytes image) {
  return dlopen(spelling_for(path, image).c_str(), RTLD_NOW | RTLD_LOCAL);
}

/// dlerror's text without the name that it starts with.
std::string loader_error_text() {
  const std::string text = dlerror();  // NOLINT(concurrency-mt-unsafe): per thread in glibc.
  const size_t colon = text.find(": ");
  return colon == std::string::npos ? text : text.substr(colon + 2);
}

bool holds(const std::string& path, Bytes image) {
  const Mapping file = Mapping::of_file(path);
  return std::equal(image.begin(), image.end(), file.bytes().begin(), file.bytes().end());
}

}  // namespace

Library::Library(Bytes image, const std::string& path) {
  // The mappings keep the copy alive once it is closed. A later library may then get the same
  // number, and it gets the same name only if it has the same content.
  const Descriptor copy(memfd_create("deploy_lib.so", MFD_CLOEXEC));
  if (copy && copy.write(image)) {
    handle_ = open_library("/proc/self/fd/" + std::to_string(copy.get()), image);
    if (handle_ != nullptr) return;
    if (path.empty()) {
      fail(INGOT_ERROR_UNSUPPORTED,
           {"cannot load kernels from memory, which needs /proc: ", loader_error_text()});
    }
  } else if (path.empty()) {
    fail(INGOT_ERROR_RESOURCES, {"cannot load kernels from memory: ", system_error_text()});
  }

  handle_ = open_library(path, image);
  if (handle_ == nullptr) fail(INGOT_ERROR_FILE, {"cannot load ", path, ": ", loader_error_text()});
  // Loading runs none of a library's code, so it is not too late to look.
  try {
    if (!holds(path, image)) fail(INGOT_ERROR_DAMAGED, {path, " changed meanwhile; load again"});
  } catch (...) {
    dlclose(handle_);
    throw;
  }
}

Library::~Library() {
  if (handle_ != nullptr) dlclose(handle_);
}

void* Library::address(const std::string& symbol) const {
  if (handle_ == nullptr) return linked_.at(symbol);
  void* address = dlsym(handle_, symbol.c_str());
  if (address == nullptr) fail(INGOT_ERROR_DAMAGED, {"the library lacks the kernel ", symbol});
  return address;
}

}  // namespace ingot::engine
