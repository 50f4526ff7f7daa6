#include "graph/ir/op.h"

namespace ingot {

std::string_view to_string(Op op) {
  switch (op) {
    case Op::Const: return "const";
    case Op::Var: return "var";
    case Op::Load: return "load";
    case Op::Cast: return "cast";
    case Op::Bitcast: return "bitcast";
    case Op::Neg: return "neg";
    case Op::Abs: return "abs";
    case Op::Not: return "not";
    case Op::Floor: return "floor";
    case Op::Ceil: return "ceil";
    case Op::Round: return "round";
    case Op::Sqrt: return "sqrt";
    case Op::Exp: return "exp";
    case Op::Log: return "log";
    case Op::Sigmoid: return "sigmoid";
    case Op::Tanh: return "tanh";
    case Op::Erf: return "erf";
    case Op::Log1p: return "log1p";
    case Op::Expm1: return "expm1";
    case Op::Sin: return "sin";
    case Op::Cos: return "cos";
    case Op::Tan: return "tan";
    case Op::Asin: return "asin";
    case Op::Acos: return "acos";
    case Op::Atan: return "atan";
    case Op::Sinh: return "sinh";
    case Op::Cosh: return "cosh";
    case Op::Asinh: return "asinh";
    case Op::Acosh: return "acosh";
    case Op::Atanh: return "atanh";
    case Op::Add: return "add";
    case Op::Sub: return "sub";
    case Op::Mul: return "mul";
    case Op::Div: return "div";
    case Op::Rem: return "rem";
    case Op::FloorDiv: return "floor_div";
    case Op::FloorMod: return "floor_mod";
    case Op::Min: return "min";
    case Op::Max: return "max";
    case Op::Pow: return "pow";
    case Op::And: return "and";
    case Op::Or: return "or";
    case Op::Xor: return "xor";
    case Op::Shl: return "shl";
    case Op::Shr: return "shr";
    case Op::Eq: return "eq";
    case Op::Ne: return "ne";
    case Op::Lt: return "lt";
    case Op::Le: return "le";
    case Op::Select: return "select";
    case Op::Guard: return "guard";
    case Op::CheckedIndex: return "checked_index";
    case Op::Reduce: return "reduce";
    case Op::MulAdd: return "mul_add";
    case Op::DotAdd: return "dot_add";
    case Op::Broadcast: return "broadcast";
    case Op::Iota: return "iota";
    case Op::Shuffle: return "shuffle";
    case Op::Lookup: return "lookup";
    case Op::Horizontal: return "horizontal";
    case Op::Size: return "size";
  }
  return "?";
}

}  // namespace ingot
