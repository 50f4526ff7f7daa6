#include "tuner/worker/protocol.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <type_traits>

namespace ingot::worker {
namespace {

// A message is this mark, its position in Message, and its fields in order, as words. A list starts
// with its length. A string starts with a quote, and has %XX for each byte that could end a word.
constexpr std::string_view kMark = "@ingot";

/// Calls `visit` with the fields of `x`, for both reading and writing.
template <typename T, typename Visit>
void visit_fields(T& x, Visit& visit) {
  if constexpr (std::is_same_v<T, Machine>) {
    visit(x.protocol, x.architecture, x.processor, x.features, x.cores);
  } else if constexpr (std::is_same_v<T, Blob>) {
    visit(x.id, x.bytes);
  } else if constexpr (std::is_same_v<T, Buffer>) {
    visit(x.dtype, x.bytes, x.content, x.is_constant, x.tolerance);
  } else if constexpr (std::is_same_v<T, Tolerance>) {
    visit(x.relative, x.absolute, x.share_off_by_one);
  } else if constexpr (std::is_same_v<T, Kernel>) {
    visit(x.library, x.symbol, x.shared_scratch_bytes, x.thread_scratch_bytes, x.inputs,
          x.runs_on_gpu);
  } else if constexpr (std::is_same_v<T, Effort>) {
    visit(x.threads, x.least_rounds, x.most_rounds, x.seconds, x.time_limit, x.memory_limit,
          x.is_screening, x.longest_wait);
  } else if constexpr (std::is_same_v<T, KernelJob>) {
    visit(x.baseline, x.candidate, x.outputs, x.other_bytes, x.effort);
  } else if constexpr (std::is_same_v<T, Model>) {
    visit(x.graph, x.library, x.parameters);
  } else if constexpr (std::is_same_v<T, ModelJob>) {
    visit(x.models, x.inputs, x.effort);
  } else if constexpr (std::is_same_v<T, Outcome>) {
    visit(x.stage, x.error, x.blames_candidate, x.times, x.device);
  } else if constexpr (std::is_same_v<T, Waiting>) {
    visit(x.holder, x.seconds);
  } else {
    static_assert(std::is_empty_v<T>);
  }
}

class Writer {
 public:
  template <typename... Fields>
  void operator()(Fields&... fields) {
    (write(fields), ...);
  }
  std::string text = std::string(kMark);

 private:
  template <typename T>
  void write(T& x) {
    if constexpr (std::is_arithmetic_v<T>) {
      std::array<char, 32> digits{};
      text += ' ';
      text.append(digits.data(), std::to_chars(digits.begin(), digits.end(), +x).ptr);
    } else {
      visit_fields(x, *this);
    }
  }
  template <typename T>
  void write(std::vector<T>& list) {
    size_t size = list.size();
    write(size);
    for (T& item : list) write(item);
  }
  void write(std::string& string) {
    constexpr std::string_view kHex = "0123456789abcdef";
    text += " \"";
    for (const unsigned char c : string) {
      if (c > ' ' && c != '%') {
        text += static_cast<char>(c);
      } else {
        text += {'%', kHex[c / 16], kHex[c % 16]};
      }
    }
  }
};

class Reader {
 public:
  explicit Reader(std::string_view text) : text_(text) {}

  template <typename... Fields>
  void operator()(Fields&... fields) {
    (read(fields), ...);
  }
  bool read_all() const { return valid_ && text_.empty(); }

 private:
  std::string_view word() {
    valid_ = valid_ && text_.starts_with(' ');
    if (!valid_) return {};
    const std::string_view found = text_.substr(1, text_.find(' ', 1) - 1);
    text_.remove_prefix(found.size() + 1);
    return found;
  }
  template <typename T>
  void read(T& x) {
    if constexpr (std::is_arithmetic_v<T>) {
      const std::string_view digits = word();
      decltype(+x) value = 0;
      valid_ = valid_ && std::from_chars(digits.begin(), digits.end(), value).ec == std::errc();
      x = static_cast<T>(value);
    } else {
      visit_fields(x, *this);
    }
  }
  template <typename T>
  void read(std::vector<T>& list) {
    size_t size = 0;
    read(size);
    while (valid_ && list.size() < size) read(list.emplace_back());
  }
  void read(std::string& string) {
    const std::string_view spelled = word();
    valid_ = valid_ && spelled.starts_with('"');
    for (size_t i = 1; i < spelled.size(); ++i) {
      unsigned char c = spelled[i];
      if (c == '%' && i + 2 < spelled.size()) {
        std::from_chars(&spelled[i + 1], &spelled[i + 1] + 2, c, 16);
        i += 2;
      }
      string += static_cast<char>(c);
    }
  }

  std::string_view text_;
  bool valid_ = true;
};

template <size_t kIndex = 0>
Message blank_message(size_t index) {
  if constexpr (kIndex == std::variant_size_v<Message>) {
    return {};
  } else {
    return index == kIndex ? Message(std::in_place_index<kIndex>)
                           : blank_message<kIndex + 1>(index);
  }
}

}  // namespace

std::string encode(Message message) {
  Writer writer;
  size_t index = message.index();
  std::visit([&](auto& content) { writer(index, content); }, message);
  return writer.text + '\n';
}

Message decode(std::string_view line) {
  // A launcher may put a label in front, and a terminal a carriage return behind.
  const size_t mark = line.find(kMark);
  if (mark == std::string_view::npos) return {};
  Reader reader(line.substr(0, line.find_first_of("\r\n", mark)).substr(mark + kMark.size()));
  size_t index = 0;
  reader(index);
  Message message = blank_message(index);
  std::visit([&](auto& content) { reader(content); }, message);
  // A greeting of another version need not parse, and must still be recognised.
  const auto* machine = std::get_if<Machine>(&message);
  const bool other_version = machine != nullptr && machine->protocol != kProtocolVersion;
  return reader.read_all() || other_version ? message : Message();
}

std::vector<std::string> blobs_of(const Message& job) {
  std::vector<std::string> ids;
  if (const auto* kernels = std::get_if<KernelJob>(&job)) {
    for (const Kernel* kernel : {&kernels->baseline, &kernels->candidate}) {
      ids.push_back(kernel->library);
      for (const Buffer& input : kernel->inputs) ids.push_back(input.content);
    }
    for (const Buffer& output : kernels->outputs) ids.push_back(output.content);
  } else if (const auto* models = std::get_if<ModelJob>(&job)) {
    ids = models->inputs;
    for (const Model& model : models->models) {
      ids.insert(ids.end(), {model.graph, model.library, model.parameters});
    }
  }
  std::erase(ids, "");
  return ids;
}

}  // namespace ingot::worker
