// Sequences and optionals. They exist only at compile time, as lists of tensors or as stacks.

#include "frontend/onnx/tensors/views.h"
#include "frontend/onnx/translation/operator_table.h"

namespace ingot {
namespace {

void check_length(int64_t length) {
  if (length > kMaxListLength)
    refuse("the sequence is past the limit of {} tensors.", kMaxListLength);
}

Sequence sequence_of(std::vector<Value> tensors) {
  check_length(std::ssize(tensors));
  for (const Value& tensor : tensors) {
    if (tensor.dtype() != tensors.front().dtype()) refuse("the sequence's tensors differ in type.");
  }
  return {std::move(tensors)};
}

/// The position at input `index` within [0, last], counted from `length` if negative.
size_t position_in(Call& call, int index, int64_t length, int64_t last) {
  const int64_t given = call.has_input(index) ? call.constant_integer(index) : last;
  const int64_t position = given < 0 ? given + length : given;
  if (position < 0 || position > last) {
    refuse_shapes("the position {} is outside a sequence of {}.", given, length);
  }
  return position;
}

Results import_sequence_empty(Call& call, TensorBuilder& /*b*/) {
  call.dtype("dtype", DType::Float32);
  return Sequence();
}

Results import_sequence_construct(Call& call, TensorBuilder& /*b*/) {
  return sequence_of(call.inputs());
}

Results import_sequence_length(Call& call, TensorBuilder& b) {
  const Sequence& list = call.any_sequence(0);
  return b.scalar(list.stack ? list.stack.shape()[0].extent() : std::ssize(list.tensors));
}

Results import_sequence_insert(Call& call, TensorBuilder& b) {
  if (const Value& rows = call.any_sequence(0).stack; rows && !call.has_input(2)) {
    return Sequence{{}, concat(b, {rows, unsqueeze(b, call.input_like(1, rows), 0)}, 0)};
  }
  const std::vector<Value>& tensors = call.sequence(0).tensors;
  const size_t position = position_in(call, 2, std::ssize(tensors), std::ssize(tensors));
  return sequence_of(inserted(tensors, position, call.input(1)));
}

Results import_sequence_erase(Call& call, TensorBuilder& /*b*/) {
  const std::vector<Value>& tensors = call.sequence(0).tensors;
  return Sequence{
      removed(tensors, position_in(call, 1, std::ssize(tensors), std::ssize(tensors) - 1))};
}

Results import_sequence_at(Call& call, TensorBuilder& b) {
  if (const Value& rows = call.any_sequence(0).stack) {
    return take(b, rows, 0, wrapped_index(call.scalar(1, Types::Integer), rows.shape()[0]));
  }
  const std::vector<Value>& tensors = call.sequence(0).tensors;
  const int64_t length = std::ssize(tensors);
  const Expr position = call.scalar(1, Types::Integer);
  bool are_alike = length > 0;
  for (const Value& tensor : tensors) are_alike = are_alike && tensor.shape() == tensors[0].shape();
  if (position.op() == Op::Const || !are_alike)
    return tensors[position_in(call, 1, length, length - 1)];
  return take(b, stack(b, tensors, 0), 0, wrapped_index(position, length));
}

Results import_split_to_sequence(Call& call, TensorBuilder& b) {
  const Value x = call.input(0);
  const int axis = normal_axis(call.integer("axis", 0), x.rank());
  const bool drops_axis = !call.flag("keepdims", true) && !call.has_input(1);
  Indices sizes;
  if (call.has_input(1) && call.input(1).rank() > 0) {
    check_length(call.input(1).count());
    sizes = call.index_list(1);
  } else if (!x.shape()[axis].is_static() && !call.has_input(1)) {
    const Value rows = move_axis(b, x, axis, 0);
    return Sequence{{}, drops_axis ? rows : unsqueeze(b, rows, axis + 1)};
  } else {
    const int64_t total = static_size(x.shape()[axis]);
    const int64_t size = call.has_input(1) ? call.constant_integer(1) : 1;
    if (size < 1 || total / size > kMaxListLength) {
      refuse("cannot split {} into at most {} pieces of {}.", total, kMaxListLength, size);
    }
    sizes.assign(total / size, size);
    if (total % size != 0) sizes.push_back(total % size);
  }
  std::vector<Value> pieces = split(b, x, axis, sizes);
  for (Value& piece : pieces) piece = drops_axis ? take(b, piece, axis, 0) : piece;
  return sequence_of(pieces);
}

Results import_concat_from_sequence(Call& call, TensorBuilder& b) {
  if (const Value& rows = call.any_sequence(0).stack) {
    const bool stays = call.flag("new_axis");
    const int axis = normal_axis(call.integer("axis"), rows.rank() - (stays ? 0 : 1));
    const Value moved = move_axis(b, rows, 0, axis);
    if (stays) return moved;
    const Dim joined = merged(b, part(moved.shape(), axis, axis + 2));
    return reshape(b, moved, replaced(removed(moved.shape(), axis), axis, joined));
  }
  const std::vector<Value>& tensors = call.sequence(0).tensors;
  if (tensors.empty()) refuse_shapes("the sequence is empty.");
  const bool is_new = call.flag("new_axis");
  const int axis = normal_axis(call.integer("axis"), tensors.front().rank() + (is_new ? 1 : 0));
  return is_new ? stack(b, tensors, axis) : concat(b, tensors, axis);
}

Results import_sequence_map(Call& call, TensorBuilder& /*b*/) {
  const file::Graph& body = call.graph("body");
  const int64_t length = std::ssize(call.sequence(0).tensors);
  const Items inputs = call.items();
  Items outputs(body.outputs.size(), Sequence());
  const int64_t before = call.serial_number();
  for (int64_t position = 0; position < length; ++position) {
    if (is_too_long_to_unroll(length, position, call.serial_number() - before)) {
      refuse(
          "written out for {} tensors, its body is past the limit of {} nodes. Use a shorter "
          "sequence.",
          length, kMaxNodes);
    }
    Items arguments;
    for (const Item& input : inputs) {
      const auto* sequence = std::get_if<Sequence>(&input);
      if (sequence != nullptr && (sequence->stack || std::ssize(sequence->tensors) != length)) {
        refuse_shapes("the sequences differ in length.");
      }
      arguments.push_back(sequence != nullptr ? sequence->tensors[position] : input);
    }
    const Items results = call.run(body, arguments);
    for (size_t i = 0; i < results.size(); ++i) {
      std::get<Sequence>(outputs[i]).tensors.push_back(tensor_in(results[i], "a result"));
    }
  }
  return outputs;
}

Results import_optional(Call& call, TensorBuilder& /*b*/) {
  // The type of nothing is never needed.
  call.ignore("type");
  return {call.item(0)};
}

Results import_optional_has_element(Call& call, TensorBuilder& b) {
  return b.scalar(boolean(!std::holds_alternative<std::monostate>(call.item(0))));
}

Results import_optional_get_element(Call& call, TensorBuilder& /*b*/) {
  if (!call.has_input(0)) refuse_shapes("the optional is empty.");
  return {call.item(0)};
}

}  // namespace

Operators sequence_operators() {
  constexpr std::string_view kPosition = "`position` is constant.";
  return {
      {"ConcatFromSequence", 11, import_concat_from_sequence},
      {"Optional", 15, import_optional},
      {"OptionalGetElement", 15, import_optional_get_element},
      {"OptionalHasElement", 15, import_optional_has_element},
      {"SequenceAt", 11, import_sequence_at,
       "`position` is constant, or the tensors have one shape."},
      {"SequenceConstruct", 11, import_sequence_construct},
      {"SequenceEmpty", 11, import_sequence_empty},
      {"SequenceErase", 11, import_sequence_erase, kPosition},
      {"SequenceInsert", 11, import_sequence_insert, kPosition},
      {"SequenceLength", 11, import_sequence_length},
      {"SequenceMap", 17, import_sequence_map},
      {"SplitToSequence", 11, import_split_to_sequence, "A scalar `split` is constant."},
  };
}

}  // namespace ingot
