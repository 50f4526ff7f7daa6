#include <fcntl.h>
#include <lld/Common/CommonLinkerContext.h>
#include <lld/Common/Driver.h>
#include <llvm/ADT/SmallString.h>
#include <llvm/Support/FileSystem.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <future>
#include <mutex>
#include <tuple>
#include <utility>

#include "codegen/object/llvm_guard.h"
#include "codegen/object/object_code.h"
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

// LLD cannot clean up after it fails to write its output, so that goes through a pipe and not onto
// a disk that may be full. A file system without named pipes gets a plain file.
class Output {
 public:
  explicit Output(std::string path) : path_(std::move(path)) {
    if (mkfifo(path_.c_str(), 0600) != 0) return;
    // Holding this end keeps the reader from seeing the pipe's end before LLD has opened it.
    held_ = open(path_.c_str(), O_RDWR | O_CLOEXEC);
    const int reading = held_ < 0 ? -1 : open(path_.c_str(), O_RDONLY | O_CLOEXEC);
    if (reading < 0) {
      const std::string cause = errno_text();
      let_go();
      refuse("cannot open {}: {}", path_, cause);
    }
    content_ = std::async(std::launch::async, drain, reading);
  }
  Output(const Output&) = delete;
  Output& operator=(const Output&) = delete;
  ~Output() {
    let_go();
    unlink(path_.c_str());  // The folder's removal would stop at a pipe.
  }

  const std::string& path() const { return path_; }

  std::string take() {
    let_go();
    return content_.valid() ? content_.get() : read_file(path_);
  }

 private:
  static std::string drain(int descriptor) {
    std::string content;
    std::array<char, 1 << 16> buffer{};
    for (ssize_t size = 1; size > 0 || (size < 0 && errno == EINTR);) {
      size = read(descriptor, buffer.data(), buffer.size());
      if (size > 0) content.append(buffer.data(), size);
    }
    close(descriptor);
    return content;
  }

  void let_go() {
    if (held_ >= 0) close(std::exchange(held_, -1));
  }

  std::string path_;
  int held_ = -1;
  std::future<std::string> content_;
};

std::string link(const std::vector<ObjectCode>& objects, const std::vector<std::string>& mode) {
  INGOT_CHECK(!objects.empty());
  const WorkFolder folder;
  Output result(folder.path("output"));
  const std::string& output = result.path();
  // Through a mapped output file, a full disk would be a signal.
  std::vector<std::string> arguments = {"ld.lld", "--no-mmap-output-file", "-o", output,
                                        "--threads=1"};
  arguments.insert(arguments.end(), mode.begin(), mode.end());
  for (size_t i = 0; i < objects.size(); ++i) {
    arguments.push_back(folder.add(fmt::format("{}.o", i), objects[i].object));
  }
  std::vector<const char*> pointers;
  for (const std::string& argument : arguments) pointers.push_back(argument.c_str());

  static std::mutex one_at_a_time;
  const std::scoped_lock lock(one_at_a_time);
  std::string log;
  llvm::raw_string_ostream stream(log);
  lld::Result linked{};
  guard_llvm([&] {
    linked = lld::lldMain(pointers, stream, stream, {{lld::Gnu, &lld::elf::link}});
    // After a fatal error its global state is still there, and would spoil the next link.
    if (!linked.canRunAgain) lld::CommonLinkerContext::destroy();
  });
  if (linked.retCode != 0) {
    if (log.find(output) != std::string::npos) {
      refuse("cannot write the library: {}Set TMPDIR to another folder", log);
    }
    bug("linking failed: {}", log);
  }
  return result.take();
}

}  // namespace

std::vector<std::byte> link_library(const std::vector<ObjectCode>& objects) {
  const std::string library = link(objects, {"-shared", "--no-undefined", "-z", "noexecstack"});
  return {bytes_of(library).begin(), bytes_of(library).end()};
}

std::string join_objects(const std::vector<ObjectCode>& objects) {
  return link(objects, {"--relocatable"});
}

}  // namespace ingot
