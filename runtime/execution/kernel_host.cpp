#include "runtime/execution/kernel_host.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "runtime/execution/thread_pool.h"
#include "runtime/platform/memory.h"

namespace ingot::engine {
namespace {

template <double (*kFunction)(double)>
double unary(double x, double /*y*/) {
  return kFunction(x);
}

/// In the order of IngotMathFunction.
constexpr auto kMath = std::to_array<IngotMath>(
    {unary<::exp>, unary<::log>, unary<::tanh>, unary<::erf>, unary<::log1p>, unary<::expm1>,
     unary<::sin>, unary<::cos>, unary<::tan>, unary<::asin>, unary<::acos>, unary<::atan>,
     unary<::sinh>, unary<::cosh>, unary<::asinh>, unary<::acosh>, unary<::atanh>, ::pow, ::fmod});
static_assert(kMath.size() == INGOT_MATH_FUNCTION_COUNT);

/// Whole pages and one to spare, so that no core prefetches another's scratch memory.
size_t scratch_stride(size_t bytes) {
  constexpr size_t kPage = 4096;
  return ((bytes + kPage - 1) / kPage + 1) * kPage;
}

}  // namespace

/// Kernels hand back the context that they were given, which leads to the rest.
struct KernelHost::State : IngotKernelContext {
  explicit State(const Options& options)
      : IngotKernelContext{},
        stride(scratch_stride(options.thread_scratch_bytes)),
        shared_memory(options.shared_scratch_bytes),
        thread_memory(stride * std::max(options.threads, 1)),
        pool(options.threads, options.pin_threads) {
    parallel_for = run_phase;
    shared_scratch = shared_memory.data();
    math = kMath.data();
  }

  struct Call {
    State* state;
    IngotPhase phase;
    void* const* arguments;
  };

  static void run_phase(IngotKernelContext* context, IngotPhase phase, void* const* arguments,
                        int64_t items) {
    Call call{static_cast<State*>(context), phase, arguments};
    call.state->pool.for_each(items, run_items, &call);
  }

  static void run_items(void* closure, int64_t first, int64_t last, int thread) {
    const auto [state, phase, arguments] = *static_cast<Call*>(closure);
    void* scratch = state->thread_memory.data() + (state->stride * thread);
    for (int64_t item = first; item < last; ++item) phase(arguments, state, item, scratch);
  }

  size_t stride;
  Mapping shared_memory;
  Mapping thread_memory;
  ThreadPool pool;
};

KernelHost::KernelHost(const Options& options) : state_(std::make_unique<State>(options)) {}

KernelHost::~KernelHost() = default;

int KernelHost::threads() const { return state_->pool.threads(); }

IngotFault KernelHost::call(IngotKernel kernel, void* const* arguments) {
  state_->fault = INGOT_FAULT_NONE;
  kernel(arguments, state_.get());
  return static_cast<IngotFault>(state_->fault);
}

void KernelHost::fill_scratch(std::byte value) {
  for (const Mapping* memory : {&state_->shared_memory, &state_->thread_memory}) {
    std::fill_n(memory->data(), memory->size(), value);
  }
}

void KernelHost::expect_calls(bool expected) { state_->pool.expect_work(expected); }

}  // namespace ingot::engine
