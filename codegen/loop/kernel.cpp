#include "codegen/loop/kernel.h"

#include <array>
#include <unordered_set>

#include "graph/interpreter/recipes.h"
#include "graph/ir/printer.h"
#include "graph/ir/traverse.h"
#include "support/error.h"
#include "support/overloaded.h"

namespace ingot {
namespace {

bool is_name(const Expr& expr) { return expr.op() == Op::Var || expr.op() == Op::Size; }

class Verifier {
 public:
  explicit Verifier(const Kernel& kernel)
      : writable_(kernel.outputs.begin(), kernel.outputs.end()) {
    for (const ScratchBuffer& scratch : kernel.scratch) writable_.insert(scratch.buffer);
    readable_ = writable_;
    for (const KernelInput& input : kernel.inputs) readable_.insert(input.buffer);
  }

  void check(const Statements& body, const Expr& loop_variable = {}, const Expr& thread = {}) {
    std::vector<Expr> defined;
    const auto define = [&](const Expr& variable, bool is_mutable) {
      INGOT_CHECK(is_name(variable) && is_mutable_.emplace(variable, is_mutable).second);
      defined.push_back(variable);
    };
    if (loop_variable.has_value()) define(loop_variable, false);
    if (thread.has_value()) define(thread, false);
    const Overloaded check_statement{
        [&](const Define& s) {
          check(s.value, s.variable.dtype(), s.variable.lanes());
          define(s.variable, s.is_mutable);
        },
        [&](const Assign& s) {
          INGOT_CHECK(is_mutable_.contains(s.variable) && is_mutable_.at(s.variable));
          check(s.value, s.variable.dtype(), s.variable.lanes());
        },
        [&](const Store& s) {
          INGOT_CHECK(writable_.contains(s.buffer));
          check(s.index, DType::Int64, s.index.lanes() == 1 ? 1 : s.value.lanes());
          check(s.value, s.buffer.dtype(), s.value.lanes());
        },
        [&](const Prefetch& s) {
          INGOT_CHECK(readable_.contains(s.buffer));
          check(s.index, DType::Int64, 1);
        },
        [&](const For& s) {
          check(s.extent, DType::Int64, 1);
          check(s.body, s.variable);
        },
        [&](const While& s) {
          check(s.condition, DType::Bool, 1);
          check(s.body);
        },
        [&](const When& s) {
          check(s.condition, DType::Bool, 1);
          check(s.then_body);
          check(s.else_body);
        },
        [&](const MatrixStep& s) {
          if (!s.buffer) return;
          INGOT_CHECK(
              (s.kind == MatrixStep::Kind::Store ? writable_ : readable_).contains(s.buffer));
          check(s.index, DType::Int64, 1);
        },
        [&](const Collective& s) {
          INGOT_CHECK(!s.result.has_value() ||
                      (is_mutable_.contains(s.result) && is_mutable_.at(s.result)));
          for (const Expr& operand : s.operands) check(operand, operand.dtype(), operand.lanes());
        }};
    for (const Statement& statement : body) std::visit(check_statement, statement.action);
    for (const Expr& variable : defined) is_mutable_.erase(variable);
  }

 private:
  void check(const Expr& root, DType type, int lanes) {
    if (root.dtype() != type || root.lanes() != lanes) {
      bug("expected {} lanes of {}: {}", lanes, to_string(type), to_string(root));
    }
    for_each_subexpression(root, [&](const Expr& expr) {
      if (expr.op() == Op::Reduce || (is_name(expr) && !is_mutable_.contains(expr)) ||
          (expr.op() == Op::Load && !readable_.contains(expr.source()))) {
        bug("{} is out of place in {}", to_string(expr), to_string(root));
      }
    });
  }

  std::unordered_set<Value> writable_;
  std::unordered_set<Value> readable_;
  /// The variables in scope.
  std::unordered_map<Expr, bool> is_mutable_;
};

std::string describe(const MatrixStep& step, Printer& printer) {
  using Kind = MatrixStep::Kind;
  const std::string matrix = fmt::format("matrix{}", step.matrix);
  if (step.kind == Kind::Clear) return matrix + " = 0";
  if (step.kind == Kind::MultiplyAdd) {
    return fmt::format("{} += matrix{} * matrix{}", matrix, step.left, step.right);
  }
  const std::string rows =
      fmt::format("{}[{}] by {}", step.buffer.name(), printer.text(step.index), step.pitch);
  return step.kind == Kind::Load ? matrix + " = " + rows : rows + " = " + matrix;
}

void print(const Statements& body, int indent, Printer& printer, std::string& out) {
  const auto line = [&](const std::string& text) { out += std::string(indent, ' ') + text + "\n"; };
  const auto text = [&](const Expr& expr) { return printer.text(expr); };
  const auto block = [&](const std::string& head, const Statements& inner) {
    line(head + ":");
    print(inner, indent + 2, printer, out);
  };
  const Overloaded print_statement{
      [&](const Define& s) {
        line(fmt::format("{} {} = {}", s.is_mutable ? "var" : "let", text(s.variable),
                         text(s.value)));
      },
      [&](const Assign& s) { line(fmt::format("{} = {}", text(s.variable), text(s.value))); },
      [&](const Store& s) {
        line(fmt::format("{}[{}] = {}", s.buffer.name(), text(s.index), text(s.value)));
      },
      [&](const Prefetch& s) {
        line(fmt::format("prefetch {}[{}]", s.buffer.name(), text(s.index)));
      },
      [&](const For& s) {
        block(fmt::format("for {} < {}", text(s.variable), text(s.extent)), s.body);
      },
      [&](const While& s) { block("while " + text(s.condition), s.body); },
      [&](const When& s) {
        block("if " + text(s.condition), s.then_body);
        if (!s.else_body.empty()) block("else", s.else_body);
      },
      [&](const MatrixStep& s) { line(describe(s, printer)); },
      [&](const Collective& s) {
        constexpr std::array kNames = {"barrier",
                                       "exchange",
                                       "load_fragment",
                                       "load_transposed_fragment",
                                       "multiply_fragments",
                                       "start_copy",
                                       "close_copies",
                                       "await_copies",
                                       "arrive"};
        std::string call = kNames.at(static_cast<size_t>(s.kind));
        for (const Expr& operand : s.operands) call += " " + text(operand);
        line(s.result.has_value() ? text(s.result) + " <- " + call : call);
      }};
  for (const Statement& statement : body) std::visit(print_statement, statement.action);
}

Value with_source(const Value& constant, const Value& placeholder, const Value& source) {
  if (constant == placeholder) return source;
  if (constant.recipe() == nullptr) return constant;
  const Node node = replace_inputs({*constant.recipe(), {constant}, {}}, [&](const Value& input) {
    return with_source(input, placeholder, source);
  });
  return derived_constant(source.name() + " (packed)", *node.as<Compute>());
}

}  // namespace

Value KernelInput::argument_for(const Value& input) const {
  return packed ? with_source(packed, placeholder, input) : input;
}

void verify(const Kernel& kernel) {
  for (const Phase& phase : kernel.phases)
    Verifier(kernel).check(phase.body, phase.item, phase.thread);
}

std::string to_string(const Kernel& kernel) {
  Printer printer;
  std::string out;
  for (const KernelInput& input : kernel.inputs) {
    out += fmt::format("  in {}{}\n", printer.declaration(input.buffer),
                       input.packed ? " (packed)" : "");
  }
  for (const Value& output : kernel.outputs) out += "  out " + printer.declaration(output) + "\n";
  for (const ScratchBuffer& scratch : kernel.scratch) {
    out += fmt::format("  {} {}\n", scratch.is_shared ? "shared" : "private",
                       printer.declaration(scratch.buffer));
  }
  for (const Phase& phase : kernel.phases) {
    out += fmt::format("  parallel {} < {}", printer.text(phase.item),
                       printer.text(phase.true_items.has_value() ? phase.true_items : phase.items));
    if (phase.thread.has_value()) {
      out += fmt::format(", {} < {}", printer.text(phase.thread), phase.threads);
    }
    out += phase.unifies_nans ? ", with one NaN:\n" : ":\n";
    print(phase.body, 4, printer, out);
  }
  return out;
}

}  // namespace ingot
