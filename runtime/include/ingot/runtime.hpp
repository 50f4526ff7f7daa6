// The runtime for C++17: ownership and exceptions over runtime.h, which states each contract.
//
//   ingot::runtime::Model model("out");
//   ingot::runtime::Executor executor(model);
//   executor.bind_input("images", {pixels.data(), {1, 3, 640, 640}});
//   executor.run();
//   const float* detections = executor.output(0).data<float>();
#pragma once

#include <exception>
#include <map>
#include <memory>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "ingot/runtime.h"

namespace ingot::runtime {

class Error : public std::runtime_error {
 public:
  Error(IngotStatus status, const std::string& message)
      : std::runtime_error(message), status_(status) {}
  IngotStatus status() const { return status_; }

 private:
  IngotStatus status_;
};

inline void check(IngotStatus status) {
  if (status != INGOT_OK) throw Error(status, ingot_last_error());
}

/// The element type that `T` stores. The half types have no `T`: name them by their IngotDType.
template <typename T>
constexpr IngotDType dtype_of() {
  static_assert(std::is_arithmetic_v<T> && sizeof(T) <= 8, "not an element type");
  constexpr bool kSigned = std::is_signed_v<T>;
  if (std::is_same_v<T, bool>) return INGOT_BOOL;
  if (std::is_floating_point_v<T>) return sizeof(T) == 4 ? INGOT_FLOAT32 : INGOT_FLOAT64;
  if (sizeof(T) == 1) return kSigned ? INGOT_INT8 : INGOT_UINT8;
  if (sizeof(T) == 2) return kSigned ? INGOT_INT16 : INGOT_UINT16;
  if (sizeof(T) == 4) return kSigned ? INGOT_INT32 : INGOT_UINT32;
  return kSigned ? INGOT_INT64 : INGOT_UINT64;
}

/// A dense row-major array whose data someone else owns.
class TensorView {
 public:
  TensorView(const void* data, IngotDType dtype, std::vector<int64_t> shape,
             IngotMemory memory = INGOT_MEMORY_HOST)
      : data_(data),
        dtype_(dtype),
        shape_(std::move(shape)),
        strides_(shape_.size()),
        memory_(memory) {
    uint64_t stride = 1;
    for (size_t d = shape_.size(); d-- > 0;) {
      strides_[d] = static_cast<int64_t>(stride);
      if (shape_[d] > 0) stride *= static_cast<uint64_t>(shape_[d]);
    }
  }
  template <typename T>
  TensorView(const T* data, std::vector<int64_t> shape)
      : TensorView(data, dtype_of<T>(), std::move(shape)) {}
  explicit TensorView(const IngotTensor& tensor)
      : TensorView(tensor.data, tensor.dtype, {tensor.shape, tensor.shape + tensor.rank},
                   tensor.memory) {}

  IngotDType dtype() const { return dtype_; }
  const std::vector<int64_t>& shape() const { return shape_; }
  /// In elements.
  const std::vector<int64_t>& strides() const { return strides_; }
  /// The number of elements.
  size_t size() const {
    size_t count = 1;
    for (const int64_t extent : shape_) count *= static_cast<size_t>(extent);
    return count;
  }

  const void* raw_data() const { return data_; }
  /// Throws unless the elements are of type `T`.
  template <typename T>
  const T* data() const {
    if (dtype_ != dtype_of<T>()) {
      throw Error(INGOT_ERROR_ARGUMENT,
                  std::string("the tensor's elements are not ") + ingot_dtype_name(dtype_of<T>()));
    }
    return static_cast<const T*>(data_);
  }

  /// Valid as long as this view is.
  IngotTensor get() const {
    return {const_cast<void*>(data_), shape_.data(), static_cast<int32_t>(shape_.size()), dtype_,
            memory_};
  }

 private:
  const void* data_;
  IngotDType dtype_;
  std::vector<int64_t> shape_;
  std::vector<int64_t> strides_;
  IngotMemory memory_;
};

/// As IngotDimension.
struct Dimension {
  std::string name;
  int64_t low;
  int64_t high;
  int64_t step;
};

/// An input or output.
struct Port {
  std::string name;
  IngotDType dtype;
  std::vector<int64_t> shape;
  size_t bytes;
  bool data_dependent;
};

inline Port port_of(const IngotPort& port) {
  return {port.name,
          port.dtype,
          {port.shape, port.shape + port.rank},
          port.bytes,
          port.data_dependent != 0};
}

/// Copies share the loaded model.
class Model {
 public:
  explicit Model(const std::string& directory, const IngotModelOptions* options = nullptr) {
    IngotModel* model = nullptr;
    check(ingot_model_load(directory.c_str(), options, &model));
    handle_.reset(model, ingot_model_release);
  }
  explicit Model(const IngotModelFiles& files, const IngotModelOptions* options = nullptr) {
    IngotModel* model = nullptr;
    check(ingot_model_load_from_memory(&files, options, &model));
    handle_.reset(model, ingot_model_release);
  }
  explicit Model(const IngotLinkedModel& linked, const IngotModelOptions* options = nullptr) {
    IngotModel* model = nullptr;
    check(ingot_model_load_linked(&linked, options, &model));
    handle_.reset(model, ingot_model_release);
  }

  size_t plan_count() const { return ingot_model_plan_count(get()); }
  std::vector<Port> inputs(size_t plan = 0) const {
    return ports(ingot_model_input, ingot_model_input_count(get()), plan);
  }
  std::vector<Port> outputs(size_t plan = 0) const {
    return ports(ingot_model_output, ingot_model_output_count(get()), plan);
  }
  std::vector<Port> states(size_t plan = 0) const {
    return ports(ingot_model_state, ingot_model_state_count(get()), plan);
  }
  /// The range of each dimension of one port.
  std::vector<Dimension> input_dimensions(size_t index, size_t plan = 0) const {
    return dimensions(ingot_model_input, ingot_model_input_dimension, plan, index);
  }
  std::vector<Dimension> output_dimensions(size_t index, size_t plan = 0) const {
    return dimensions(ingot_model_output, ingot_model_output_dimension, plan, index);
  }

  size_t find_input(const std::string& name) const { return find(ingot_model_find_input, name); }
  size_t find_output(const std::string& name) const { return find(ingot_model_find_output, name); }
  size_t find_state(const std::string& name) const { return find(ingot_model_find_state, name); }

  std::string target() const { return ingot_model_target(get()); }
  std::string level() const { return ingot_model_level(get()); }
  std::map<std::string, std::string> metadata() const {
    std::map<std::string, std::string> entries;
    for (size_t i = 0; const char* key = ingot_model_metadata_key(get(), i); ++i) {
      if (const char* value = ingot_model_metadata(get(), key)) entries[key] = value;
    }
    return entries;
  }

  const IngotModel* get() const { return handle_.get(); }

 private:
  std::vector<Port> ports(decltype(ingot_model_input)* describe, size_t count, size_t plan) const {
    std::vector<Port> list;
    for (size_t i = 0; i < count; ++i) {
      IngotPort port{};
      check(describe(get(), plan, i, &port));
      list.push_back(port_of(port));
    }
    return list;
  }

  std::vector<Dimension> dimensions(decltype(ingot_model_input)* describe_port,
                                    decltype(ingot_model_input_dimension)* describe, size_t plan,
                                    size_t index) const {
    IngotPort port{};
    check(describe_port(get(), plan, index, &port));
    std::vector<Dimension> list;
    for (size_t axis = 0; axis < static_cast<size_t>(port.rank); ++axis) {
      IngotDimension dimension{};
      check(describe(get(), plan, index, axis, &dimension));
      list.push_back({dimension.name, dimension.low, dimension.high, dimension.step});
    }
    return list;
  }
  size_t find(decltype(ingot_model_find_input)* look_up, const std::string& name) const {
    size_t index = 0;
    check(look_up(get(), name.c_str(), &index));
    return index;
  }

  std::shared_ptr<IngotModel> handle_;
};

/// For one thread at a time, except cancel().
class Executor {
 public:
  /// 0 threads means as many as this process may use.
  explicit Executor(Model model, int threads = 0)
      : Executor(std::move(model),
                 IngotExecutorOptions{sizeof(IngotExecutorOptions), threads, 0, nullptr}) {}
  Executor(Model model, const IngotExecutorOptions& options) : model_(std::move(model)) {
    IngotExecutor* executor = nullptr;
    check(ingot_executor_create(model_.get(), &options, &executor));
    handle_.reset(executor);
  }

  const Model& model() const { return model_; }
  int threads() const { return ingot_executor_threads(get()); }

  /// Copies the data.
  void set_input(size_t index, const TensorView& view) {
    const IngotTensor tensor = view.get();
    check(ingot_executor_set_input(handle_.get(), index, &tensor));
  }
  void set_input(const std::string& name, const TensorView& view) {
    set_input(model_.find_input(name), view);
  }

  /// Each run reads the data where it is.
  void bind_input(size_t index, const TensorView& view) {
    const IngotTensor tensor = view.get();
    check(ingot_executor_bind_input(handle_.get(), index, &tensor));
  }
  void bind_input(const std::string& name, const TensorView& view) {
    bind_input(model_.find_input(name), view);
  }

  /// Each run writes the output to `data`.
  void bind_output(size_t index, void* data, size_t bytes, IngotMemory memory = INGOT_MEMORY_HOST) {
    check(ingot_executor_bind_output(handle_.get(), index, data, bytes, memory));
  }
  void bind_output(const std::string& name, void* data, size_t bytes,
                   IngotMemory memory = INGOT_MEMORY_HOST) {
    bind_output(model_.find_output(name), data, bytes, memory);
  }

  /// Leaves the output in the executor's own memory on the GPU.
  void keep_output_on_device(size_t index) {
    check(ingot_executor_keep_output_on_device(get(), index));
  }

  /// An output of the next run, for the inputs' present shapes.
  Port next_output(size_t index) {
    IngotPort port{};
    check(ingot_executor_next_output(handle_.get(), index, &port));
    return port_of(port);
  }

  void reset_states() { check(ingot_executor_reset_states(get())); }
  /// A dense copy, which is valid until that state changes.
  TensorView state(size_t index) {
    IngotTensor tensor{};
    check(ingot_executor_get_state(get(), index, &tensor));
    return TensorView(tensor);
  }
  TensorView state(const std::string& name) { return state(model_.find_state(name)); }
  /// Copies the data.
  void set_state(size_t index, const TensorView& view) {
    const IngotTensor tensor = view.get();
    check(ingot_executor_set_state(get(), index, &tensor));
  }
  void set_state(const std::string& name, const TensorView& view) {
    set_state(model_.find_state(name), view);
  }
  /// Along the named range, or else the one that only states have.
  void truncate_states(int64_t length, const char* dimension = nullptr) {
    check(ingot_executor_truncate_states(get(), dimension, length));
  }

  void set_seed(uint64_t seed) { check(ingot_executor_set_seed(handle_.get(), seed)); }

  void run() { check(ingot_executor_run(handle_.get())); }
  /// A run in two halves, between which a GPU works and the host is free.
  void start() { check(ingot_executor_start(get())); }
  void wait() { check(ingot_executor_wait(get())); }
  /// Asks `should_stop()` about ten times a second, on this thread. True cancels the run, and so
  /// does an exception, which is passed on.
  template <typename ShouldStop>
  void run_with_poll(ShouldStop should_stop) {
    struct State {
      ShouldStop& should_stop;
      std::exception_ptr thrown;
    } state{should_stop, nullptr};
    const IngotPoll poll = [](void* data) -> int32_t {
      State& own = *static_cast<State*>(data);
      try {
        return own.should_stop() ? 1 : 0;
      } catch (...) {
        own.thrown = std::current_exception();
        return 1;
      }
    };
    const IngotStatus status = ingot_executor_run_with_poll(handle_.get(), poll, &state);
    if (state.thrown) std::rethrow_exception(state.thrown);
    check(status);
  }
  /// Safe on any thread. Returns whether a run was in progress.
  bool cancel() noexcept { return ingot_executor_cancel(handle_.get()) != 0; }

  /// Its data is valid until the next run.
  TensorView output(size_t index) const {
    IngotTensor tensor{};
    check(ingot_executor_get_output(get(), index, &tensor));
    return TensorView(tensor);
  }
  TensorView output(const std::string& name) const { return output(model_.find_output(name)); }

  IngotExecutor* get() const { return handle_.get(); }

 private:
  struct Release {
    void operator()(IngotExecutor* executor) const { ingot_executor_release(executor); }
  };

  Model model_;
  std::unique_ptr<IngotExecutor, Release> handle_;
};

}  // namespace ingot::runtime
