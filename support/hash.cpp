#include "support/hash.h"

#include <fmt/core.h>
#define XXH_STATIC_LINKING_ONLY  // For a state on the stack.
#include <xxhash.h>

namespace ingot {

uint64_t checksum(std::span<const std::byte> bytes) { return XXH64(bytes.data(), bytes.size(), 0); }

uint64_t checksum(std::string_view text) { return checksum(std::as_bytes(std::span(text))); }

uint64_t checksum_of_pieces(std::span<const std::span<const std::byte>> pieces) {
  XXH64_state_t state;
  XXH64_reset(&state, 0);
  for (const auto piece : pieces) XXH64_update(&state, piece.data(), piece.size());
  return XXH64_digest(&state);
}

std::string fingerprint(std::span<const std::byte> bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

std::string fingerprint(std::string_view text) {
  return fingerprint(std::as_bytes(std::span(text)));
}

}  // namespace ingot
