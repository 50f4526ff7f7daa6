#include "tuner/measure/request.h"

#include <algorithm>
#include <cmath>

#include "graph/interpreter/compare.h"
#include "graph/interpreter/recipes.h"
#include "graph/ir/traverse.h"
#include "runtime/loading/manifest.h"
#include "support/error.h"
#include "support/hash.h"
#include "support/timing.h"

namespace ingot {
namespace {

std::string add_pieces(Payloads& payloads, Pieces pieces, std::shared_ptr<const void> owner) {
  std::string id = fmt::format("{:016x}", checksum_of_pieces(pieces));
  payloads.try_emplace(id, Payload{std::move(pieces), std::move(owner)});
  return id;
}

/// A prime, so that a pattern's repeats line up with no row or channel.
constexpr int64_t kPatternLength = 8191;

IngotDType runtime_type(DType type) { return engine::element_type(to_string(type)).code; }

bool rounds(const Node& stage) {
  const auto* compute = stage.as<Compute>();
  return compute != nullptr && !find_all(compute->body, Op::Round).empty();
}

worker::Tolerance tolerance_for(const Task& task, const Value& output) {
  // Two schedules may round a tie differently. One that truncates would differ in half of them.
  constexpr double kShareNearTies = 0.1;
  const auto [relative, absolute] = tolerance_of(output.dtype());
  return {relative, absolute, std::ranges::any_of(task.stages, rounds) ? kShareNearTies : 0};
}

}  // namespace

std::string add_payload(Payloads& payloads, const Tensor& tensor) {
  return add_pieces(payloads, {tensor.bytes()}, std::make_shared<Tensor>(tensor));
}

// At the typical sizes, which a kernel is measured at.
int64_t span_bytes(const Task& task, const Value& value) {
  if (value.count() == 0) return 0;
  Expr last = task.offset_of(value);
  for (int d = 0; d < value.rank(); ++d) {
    last = last + task.strides.at(value)[d] * (typical(value.shape()[d]) - 1);
  }
  return (typical(last) + 1) * size_of(value.dtype());
}

Contestant make_contestant(const Task& task, const Kernel& kernel, const std::string& symbol,
                           const ObjectCode& code) {
  Contestant result;
  const auto library = std::make_shared<std::vector<std::byte>>(link_library({code}));
  result.kernel = {add_pieces(result.payloads, {*library}, library), symbol,
                   kernel.shared_scratch_bytes, kernel.thread_scratch_bytes};
  result.kernel.runs_on_gpu = kernel.device == "cuda";
  const std::vector<Expr> symbols = symbols_of(task);
  const InputInventor inventor(Block{.nodes = task.stages});
  for (const KernelInput& input : kernel.inputs) {
    const Value& source = task.inputs[input.source];
    worker::Buffer& buffer = result.kernel.inputs.emplace_back();
    if (source.is_constant()) {
      const Tensor data = evaluate_constant(input.argument_for(source));
      buffer = {runtime_type(data.dtype()), std::ssize(data.bytes()),
                add_payload(result.payloads, data), true};
    } else {
      const auto symbol = std::ranges::find(symbols, source, &Expr::source);
      const Tensor pattern = symbol != symbols.end()
                                 ? Tensor::of_scalar(symbol->constant())
                                 : inventor.invent(source, {kPatternLength}, input.source + 1);
      buffer = {runtime_type(source.dtype()), span_bytes(task, source),
                add_payload(result.payloads, pattern)};
    }
  }
  return result;
}

Request kernel_request(const Task& task, const Contestant& baseline, const Contestant& candidate,
                       int64_t other_bytes, const worker::Effort& effort) {
  worker::KernelJob job{baseline.kernel, candidate.kernel, {}, other_bytes, effort};
  for (const Value& output : task.outputs()) {
    job.outputs.push_back({.dtype = runtime_type(output.dtype()),
                           .bytes = span_bytes(task, output),
                           .tolerance = tolerance_for(task, output)});
  }
  Request request{std::move(job), baseline.payloads};
  request.payloads.insert(candidate.payloads.begin(), candidate.payloads.end());
  return request;
}

Request model_request(const std::vector<std::shared_ptr<const Artifact>>& models,
                      const std::vector<Port>& inputs, const worker::Effort& effort) {
  Payloads payloads;
  worker::ModelJob job{.effort = effort};
  for (const auto& files : models) {
    job.models.push_back({add_pieces(payloads, {bytes_of(files->graph)}, files),
                          add_pieces(payloads, {bytes_of(files->library)}, files),
                          add_pieces(payloads, {bytes_of(files->parameters)}, files)});
  }
  for (const Port& input : inputs) {
    const Tensor pattern = random_tensor(input.dtype, {kPatternLength}, job.inputs.size() + 1);
    job.inputs.push_back(add_payload(payloads, pattern));
  }
  return {std::move(job), std::move(payloads)};
}

PairedRatio paired_ratio(const std::vector<double>& times, const std::vector<double>& base) {
  // Keeps a kernel that never ran, in a branch not taken, at a ratio of 1.
  constexpr double kTick = 1e-12;
  std::vector<double> ratios;
  for (size_t i = 0; i < times.size(); ++i)
    ratios.push_back((times[i] + kTick) / (base.at(i) + kTick));
  const auto faster = std::count_if(ratios.begin(), ratios.end(), [](double r) { return r < 1; });
  const double middle = median(ratios);
  for (double& ratio : ratios) ratio = std::abs(ratio - middle);
  // Under normal noise, this turns the median deviation into the error of one sample's median.
  constexpr double kErrorPerDeviation = 1.483 * 1.253;
  const auto count = static_cast<double>(ratios.size());
  return {middle, kErrorPerDeviation * median(ratios) / std::sqrt(count),
          static_cast<double>(faster) / count};
}

}  // namespace ingot
