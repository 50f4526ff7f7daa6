#include "codegen/cuda/operations.h"

#include <array>
#include <cmath>
#include <limits>

#include "support/error.h"

namespace ingot::cuda {
namespace {

using Texts = std::vector<std::string>;

bool is_narrow_index(const Expr& expr) {
  constexpr int64_t kLargest = std::numeric_limits<int32_t>::max();
  return expr.dtype() == DType::Int64 && expr.range().low >= -kLargest &&
         expr.range().high <= kLargest;
}

std::string infix(const std::string& a, const char* symbol, const std::string& b) {
  return fmt::format("({} {} {})", a, symbol, b);
}

std::string float_text(double value, bool is_double) {
  if (!std::isfinite(value)) {
    return is_double ? fmt::format("bit_cast<double>({:#x}ull)", std::bit_cast<uint64_t>(value))
                     : fmt::format("bit_cast<float>({:#x}u)",
                                   std::bit_cast<uint32_t>(static_cast<float>(value)));
  }
  std::string text =
      is_double ? fmt::format("{}", value) : fmt::format("{}", static_cast<float>(value));
  if (text.find_first_of(".e") == std::string::npos) text += ".0";
  if (!is_double) text += 'f';
  return std::signbit(value) ? "(" + text + ")" : text;
}

std::string cast_text(const Expr& expr, const std::string& value) {
  const DType to = expr.dtype();
  if (to == DType::Bool) return infix(value, "!=", "0");
  if (is_half(to)) {
    return call_text("float", {call_text(storage_type(to), {call_text("float", {value})})});
  }
  if (is_half(expr.operand(0).dtype()) && to == DType::Float32) return value;
  if (is_float(to) || !is_float(expr.operand(0).dtype()))
    return call_text(register_type(expr), {value});
  return call_text("saturate<" + storage_type(to) + ">",
                   {value, literal_text(Scalar::lowest(to)), literal_text(Scalar::highest(to))});
}

std::string on_floats(const Expr& expr, const Texts& x) {
  const auto math = [&](std::string_view name) {
    return call_text(fmt::format("{}{}", name, expr.dtype() == DType::Float64 ? "" : "f"), x);
  };
  switch (expr.op()) {
    case Op::Neg: return "(-" + x[0] + ")";
    case Op::Add: return infix(x[0], "+", x[1]);
    case Op::Sub: return infix(x[0], "-", x[1]);
    case Op::Mul: return infix(x[0], "*", x[1]);
    case Op::Div: return infix(x[0], "/", x[1]);
    case Op::Abs: return math("fabs");
    case Op::Round: return math("rint");
    case Op::Rem: return math("fmod");
    case Op::MulAdd: return math("fma");
    default: return math(to_string(expr.op()));
  }
}

// A sum or product that cannot wrap.
std::string on_indices(const Expr& expr, const Texts& x) {
  const bool is_sum = expr.op() == Op::Add;
  if (!is_narrow_index(expr) && is_narrow_index(expr.operand(0))) {
    return infix(call_text("i64", {x[0]}), is_sum ? "+" : "*", x[1]);
  }
  const auto term = [&](size_t i) {
    const Op op = expr.operand(i).op();
    return is_sum && (op == Op::Mul || (op == Op::Add && i == 0)) ? bare(x[i]) : x[i];
  };
  return infix(term(0), is_sum ? "+" : "*", term(1));
}

// The type that holds both operands.
std::string common_type(const Expr& expr) {
  const Expr& last = expr.operands().back();
  return register_type(is_narrow_index(last) ? expr.operand(0) : last);
}

std::string on_integers(const Expr& expr, const Texts& x) {
  const Op op = expr.op();
  const std::string type = storage_type(expr.dtype());
  const auto helper = [&](std::string_view name) {
    return call_text(fmt::format("{}<{}>", name, type), x);
  };
  const auto bitwise = [&](const char* symbol) {
    const std::string text = infix(x[0], symbol, x[1]);
    return expr.dtype() == DType::Bool ? text : call_text(type, {text});
  };
  if ((op == Op::Add || op == Op::Mul) && expr.range().is_bounded()) return on_indices(expr, x);
  if ((op == Op::FloorDiv || op == Op::FloorMod) && common_type(expr) == "int" &&
      expr.operand(0).range().low >= 0 && expr.operand(1).range().low > 0) {
    return call_text(op == Op::FloorDiv ? "quot" : "rem", x);
  }
  switch (op) {
    case Op::Not: return expr.dtype() == DType::Bool ? "(!" + x[0] + ")" : type + "(~" + x[0] + ")";
    case Op::And: return bitwise("&");
    case Op::Or: return bitwise("|");
    case Op::Xor: return bitwise("^");
    case Op::Neg: return helper("negate");
    case Op::Abs: return helper("magnitude");
    case Op::Div: return helper("divide");
    case Op::Rem: return helper("modulo");
    default: return helper(to_string(op));
  }
}

}  // namespace

std::string storage_type(DType type) {
  constexpr std::array kNames = {"bool", "i8",  "i16", "int",  "i64",   "u8",    "u16",
                                 "u32",  "u64", "f16", "bf16", "float", "double"};
  return kNames.at(static_cast<size_t>(type));
}

std::string register_type(const Expr& expr) {
  return is_narrow_index(expr) ? "int" : storage_type(accumulator_type(expr.dtype()));
}

std::string literal_text(Scalar value) {
  const DType type = value.dtype();
  if (is_float(type)) return float_text(value.as_float(), type == DType::Float64);
  const int64_t bits = value.bits();
  if (type == DType::Bool) return bits != 0 ? "true" : "false";
  if (!is_narrow_index(Expr(bits))) {
    return fmt::format("{}({:#x}ull)", storage_type(type), static_cast<uint64_t>(bits));
  }
  if (type != DType::Int64) return fmt::format("{}({})", storage_type(type), bits);
  return bits < 0 ? fmt::format("({})", bits) : std::to_string(bits);
}

std::string operation_text(const Expr& expr, const Texts& x) {
  switch (expr.op()) {
    case Op::Cast: return cast_text(expr, x[0]);
    case Op::Bitcast:
      return call_text(fmt::format("bit_cast<{}, {}>", storage_type(expr.dtype()),
                                   storage_type(expr.operand(0).dtype())),
                       x);
    case Op::Select: return fmt::format("({} ? {} : {})", x[0], x[1], x[2]);
    case Op::CheckedIndex:
      return call_text(register_type(expr), {call_text("checked_index", {x[0], x[1], "fault"})});
    case Op::Eq: return infix(x[0], "==", x[1]);
    case Op::Ne: return infix(x[0], "!=", x[1]);
    case Op::Lt: return infix(x[0], "<", x[1]);
    case Op::Le: return infix(x[0], "<=", x[1]);
    case Op::Min: return call_text("minimum<" + common_type(expr) + ">", x);
    case Op::Max: return call_text("maximum<" + common_type(expr) + ">", x);
    default: return is_float(expr.dtype()) ? on_floats(expr, x) : on_integers(expr, x);
  }
}

std::string bare(const std::string& text) {
  int depth = 0;
  for (size_t i = 0; i + 1 < text.size(); ++i) {
    depth += text[i] == '(' ? 1 : text[i] == ')' ? -1 : 0;
    if (depth == 0) return text;
  }
  return depth == 0 ? text : text.substr(1, text.size() - 2);
}

std::string call_text(const std::string& name, const Texts& arguments) {
  std::string text = name + "(";
  for (size_t i = 0; i < arguments.size(); ++i) text += (i == 0 ? "" : ", ") + bare(arguments[i]);
  return text + ")";
}

}  // namespace ingot::cuda
