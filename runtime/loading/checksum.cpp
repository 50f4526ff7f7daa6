#include "runtime/loading/checksum.h"

#include <bit>
#include <cstring>

namespace ingot::engine {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr uint64_t kPrime1 = 0x9E3779B185EBCA87;
constexpr uint64_t kPrime2 = 0xC2B2AE3D27D4EB4F;
constexpr uint64_t kPrime3 = 0x165667B19E3779F9;
constexpr uint64_t kPrime4 = 0x85EBCA77C2B2AE63;
constexpr uint64_t kPrime5 = 0x27D4EB2F165667C5;
constexpr size_t kStripeBytes = 32;

/// Removes a number from the front of `bytes`.
template <typename Word>
uint64_t take(Bytes& bytes) {
  Word word = 0;
  std::memcpy(&word, bytes.data(), sizeof word);
  bytes = bytes.subspan(sizeof word);
  return word;
}

uint64_t mix(uint64_t lane, uint64_t word) {
  return std::rotl(lane + (word * kPrime2), 31) * kPrime1;
}

uint64_t take_stripes(Bytes& bytes) {
  uint64_t a = kPrime1 + kPrime2;
  uint64_t b = kPrime2;
  uint64_t c = 0;
  uint64_t d = -kPrime1;
  Bytes rest = bytes;  // A local, which the compiler can keep in registers.
  while (rest.size() >= kStripeBytes) {
    a = mix(a, take<uint64_t>(rest));
    b = mix(b, take<uint64_t>(rest));
    c = mix(c, take<uint64_t>(rest));
    d = mix(d, take<uint64_t>(rest));
  }
  bytes = rest;
  uint64_t hash = std::rotl(a, 1) + std::rotl(b, 7) + std::rotl(c, 12) + std::rotl(d, 18);
  for (const uint64_t lane : {a, b, c, d}) hash = ((hash ^ mix(0, lane)) * kPrime1) + kPrime4;
  return hash;
}

}  // namespace

uint64_t xxh64(Bytes bytes) {
  uint64_t hash = bytes.size();
  hash += bytes.size() >= kStripeBytes ? take_stripes(bytes) : kPrime5;
  while (bytes.size() >= 8) {
    hash = (std::rotl(hash ^ mix(0, take<uint64_t>(bytes)), 27) * kPrime1) + kPrime4;
  }
  if (bytes.size() >= 4) {
    hash = (std::rotl(hash ^ (take<uint32_t>(bytes) * kPrime1), 23) * kPrime2) + kPrime3;
  }
  while (!bytes.empty()) hash = std::rotl(hash ^ (take<uint8_t>(bytes) * kPrime5), 11) * kPrime1;
  hash = (hash ^ (hash >> 33)) * kPrime2;
  hash = (hash ^ (hash >> 29)) * kPrime3;
  return hash ^ (hash >> 32);
}

}  // namespace ingot::engine
