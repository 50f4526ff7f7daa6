#include <lld/Common/Driver.h>
#include <llvm/ADT/SmallString.h>
#include <llvm/Support/FileSystem.h>

#include <mutex>
#include <tuple>

#include "codegen/cpu/library.h"
#include "support/error.h"
#include "support/files.h"

LLD_HAS_DRIVER(elf)

namespace ingot {
namespace {

// LLD reads and writes only files.
class WorkFolder {
 public:
  WorkFolder() {
    llvm::SmallString<128> path;
    if (const std::error_code error = llvm::sys::fs::createUniqueDirectory("ingot-link", path)) {
      refuse("cannot make a temporary folder for linking: {}; set TMPDIR to a writable one",
             error.message());
    }
    path_ = path.str();
  }
  WorkFolder(const WorkFolder&) = delete;
  WorkFolder& operator=(const WorkFolder&) = delete;
  ~WorkFolder() { std::ignore = llvm::sys::fs::remove_directories(path_); }

  std::string path(const std::string& name) const { return path_ + "/" + name; }

  std::string add(const std::string& name, std::span<const std::byte> content) const {
    std::error_code error;
    llvm::raw_fd_ostream file(path(name), error);
    if (!error) {
      file.write(reinterpret_cast<const char*>(content.data()), content.size());
      file.close();
      error = file.error();
      file.clear_error();
    }
    if (error)
      refuse("cannot write {}: {}; set TMPDIR to another folder", path(name), error.message());
    return path(name);
  }

 private:
  std::string path_;
};

}  // namespace

std::vector<std::byte> link_library(const std::vector<ObjectCode>& objects) {
  INGOT_CHECK(!objects.empty());
  const WorkFolder folder;
  const std::string output = folder.path("library.so");
  // Through a mapped output file, a full disk would be a signal.
  std::vector<std::string> arguments = {"ld.lld", "-shared",     "--no-undefined",
                                        "-z",     "noexecstack", "--no-mmap-output-file",
                                        "-o",     output,        "--threads=1"};
  for (size_t i = 0; i < objects.size(); ++i) {
    arguments.push_back(folder.add(fmt::format("{}.o", i), objects[i].object));
  }
  std::vector<const char*> pointers;
  for (const std::string& argument : arguments) pointers.push_back(argument.c_str());

  static std::mutex one_at_a_time;
  const std::scoped_lock lock(one_at_a_time);
  std::string log;
  llvm::raw_string_ostream stream(log);
  if (lld::lldMain(pointers, stream, stream, {{lld::Gnu, &lld::elf::link}}).retCode != 0) {
    if (log.find(output) != std::string::npos) {
      refuse("cannot write the library: {}Set TMPDIR to another folder", log);
    }
    bug("linking failed: {}", log);
  }
  const std::string library = read_file(output);
  return {bytes_of(library).begin(), bytes_of(library).end()};
}

}  // namespace ingot
