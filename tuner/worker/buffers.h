#pragma once

#include <optional>
#include <span>
#include <string>

#include "runtime/platform/memory.h"
#include "tuner/worker/protocol.h"

namespace ingot::worker {

/// Aligned memory that ends just before a page that cannot be touched, and starts after another.
class GuardedBuffer {
 public:
  explicit GuardedBuffer(size_t bytes);
  std::span<std::byte> bytes() const { return bytes_; }

 private:
  engine::Mapping pages_;
  std::span<std::byte> bytes_;
};

void fill_with_repeats(std::span<std::byte> buffer, engine::Bytes pattern);

/// Fills an output before a kernel runs. As any float it is finite and huge.
inline constexpr std::byte kPoison{0x7B};

/// Why `got` is not `want`, if it is not, by the output's tolerance. Poison,
/// which stays in the gaps of a strided output, must be in the same places.
std::optional<std::string> find_mismatch(engine::Bytes got, engine::Bytes want,
                                         const Buffer& output);

/// Brings the bytes into this core's caches, pushing out what was there.
void touch(engine::Bytes bytes);
/// Removes the bytes from every cache.
void evict(engine::Bytes bytes);

}  // namespace ingot::worker
