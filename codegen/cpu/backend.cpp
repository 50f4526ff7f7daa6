#include "codegen/cpu/backend.h"

#include <array>

#include "codegen/cpu/block_codes.h"
#include "codegen/cpu/chains.h"
#include "codegen/cpu/direct_sums.h"
#include "codegen/cpu/llvm/compile_kernel.h"
#include "codegen/cpu/matrix_emulation.h"
#include "codegen/cpu/side_by_side.h"
#include "codegen/cpu/templates/algorithms/algorithms.h"
#include "codegen/cpu/templates/micro_kernel.h"
#include "codegen/cpu/templates/templates.h"
#include "codegen/cpu/tied_embeddings.h"
#include "graph/passes/passes.h"
#include "graph/precision/half_storage.h"
#include "graph/tasks/memory_plan.h"

namespace ingot::cpu {
namespace {

template <typename Anchor, bool (*Emit)(TemplateContext&)>
bool emit_alone(TemplateContext& context) {
  if (!context.task.is<Anchor>()) return false;
  with_turned_output(context, [&] { Emit(context); });
  return true;
}

constexpr auto kTemplates = std::to_array<Template>({
    {"attention", 1, emit_attention},
    {"chain", 1, emit_chain},
    {"side_by_side", 1, emit_side_by_side},
    {"contraction", 1, emit_alone<Contraction, emit_contraction>},
    {"window", 1, emit_alone<Window, emit_window>},
    {"rows", 1, emit_rows},
    {"generic", 1, emit_generic},
    {"scatter", 1, emit_scatter},
    {"scan", 1, emit_scan},
    {"sort", 1, emit_arg_sort},
    {"nms", 1, emit_non_max_suppression},
});

class CpuBackend : public Backend {
 public:
  std::string device() const override { return "cpu"; }
  const Backend* host() const override { return nullptr; }
  bool offers(Precision precision) const override { return precision != Precision::Float16; }
  bool offers(Listing listing) const override { return listing != Listing::Cuda; }

  std::optional<DType> byte_type(const Target& target) const override {
    return data_byte_type(target);
  }

  void adapt_graph(Graph& graph, const Target& target, Chooser& arranger) const override {
    merge_siblings(graph.body, arranger.lazy_flag("merge_siblings", true));
    if (target.precision != Precision::BFloat16) return;
    store_operands_as_half(graph.body, DType::BFloat16, [&](const Contraction& contraction) {
      return multiplies_bfloat16(target, contraction);
    });
  }

  bool attention_pays(const Attention& attention, const Target& /*target*/) const override {
    return cpu::attention_pays(attention);
  }

  void adapt_tasks(Program& program, const Graph& graph, const Target& target,
                   const AlgorithmLimits& limits, Chooser& arranger) const override {
    mark_direct_sums(program, graph, limits);
    keep_block_codes(program);
    tie_embeddings(program, target);
    form_chains(program, target, arranger);
    put_side_by_side(program, target, arranger.lazy_flag("side_by_side", false));
    plan_memory(program);
  }

  std::span<const Template> templates() const override { return kTemplates; }

  Kernel legalize(Kernel kernel, const Target& target) const override {
    return target.has_feature("amx-tile") ? kernel : without_matrix_unit(std::move(kernel));
  }

  ObjectCode build_object(const Kernel& kernel, const std::string& symbol, const Target& target,
                          const Listings& listings) const override {
    return compile_kernel(kernel, symbol, target, listings);
  }

  int64_t parallel_units(const Target& target) const override { return target.threads; }
  int64_t vector_registers(const Target& target) const override { return target.vector_registers; }
};

}  // namespace

const Backend& backend() {
  static const CpuBackend instance;
  return instance;
}

}  // namespace ingot::cpu
