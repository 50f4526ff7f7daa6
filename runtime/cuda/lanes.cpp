#include "runtime/cuda/lanes.h"

#include <algorithm>
#include <optional>
#include <vector>

namespace ingot::engine::cuda {
namespace {

struct Access {
  Address address;
  size_t bytes;
  bool writes;

  bool clashes_with(const Access& other) const {
    return (writes || other.writes) && address.buffer == other.address.buffer &&
           address.offset < other.address.offset + other.bytes &&
           other.address.offset < address.offset + bytes;
  }
};

/// None if the file does not say.
using Accesses = std::optional<std::vector<Access>>;

Accesses accesses_of(const Manifest& manifest, const Step& step) {
  if (const auto* copy = std::get_if<CopyStep>(&step.action))
    return std::vector<Access>{{copy->from, copy->bytes, false}, {copy->to, copy->bytes, true}};
  const auto& call = std::get<KernelStep>(step.action);
  const std::vector<size_t>& spans = manifest.kernels[call.kernel].spans;
  if (spans.empty()) return std::nullopt;
  std::vector<Access> accesses;
  for (size_t i = 0; i < spans.size(); ++i) {
    if (call.addresses[i].buffer == Manifest::kParameters) continue;
    accesses.push_back({call.addresses[i], spans[i], i + call.outputs.size() >= spans.size()});
  }
  return accesses;
}

bool clash(const Accesses& a, const Accesses& b) {
  return !a || !b || std::ranges::any_of(*a, [&](const Access& one) {
    return std::ranges::any_of(*b, [&](const Access& other) { return one.clashes_with(other); });
  });
}

class Recorder {
 public:
  Recorder(const Gpu& gpu, size_t lanes) : gpu_(gpu), lanes_(lanes) {
    while (forks_.size() + 1 < lanes) forks_.emplace_back(gpu, nullptr, kStreamNonBlocking);
  }

  void record(const Stream& origin, const Manifest& manifest, std::span<const Step> steps,
              const EnqueueStep& enqueue) {
    const Event& start = ends_.emplace_back(gpu_, origin);
    for (const Stream& fork : forks_) start.hold_up(fork);
    for (const Step& step : steps) {
      Accesses accesses = accesses_of(manifest, step);
      std::vector<size_t> awaited;
      for (const Lane& lane : lanes_) awaited.push_back(latest_clash(lane, accesses));
      const size_t lane = choose_lane(awaited);
      const Stream& stream = lane == 0 ? origin : forks_[lane - 1];
      for (size_t other = 0; other < lanes_.size(); ++other) {
        if (other != lane && awaited[other] > 0) ends_[awaited[other]].hold_up(stream);
      }
      enqueue(step, stream, lane);
      lanes_[lane].push_back({ends_.size(), std::move(accesses)});
      ends_.emplace_back(gpu_, stream);
    }
    for (const Stream& fork : forks_) ends_.emplace_back(gpu_, fork).hold_up(origin);
  }

 private:
  struct Recorded {
    /// Counted from 1.
    size_t number;
    Accesses accesses;
  };
  using Lane = std::vector<Recorded>;

  static size_t latest_clash(const Lane& lane, const Accesses& accesses) {
    const auto found = std::find_if(lane.rbegin(), lane.rend(), [&](const Recorded& earlier) {
      return clash(earlier.accesses, accesses);
    });
    return found != lane.rend() ? found->number : 0;
  }

  // A lane whose last step it needs anyway, or else the one that has rested the longest.
  size_t choose_lane(const std::vector<size_t>& awaited) const {
    const auto last = [&](size_t lane) {
      return lanes_[lane].empty() ? 0 : lanes_[lane].back().number;
    };
    size_t best = 0;
    for (size_t lane = 0; lane < lanes_.size(); ++lane) {
      if (awaited[lane] > 0 && awaited[lane] == last(lane)) return lane;
      if (last(lane) < last(best)) best = lane;
    }
    return best;
  }

  const Gpu& gpu_;
  std::vector<Lane> lanes_;
  std::vector<Stream> forks_;
  /// The start, and then the end of each step by its number.
  std::vector<Event> ends_;
};

}  // namespace

Graph record_in_lanes(const Gpu& gpu, const Manifest& manifest, std::span<const Step> steps,
                      size_t lanes, const EnqueueStep& enqueue) {
  // Its streams and events must outlive the capture.
  Recorder recorder(gpu, std::min(lanes, steps.size()));
  return {gpu, [&](const Stream& origin) { recorder.record(origin, manifest, steps, enqueue); }};
}

}  // namespace ingot::engine::cuda
