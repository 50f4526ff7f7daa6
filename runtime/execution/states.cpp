// What an executor keeps from one run to the next. A state that grows in place lies in its output's
// buffer, where a run writes only behind it. Any other is copied to its input once a run has
// succeeded. Either way, a failed run changes nothing.

#include <algorithm>
#include <cstring>

#include "runtime/execution/boxes.h"
#include "runtime/execution/executor.h"
#include "runtime/loading/shapes.h"
#include "runtime/platform/error.h"

namespace ingot::engine {
namespace {

/// The name of the range that an axis of `port` has, if any.
const std::string* range_name(const Plan& plan, const Port& port, size_t axis) {
  if (port.true_shape.empty() || port.true_shape[axis].kind != Formula::Kind::Dimension)
    return nullptr;
  return &plan.dimensions[port.true_shape[axis].number].name;
}

std::vector<std::string> range_names(const Plan& plan, std::span<const Port> ports) {
  std::vector<std::string> names;
  for (const Port& port : ports) {
    for (size_t axis = 0; axis < port.shape.size(); ++axis) {
      const std::string* name = range_name(plan, port, axis);
      if (name != nullptr && std::ranges::count(names, *name) == 0) names.push_back(*name);
    }
  }
  return names;
}

}  // namespace

void Executor::choose_initial_shapes(const Plan& plan) {
  for (size_t d = 0; d < plan.dimensions.size(); ++d) {
    if (dimensions_[d] == ShapeMatcher::kOpen) dimensions_[d] = plan.dimensions[d].low;
  }
  for (size_t i = plan.given_inputs().size(); i < inputs_.size(); ++i) {
    Input& state = inputs_[i];
    if (state.is_set) continue;
    state.shape.resize(plan.inputs[i].shape.size());
    for (size_t axis = 0; axis < state.shape.size(); ++axis)
      state.shape[axis] = plan.inputs[i].size_at(axis, dimensions_);
    state.bytes = plan.inputs[i].bytes_at(dimensions_);
  }
}

void Executor::require_states_in_range() {
  for (size_t i = first_plan().given_inputs().size(); i < inputs_.size(); ++i) {
    const auto takes = [&](const Plan& plan) {
      return ShapeMatcher(plan, dimensions_).take(i, inputs_[i].shape);
    };
    if (!inputs_[i].is_set || std::ranges::any_of(model_->manifest().plans, takes)) continue;
    const Port& port = first_plan().inputs[i];
    fail(INGOT_ERROR_RUN,
         {"the state '", port.name, "' is full: it has the shape ", shape_text(inputs_[i].shape),
          ", and the model is compiled for ", first_plan().shape_text(port),
          "; reset it, cut it back, or compile a wider range"});
  }
}

void Executor::gather_state(size_t input) {
  const Input& state = inputs_[input];
  const Address own = input_address(input);
  if (!state.is_set) {
    std::fill_n(locate(own), state.bytes, std::byte{0});
  } else if (state.room == nullptr) {
    fetch(own, state.bytes);
  } else {
    const Address room = output_address(output_of(input));
    fetch(room, state.room->bytes);
    copy_box(locate(own), state.shape, locate(room), state.room->shape, state.shape,
             state.room->type.size);
  }
}

void Executor::prepare_states(const Plan& plan) {
  for (size_t i = plan.given_inputs().size(); i < inputs_.size(); ++i) {
    Input& state = inputs_[i];
    const Port& output = plan.outputs[output_of(i)];
    const Port* room = output.is_dense ? nullptr : &output;
    if (state.is_set && state.room == room) continue;
    gather_state(i);
    state.room = room;
    if (room == nullptr) {
      send(input_address(i), state.bytes);
    } else if (state.bytes > 0) {
      const Address address = output_address(output_of(i));
      copy_box(locate(address), room->shape, locate(input_address(i)), state.shape, state.shape,
               room->type.size);
      send(address, room->bytes);
    }
  }
}

void Executor::advance_states() {
  if (first_plan().state_count == 0) return;
  for (size_t i = first_plan().given_inputs().size(); i < inputs_.size(); ++i) {
    Input& state = inputs_[i];
    const std::vector<int64_t>& shape = outputs_[output_of(i)].shape;
    const size_t bytes = bytes_in(shape, first_plan().inputs[i].type.size);
    // A merged decoder gives an empty tensor for a cache that it has only read.
    if (bytes == 0) continue;
    if (state.room == nullptr) queue_->copy(input_address(i), output_address(output_of(i)), bytes);
    state.is_set = true;
    state.shape = shape;
    state.bytes = bytes;
  }
  queue_->wait();
}

void Executor::reset_states() {
  for (size_t i = first_plan().given_inputs().size(); i < inputs_.size(); ++i)
    inputs_[i].is_set = false;
}

IngotTensor Executor::state(size_t index) {
  const Plan& plan = first_plan();
  require_index(index, plan.state_count, "state");
  const size_t input = plan.given_inputs().size() + index;
  std::ranges::fill(dimensions_, ShapeMatcher::kOpen);
  choose_initial_shapes(plan);
  gather_state(input);
  const std::vector<int64_t>& shape = inputs_[input].shape;
  return {locate(input_address(input)), shape.data(), static_cast<int32_t>(shape.size()),
          plan.inputs[input].type.code, INGOT_MEMORY_HOST};
}

void Executor::set_state(size_t index, const IngotTensor& tensor) {
  require_index(index, first_plan().state_count, "state");
  set_input(first_plan().given_inputs().size() + index, tensor);
}

IngotTensor Executor::next_state(size_t output) const {
  const Port& port = latest_plan_->outputs[output];
  const Output& next = outputs_[output];
  fetch(output_address(output), port.bytes);
  next.copy.resize(bytes_in(next.shape, port.type.size));
  copy_box(next.copy.data(), next.shape, locate(output_address(output)),
           port.is_dense ? next.shape : port.shape, next.shape, port.type.size);
  IngotTensor result = next.result;
  result.data = next.copy.data();
  return result;
}

std::string Executor::growing_dimension() const {
  std::vector<std::string> names = range_names(first_plan(), first_plan().states());
  for (const std::string& given : range_names(first_plan(), first_plan().given_inputs()))
    std::erase(names, given);
  if (names.size() == 1) return names[0];
  std::string listing;
  for (const std::string& name : names) listing += " '" + name + "'";
  fail(INGOT_ERROR_ARGUMENT, {"name the dimension to cut; the states have",
                              names.empty() ? " none of their own" : listing});
}

void Executor::truncate_states(const char* dimension, int64_t length) {
  const Plan& plan = first_plan();
  const std::string name = dimension != nullptr ? dimension : growing_dimension();
  if (std::ranges::count(range_names(plan, plan.states()), name) == 0) {
    fail(INGOT_ERROR_ARGUMENT, {"no state has a range called '", name, "'"});
  }
  // All are checked before any is changed.
  std::vector<std::pair<size_t, std::vector<int64_t>>> cuts;
  for (size_t i = plan.given_inputs().size(); i < inputs_.size(); ++i) {
    for (size_t axis = 0; axis < plan.inputs[i].shape.size(); ++axis) {
      const std::string* own = range_name(plan, plan.inputs[i], axis);
      if (own == nullptr || *own != name) continue;
      const int64_t present = inputs_[i].is_set ? inputs_[i].shape[axis] : 0;
      if (length < 0 || length > present) {
        fail(INGOT_ERROR_ARGUMENT,
             {"cannot cut the state '", plan.inputs[i].name, "' to a length of ",
              std::to_string(length), ", since it has ", std::to_string(present)});
      }
      if (length == present) continue;
      if (cuts.empty() || cuts.back().first != i) cuts.emplace_back(i, inputs_[i].shape);
      cuts.back().second[axis] = length;
    }
  }
  for (const auto& [i, shape] : cuts) {
    Input& state = inputs_[i];
    const size_t element = plan.inputs[i].type.size;
    if (state.room == nullptr) {
      gather_state(i);
      copy_box(locate(input_address(i)), shape, locate(input_address(i)), state.shape, shape,
               element);
      send(input_address(i), bytes_in(shape, element));
    }
    state.shape = shape;
    state.bytes = bytes_in(shape, element);
  }
}

}  // namespace ingot::engine
