#include "codegen/cuda/backend.h"

#include <array>

#include "codegen/cuda/compile.h"
#include "codegen/cuda/source.h"
#include "codegen/cuda/templates/templates.h"
#include "graph/passes/passes.h"
#include "graph/precision/half_storage.h"
#include "graph/tasks/memory_plan.h"

namespace ingot::cuda {
namespace {

constexpr auto kTemplates = std::to_array<Template>({
    {"gpu_attention", 1, emit_attention},
    {"gpu_contraction", 1, emit_contraction},
    {"gpu_window", 1, emit_window},
    {"gpu_rows", 1, emit_rows},
    {"gpu_generic", 1, emit_generic},
    {"gpu_scatter", 1, emit_scatter},
    {"gpu_scan", 1, emit_scan},
    {"gpu_sort", 1, emit_arg_sort},
});

// Every buffer starts at a multiple of 16 bytes, but a piece of a concatenation may not.
void mark_unaligned(Task& task, const Placements& placements) {
  std::vector<Value> values = task.inputs;
  values.insert(values.end(), task.outputs().begin(), task.outputs().end());
  for (const Value& value : values) {
    if (!value.is_constant() &&
        placements.at(value).fixed_offset() * size_of(value.dtype()) % 16 != 0) {
      task.unaligned.push_back(value);
    }
  }
}

class CudaBackend : public Backend {
 public:
  explicit CudaBackend(const Backend& host) : host_(host) {}

  std::string device() const override { return "cuda"; }
  const Backend* host() const override { return &host_; }
  bool offers(Precision precision) const override {
    return precision == Precision::Float32 || precision == Precision::Float16;
  }
  bool offers(Listing /*listing*/) const override { return true; }

  // Tensor cores take only half operands.
  bool keeps_half_intermediates() const override { return true; }

  void adapt_graph(Graph& graph, const Target& target, Chooser& /*arranger*/) const override {
    merge_small_maps(graph.body);
    if (target.precision != Precision::Float16) return;
    store_operands_as_half(graph.body, DType::Float16, has_float_operands);
  }

  bool attention_pays(const Attention& attention, const Target& target) const override {
    return are_static(attention.output.batch) && attention.query().is_static() &&
           attention.key().is_static() && attention_fits(attention, target);
  }

  void adapt_tasks(Program& program, const Graph& /*graph*/, const Target& /*target*/,
                   const AlgorithmLimits& /*limits*/, Chooser& /*arranger*/) const override {
    for_each_task(program.body, [&](Task& task) { mark_unaligned(task, program.placements); });
    plan_memory_for_overlap(program);
  }

  std::span<const Template> templates() const override { return kTemplates; }

  ObjectCode build_object(const Kernel& kernel, const std::string& symbol, const Target& target,
                          const Listings& listings) const override {
    return compile(kernel, symbol, target, listings);
  }

  std::string preamble(Listing listing) const override {
    return std::string(listing == Listing::Cuda ? prelude() : "");
  }

  int64_t parallel_units(const Target& target) const override {
    return target.gpu->multiprocessors;
  }

  // A thread has 255 registers of four bytes, and needs about half of them for other things.
  int64_t vector_registers(const Target& target) const override {
    return 128 * 4 / target.vector_bytes;
  }

 private:
  const Backend& host_;
};

}  // namespace

std::unique_ptr<const Backend> make_backend(const Backend& host) {
  return std::make_unique<CudaBackend>(host);
}

}  // namespace ingot::cuda
