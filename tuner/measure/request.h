#pragma once

#include <map>
#include <memory>
#include <string>

#include "codegen/artifact/writer.h"
#include "codegen/loop/kernel.h"
#include "codegen/object/object_code.h"
#include "graph/tasks/task.h"
#include "support/files.h"
#include "tuner/worker/protocol.h"

// Turns kernels and models into jobs for a worker.
namespace ingot {

/// A blob's content, with what keeps it alive.
struct Payload {
  Pieces pieces;
  std::shared_ptr<const void> owner;
};
/// By blob id. Equal content has one id, so a worker is not sent it again.
using Payloads = std::map<std::string, Payload>;

struct Request {
  worker::Message job;
  Payloads payloads;
};

/// A linked kernel with its inputs: the task's own constants, and seeded random values.
struct Contestant {
  worker::Kernel kernel;
  Payloads payloads;
};

Contestant make_contestant(const Task& task, const Kernel& kernel, const std::string& symbol,
                           const ObjectCode& code);

Request kernel_request(const Task& task, const Contestant& baseline, const Contestant& candidate,
                       int64_t other_bytes, const worker::Effort& effort);

Request model_request(const std::vector<std::shared_ptr<const Artifact>>& models,
                      const std::vector<Port>& inputs, const worker::Effort& effort);

/// Returns the blob's id.
std::string add_payload(Payloads& payloads, const Tensor& tensor);

/// The bytes from a tensor's first element to its last, as the task lays it out.
int64_t span_bytes(const Task& task, const Value& value);

/// Of the ratios `times[i] / base[i]`.
struct PairedRatio {
  double median = 1;
  /// The median's standard error.
  double error = 0;
  /// The share that is below 1.
  double share_faster = 0;
};
PairedRatio paired_ratio(const std::vector<double>& times, const std::vector<double>& base);

}  // namespace ingot
