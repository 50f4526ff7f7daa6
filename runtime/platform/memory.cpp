#include "runtime/platform/memory.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "runtime/platform/error.h"

namespace ingot::engine {

Mapping::Mapping(size_t size) : size_(size) {
  void* address = mmap(nullptr, std::max<size_t>(size, 1), PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (address == MAP_FAILED) {
    const std::string cause = system_error_text();
    fail(INGOT_ERROR_RESOURCES, {"cannot get ", std::to_string(size), " bytes of memory: ", cause});
  }
  data_ = static_cast<std::byte*>(address);
}

Mapping Mapping::of_file(const std::string& path) {
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status{};
  if (!file || fstat(file.get(), &status) != 0) {
    fail(INGOT_ERROR_FILE, {"cannot read ", path, ": ", system_error_text()});
  }
  if (!S_ISREG(status.st_mode)) fail(INGOT_ERROR_FILE, {path, " is not a regular file"});
  if (status.st_size == 0) return Mapping(0);

  // Every byte is about to be checksummed, and one call is cheaper than a fault per page.
  void* address =
      mmap(nullptr, status.st_size, PROT_READ, MAP_PRIVATE | MAP_POPULATE, file.get(), 0);
  if (address == MAP_FAILED) {
    fail(INGOT_ERROR_FILE, {"cannot map ", path, ": ", system_error_text()});
  }
  Mapping mapping;
  mapping.data_ = static_cast<std::byte*>(address);
  mapping.size_ = status.st_size;
  return mapping;
}

Mapping::~Mapping() {
  if (data_ != nullptr) munmap(data_, std::max<size_t>(size_, 1));
}

void Mapping::populate() const {
  // Both are only hints. The second came with Linux 5.14, and older headers lack its name.
  constexpr int kPopulateWrite = 23;
  madvise(data_, size_, MADV_HUGEPAGE);
  madvise(data_, size_, kPopulateWrite);
}

void Mapping::discard(size_t offset, size_t count) const {
  const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  const size_t first = (offset + page - 1) / page * page;
  const size_t end = std::min(offset + count, size_) / page * page;
  if (first < end) madvise(data_ + first, end - first, MADV_DONTNEED);
}

Descriptor::~Descriptor() {
  if (number_ >= 0) close(number_);
}

bool Descriptor::write(Bytes bytes) const {
  while (!bytes.empty()) {
    const ssize_t written = ::write(number_, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) return false;
    if (written > 0) bytes = bytes.subspan(written);
  }
  return true;
}

}  // namespace ingot::engine
