#include <algorithm>
#include <array>
#include <cstring>
#include <new>

#include "ingot/runtime.h"
#include "runtime/execution/executor.h"
#include "runtime/platform/cpu.h"
#include "runtime/platform/error.h"

namespace engine = ingot::engine;

struct IngotModel {
  std::shared_ptr<const engine::Model> model;

  const engine::Manifest& manifest() const { return model->manifest(); }
  const engine::Plan& plan(size_t index = 0) const {
    engine::require_index(index, manifest().plans.size(), "plan");
    return manifest().plans[index];
  }
};

struct IngotExecutor : engine::Executor {
  using Executor::Executor;

  // The engine counts the states among its ports, and the caller does not.
  size_t given_input(size_t index) const {
    engine::require_index(index, model().manifest().plans[0].given_inputs().size(), "input");
    return index;
  }
  size_t given_output(size_t index) const {
    engine::require_index(index, model().manifest().plans[0].given_outputs().size(), "output");
    return index;
  }
};

namespace {

using engine::fail;

/// Of fixed size, so that it can report a lack of memory.
thread_local std::array<char, 2048> last_error{};

IngotStatus report(IngotStatus status, const char* message) noexcept {
  std::strncpy(last_error.data(), message, last_error.size() - 1);
  return status;
}

/// No exception crosses the C API.
template <typename Body>
IngotStatus guarded(const Body& body) noexcept {
  try {
    body();
    return INGOT_OK;
  } catch (const engine::Error& error) {
    return report(error.status(), error.what());
  } catch (const std::bad_alloc&) {
    return report(INGOT_ERROR_RESOURCES, "out of memory");
  } catch (const std::exception& error) {
    return report(INGOT_ERROR_INTERNAL, error.what());
  }
}

template <typename T>
T& required(T* pointer, std::string_view name) {
  if (pointer == nullptr) fail(INGOT_ERROR_ARGUMENT, {name, " is null"});
  return *pointer;
}

template <typename T>
T& idle(T* executor) {
  if (required(executor, "executor").is_started())
    fail(INGOT_ERROR_ARGUMENT, {"a run has been started; wait for it first"});
  return *executor;
}

/// The caller's options, which may be of an older or a newer release, in this release's layout.
template <typename Options>
Options read_options(const Options* given) {
  Options options{};
  if (given == nullptr) return options;
  const size_t size = given->struct_size;
  constexpr size_t kLargestEver = 4096;
  if (size <= sizeof size || size > kLargestEver) {
    fail(INGOT_ERROR_ARGUMENT, {"set the options' struct_size to their sizeof"});
  }
  const size_t known = std::min(size, sizeof options);
  const auto* bytes = reinterpret_cast<const char*>(given);
  if (std::any_of(bytes + known, bytes + size, [](char byte) { return byte != 0; })) {
    fail(INGOT_ERROR_UNSUPPORTED, {"an option is set that needs a newer runtime"});
  }
  std::memcpy(&options, given, known);
  return options;
}

template <typename Source>
void load(const Source& source, const IngotModelOptions* options, IngotModel** model) {
  IngotModel*& result = required(model, "model");
  const IngotModelOptions chosen = read_options(options);
  const std::string level = chosen.level != nullptr ? chosen.level : "";
  result = new IngotModel{std::make_shared<const engine::Model>(source, chosen.device, level)};
}

IngotPort describe(std::span<const engine::Port> ports, size_t index, std::string_view noun) {
  engine::require_index(index, ports.size(), noun);
  const engine::Port& port = ports[index];
  return {port.name.c_str(), port.shape.data(), static_cast<int32_t>(port.shape.size()),
          port.type.code,    port.bytes,        port.true_shape.empty() ? 0 : 1};
}

IngotDimension describe_dimension(const engine::Plan& plan, std::span<const engine::Port> ports,
                                  size_t index, size_t axis) {
  engine::require_index(index, ports.size(), "port");
  const engine::Port& port = ports[index];
  engine::require_index(axis, port.shape.size(), "axis");
  const int64_t bound = port.shape[axis];
  if (port.true_shape.empty()) return {"", bound, bound, 1};
  const engine::Formula& size = port.true_shape[axis];
  if (size.kind != engine::Formula::Kind::Dimension) {
    return {"", size.kind == engine::Formula::Kind::Number ? bound : 0, bound, 1};
  }
  const engine::Dimension& range = plan.dimensions[size.number];
  return {range.name.c_str(), range.low, range.high, range.step};
}

size_t find(std::span<const engine::Port> ports, const char* name, std::string_view noun) {
  const std::string_view wanted = &required(name, "name");
  for (size_t i = 0; i < ports.size(); ++i) {
    if (ports[i].name == wanted) return i;
  }
  std::string names;
  for (const engine::Port& port : ports) names += (names.empty() ? "'" : ", '") + port.name + "'";
  fail(INGOT_ERROR_ARGUMENT,
       {"the model has no ", noun, " '", wanted, "'; it has ", names.empty() ? "none" : names});
}

}  // namespace

const char* ingot_version() { return INGOT_VERSION; }

const char* ingot_last_error() { return last_error.data(); }

int32_t ingot_default_threads() {
  int32_t threads = 1;
  guarded([&] { threads = engine::default_threads(); });
  return threads;
}

const char* ingot_dtype_name(IngotDType dtype) { return engine::element_type(dtype).name; }

size_t ingot_dtype_size(IngotDType dtype) { return engine::element_type(dtype).size; }

IngotStatus ingot_model_load(const char* directory, const IngotModelOptions* options,
                             IngotModel** model) {
  return guarded([&] { load(std::string(&required(directory, "directory")), options, model); });
}

IngotStatus ingot_model_load_from_memory(const IngotModelFiles* files,
                                         const IngotModelOptions* options, IngotModel** model) {
  return guarded([&] { load(required(files, "files"), options, model); });
}

IngotStatus ingot_model_load_linked(const IngotLinkedModel* linked,
                                    const IngotModelOptions* options, IngotModel** model) {
  return guarded([&] { load(required(linked, "linked"), options, model); });
}

void ingot_model_release(IngotModel* model) { delete model; }

size_t ingot_model_plan_count(const IngotModel* model) {
  return model != nullptr ? model->manifest().plans.size() : 0;
}

size_t ingot_model_input_count(const IngotModel* model) {
  return model != nullptr ? model->plan().given_inputs().size() : 0;
}

size_t ingot_model_output_count(const IngotModel* model) {
  return model != nullptr ? model->plan().given_outputs().size() : 0;
}

IngotStatus ingot_model_input(const IngotModel* model, size_t plan, size_t index, IngotPort* port) {
  return guarded([&] {
    required(port, "port") =
        describe(required(model, "model").plan(plan).given_inputs(), index, "input");
  });
}

IngotStatus ingot_model_output(const IngotModel* model, size_t plan, size_t index,
                               IngotPort* port) {
  return guarded([&] {
    required(port, "port") =
        describe(required(model, "model").plan(plan).given_outputs(), index, "output");
  });
}

IngotStatus ingot_model_input_dimension(const IngotModel* model, size_t plan, size_t index,
                                        size_t axis, IngotDimension* dimension) {
  return guarded([&] {
    const engine::Plan& chosen = required(model, "model").plan(plan);
    required(dimension, "dimension") =
        describe_dimension(chosen, chosen.given_inputs(), index, axis);
  });
}

IngotStatus ingot_model_output_dimension(const IngotModel* model, size_t plan, size_t index,
                                         size_t axis, IngotDimension* dimension) {
  return guarded([&] {
    const engine::Plan& chosen = required(model, "model").plan(plan);
    required(dimension, "dimension") =
        describe_dimension(chosen, chosen.given_outputs(), index, axis);
  });
}

IngotStatus ingot_model_find_input(const IngotModel* model, const char* name, size_t* index) {
  return guarded([&] {
    required(index, "index") = find(required(model, "model").plan().given_inputs(), name, "input");
  });
}

IngotStatus ingot_model_find_output(const IngotModel* model, const char* name, size_t* index) {
  return guarded([&] {
    required(index, "index") =
        find(required(model, "model").plan().given_outputs(), name, "output");
  });
}

size_t ingot_model_state_count(const IngotModel* model) {
  return model != nullptr ? model->plan().state_count : 0;
}

IngotStatus ingot_model_state(const IngotModel* model, size_t plan, size_t index, IngotPort* port) {
  return guarded([&] {
    required(port, "port") = describe(required(model, "model").plan(plan).states(), index, "state");
  });
}

IngotStatus ingot_model_find_state(const IngotModel* model, const char* name, size_t* index) {
  return guarded([&] {
    required(index, "index") = find(required(model, "model").plan().states(), name, "state");
  });
}

const char* ingot_model_target(const IngotModel* model) {
  return model != nullptr ? model->manifest().target.c_str() : nullptr;
}

const char* ingot_model_level(const IngotModel* model) {
  return model != nullptr ? model->manifest().cpu.c_str() : nullptr;
}

const char* ingot_model_metadata_key(const IngotModel* model, size_t index) {
  if (model == nullptr || index >= model->manifest().model_metadata.size()) return nullptr;
  return model->manifest().model_metadata[index].first.c_str();
}

const char* ingot_model_metadata(const IngotModel* model, const char* key) {
  if (model == nullptr || key == nullptr) return nullptr;
  for (const auto& [name, value] : model->manifest().model_metadata) {
    if (name == key) return value.c_str();
  }
  return nullptr;
}

IngotStatus ingot_executor_create(const IngotModel* model, const IngotExecutorOptions* options,
                                  IngotExecutor** executor) {
  return guarded([&] {
    IngotExecutor*& result = required(executor, "executor");
    const IngotExecutorOptions chosen = read_options(options);
    result = new IngotExecutor(required(model, "model").model, chosen.threads,
                               chosen.pin_threads != 0, chosen.stream);
  });
}

void ingot_executor_release(IngotExecutor* executor) { delete executor; }

int32_t ingot_executor_threads(const IngotExecutor* executor) {
  return executor != nullptr ? executor->threads() : 0;
}

IngotStatus ingot_executor_set_input(IngotExecutor* executor, size_t index,
                                     const IngotTensor* tensor) {
  return guarded(
      [&] { idle(executor).set_input(executor->given_input(index), required(tensor, "tensor")); });
}

IngotStatus ingot_executor_bind_input(IngotExecutor* executor, size_t index,
                                      const IngotTensor* tensor) {
  return guarded(
      [&] { idle(executor).bind_input(executor->given_input(index), required(tensor, "tensor")); });
}

IngotStatus ingot_executor_bind_output(IngotExecutor* executor, size_t index, void* data,
                                       size_t bytes, IngotMemory memory) {
  return guarded(
      [&] { idle(executor).bind_output(executor->given_output(index), data, bytes, memory); });
}

IngotStatus ingot_executor_next_output(IngotExecutor* executor, size_t index, IngotPort* port) {
  return guarded(
      [&] { required(port, "port") = idle(executor).next_output(executor->given_output(index)); });
}

IngotStatus ingot_executor_set_seed(IngotExecutor* executor, uint64_t seed) {
  return guarded([&] { idle(executor).set_seed(seed); });
}

IngotStatus ingot_executor_run(IngotExecutor* executor) {
  return guarded([&] {
    idle(executor).run();
    executor->advance_states();
  });
}

IngotStatus ingot_executor_run_with_poll(IngotExecutor* executor, IngotPoll poll, void* data) {
  return guarded([&] {
    idle(executor).run(nullptr, {poll, data});
    executor->advance_states();
  });
}

IngotStatus ingot_executor_start(IngotExecutor* executor) {
  return guarded([&] { idle(executor).start(); });
}

IngotStatus ingot_executor_wait(IngotExecutor* executor) {
  return guarded([&] {
    if (!required(executor, "executor").is_started()) return;
    executor->wait();
    executor->advance_states();
  });
}

IngotStatus ingot_executor_keep_output_on_device(IngotExecutor* executor, size_t index) {
  return guarded([&] { idle(executor).keep_output_on_device(executor->given_output(index)); });
}

int32_t ingot_executor_cancel(IngotExecutor* executor) {
  return executor != nullptr && executor->cancel() ? 1 : 0;
}

IngotStatus ingot_executor_get_output(const IngotExecutor* executor, size_t index,
                                      IngotTensor* tensor) {
  return guarded(
      [&] { required(tensor, "tensor") = idle(executor).output(executor->given_output(index)); });
}

IngotStatus ingot_executor_reset_states(IngotExecutor* executor) {
  return guarded([&] { idle(executor).reset_states(); });
}

IngotStatus ingot_executor_get_state(IngotExecutor* executor, size_t index, IngotTensor* tensor) {
  return guarded([&] { required(tensor, "tensor") = idle(executor).state(index); });
}

IngotStatus ingot_executor_set_state(IngotExecutor* executor, size_t index,
                                     const IngotTensor* tensor) {
  return guarded([&] { idle(executor).set_state(index, required(tensor, "tensor")); });
}

IngotStatus ingot_executor_truncate_states(IngotExecutor* executor, const char* dimension,
                                           int64_t length) {
  return guarded([&] { idle(executor).truncate_states(dimension, length); });
}
