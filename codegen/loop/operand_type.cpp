#include "codegen/loop/operand_type.h"

#include "graph/ir/traverse.h"
#include "support/overloaded.h"

namespace ingot {
namespace {

void find_operands(const Statements& body, std::optional<DType>& narrowest) {
  const auto note = [&](DType type) {
    if (!narrowest || size_of(type) < size_of(*narrowest)) narrowest = type;
  };
  const auto search = [&](const Expr& value) {
    for (const Expr& dot : find_all(value, Op::DotAdd)) note(dot.operand(0).dtype());
  };
  const Overloaded visit{[&](const Define& define) { search(define.value); },
                         [&](const Assign& assign) { search(assign.value); },
                         [&](const Store& store) { search(store.value); },
                         [](const Prefetch& /*prefetch*/) {},
                         [](const MatrixStep& /*step*/) {},
                         [&](const For& loop) { find_operands(loop.body, narrowest); },
                         [&](const While& loop) { find_operands(loop.body, narrowest); },
                         [&](const When& when) {
                           find_operands(when.then_body, narrowest);
                           find_operands(when.else_body, narrowest);
                         },
                         [&](const Collective& collective) {
                           if (collective.kind == Collective::Kind::MultiplyFragments) {
                             note(DType::Float16);
                           }
                         }};
  for (const Statement& statement : body) std::visit(visit, statement.action);
}

}  // namespace

std::optional<DType> narrow_operand_type(const Kernel& kernel) {
  std::optional<DType> narrowest;
  for (const Phase& phase : kernel.phases) {
    find_operands(phase.body, narrowest);
    if (!phase.matrices.empty()) narrowest = phase.matrices.back().type;
  }
  return narrowest == DType::UInt8 ? DType::Int8 : narrowest;
}

}  // namespace ingot
