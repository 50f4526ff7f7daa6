// Mutations that keep an ONNX file a well-formed message. Most changes to its bytes do not, and
// never reach an operator.

#include <onnx/onnx_pb.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <limits>
#include <random>
#include <vector>

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t room);

namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

/// One value in a message. `index` is -1 unless the field is repeated.
struct Slot {
  Message* message;
  const FieldDescriptor* field;
  int index;

  const google::protobuf::Reflection& access() const { return *message->GetReflection(); }
  Message* inner() const {
    return index < 0 ? access().MutableMessage(message, field)
                     : access().MutableRepeatedMessage(message, field, index);
  }
  std::string text() const {
    return index < 0 ? access().GetString(*message, field)
                     : access().GetRepeatedString(*message, field, index);
  }
};

void collect(Message* message, std::vector<Slot>& slots) {
  std::vector<const FieldDescriptor*> fields;
  message->GetReflection()->ListFields(*message, &fields);
  for (const FieldDescriptor* field : fields) {
    const int end = field->is_repeated() ? message->GetReflection()->FieldSize(*message, field) : 0;
    for (int i = field->is_repeated() ? 0 : -1; i < end; ++i) {
      const Slot slot = slots.emplace_back(Slot{message, field, i});
      if (field->cpp_type() == FieldDescriptor::CPPTYPE_MESSAGE) collect(slot.inner(), slots);
    }
  }
}

class ModelMutator {
 public:
  explicit ModelMutator(unsigned seed) : random_(seed) {}

  size_t below(size_t count) { return random_() % count; }

  void mutate(onnx::ModelProto& model) {
    std::vector<Slot> slots;
    collect(&model, slots);
    if (slots.empty()) return;
    // Numbers decide more than names do.
    Slot slot = slots[below(slots.size())];
    for (int tries = 0; tries < 2 && !holds_numbers(slot); ++tries)
      slot = slots[below(slots.size())];
    if (slot.index >= 0 && below(5) == 0) {
      slot.access().SwapElements(slot.message, slot.field, slot.index,
                                 slot.access().FieldSize(*slot.message, slot.field) - 1);
      if (below(2) == 0) slot.access().RemoveLast(slot.message, slot.field);
      return;
    }
    change(slot, slots);
  }

 private:
  static bool holds_numbers(const Slot& slot) {
    const auto type = slot.field->cpp_type();
    return slot.field->name() == "raw_data" ||
           (type != FieldDescriptor::CPPTYPE_MESSAGE && type != FieldDescriptor::CPPTYPE_STRING);
  }

  int64_t integer() {
    if (below(2) == 0) return static_cast<int64_t>(below(12)) - 3;
    const uint64_t near_power = (uint64_t{1} << below(64)) - below(2);
    return static_cast<int64_t>(below(4) == 0 ? -near_power : near_power);
  }

  float real() {
    using Limits = std::numeric_limits<float>;
    constexpr std::array kExtremes = {Limits::quiet_NaN(),
                                      Limits::infinity(),
                                      -Limits::infinity(),
                                      Limits::max(),
                                      Limits::denorm_min(),
                                      1e-9F,
                                      0.5F};
    return below(2) == 0 ? kExtremes[below(kExtremes.size())] : static_cast<float>(integer());
  }

  template <typename T>
  void overwrite(std::string& data, T value) {
    if (data.size() >= sizeof value) {
      std::memcpy(&data[below(data.size() / sizeof value) * sizeof value], &value, sizeof value);
    }
  }

  std::string new_text(const Slot& slot, const std::vector<Slot>& slots) {
    std::string text = slot.text();
    const Slot& other = slots[below(slots.size())];
    if (holds_numbers(slot)) {
      below(2) == 0 ? overwrite(text, integer()) : overwrite(text, real());
    } else if (other.field->cpp_type() == FieldDescriptor::CPPTYPE_STRING) {
      text = other.text();
    } else {
      const size_t size = text.size();
      text.resize(size + 32);
      text.resize(LLVMFuzzerMutate(reinterpret_cast<uint8_t*>(text.data()), size, text.size()));
    }
    return text;
  }

  /// Sets the slot, or for a repeated field sometimes adds a value.
  void change(const Slot& slot, const std::vector<Slot>& slots) {
    using Access = google::protobuf::Reflection;
    const auto put = [&](auto set, auto set_repeated, auto add, const auto& value) {
      if (slot.index < 0) return (slot.access().*set)(slot.message, slot.field, value);
      if (below(4) == 0) return (slot.access().*add)(slot.message, slot.field, value);
      return (slot.access().*set_repeated)(slot.message, slot.field, slot.index, value);
    };
    switch (slot.field->cpp_type()) {
      case FieldDescriptor::CPPTYPE_INT64:
        return put(&Access::SetInt64, &Access::SetRepeatedInt64, &Access::AddInt64, integer());
      case FieldDescriptor::CPPTYPE_INT32:  // Mostly an element type.
        return put(&Access::SetInt32, &Access::SetRepeatedInt32, &Access::AddInt32,
                   static_cast<int32_t>(below(18)));
      case FieldDescriptor::CPPTYPE_FLOAT:
        return put(&Access::SetFloat, &Access::SetRepeatedFloat, &Access::AddFloat, real());
      case FieldDescriptor::CPPTYPE_STRING:
        return put(&Access::SetString, &Access::SetRepeatedString, &Access::AddString,
                   new_text(slot, slots));
      case FieldDescriptor::CPPTYPE_MESSAGE:
        if (slot.index >= 0)
          slot.access().AddMessage(slot.message, slot.field)->CopyFrom(*slot.inner());
        return;
      default: return;
    }
  }

  std::minstd_rand random_;
};

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t room, unsigned seed) {
  const google::protobuf::LogSilencer silencer;
  ModelMutator mutator(seed);
  onnx::ModelProto model;
  if (mutator.below(4) != 0 && model.ParseFromArray(data, static_cast<int>(size))) {
    mutator.mutate(model);
    const std::string bytes = model.SerializeAsString();
    if (bytes.size() <= room) return std::copy(bytes.begin(), bytes.end(), data) - data;
  }
  return LLVMFuzzerMutate(data, size, room);
}
