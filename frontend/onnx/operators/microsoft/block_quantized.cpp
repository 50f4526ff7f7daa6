// Operators on weights of 2, 4 or 8 bits, with a scale for each block of them.

#include "frontend/onnx/operators/microsoft/operators.h"
#include "frontend/onnx/operators/quantization.h"
#include "frontend/onnx/tensors/math.h"
#include "frontend/onnx/tensors/packed_codes.h"
#include "frontend/onnx/tensors/views.h"
#include "graph/ir/traverse.h"
#include "support/arithmetic.h"

namespace ingot::microsoft {
namespace {

file::CodeType read_bits(Call& call) {
  const int64_t bits = call.integer("bits", 4);
  if (bits != 2 && bits != 4 && bits != 8) refuse("bits is {}, but must be 2, 4 or 8.", bits);
  return {static_cast<int>(bits), DType::UInt8};
}

int64_t read_size(Call& call, std::string_view name, std::optional<int64_t> fallback = {}) {
  const int64_t size = call.integer(name, fallback);
  if (size < 1 || size > kMaxElements) refuse("{} is {}, which is out of range.", name, size);
  return size;
}

/// The zero point where none is given.
Expr middle_code(const file::CodeType& type) {
  return integer_literal(DType::UInt8, 1 << (type.bits - 1));
}

/// The code at `indices` of a tensor that `bytes` holds packed along its last dimension.
Expr code_in_row(const Value& bytes, const file::CodeType& type, const Indices& indices) {
  if (bytes.dtype() != DType::UInt8) refuse("packed codes must be uint8.");
  return packed_code(type, indices.back(), [&](const Expr& position) {
    return bytes(replaced(indices, indices.size() - 1, position));
  });
}

/// The weights of a MatMulNBits as [depth, width]. Its inputs have one row for each column.
Value nbits_weights(Call& call, TensorBuilder& b, int64_t depth, int64_t width, DType type) {
  const file::CodeType code_type = read_bits(call);
  const int64_t block = read_size(call, "block_size");
  const int64_t blocks = ceil_div(depth, block);
  // Older files have these inputs flat.
  const auto rows_of = [&](int position, int64_t length) {
    return reshape(b, call.input(position), {width, length});
  };
  const auto columns_of_codes = [&](const Value& bytes, int64_t count) {
    return unpacked(b, bytes, code_type, {count, width},
                    [&](const Indices& i) { return code_in_row(bytes, code_type, {i[1], i[0]}); });
  };
  const Value codes =
      columns_of_codes(rows_of(1, blocks * ceil_div(block, code_type.per_byte())), depth);
  const Value groups = call.has_input(4) ? flattened(b, call.input(4, Types::Integer)) : Value();
  if (groups && static_size(groups.shape()[0]) < depth) refuse_shapes("g_idx is too short.");
  const auto spread = [&](const Value& by_block) -> Parameter {
    if (!groups) return in_blocks(b, by_block, codes, 0, block);
    return
        [=](const Indices& i) { return by_block({wrapped_index(groups({i[0]}), blocks), i[1]}); };
  };
  call.input(2, Types::Float);
  const Parameter scale = spread(transposed(b, rows_of(2, blocks)));
  if (!call.has_input(3)) {
    return dequantized(
        b, codes, scale, [&](const Indices&) { return middle_code(code_type); }, type);
  }
  if (!is_float(call.input(3).dtype())) {
    const Value packed = rows_of(3, ceil_div(blocks, code_type.per_byte()));
    return dequantized(b, codes, scale, spread(columns_of_codes(packed, blocks)), type);
  }
  const Parameter zero = spread(transposed(b, rows_of(3, blocks)));
  return b.compute(codes.shape(), [&](const Indices& i) {
    const auto real = [](const Expr& x) { return cast(DType::Float32, x); };
    return cast(type, (real(codes(i)) - real(zero(i))) * real(scale(i)));
  });
}

/// `x` rounded to int8, with a scale for each `block` of its last dimension.
Value rounded_in_blocks(TensorBuilder& b, const Value& x, int64_t block) {
  const size_t last = x.rank() - 1;
  const Shape blocks = replaced(x.shape(), last, x.extents()[last] / block);
  const Value scales = b.compute(blocks, [&](const Indices& i) {
    const auto magnitude = [&](const Indices& member) {
      return unary(Op::Abs, x(replaced(i, last, i[last] * block + member[0])));
    };
    return reduce(Op::Max, {block}, magnitude) / INT8_MAX;
  });
  const Parameter scale = in_blocks(b, scales, x, x.rank() - 1, block);
  const Parameter zero = [](const Indices&) { return integer_literal(DType::Int8, 0); };
  return dequantized(b, quantized(b, x, scale, zero), scale, zero);
}

Results import_matmul_nbits(Call& call, TensorBuilder& b) {
  // The levels between permit half types, which would gain nothing here.
  constexpr int64_t kLevelOfInt8 = 4;
  const bool permits_bytes = call.integer("accuracy_level", 0) == kLevelOfInt8;
  if (call.flag("weight_prepacked")) {
    refuse("its weights are packed for one GPU. Export the model without prepacking them.");
  }
  const Value x = call.input(0, Types::Float);
  const int64_t depth = read_size(call, "K");
  const int64_t width = read_size(call, "N");
  Value y;
  if (call.input(1).count() > 0) {
    const int64_t block = read_size(call, "block_size");
    const bool rounds = permits_bytes && x.dtype() == DType::Float32 && !call.has_input(4) &&
                        depth % block == 0 && x.rank() > 0 && x.shape().back() == Dim(depth);
    y = matmul(b, rounds ? rounded_in_blocks(b, x, block) : x,
               nbits_weights(call, b, depth, width, x.dtype()));
  } else {
    // Empty weights stand for a projection that is left out.
    call.items();
    call.ignore("bits");
    call.ignore("block_size");
    expect_least_rank(x, 1, "the input");
    y = b.filled(replaced(x.shape(), x.rank() - 1, width), literal(accumulator_type(x.dtype()), 0));
  }
  if (call.has_input(5)) y = combine(b, Op::Add, y, conform(b, call.real(5), {width}, "the bias"));
  return call.narrow(y);
}

/// An input of GatherBlockQuantized, read from its packed bytes, so that only those are stored.
struct PackedTable {
  /// uint8 holds its codes along the last dimension. A type of 4 bits holds one in each element.
  PackedTable(Call& call, int position) : values(call.codes(position)), type(read_bits(call)) {
    is_typed = std::holds_alternative<Unusable>(call.item(position));
    expect_least_rank(values, 1, "a table");
  }

  int64_t per_element() const { return is_typed ? 1 : type.per_byte(); }

  Expr operator()(const Indices& indices) const {
    if (!is_typed) return code_in_row(values, type, indices);
    const Compute* recipe = values.recipe();
    return recipe != nullptr ? substitute(recipe->body, recipe->axes, indices) : values(indices);
  }

  Value values;
  file::CodeType type;
  bool is_typed = false;
};

Results import_gather_block_quantized(Call& call, TensorBuilder& b) {
  const PackedTable table(call, 0);
  const int rank = table.values.rank();
  Extents extents;
  for (const Dim& dim : table.values.shape()) extents.push_back(static_size(dim));
  extents.back() *= table.per_element();
  const int axis = normal_axis(call.integer("gather_axis", 0), rank);
  const int blocked = normal_axis(call.integer("quantize_axis", 1), rank);
  if (extents[axis] == 0) refuse_shapes("it indexes an empty dimension.");
  const int64_t block = read_size(call, "block_size", 128);
  const Extents blocks = replaced(extents, blocked, ceil_div(extents[blocked], block));
  const Value scales = conform(b, call.input(2, Types::Float), static_shape(blocks), "scales");
  std::optional<PackedTable> zeros;
  if (call.has_input(3)) {
    const int64_t last = ceil_div(blocks.back(), zeros.emplace(call, 3).per_element());
    if (zeros->values.shape() != static_shape(replaced(blocks, rank - 1, last))) {
      refuse_shapes("the zero points {} do not fit the scales.", to_string(zeros->values.shape()));
    }
  }
  const Expr usual_zero = table.is_typed ? Expr(0) : middle_code(table.type);

  const Value indices = call.input(1, Types::Integer);
  const Shape shape = static_shape(extents);
  const int end = axis + indices.rank();
  const Shape result = chain(chain(part(shape, 0, axis), indices.shape()), part(shape, axis + 1));
  return b.compute(result, [&](const Indices& i) {
    const Expr given = to_index(indices(part(i, axis, end)));
    const Expr row = select(lt(given, 0), given + extents[axis], given);
    const Indices at =
        chain(chain(part(i, 0, axis), {trusted_index(row, shape[axis])}), part(i, end));
    const Indices in_block = replaced(at, blocked, floor_div(at[blocked], block));
    const Expr zero = zeros ? (*zeros)(in_block) : usual_zero;
    const Expr steps = cast(DType::Int32, table(at)) - cast(DType::Int32, zero);
    const Expr scale = widen(scales(in_block));
    // Unlike Gather, it gives zeros for an index out of range.
    const Expr is_inside = le(0, row) & lt(row, extents[axis]);
    return cast(scales.dtype(), select(is_inside, cast(scale.dtype(), steps) * scale, 0));
  });
}

}  // namespace

Operators block_quantized_operators() {
  return {
      {"com.microsoft.GatherBlockQuantized", 1, import_gather_block_quantized, "Integers only."},
      {"com.microsoft.MatMulNBits", 1, import_matmul_nbits,
       "At `accuracy_level` 4, float32 data is rounded to int8 in blocks. Not with "
       "`weight_prepacked`."},
  };
}

}  // namespace ingot::microsoft
