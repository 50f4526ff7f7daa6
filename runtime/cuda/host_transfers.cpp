#include "runtime/cuda/host_transfers.h"

#include <algorithm>
#include <cstring>

namespace ingot::engine::cuda {
namespace {

// Locked memory is taken from the whole system, and a range's bounds may be far above its sizes.
constexpr size_t kMostBytes = size_t{128} << 20;
// The GPU fetches one piece while the host copies the next.
constexpr size_t kPieceBytes = size_t{1} << 20;

}  // namespace

HostTransfers::HostTransfers(const Gpu& gpu, size_t bytes, size_t downloads)
    : size_(std::clamp<size_t>(bytes, 1, kMostBytes)) {
  void* memory = nullptr;
  check(driver().allocate_locked(&memory, size_, 0), "lock memory on the host");
  memory_ = {gpu, memory, driver().free_locked};
  deliveries_.reserve(downloads);
}

std::byte* HostTransfers::take(size_t bytes) {
  if (bytes == 0 || bytes > size_ - used_) return nullptr;
  return static_cast<std::byte*>(memory_.get()) + std::exchange(used_, used_ + bytes);
}

void HostTransfers::upload(const Stream& stream, DevicePointer to, const void* from, size_t bytes) {
  std::byte* locked = take(bytes);
  if (locked == nullptr) return stream.upload(to, from, bytes);
  for (size_t done = 0; done < bytes; done += kPieceBytes) {
    const size_t count = std::min(bytes - done, kPieceBytes);
    std::memcpy(locked + done, static_cast<const std::byte*>(from) + done, count);
    stream.upload(to + done, locked + done, count);
  }
}

void HostTransfers::download(const Stream& stream, void* to, DevicePointer from, size_t bytes) {
  std::byte* locked = deliveries_.size() < deliveries_.capacity() ? take(bytes) : nullptr;
  stream.download(locked != nullptr ? locked : to, from, bytes);
  if (locked != nullptr) deliveries_.push_back({to, locked, bytes});
}

void HostTransfers::deliver() {
  for (const auto& [to, from, bytes] : deliveries_) std::memcpy(to, from, bytes);
  discard();
}

void HostTransfers::discard() noexcept {
  deliveries_.clear();
  used_ = 0;
}

}  // namespace ingot::engine::cuda
