#include "tuner/worker/buffers.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include "ingot/kernel_abi.h"

namespace ingot::worker {
namespace {

constexpr size_t kCacheLine = 64;

size_t round_up(size_t value, size_t multiple) {
  return (value + multiple - 1) / multiple * multiple;
}

double from_float16(uint16_t bits) {
  const int exponent = (bits >> 10) & 31;
  const int fraction = bits & 1023;
  double magnitude =
      std::ldexp(exponent > 0 ? fraction + 1024 : fraction, std::max(exponent, 1) - 25);
  if (exponent == 31) magnitude = fraction == 0 ? HUGE_VAL : std::nan("");
  return (bits >> 15) != 0 ? -magnitude : magnitude;
}

double from_bfloat16(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16); }
double from_float32(uint32_t bits) { return std::bit_cast<float>(bits); }
double from_float64(uint64_t bits) { return std::bit_cast<double>(bits); }

template <typename Bits, double (*kDecode)(Bits)>
std::optional<std::string> compare_floats(engine::Bytes got, engine::Bytes want,
                                          const Tolerance& tolerance) {
  Bits poison = 0;
  std::memset(&poison, static_cast<int>(kPoison), sizeof poison);
  double error = 0;
  double norm = 0;
  double count = 0;
  for (size_t i = 0; i < want.size() / sizeof(Bits); ++i) {
    Bits got_bits = 0;
    Bits want_bits = 0;
    std::memcpy(&got_bits, &got[i * sizeof(Bits)], sizeof(Bits));
    std::memcpy(&want_bits, &want[i * sizeof(Bits)], sizeof(Bits));
    if (got_bits == poison && want_bits == poison) continue;
    if (got_bits == poison) return "element " + std::to_string(i) + " is not written";
    if (want_bits == poison) return "element " + std::to_string(i) + " is not its to write";
    const double a = kDecode(got_bits);
    const double b = kDecode(want_bits);
    if (std::isfinite(a) && std::isfinite(b)) {
      error += (a - b) * (a - b);
      norm += b * b;
      ++count;
    } else if (a != b && !(std::isnan(a) && std::isnan(b))) {
      return "element " + std::to_string(i) + " is " + std::to_string(a) + ", not " +
             std::to_string(b);
    }
  }
  const double allowed =
      (tolerance.relative * std::sqrt(norm)) + (tolerance.absolute * std::sqrt(count));
  if (std::sqrt(error) <= allowed) return std::nullopt;
  return "the error is " + std::to_string(std::sqrt(error) / allowed) + " times what is allowed";
}

template <typename Integer>
std::optional<std::string> compare_steps(engine::Bytes got, engine::Bytes want,
                                         const Tolerance& tolerance) {
  const size_t count = want.size() / sizeof(Integer);
  size_t off_by_one = 0;
  for (size_t i = 0; i < count; ++i) {
    Integer a = 0;
    Integer b = 0;
    std::memcpy(&a, &got[i * sizeof a], sizeof a);
    std::memcpy(&b, &want[i * sizeof b], sizeof b);
    if (a == b) continue;
    if (std::abs(a - b) > 1 || tolerance.share_off_by_one == 0) {
      return "element " + std::to_string(i) + " differs";
    }
    ++off_by_one;
  }
  if (off_by_one <= std::ceil(tolerance.share_off_by_one * count)) return std::nullopt;
  return std::to_string(off_by_one) + " of " + std::to_string(count) + " elements are off by one";
}

}  // namespace

GuardedBuffer::GuardedBuffer(size_t bytes) {
  const size_t page = getpagesize();
  const size_t inner = round_up(bytes, page);
  pages_ = engine::Mapping(inner + (2 * page));
  std::byte* end = pages_.data() + page + inner;
  mprotect(pages_.data(), page, PROT_NONE);
  mprotect(end, page, PROT_NONE);
#ifdef MADV_POPULATE_WRITE
  madvise(end - inner, inner, MADV_POPULATE_WRITE);
#endif
  bytes_ = {end - round_up(bytes, INGOT_BUFFER_ALIGNMENT), bytes};
}

void fill_with_repeats(std::span<std::byte> buffer, engine::Bytes pattern) {
  for (size_t at = 0; at < buffer.size() && !pattern.empty(); at += pattern.size()) {
    std::memcpy(&buffer[at], pattern.data(), std::min(pattern.size(), buffer.size() - at));
  }
}

std::optional<std::string> find_mismatch(engine::Bytes got, engine::Bytes want,
                                         const Buffer& output) {
  if (got.size() != want.size()) return "its size differs";
  if (got.empty() || std::memcmp(got.data(), want.data(), got.size()) == 0) return std::nullopt;
  const Tolerance& tolerance = output.tolerance;
  switch (output.dtype) {
    case INGOT_FLOAT64: return compare_floats<uint64_t, from_float64>(got, want, tolerance);
    case INGOT_FLOAT32: return compare_floats<uint32_t, from_float32>(got, want, tolerance);
    case INGOT_FLOAT16: return compare_floats<uint16_t, from_float16>(got, want, tolerance);
    case INGOT_BFLOAT16: return compare_floats<uint16_t, from_bfloat16>(got, want, tolerance);
    case INGOT_INT8: return compare_steps<int8_t>(got, want, tolerance);
    case INGOT_UINT8: return compare_steps<uint8_t>(got, want, tolerance);
    case INGOT_INT16: return compare_steps<int16_t>(got, want, tolerance);
    case INGOT_UINT16: return compare_steps<uint16_t>(got, want, tolerance);
    default: break;
  }
  const size_t byte = std::mismatch(got.begin(), got.end(), want.begin()).first - got.begin();
  return "element " + std::to_string(byte / ingot_dtype_size(output.dtype)) + " differs";
}

void touch(engine::Bytes bytes) {
  const volatile std::byte* data = bytes.data();
  for (size_t at = 0; at < bytes.size(); at += kCacheLine) static_cast<void>(data[at]);
}

void evict(engine::Bytes bytes) {
#if defined(__x86_64__)
  // The prefix makes it CLFLUSHOPT, which is far faster, and older processors ignore it.
  for (size_t at = 0; at < bytes.size(); at += kCacheLine) {
    asm volatile(".byte 0x66; clflush %0" : : "m"(bytes[at]));
  }
  asm volatile("mfence" ::: "memory");
#else
  for (size_t at = 0; at < bytes.size(); at += kCacheLine) {
    asm volatile("dc civac, %0" : : "r"(&bytes[at]));
  }
  asm volatile("dsb ish" ::: "memory");
#endif
}

}  // namespace ingot::worker
