#include "support/hash.h"

#include <fmt/core.h>
#include <xxhash.h>

namespace ingot {

uint64_t checksum(std::span<const std::byte> bytes) { return XXH64(bytes.data(), bytes.size(), 0); }

uint64_t checksum(std::string_view text) { return checksum(std::as_bytes(std::span(text))); }

uint64_t checksum_of_pieces(std::span<const std::span<const std::byte>> pieces) {
  RunningChecksum sum;
  for (const auto piece : pieces) sum.add(piece);
  return sum.value();
}

RunningChecksum::RunningChecksum() : state_(XXH64_createState(), XXH64_freeState) {
  XXH64_reset(state_.get(), 0);
}

void RunningChecksum::add(std::span<const std::byte> bytes) {
  XXH64_update(state_.get(), bytes.data(), bytes.size());
}

uint64_t RunningChecksum::value() const { return XXH64_digest(state_.get()); }

std::string fingerprint(std::span<const std::byte> bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

std::string fingerprint(std::string_view text) {
  return fingerprint(std::as_bytes(std::span(text)));
}

}  // namespace ingot
