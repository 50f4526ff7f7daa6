#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

struct XXH64_state_s;

namespace ingot {

/// XXH64 with seed 0: the checksum of the three files.
uint64_t checksum(std::span<const std::byte> bytes);
uint64_t checksum(std::string_view text);
/// Of the pieces joined.
uint64_t checksum_of_pieces(std::span<const std::span<const std::byte>> pieces);

/// The same of content that comes a piece at a time.
class RunningChecksum {
 public:
  RunningChecksum();
  void add(std::span<const std::byte> bytes);
  uint64_t value() const;

 private:
  std::shared_ptr<XXH64_state_s> state_;
};

/// 32 hexadecimal digits (XXH3, 128 bits), wide enough to stand for the content's identity.
std::string fingerprint(std::span<const std::byte> bytes);
std::string fingerprint(std::string_view text);

}  // namespace ingot
