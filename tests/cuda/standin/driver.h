#pragma once

#include <cstdint>
#include <string>

// A libcuda.so.1 for tests, whose GPU is the emulator. It is as strict as the documentation allows:
// device addresses cannot be read by the host, new memory is poison, and work waits in its stream
// until someone synchronises. Its events count memory accesses, not time.
//
// The environment describes its machine:
//   INGOT_STANDIN_ARCHITECTURE  86        INGOT_STANDIN_DEVICES  1
//   INGOT_STANDIN_VERSION       13020     INGOT_STANDIN_MEMORY   bytes, 4 GiB
//   INGOT_STANDIN_FAULT         a kernel whose source has this text faults
//   INGOT_STANDIN_HANG          a kernel whose source has this text never ends
//   INGOT_STANDIN_NO_CONFLICTS  a kernel whose source has this text faults at a bank conflict
//   INGOT_STANDIN_REFUSE        an image that has this text does not load
//   INGOT_STANDIN_LOG           a file that gets a line for each context that is made
namespace ingot::standin {

struct Report {
  /// Why the latest call that failed did so.
  std::string complaint;
  int64_t graph_launches = 0;
  /// Outside graphs.
  int64_t kernel_launches = 0;
  int64_t allocations = 0;
  int64_t uploaded_bytes = 0;
  /// To and from host memory that is not locked, and within the device.
  int64_t pageable_bytes = 0;
  int64_t copied_bytes = 0;
  /// Of the latest graph that was recorded: its nodes, and how many lie on its longest path.
  int64_t graph_nodes = 0;
  int64_t graph_depth = 0;
  /// Allocations, modules, streams, events, graphs and retained contexts.
  int64_t live_objects = 0;
};

Report report();

}  // namespace ingot::standin
