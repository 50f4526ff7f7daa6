#pragma once

#include <cstdint>
#include <string_view>

namespace ingot {

/// The operations of an expression. Operands of one operation share a type unless noted. Integer
/// arithmetic wraps. graph/ir/scalar.cpp defines each arithmetic one exactly.
enum class Op : uint8_t {
  Const,
  Var,
  Load,  // Operands: one int64 index per dimension of the value that is read.

  Cast,     // Float to integer truncates and saturates, and NaN gives 0. To bool: x != 0.
  Bitcast,  // Between types of one size, except bool. Half types only in the loop IR.

  // One operand. From Floor on, floats only.
  Neg,
  Abs,
  Not,  // Logical for bool, bitwise for integers.
  Floor,
  Ceil,
  Round,  // Ties go to even.
  Sqrt,
  Exp,
  Log,
  Sigmoid,
  Tanh,
  Erf,
  Log1p,
  Expm1,
  Sin,
  Cos,
  Tan,
  Asin,
  Acos,
  Atan,
  Sinh,
  Cosh,
  Asinh,
  Acosh,
  Atanh,

  // Two operands. Every integer division and remainder by zero gives 0.
  Add,
  Sub,
  Mul,
  Div,       // Integers truncate.
  Rem,       // Takes the dividend's sign, as C's % and fmod.
  FloorDiv,  // Integers only.
  FloorMod,  // Integers only; takes the divisor's sign.
  Min,       // Min and Max give NaN if either operand is NaN.
  Max,
  Pow,  // Floats only.
  And,  // And, Or and Xor are logical for bool, bitwise for integers. Both sides are evaluated.
  Or,
  Xor,
  Shl,  // A count that is negative, or the width or more, shifts every bit out.
  Shr,  // Arithmetic for signed types.

  // Comparisons give bool. With a NaN operand, only Ne is true.
  Eq,
  Ne,
  Lt,
  Le,

  Select,        // (condition, a, b). Both a and b may be evaluated.
  Guard,         // (condition, a, b). Only the chosen side is evaluated, so it can protect a Load.
  CheckedIndex,  // (index, extent). The index if in [0, extent); else 0, and the run fails.
  Reduce,        // (body, variable, extent, variable, extent, ...), combined by Expr::combiner().

  // Only in the loop IR.
  MulAdd,      // a * b + c, with one rounding or two.
  DotAdd,      // (rows, columns, sums); see dot_add().
  Broadcast,   // (scalar) in every lane.
  Iota,        // The lane's number.
  Shuffle,     // (a, b). Lane i is lane Expr::pattern()[i] of a followed by b.
  Lookup,      // (index). An entry of the table in Expr::pattern(); see lookup().
  Horizontal,  // (vector). Its lanes combined by Expr::combiner().

  // At every level. It comes last because the keys of tasks depend on the numbers of the others.
  Size,  // A symbol; see graph/ir/sizes.h.
};

constexpr bool is_only_in_loops(Op op) { return op >= Op::MulAdd && op <= Op::Horizontal; }
constexpr bool is_unary(Op op) { return op >= Op::Neg && op <= Op::Atanh; }
constexpr bool is_binary(Op op) { return op >= Op::Add && op <= Op::Le; }
constexpr bool is_comparison(Op op) { return op >= Op::Eq && op <= Op::Le; }
constexpr bool is_transcendental(Op op) {
  return (op >= Op::Exp && op <= Op::Atanh) || op == Op::Pow;
}

/// A lower-case name, such as "floor_div".
std::string_view to_string(Op op);

}  // namespace ingot
