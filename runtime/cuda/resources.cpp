#include "runtime/cuda/resources.h"

#include <algorithm>
#include <array>

#include "runtime/platform/error.h"

namespace ingot::engine::cuda {
namespace {

int device_at(int64_t ordinal) {
  int count = 0;
  check(driver().device_count(&count), "be counted");
  if (ordinal < 0 || ordinal >= count) {
    fail(INGOT_ERROR_ARGUMENT, {"there is no GPU ", std::to_string(ordinal), ": this machine has ",
                                std::to_string(count), ", counted from 0"});
  }
  int device = 0;
  check(driver().get_device(&device, static_cast<int>(ordinal)), "be opened");
  return device;
}

std::string mebibytes(size_t bytes) {
  return std::to_string((bytes + (1 << 20) - 1) >> 20) + " MiB";
}

Owned<Handle> new_event(const Gpu& gpu, unsigned flags = 0) {
  Handle event = nullptr;
  check(driver().create_event(&event, flags), "make an event");
  return {gpu, event, driver().destroy_event};
}

}  // namespace

DeviceProperties describe_device(int64_t ordinal) {
  const int device = device_at(ordinal);
  const auto attribute = [&](int which) {
    int value = 0;
    check(driver().device_attribute(&value, which, device), "tell its limits");
    return value;
  };
  std::array<char, 256> name{};
  check(driver().device_name(name.data(), name.size() - 1, device), "tell its name");
  return {name.data(),
          (10 * attribute(kCapabilityMajor)) + attribute(kCapabilityMinor),
          attribute(kMultiprocessors),
          attribute(kMaxThreadsPerBlock),
          attribute(kMaxSharedMemory),
          attribute(kMaxRegisters),
          attribute(kHasWatchdog) != 0};
}

Gpu::Gpu(int64_t ordinal) : properties_(describe_device(ordinal)), device_(device_at(ordinal)) {
  check(driver().retain_context(&context_, device_), "make a context");
}

Gpu::~Gpu() {
  if (!is_driver_inherited()) driver().release_context(device_);
}

ContextScope::ContextScope(const Gpu& gpu) {
  check(driver().push_context(gpu.context()), "enter its context");
}

ContextScope::~ContextScope() {
  Handle popped = nullptr;
  driver().pop_context(&popped);
}

Owned<DevicePointer> allocate(const Gpu& gpu, size_t bytes, std::string_view purpose) {
  DevicePointer address = 0;
  const Result result = driver().allocate(&address, std::max<size_t>(bytes, 1));
  std::string doing = "hold " + std::string(purpose) + " of " + mebibytes(bytes);
  size_t free = 0;
  size_t total = 0;
  if (result == kOutOfMemory && driver().memory_info(&free, &total) == 0) {
    doing += " (" + mebibytes(free) + " of " + mebibytes(total) + " are free)";
  }
  check(result, doing);
  return {gpu, address, driver().free};
}

Stream::Stream(const Gpu& gpu, Handle callers, unsigned flags) : stream_(callers) {
  if (callers != nullptr) return;
  check(driver().create_stream(&stream_, flags), "make a stream");
  own_ = {gpu, stream_, driver().destroy_stream};
}

void Stream::upload(DevicePointer to, const void* from, size_t bytes) const {
  if (bytes > 0) check(driver().upload(to, from, bytes, stream_), "copy from the host");
}

void Stream::download(void* to, DevicePointer from, size_t bytes) const {
  if (bytes > 0) check(driver().download(to, from, bytes, stream_), "copy to the host");
}

void Stream::copy(DevicePointer to, DevicePointer from, size_t bytes) const {
  if (bytes > 0 && to != from) check(driver().copy(to, from, bytes, stream_), "copy its memory");
}

void Stream::fill(DevicePointer to, unsigned char value, size_t bytes) const {
  if (bytes > 0) check(driver().fill(to, value, bytes, stream_), "fill its memory");
}

void Stream::wait() const { check(driver().synchronize(stream_), "finish its work"); }

// On a stream of its own: the caller's may be one that cannot be captured, and other threads may
// use the default stream meanwhile.
Graph::Graph(const Gpu& gpu, const std::function<void(const Stream&)>& record) {
  const Stream stream(gpu, nullptr, kStreamNonBlocking);
  check(driver().begin_capture(stream.get(), kCaptureThreadLocal), "record a graph");
  Handle graph = nullptr;
  try {
    record(stream);
  } catch (...) {
    if (driver().end_capture(stream.get(), &graph) == 0) driver().destroy_graph(graph);
    throw;
  }
  check(driver().end_capture(stream.get(), &graph), "record a graph");
  const Owned<Handle> recorded(gpu, graph, driver().destroy_graph);
  Handle instance = nullptr;
  check(driver().instantiate_graph(&instance, graph, 0), "prepare a graph");
  instance_ = {gpu, instance, driver().destroy_instance};
}

void Graph::launch(const Stream& stream) const {
  check(driver().launch_graph(instance_.get(), stream.get()), "launch a graph");
}

Event::Event(const Gpu& gpu, const Stream& stream) : event_(new_event(gpu, kEventWithoutTime)) {
  check(driver().record_event(event_.get(), stream.get()), "record an event");
}

void Event::hold_up(const Stream& stream) const {
  check(driver().await_event(stream.get(), event_.get(), 0), "wait for an event");
}

EventTimer::EventTimer(const Gpu& gpu) : start_(new_event(gpu)), stop_(new_event(gpu)) {}

void EventTimer::start(const Stream& stream) const {
  check(driver().record_event(start_.get(), stream.get()), "record an event");
}

void EventTimer::stop(const Stream& stream) const {
  check(driver().record_event(stop_.get(), stream.get()), "record an event");
}

double EventTimer::seconds() const {
  float milliseconds = 0;
  check(driver().elapsed_time(&milliseconds, start_.get(), stop_.get()), "tell the time");
  return 1e-3 * milliseconds;
}

}  // namespace ingot::engine::cuda
