#include "frontend/onnx/tensors/packed_codes.h"

#include "graph/interpreter/recipes.h"

namespace ingot {

Expr packed_code(const file::CodeType& type, const Expr& position,
                 const std::function<Expr(const Expr&)>& byte_at) {
  const Expr byte = byte_at(floor_div(position, type.per_byte()));
  if (type.bits == 8) return cast(type.holder, byte);
  // Up to the top of the byte and down again, which extends a sign.
  const Expr bits_above = 8 - type.bits - floor_mod(position, type.per_byte()) * type.bits;
  const Expr at_top = binary(Op::Shl, byte, cast(DType::UInt8, bits_above));
  return binary(Op::Shr, cast(type.holder, at_top), 8 - type.bits);
}

Value unpacked(TensorBuilder& b, const Value& bytes, const file::CodeType& type,
               const Extents& extents, const Element& element) {
  const Shape shape = static_shape(extents);
  if (file::checked_count(extents) == 0) return b.filled(shape, integer_literal(type.holder, 0));
  if (!bytes.is_constant() || bytes.recipe() != nullptr) return b.compute(shape, element);
  b.graph().allow_for(bytes.constant(), type.per_byte());
  const std::vector<Axis> axes = make_axes("i", shape);
  return derived_constant(b.graph().unique_name(), {axes, element(indices_of(axes))});
}

}  // namespace ingot
