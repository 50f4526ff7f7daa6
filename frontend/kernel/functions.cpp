#include "frontend/kernel/functions.h"

#include <array>

#include "support/error.h"

namespace ingot::kernel_language {
namespace {

constexpr auto kFunctions = std::to_array<Function>({
    {"+", 2, Op::Add},
    {"-", 2, Op::Sub},
    {"*", 2, Op::Mul},
    {"/", 2, Op::Div},
    {"%", 2, Op::Rem},
    {"-", 1, Op::Neg},
    {"abs", 1, Op::Abs},
    {"minimum", 2, Op::Min},
    {"maximum", 2, Op::Max},
    {"pow", 2, Op::Pow, true},
    {"floor", 1, Op::Floor, true},
    {"ceil", 1, Op::Ceil, true},
    {"sqrt", 1, Op::Sqrt, true},
    {"exp", 1, Op::Exp, true},
    {"log", 1, Op::Log, true},
    {"sigmoid", 1, Op::Sigmoid, true},
    {"tanh", 1, Op::Tanh, true},
    {"erf", 1, Op::Erf, true},
    {"sin", 1, Op::Sin, true},
    {"cos", 1, Op::Cos, true},
});

}  // namespace

const Function& function_of(const Term& term, const std::string& file) {
  for (const Function& function : kFunctions) {
    if (function.name == term.token.text && function.arity == term.operands.size()) return function;
  }
  reject(file, term.token,
         fmt::format("there is no function '{}' of {} argument(s)", term.token.text,
                     term.operands.size()));
}

Op combiner_named(const std::string& name) {
  if (name == "sum") return Op::Add;
  if (name == "prod") return Op::Mul;
  return name == "max" ? Op::Max : Op::Min;
}

}  // namespace ingot::kernel_language
