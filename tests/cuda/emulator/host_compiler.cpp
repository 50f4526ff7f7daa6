#include <dlfcn.h>
#include <unistd.h>

#include <cstdlib>
#include <fstream>
#include <stdexcept>

#include "cuda/emulator/emulator.h"

namespace ingot::emulator {
namespace {

std::string unique_name(size_t source, const Declaration& entry) {
  return "source" + std::to_string(source) + "_" + entry.name;
}

std::string one_source(const std::vector<std::string>& sources) {
  std::string text;
  for (size_t i = 0; i < sources.size(); ++i) {
    const std::vector<Declaration> entries = entry_points_of(sources[i]);
    for (const Declaration& entry : entries)
      text += "#define " + entry.name + " " + unique_name(i, entry) + "\n";
    text += sources[i] + "\n";
    for (const Declaration& entry : entries) {
      const std::string name = unique_name(i, entry);
      text += "#undef " + entry.name + "\nextern \"C\" void call_" + name +
              "(void* const* values) { call_kernel(" + name +
              ", values); }\nextern \"C\" const int count_" + name + " = count_parameters(" + name +
              ");\n";
    }
  }
  return text;
}

// Unoptimised code is ready several times sooner, which matters more in tests than its speed.
void* build_library(const std::string& text, int architecture) {
  const char* temporary = std::getenv("TMPDIR");
  std::string folder =
      std::string(temporary != nullptr ? temporary : "/tmp") + "/ingot-emulator-XXXXXX";
  if (mkdtemp(folder.data()) == nullptr) throw std::runtime_error("cannot make " + folder);
  const std::string source = folder + "/kernels.cpp";
  const std::string library = folder + "/kernels.so";
  std::ofstream(source) << text;
  const std::string command = "'" HOST_COMPILER
                              "' -std=c++17 -O0 -w -pipe -fPIC -shared -nostdlib -fno-exceptions "
                              "-fno-threadsafe-statics -fno-strict-aliasing -ffp-contract=off "
                              "-Wl,-Bsymbolic -include '" DEVICE_HEADER "' -D__CUDA_ARCH__=" +
                              std::to_string(10 * architecture) + " '" + source + "' -o '" +
                              library + "' -lm -lgcc -lc";
  if (std::system(command.c_str()) != 0) throw std::runtime_error(source + " does not compile");
  void* handle = dlopen(library.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) throw std::runtime_error(dlerror());
  unlink(source.c_str());
  unlink(library.c_str());
  rmdir(folder.c_str());
  return handle;
}

}  // namespace

std::vector<Declaration> entry_points_of(const std::string& source) {
  const std::string mark = "__global__ void __launch_bounds__(";
  std::vector<Declaration> entries;
  for (size_t at = source.find(mark); at != std::string::npos; at = source.find(mark, at + 1)) {
    const size_t name = source.find(") ", at) + 2;
    entries.push_back({source.substr(name, source.find('(', name) - name),
                       static_cast<unsigned>(std::stoul(source.substr(at + mark.size(), 8)))});
  }
  return entries;
}

std::vector<std::vector<Entry>> compile(const std::vector<std::string>& sources, int architecture) {
  void* library = build_library(one_source(sources), architecture);
  reinterpret_cast<void (*)(const Hooks*)>(dlsym(library, "set_hooks"))(&hooks());
  std::vector<std::vector<Entry>> entries(sources.size());
  for (size_t i = 0; i < sources.size(); ++i) {
    for (const Declaration& entry : entry_points_of(sources[i])) {
      const auto find = [&](const std::string& prefix) {
        return dlsym(library, (prefix + unique_name(i, entry)).c_str());
      };
      entries[i].push_back({reinterpret_cast<void (*)(void* const*)>(find("call_")),
                            *static_cast<const int*>(find("count_"))});
    }
  }
  return entries;
}

}  // namespace ingot::emulator
