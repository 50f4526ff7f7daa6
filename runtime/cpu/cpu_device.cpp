#include "runtime/cpu/cpu_device.h"

#include <cstring>

#include "runtime/device/workspace.h"
#include "runtime/platform/cpu.h"
#include "runtime/platform/error.h"

namespace ingot::engine::cpu {
namespace {

void move_bytes(void* to, const void* from, size_t bytes) {
  if (to != from && bytes > 0) std::memmove(to, from, bytes);
}

class CpuQueue final : public Queue {
 public:
  explicit CpuQueue(Workspace& workspace) : workspace_(workspace) {}

  void require_reachable(const void* /*data*/, IngotMemory memory,
                         const Port& port) const override {
    if (memory == INGOT_MEMORY_HOST) return;
    fail(INGOT_ERROR_ARGUMENT, {"the data of '", port.name, "' must be in host memory"});
  }
  // The manifest's reader makes sure that no step writes to an input.
  void offer_input(size_t buffer, const void* data) override {
    workspace_.redirect(buffer, const_cast<void*>(data));
  }
  void write(Address to, const void* from, IngotMemory /*memory*/, size_t bytes) override {
    move_bytes(workspace_.locate(to), from, bytes);
  }
  void read(void* to, IngotMemory /*memory*/, Address from, size_t bytes) override {
    move_bytes(to, workspace_.locate(from), bytes);
  }
  void copy(Address to, Address from, size_t bytes) override {
    move_bytes(workspace_.locate(to), workspace_.locate(from), bytes);
  }
  void call(const KernelStep& step) override { workspace_.call(step); }

 private:
  Workspace& workspace_;
};

class CpuDevice final : public Device {
 public:
  std::string name() const override { return ""; }
  int default_threads() const override { return engine::default_threads(); }
  std::unique_ptr<Queue> make_queue(Workspace& workspace, void* stream) const override {
    if (stream != nullptr) fail(INGOT_ERROR_ARGUMENT, {"a model for the CPU takes no stream"});
    return std::make_unique<CpuQueue>(workspace);
  }
};

}  // namespace

std::unique_ptr<const Device> open_device(const HostImage& /*image*/, int64_t ordinal) {
  if (ordinal != 0) fail(INGOT_ERROR_ARGUMENT, {"a model for the CPU takes only device 0"});
  return std::make_unique<CpuDevice>();
}

}  // namespace ingot::engine::cpu
