#include "tuner/measure/self_check.h"

#include "codegen/lower_task.h"
#include "graph/builder/builder.h"

namespace ingot {

Request self_check_request(const Target& target) {
  constexpr int64_t kLength = 1000;
  GraphBuilder builder;
  const Value x = builder.input("x", DType::Float32, {kLength});
  builder.output("y", builder.compute({kLength}, [&](const Indices& i) { return x(i) * 2 + 1; }));
  const Task task = make_task(std::move(builder).finish().body.nodes[0]);

  Chooser defaults;
  const Kernel kernel = lower_task(task, target, {}, defaults);
  const std::string symbol = "ingot_self_check";
  Contestant contestant =
      make_contestant(task, kernel, symbol, build_object(kernel, symbol, target));

  std::vector<double> input;
  std::vector<double> output;
  for (int i = 0; i < kLength; ++i) {
    input.push_back(i);
    output.push_back((2 * i) + 1);
  }
  const auto add = [&](const std::vector<double>& values) {
    return add_payload(contestant.payloads, Tensor::of_floats(DType::Float32, {kLength}, values));
  };
  contestant.kernel.inputs.at(0).content = add(input);
  const std::string right_output = add(output);
  // It waits long enough to name whoever keeps the cores, and nobody reads its times.
  const worker::Effort effort{.threads = target.threads, .longest_wait = 2.5};
  Request request = kernel_request(task, contestant, contestant, 0, effort);
  std::get<worker::KernelJob>(request.job).outputs.at(0).content = right_output;
  return request;
}

}  // namespace ingot
