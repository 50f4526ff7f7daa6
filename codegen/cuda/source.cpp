#include "codegen/cuda/source.h"

#include <algorithm>

#include "codegen/cuda/expression_printer.h"
#include "codegen/cuda/operations.h"
#include "support/error.h"

namespace ingot::cuda {
namespace {

constexpr int64_t kLongestUnrolledLoop = 16;
constexpr int64_t kMostDeclaredSharedBytes = 48 << 10;

bool holds(const Statements& body, const std::function<bool(const Statement&)>& is_wanted) {
  return std::any_of(body.begin(), body.end(), [&](const Statement& statement) {
    const auto* loop = std::get_if<For>(&statement.action);
    const auto* branch = std::get_if<When>(&statement.action);
    return is_wanted(statement) || (loop != nullptr && holds(loop->body, is_wanted)) ||
           (branch != nullptr &&
            (holds(branch->then_body, is_wanted) || holds(branch->else_body, is_wanted)));
  });
}

// An outer loop stays rolled, which bounds registers and compile time. An inner one is unrolled so
// that its loads overlap.
std::string unroll_pragma(const For& loop) {
  const bool is_outer = holds(loop.body, [](const Statement& statement) {
    const auto* collective = std::get_if<Collective>(&statement.action);
    return std::holds_alternative<For>(statement.action) ||
           (collective != nullptr && collective->kind == Collective::Kind::Barrier);
  });
  const auto extent = loop.extent.as_integer();
  return is_outer                                    ? "#pragma unroll 1"
         : extent && *extent <= kLongestUnrolledLoop ? "#pragma unroll"
                                                     : "#pragma unroll 4";
}

class PhasePrinter {
 public:
  PhasePrinter(const Kernel& kernel, const Phase& phase, const SourceOptions& options,
               Source& source)
      : kernel_(kernel), phase_(phase), options_(options), source_(source) {}

  std::string print(const std::string& name) {
    const std::string body = lines_.nested([&] {
      if (options_.is_half_precision) lines_.add("using for_half_precision::sigmoidf;");
      for (const KernelInput& input : kernel_.inputs) add_argument(input.buffer, "const ");
      for (const Value& output : kernel_.outputs) add_argument(output, "");
      for (const ScratchBuffer& scratch : kernel_.scratch) add_scratch(scratch);
      lines_.add("const " + expressions_.declare(phase_.item) + " = blockIdx.x;");
      lines_.add("const " + expressions_.declare(phase_.thread) + " = threadIdx.x;");
      for (const Statement& statement : phase_.body) std::visit(*this, statement.action);
    });
    return fmt::format(
        "// {} blocks\nextern \"C\" __global__ void __launch_bounds__({}{}) {}(\n{}"
        "    char* workspace, int* fault) {{\n{}}}\n",
        phase_.items, phase_.threads, options_.may_take_all_registers ? ", 1" : "", name,
        parameters_, body);
  }

  void operator()(const Define& s) {
    const std::string value = expressions_.print(s.value);
    lines_.add(fmt::format("{}{} = {};", s.is_mutable ? "" : "const ",
                           expressions_.declare(s.variable, s.is_mutable ? Expr() : s.value),
                           value));
  }

  void operator()(const Assign& s) { assign(s.variable, expressions_.print(s.value)); }
  void operator()(const Store& s) { expressions_.store(s.buffer, s.index, s.value); }
  void operator()(const Prefetch& /*statement*/) { bug("GPU templates do not prefetch"); }
  void operator()(const MatrixStep& /*statement*/) { bug("a GPU multiplies fragments instead"); }
  void operator()(const While& /*statement*/) { bug("GPU templates have only counted loops"); }

  void operator()(const For& s) {
    const std::string extent = expressions_.print(s.extent);
    const std::string declaration = expressions_.declare(s.variable);
    lines_.add(unroll_pragma(s));
    lines_.add_block(fmt::format("for ({0} = 0; {1} < {2}; ++{1})", declaration,
                                 expressions_.name_of(s.variable),
                                 s.extent.operands().empty() ? extent : "(" + extent + ")"),
                     nested(s.body));
  }

  void operator()(const When& s) {
    const std::string condition = expressions_.print(s.condition);
    const std::string then_lines = nested(s.then_body);
    lines_.add_block("if (" + condition + ")", then_lines, nested(s.else_body));
  }

  void operator()(const Collective& s) {
    using Kind = Collective::Kind;
    const auto operand = [&](size_t i) { return expressions_.print(s.operands[i]); };
    switch (s.kind) {
      case Kind::Barrier: return lines_.add("__syncthreads();");
      case Kind::Exchange: return assign(s.result, call_text("exchange", {operand(0), operand(1)}));
      case Kind::MultiplyFragments:
        return lines_.add(call_text("multiply_fragments",
                                    {expressions_.name_of(s.result), operand(0), operand(1)}) +
                          ";");
      case Kind::StartCopy: return expressions_.start_copy(s.operands[0], s.operands[1]);
      case Kind::CloseCopies: return lines_.add("close_copies();");
      case Kind::AwaitCopies: return lines_.add("await_copies<" + operand(0) + ">();");
      case Kind::Arrive:
        source_.counters = std::max(source_.counters, s.operands[0].range().high + 1);
        return assign(s.result,
                      call_text("arrive", {"fault + 1 + (" + operand(0) + ")", operand(1)}));
      case Kind::LoadFragment:
      case Kind::LoadTransposedFragment:
        const Expr& row = s.operands[0];
        assign(s.result,
               call_text(fmt::format("load_fragment<{}>", s.kind != Kind::LoadFragment),
                         {expressions_.name_of(row.source()), expressions_.print(row.operand(0))}));
    }
  }

 private:
  std::string nested(const Statements& body) {
    return lines_.nested([&] {
      for (const Statement& statement : body) std::visit(*this, statement.action);
    });
  }

  void assign(const Expr& variable, const std::string& value) {
    lines_.add(expressions_.name_of(variable) + " = " + value + ";");
  }

  void add_argument(const Value& buffer, const std::string& qualifier) {
    const std::string name = expressions_.add_buffer(
        buffer, std::count(kernel_.unaligned.begin(), kernel_.unaligned.end(), buffer) == 0);
    const std::string type = qualifier + storage_type(buffer.dtype());
    parameters_ += fmt::format("    {}* __restrict__ {}_data,\n", type, name);
    lines_.add(fmt::format("const Array<{0}, {1}> {2}{{{2}_data}};", type, buffer.count(), name));
  }

  void add_scratch(const ScratchBuffer& scratch) {
    const std::string name = expressions_.add_buffer(scratch.buffer, true);
    const std::string type = storage_type(scratch.buffer.dtype());
    const int64_t count = scratch.buffer.count();
    if (scratch.is_shared) {
      lines_.add(fmt::format("const Array<{0}, {1}> {2}{{({0}*)(workspace + {3})}};", type, count,
                             name, scratch.offset));
      return;
    }
    if (source_.launch_shared_bytes > 0) {
      lines_.add(fmt::format("const auto {} = launch_shared<{}, {}, {}>();", name, type, count,
                             scratch.offset));
      return;
    }
    lines_.add(
        fmt::format("__shared__ Shared<{}, {}> {}_data;", type, std::max<int64_t>(count, 1), name));
    lines_.add(fmt::format("const auto {0} = {0}_data.array();", name));
  }

  const Kernel& kernel_;
  const Phase& phase_;
  const SourceOptions& options_;
  Source& source_;
  Lines lines_;
  ExpressionPrinter expressions_{lines_};
  std::string parameters_;
};

}  // namespace

Source print_source(const Kernel& kernel, const std::string& symbol, const SourceOptions& options) {
  Source source;
  if (kernel.thread_scratch_bytes > kMostDeclaredSharedBytes)
    source.launch_shared_bytes = kernel.thread_scratch_bytes;
  for (const Phase& phase : kernel.phases) {
    const size_t number = source.entry_points.size();
    source.entry_points.push_back(number == 0 ? symbol : fmt::format("{}_phase{}", symbol, number));
    source.text += PhasePrinter(kernel, phase, options, source).print(source.entry_points.back());
  }
  source.can_fault = source.text.find("checked_index(") != std::string::npos;
  return source;
}

}  // namespace ingot::cuda
