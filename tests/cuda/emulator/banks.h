#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <tuple>

namespace ingot::emulator {

/// Finds bank conflicts among the accesses to shared memory between two barriers. A warp's threads
/// make their nth access of one kind together. The hardware serves 128 bytes' worth of those at a
/// time, from 32 banks of four bytes.
class BankWatch {
 public:
  void start_period() {
    counts_.clear();
    banks_.clear();
  }

  /// Returns whether another thread wants another word of the same bank meanwhile.
  bool conflicts(unsigned thread, const void* buffer, int64_t offset, int bytes, bool is_write) {
    const unsigned together = bytes <= 4 ? 32 : 128 / bytes;
    const int number = counts_[{thread, buffer, bytes, is_write}]++;
    std::array<int64_t, 32>& words = banks_[{{thread / together, buffer, bytes, is_write}, number}];
    for (int64_t word = offset / 4; word <= (offset + bytes - 1) / 4; ++word) {
      int64_t& wanted = words[word % 32];
      if (wanted != 0 && wanted != word + 1) return true;
      wanted = word + 1;
    }
    return false;
  }

 private:
  using Kind = std::tuple<unsigned, const void*, int, bool>;

  std::map<Kind, int> counts_;
  /// For each bank, one more than the word that is wanted of it.
  std::map<std::pair<Kind, int>, std::array<int64_t, 32>> banks_;
};

}  // namespace ingot::emulator
