#pragma once

#include "frontend/onnx/file/tensor_data.h"
#include "frontend/onnx/tensors/tensor_builder.h"

// Integers of under 8 bits, several to a byte.
namespace ingot {

/// Code `position` of a stream, in its holder type. `byte_at` loads one uint8 of that stream.
Expr packed_code(const file::CodeType& type, const Expr& position,
                 const std::function<Expr(const Expr&)>& byte_at);

/// A tensor of the codes that `element` takes from `bytes`. If those are constant, it is a derived
/// constant, whose recipe shows how they are packed.
Value unpacked(TensorBuilder& b, const Value& bytes, const file::CodeType& type,
               const Extents& extents, const Element& element);

}  // namespace ingot
