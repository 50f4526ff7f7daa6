// Streams, copies, events and graphs.

#include <algorithm>
#include <cstring>
#include <optional>
#include <set>
#include <utility>

#include "cuda/standin/state.h"

using namespace ingot::standin;

namespace {

/// A graph while streams record it.
struct Capture {
  struct Node {
    std::function<void()> work;
    /// All the nodes that it waits for, directly or not.
    std::set<size_t> before;
    int64_t depth;
  };

  std::vector<Node> nodes;
  CUstream origin = nullptr;
  std::vector<CUstream> streams;

  /// Each node goes as early as it may, the latest first, which shows a dependency that is missing.
  Work in_running_order() const {
    Work work;
    std::set<size_t> done;
    while (done.size() < nodes.size()) {
      size_t next = nodes.size() - 1;
      while (done.contains(next) || !std::ranges::includes(done, nodes[next].before)) --next;
      done.insert(next);
      work.push_back(nodes[next].work);
    }
    return work;
  }
};

/// How far a stream or an event is within a capture.
struct Progress {
  std::shared_ptr<Capture> capture;
  std::set<size_t> nodes;
};

}  // namespace

struct CUstream_st : Object {
  Work queue;
  std::optional<Progress> captured;
};

struct CUevent_st : Object {
  /// Set when the stream gets there.
  std::shared_ptr<std::optional<int64_t>> time;
  std::optional<Progress> captured;
};

struct CUgraph_st : Object {
  Work work;
};

struct CUgraphExec_st : Object {
  Work work;
};

namespace ingot::standin {
namespace {

int64_t clock_ticks = 0;

CUstream_st& stream_at(CUstream stream) {
  static CUstream_st legacy;
  return stream == nullptr || stream == CU_STREAM_LEGACY ? legacy : checked(stream);
}

// Also rules out copies of pageable host memory, which a graph would read at the wrong time.
CUstream_st& outside_capture(CUstream stream) {
  require(!stream_at(stream).captured, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
          "not allowed in a capture");
  return stream_at(stream);
}

}  // namespace

bool enqueue(CUstream stream, std::function<void()> work) {
  CUstream_st& target = stream_at(stream);
  if (!target.captured) {
    target.queue.push_back(std::move(work));
    return true;
  }
  auto& [capture, before] = *target.captured;
  int64_t depth = 1;
  for (const size_t node : before) depth = std::max(depth, capture->nodes[node].depth + 1);
  capture->nodes.push_back({std::move(work), before, depth});
  before.insert(capture->nodes.size() - 1);
  return false;
}

void advance_clock(int64_t ticks) { clock_ticks += ticks; }

}  // namespace ingot::standin

CUresult cuStreamCreate(CUstream* stream, unsigned flags) {
  return in_context([&] {
    require(flags <= CU_STREAM_NON_BLOCKING, CUDA_ERROR_INVALID_VALUE, "unknown flags");
    *stream = create<CUstream_st>();
  });
}

CUresult cuStreamDestroy(CUstream stream) { return destroy(stream); }

CUresult cuStreamSynchronize(CUstream stream) {
  return in_context([&] {
    for (const auto& work : std::exchange(outside_capture(stream).queue, {})) work();
  });
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t bytes, CUstream stream) {
  return in_context([&] {
    host_address(to, bytes);
    outside_capture(stream).queue.emplace_back(
        [=] { std::memcpy(host_address(to, bytes), from, bytes); });
    if (!is_locked(from, bytes)) counters().pageable_bytes += static_cast<int64_t>(bytes);
    counters().uploaded_bytes += static_cast<int64_t>(bytes);
  });
}

CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return in_context([&] {
    host_address(from, bytes);
    outside_capture(stream).queue.emplace_back(
        [=] { std::memcpy(to, host_address(from, bytes), bytes); });
    if (!is_locked(to, bytes)) counters().pageable_bytes += static_cast<int64_t>(bytes);
  });
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return in_context([&] {
    host_address(to, bytes);
    host_address(from, bytes);
    require(to + bytes <= from || from + bytes <= to, CUDA_ERROR_INVALID_VALUE,
            "the ranges overlap");
    counters().copied_bytes += static_cast<int64_t>(bytes);
    enqueue(stream,
            [=] { std::memcpy(host_address(to, bytes), host_address(from, bytes), bytes); });
  });
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t bytes, CUstream stream) {
  return in_context([&] {
    host_address(to, bytes);
    enqueue(stream, [=] { std::memset(host_address(to, bytes), value, bytes); });
  });
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode /*mode*/) {
  return in_context([&] {
    require(stream != nullptr && stream != CU_STREAM_LEGACY, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
            "the default stream cannot be captured");
    outside_capture(stream).captured = {std::make_shared<Capture>(Capture{{}, stream, {stream}}),
                                        {}};
    ++context().captures;
  });
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  return in_context([&] {
    require(checked(stream).captured.has_value(), CUDA_ERROR_ILLEGAL_STATE, "no capture has begun");
    const auto [capture, reached] = *stream->captured;
    require(capture->origin == stream, CUDA_ERROR_STREAM_CAPTURE_UNMATCHED,
            "the capture began in another stream");
    for (CUstream member : capture->streams) checked(member).captured.reset();
    --context().captures;
    require(reached.size() == capture->nodes.size(), CUDA_ERROR_STREAM_CAPTURE_UNJOINED,
            "a stream has not joined the capture's own again");
    (*graph = create<CUgraph_st>())->work = capture->in_running_order();
    counters().graph_nodes = std::ssize(capture->nodes);
    counters().graph_depth = 0;
    for (const Capture::Node& node : capture->nodes)
      counters().graph_depth = std::max(counters().graph_depth, node.depth);
  });
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* instance, CUgraph graph,
                                     unsigned long long /*flags*/) {
  return in_context([&] {
    const Work& work = checked(graph).work;
    (*instance = create<CUgraphExec_st>())->work = work;
  });
}

CUresult cuGraphDestroy(CUgraph graph) { return destroy(graph); }
CUresult cuGraphExecDestroy(CUgraphExec instance) { return destroy(instance); }

CUresult cuGraphLaunch(CUgraphExec instance, CUstream stream) {
  return in_context([&] {
    for (const auto& work : checked(instance).work) outside_capture(stream).queue.push_back(work);
    ++counters().graph_launches;
  });
}

CUresult cuEventCreate(CUevent* event, unsigned /*flags*/) {
  return in_context([&] { *event = create<CUevent_st>(); });
}

CUresult cuEventDestroy(CUevent event) { return destroy(event); }

CUresult cuEventRecord(CUevent event, CUstream stream) {
  return in_context([&] {
    checked(event).captured = stream_at(stream).captured;
    if (event->captured) return;
    const auto time = event->time = std::make_shared<std::optional<int64_t>>();
    outside_capture(stream).queue.emplace_back([time] { *time = ++clock_ticks; });
  });
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned /*flags*/) {
  return in_context([&] {
    const std::optional<Progress>& point = checked(event).captured;
    if (!point) throw Refusal{CUDA_ERROR_NOT_SUPPORTED, "the stand-in waits only in a capture"};
    std::optional<Progress>& own = checked(stream).captured;
    if (!own) {
      own = {point->capture, {}};
      point->capture->streams.push_back(stream);
    }
    require(own->capture == point->capture, CUDA_ERROR_STREAM_CAPTURE_MERGE,
            "the event is of another capture");
    own->nodes.insert(point->nodes.begin(), point->nodes.end());
  });
}

// The runtime asks for the first version, which every driver has.
#undef cuEventElapsedTime
extern "C" CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent end) {
  return in_context([&] {
    require(checked(start).time && checked(end).time, CUDA_ERROR_INVALID_HANDLE,
            "an event is not recorded");
    require(*start->time && *end->time, CUDA_ERROR_NOT_READY, "an event is not reached");
    *milliseconds = 1e-5F * static_cast<float>(**end->time - **start->time);
  });
}
