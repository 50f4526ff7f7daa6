// How an executor takes and checks the caller's tensors, and finds the plan that fits them.

#include <algorithm>

#include "runtime/execution/executor.h"
#include "runtime/loading/shapes.h"
#include "runtime/platform/error.h"

namespace ingot::engine {
namespace {

void require_aligned(const void* data, const Port& port) {
  if (reinterpret_cast<uintptr_t>(data) % port.type.size == 0) return;
  fail(INGOT_ERROR_ARGUMENT, {"the data of '", port.name, "' must be aligned to ",
                              std::to_string(port.type.size), " bytes"});
}

bool is_channels_last_form(std::span<const int64_t> given, std::span<const int64_t> wanted) {
  if (given.size() < 3 || wanted.size() < 3) return false;
  const auto image = given.last(3);
  const auto planes = wanted.last(3);
  return image[0] == planes[1] && image[1] == planes[2] && image[2] == planes[0] &&
         image[2] != image[0];
}

[[noreturn]] void reject_shape(const std::vector<Plan>& plans, size_t index,
                               std::span<const int64_t> shape) {
  std::vector<std::string> seen;
  std::string compiled;
  std::string remedy = "; give one of those, or compile for this one with --input-shape";
  for (const Plan& plan : plans) {
    const std::string text = plan.shape_text(plan.inputs[index]);
    if (std::find(seen.begin(), seen.end(), text) != seen.end()) continue;
    compiled += (seen.empty() ? "" : ", ") + text;
    seen.push_back(text);
    const Port& port = plan.inputs[index];
    for (size_t axis = 0; axis < port.true_shape.size() && shape.size() == port.shape.size();
         ++axis) {
      if (port.true_shape[axis].kind != Formula::Kind::Dimension) continue;
      const Dimension& range = plan.dimensions[port.true_shape[axis].number];
      if (range.takes(shape[axis])) continue;
      remedy = "; " + range.name + " is " + std::to_string(shape[axis]) + ", outside " +
               range.range_text() + ", so resize or pad the input, or compile a wider range";
    }
    if (is_channels_last_form(shape, plan.inputs[index].shape)) {
      remedy = "; this looks like a channels-last image, so transpose it to channels first";
    }
  }
  fail(INGOT_ERROR_ARGUMENT,
       {"input '", plans[0].inputs[index].name, "' has shape ", shape_text(shape),
        ", and the model is compiled for ", compiled, remedy});
}

}  // namespace

void require_index(size_t index, size_t count, std::string_view noun) {
  if (index < count) return;
  fail(INGOT_ERROR_ARGUMENT, {"there is no ", noun, " ", std::to_string(index), ": the model has ",
                              std::to_string(count), ", counted from 0"});
}

size_t Executor::check_input(size_t index, const IngotTensor& tensor) {
  require_index(index, inputs_.size(), "input");
  const std::vector<Plan>& plans = model_->manifest().plans;
  const Port& first = plans[0].inputs[index];
  queue_->require_reachable(tensor.data, tensor.memory, first);
  if (tensor.dtype != first.type.code) {
    const char* given = element_type(tensor.dtype).name;
    fail(INGOT_ERROR_ARGUMENT, {"input '", first.name, "' must be ", first.type.name, ", not ",
                                given != nullptr ? given : "an unknown type"});
  }
  if (tensor.rank < 0 || (tensor.rank > 0 && tensor.shape == nullptr)) {
    fail(INGOT_ERROR_ARGUMENT, {"input '", first.name, "' has no shape"});
  }
  const std::span<const int64_t> shape(tensor.shape, tensor.rank);
  for (const Plan& plan : plans) {
    if (!ShapeMatcher(plan, dimensions_).take(index, shape)) continue;
    size_t bytes = first.type.size;
    for (const int64_t size : shape) bytes *= size;
    if (tensor.data == nullptr && bytes > 0) {
      fail(INGOT_ERROR_ARGUMENT, {"input '", first.name, "' has no data"});
    }
    return bytes;
  }
  reject_shape(plans, index, shape);
}

void Executor::note_input(size_t index, const IngotTensor& tensor, size_t bytes, Binding bound) {
  Input& input = inputs_[index];
  input.is_set = true;
  input.shape.assign(tensor.shape, tensor.shape + tensor.rank);
  input.bytes = bytes;
  input.bound = bound;
  input.room = nullptr;
}

void Executor::set_input(size_t index, const IngotTensor& tensor) {
  const size_t bytes = check_input(index, tensor);
  const Address address = input_address(index);
  queue_->offer_input(address.buffer, nullptr);
  queue_->write(address, tensor.data, tensor.memory, bytes);
  queue_->wait();
  note_input(index, tensor, bytes, {});
}

void Executor::bind_input(size_t index, const IngotTensor& tensor) {
  if (index >= first_plan().given_inputs().size()) return set_input(index, tensor);
  const size_t bytes = check_input(index, tensor);
  require_aligned(tensor.data, model_->manifest().plans[0].inputs[index]);
  void* data = bytes > 0 ? tensor.data : nullptr;
  queue_->offer_input(input_address(index).buffer, data);
  note_input(index, tensor, bytes, {data, tensor.memory});
}

void Executor::bind_output(size_t index, void* data, size_t bytes, IngotMemory memory) {
  require_index(index, outputs_.size(), "output");
  const Port& port = model_->manifest().plans[0].outputs[index];
  queue_->require_reachable(data, memory, port);
  require_aligned(data, port);
  workspace_.redirect(output_address(index).buffer, memory == INGOT_MEMORY_HOST ? data : nullptr);
  outputs_[index].bound = {data, memory};
  outputs_[index].capacity = bytes;
}

void Executor::keep_output_on_device(size_t index) {
  require_index(index, outputs_.size(), "output");
  void* own = queue_->device_address(output_address(index));
  if (own == nullptr) fail(INGOT_ERROR_ARGUMENT, {"a model for the CPU has no device memory"});
  bind_output(index, own, SIZE_MAX, INGOT_MEMORY_CUDA);
}

// Kernels and copies may go as far as a port's bounds, so only a buffer that fills those will do.
void Executor::lend_buffers(const Plan& plan) {
  std::ranges::fill(loans_, nullptr);
  const std::span<const Port> outputs = plan.given_outputs();
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Output& output = outputs_[i];
    if (output.bound.memory != INGOT_MEMORY_HOST && outputs[i].is_dense &&
        output.capacity >= outputs[i].bytes) {
      loans_[output_address(i).buffer] = output.bound.data;
    }
  }
  for (size_t i = 0; i < plan.given_inputs().size(); ++i) {
    const Input& input = inputs_[i];
    if (input.bound.memory == INGOT_MEMORY_HOST || input.bytes < plan.inputs[i].bytes) continue;
    // An input that shares memory with an output is copied before that is written.
    const auto first = reinterpret_cast<uintptr_t>(input.bound.data);
    bool is_apart = true;
    for (size_t j = 0; j < outputs.size(); ++j) {
      const auto other = reinterpret_cast<uintptr_t>(outputs_[j].bound.data);
      is_apart = is_apart && (first + input.bytes <= other || other + outputs[j].bytes <= first);
    }
    if (is_apart) loans_[input_address(i).buffer] = input.bound.data;
  }
  queue_->offer_device_memory(loans_);
}

Executor::Binding Executor::destination(size_t index) const {
  const Binding& bound = outputs_[index].bound;
  return bound.data != nullptr ? bound : Binding{locate(output_address(index)), INGOT_MEMORY_HOST};
}

const Plan& Executor::pick_plan() {
  const std::vector<Plan>& plans = model_->manifest().plans;
  for (size_t i = 0; i < plans[0].given_inputs().size(); ++i) {
    if (inputs_[i].is_set) continue;
    fail(INGOT_ERROR_ARGUMENT, {"input '", plans[0].inputs[i].name, "' has not been set"});
  }
  for (const Plan& plan : plans) {
    ShapeMatcher matcher(plan, dimensions_);
    bool fits = true;
    for (size_t i = 0; i < inputs_.size(); ++i) {
      fits = fits && (!inputs_[i].is_set || matcher.take(i, inputs_[i].shape));
    }
    choose_initial_shapes(plan);
    for (size_t i = 0; i < inputs_.size(); ++i) fits = fits && matcher.agrees(i, inputs_[i].shape);
    if (fits) return plan;
  }
  require_states_in_range();
  // A decoder's many states all have one shape.
  const size_t shown = std::min(inputs_.size(), plans[0].given_inputs().size() + 1);
  std::string text = "the model is not compiled for these shapes together:";
  for (size_t i = 0; i < shown; ++i) {
    text += " " + plans[0].inputs[i].name + "=" + shape_text(inputs_[i].shape);
  }
  text += ". It is for:";
  for (const Plan& plan : plans) {
    text += "\n ";
    for (const Port& port : std::span(plan.inputs).first(shown))
      text += " " + port.name + "=" + plan.shape_text(port);
    if (!plan.dimensions.empty()) text += ", where dimensions of one name must agree";
  }
  fail(INGOT_ERROR_ARGUMENT, {text});
}

IngotPort Executor::next_output(size_t index) {
  require_index(index, outputs_.size(), "output");
  const Port& port = pick_plan().outputs[index];
  std::vector<int64_t>& shape = outputs_[index].next_shape;
  shape.resize(port.shape.size());
  for (size_t axis = 0; axis < shape.size(); ++axis) shape[axis] = port.size_at(axis, dimensions_);
  return {port.name.c_str(),
          shape.data(),
          static_cast<int32_t>(shape.size()),
          port.type.code,
          port.bytes_at(dimensions_),
          std::ranges::any_of(port.true_shape, &Formula::depends_on_data) ? 1 : 0};
}

void Executor::check_output_buffers(const Plan& plan) const {
  const size_t ports = inputs_.size() + plan.given_outputs().size();
  const auto port_at = [&](size_t i) -> const Port& {
    return i < inputs_.size() ? plan.inputs[i] : plan.outputs[i - inputs_.size()];
  };
  // A device's addresses are apart from the host's. An input that it does not read in place is
  // copied before any output is written, so it may overlap one.
  const auto start = [&](size_t i) {
    return reinterpret_cast<uintptr_t>(i < inputs_.size() ? locate(input_address(i))
                                                          : destination(i - inputs_.size()).data);
  };
  for (size_t i = inputs_.size(); i < ports; ++i) {
    const Port& port = port_at(i);
    const Output& output = outputs_[i - inputs_.size()];
    const size_t bytes = port.bytes_at(dimensions_);
    if (output.bound.data != nullptr && output.capacity < bytes) {
      fail(INGOT_ERROR_ARGUMENT, {"output '", port.name, "' needs ", std::to_string(bytes),
                                  " bytes, and its buffer has ", std::to_string(output.capacity)});
    }
    for (size_t j = 0; j < i; ++j) {
      if (std::max(start(i), start(j)) >=
          std::min(start(i) + bytes, start(j) + port_at(j).bytes_at(dimensions_))) {
        continue;
      }
      fail(INGOT_ERROR_ARGUMENT,
           {"the buffers of '", port_at(j).name, "' and '", port.name,
            "' overlap; to feed an output back, set the input instead of binding it"});
    }
  }
}

}  // namespace ingot::engine
