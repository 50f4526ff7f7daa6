#include "runtime/loading/plan_reader.h"

#include <algorithm>
#include <array>

#include "ingot/kernel_abi.h"
#include "runtime/loading/fields.h"

namespace ingot::engine {
namespace {

std::vector<int64_t> read_integers(const Json& json) {
  return read_list(json, [](const Json& item) { return item.integer(); });
}

void read_name_type_and_shape(const Json& json, View& view) {
  view.name = json["name"].string();
  view.shape = read_integers(json["shape"]);
  view.type = element_type(json["dtype"].string());
  require(view.type.name != nullptr, "an element type is unknown");
}

Port read_port(const Json& json) {
  Port port;
  read_name_type_and_shape(json, port);
  port.bytes = port.type.size;
  for (const int64_t extent : port.shape) {
    require(extent >= 0 && !__builtin_mul_overflow(port.bytes, extent, &port.bytes) &&
                port.bytes <= kMaxSize,
            "a shape is out of range");
  }
  return port;
}

ArenaBuffer read_buffer(const Json& json) {
  const std::vector<size_t> calls = read_list(json["calls"], read_size);
  require(calls.size() == 2, "a buffer's lifetime is malformed");
  return {json["name"].string(), read_size(json["offset"]), read_size(json["bytes"]), calls[0],
          calls[1]};
}

/// A stretch of a buffer that addresses in the file are relative to.
struct Region {
  Address start;
  size_t bytes = 0;
  /// Of a parameter: whether any step names it.
  bool is_used = false;
};

class PlanReader {
 public:
  /// `constants` is the space of addresses that `regions` belong to.
  PlanReader(Manifest& manifest, const std::vector<KernelInfo>& kernels, std::string_view constants,
             std::vector<Region>& regions)
      : manifest_(manifest), kernels_(kernels), constants_(constants), parameters_(regions) {}

  Plan read_preparation(const Json& json) {
    plan_.arena_bytes = read_size(json["arena_bytes"]);
    plan_.steps = steps(json["steps"]);
    for (const Step& step : plan_.steps) {
      const auto* copy = std::get_if<CopyStep>(&step.action);
      require(copy != nullptr ? !copy->slot : std::holds_alternative<KernelStep>(step.action),
              "the preparation has a branch or a loop");
    }
    return std::move(plan_);
  }

  Plan read(const Json& json) {
    plan_.inputs = read_list(json["inputs"], read_port);
    plan_.outputs = read_list(json["outputs"], read_port);
    plan_.arena_bytes = read_size(json["arena_bytes"]);
    if (const Json* dimensions = json.find("dimensions")) {
      plan_.dimensions = read_list(*dimensions, [&](const Json& item) { return dimension(item); });
    }
    if (const Json* seed = json.find("seed")) plan_.seed = writable(*seed, sizeof(uint64_t));
    for (size_t i = 0; i < plan_.inputs.size(); ++i) {
      read_sizes(json["inputs"].items()[i], plan_.inputs[i]);
    }
    for (size_t i = 0; i < plan_.outputs.size(); ++i) {
      read_sizes(json["outputs"].items()[i], plan_.outputs[i]);
    }
    if (const Json* count = json.find("states")) read_states(read_size(*count), json["outputs"]);
    plan_.steps = steps(json["steps"]);
    if (const Json* buffers = json.find("buffers")) {
      plan_.buffers = read_list(*buffers, read_buffer);
    }
    return std::move(plan_);
  }

 private:
  void read_states(size_t count, const Json& outputs) {
    require(count <= plan_.inputs.size() && count <= plan_.outputs.size(), "a state has no ports");
    plan_.state_count = count;
    for (size_t i = plan_.given_outputs().size(); const Port& before : plan_.states()) {
      Port& after = plan_.outputs[i];
      after.is_dense = outputs.items()[i++].find("extends_input") == nullptr;
      const auto fits = [&](int64_t from, int64_t to) { return after.is_dense || from <= to; };
      require(before.type.code == after.type.code &&
                  std::ranges::equal(before.shape, after.shape, fits),
              "a state's ports differ");
    }
  }

  Region region(const std::string& space, size_t index) const {
    const size_t first_output = Manifest::kFirstInput + plan_.inputs.size();
    if (space == "arena") return {{Manifest::kArena}, plan_.arena_bytes};
    if (space == constants_ && index < parameters_.size()) {
      parameters_[index].is_used = true;
      return parameters_[index];
    }
    if (space == "input" && index < plan_.inputs.size()) {
      return {{Manifest::kFirstInput + index}, plan_.inputs[index].bytes};
    }
    require(space == "output" && index < plan_.outputs.size(), "an address names no buffer");
    return {{first_output + index}, plan_.outputs[index].bytes};
  }

  /// From the address [space, index, offset] to the end of its region.
  Region rest_of_region(const Json& json) const {
    const std::vector<Json>& parts = json.items();
    require(parts.size() == 3, "an address is malformed");
    const Region whole = region(parts[0].string(), read_size(parts[1]));
    // An empty tensor may be placed anywhere, even past the end.
    const size_t offset = std::min(read_size(parts[2]), whole.bytes);
    return {{whole.start.buffer, whole.start.offset + offset}, whole.bytes - offset};
  }

  Address address(const Json& json, size_t bytes) const {
    const Region rest = rest_of_region(json);
    require(bytes <= rest.bytes, "an address is out of range");
    return rest.start;
  }

  Address writable(const Json& json, size_t bytes) const {
    const Address result = address(json, bytes);
    require(result.buffer == Manifest::kArena ||
                result.buffer >= Manifest::kFirstInput + plan_.inputs.size(),
            "a step writes to an input or a parameter");
    return result;
  }

  Dimension dimension(const Json& json) const {
    Dimension result{json["name"].string(),     json["low"].integer(),
                     json["high"].integer(),    json["step"].integer(),
                     json["typical"].integer(), writable(json["at"], sizeof(int64_t))};
    require(result.low >= 0 && result.step > 0 && result.takes(result.typical),
            "a range is malformed");
    return result;
  }

  Formula formula(const Json& json) const {
    using Kind = Formula::Kind;
    if (json.kind() != Json::Kind::Array) return {Kind::Number, json.integer()};
    const std::vector<Json>& parts = json.items();
    require(parts.size() >= 2, "a size is malformed");
    if (parts[0].string() == "dimension") {
      require(read_size(parts[1]) < plan_.dimensions.size(), "a size names no dimension");
      return {Kind::Dimension, parts[1].integer()};
    }
    constexpr std::array<std::string_view, 6> kOperations = {"+", "*", "/", "%", "min", "max"};
    const auto operation = std::ranges::find(kOperations, parts[0].string()) - kOperations.begin();
    if (operation == std::ssize(kOperations))
      return {Kind::Stored, 0, address(json, sizeof(int64_t))};
    require(parts.size() == 3, "a size is malformed");
    return {static_cast<Kind>(static_cast<int>(Kind::Add) + operation),
            0,
            {},
            {formula(parts[1]), formula(parts[2])}};
  }

  std::vector<Formula> formulas(const Json& json, const View& view) const {
    require(json.items().size() == view.shape.size(), "sizes do not match their shape");
    std::vector<Formula> result;
    for (const Json& item : json.items()) {
      const bool is_bound = item.kind() == Json::Kind::Null;
      result.push_back(is_bound ? Formula{.number = view.shape[result.size()]} : formula(item));
    }
    return result;
  }

  void read_sizes(const Json& json, View& view) const {
    if (const Json* sizes = json.find("true_shape")) view.true_shape = formulas(*sizes, view);
    if (const Json* sizes = json.find("sizes")) {
      view.true_shape = formulas(*sizes, view);
      view.is_dense = false;
    }
  }

  Argument output(const Json& json) const {
    Argument argument;
    read_name_type_and_shape(json, argument);
    read_sizes(json, argument);
    argument.strides = read_integers(json["strides"]);
    require(argument.strides.size() == argument.shape.size(), "strides do not match their shape");
    argument.address = writable(json["at"], 0);
    if (const Json* strides = json.find("true_strides")) {
      argument.true_strides = formulas(*strides, argument);
      argument.offset = formula(json["offset"]);
    }
    return argument;
  }

  KernelStep kernel_step(const Json& json) {
    KernelStep step{read_size(json["kernel"]),
                    read_list(json["inputs"], [&](const Json& input) { return address(input, 0); }),
                    read_list(json["outputs"], [&](const Json& item) { return output(item); }),
                    read_strings(json["origins"])};
    if (const Json* bytes = json.find("bytes")) step.bytes = read_size(*bytes);
    if (const Json* flop = json.find("flop")) step.flop = formula(*flop);
    require(step.kernel < kernels_.size(), "a step names no kernel");
    for (const Argument& argument : step.outputs) step.addresses.push_back(argument.address);
    const std::vector<size_t>& copies = kernels_[step.kernel].host_copies;
    require(copies.empty() || copies.size() == step.addresses.size(),
            "copies do not match their step");
    const std::vector<size_t>& spans = kernels_[step.kernel].spans;
    require(spans.empty() || spans.size() == step.addresses.size(),
            "spans do not match their step");
    manifest_.max_arguments = std::max(manifest_.max_arguments, step.addresses.size());
    return step;
  }

  CopyStep copy_step(const Json& json) const {
    const size_t bytes = read_size(json["bytes"]);
    const Json* slot = json.find("slot");
    CopyStep step{address(json["from"], bytes), writable(json["to"], slot != nullptr ? 0 : bytes),
                  bytes};
    if (slot != nullptr && bytes > 0) {
      step.slot = address(*slot, sizeof(int64_t));
      step.slot_count = rest_of_region(json["to"]).bytes / bytes;
    }
    return step;
  }

  Step step(const Json& json) {
    const std::string& action = json["do"].string();
    if (action == "call") return {kernel_step(json)};
    if (action == "copy") return {copy_step(json)};
    if (action == "require") {
      return {RequireStep{address(json["condition"], 1), json["message"].string(),
                          read_strings(json["origins"])}};
    }
    if (action == "if") {
      return {IfStep{address(json["condition"], 1), steps(json["then"]), steps(json["else"])}};
    }
    require(action == "loop", "a step is of an unknown kind");
    return {LoopStep{writable(json["counter"], sizeof(int64_t)),
                     address(json["trip_count"], sizeof(int64_t)), address(json["condition"], 1),
                     json["max_iterations"].integer(), steps(json["body"]),
                     read_strings(json["origins"])}};
  }

  std::vector<Step> steps(const Json& json) {
    return read_list(json, [&](const Json& item) { return step(item); });
  }

  Manifest& manifest_;
  const std::vector<KernelInfo>& kernels_;
  std::string_view constants_;
  std::vector<Region>& parameters_;
  Plan plan_;
};

bool alike(const std::vector<Port>& a, const std::vector<Port>& b) {
  return std::equal(a.begin(), a.end(), b.begin(), b.end(), [](const Port& x, const Port& y) {
    return x.name == y.name && x.type.code == y.type.code;
  });
}

/// The gaps between the used ones, which lie in the order of the file.
std::vector<Extent> unused_stretches(const std::vector<Region>& parameters, size_t file_bytes) {
  std::vector<Extent> gaps;
  size_t start = 0;
  for (const Region& parameter : parameters) {
    if (!parameter.is_used) continue;
    require(parameter.start.offset >= start, "parameters overlap");
    gaps.push_back({start, parameter.start.offset - start});
    start = parameter.start.offset + parameter.bytes;
  }
  gaps.push_back({start, file_bytes - start});
  return gaps;
}

}  // namespace

void read_plans(const Json& metadata, const Json& level, Manifest& manifest) {
  std::vector<Region> parameters = read_list(metadata["parameters"], [&](const Json& item) {
    const Region region{{Manifest::kParameters, read_size(item["offset"])},
                        read_size(item["bytes"])};
    require(region.start.offset % INGOT_BUFFER_ALIGNMENT == 0 &&
                region.start.offset + region.bytes <= manifest.parameters.bytes,
            "a parameter is misplaced");
    return region;
  });
  std::optional<Preparation>& preparation = manifest.preparation;
  std::vector<Region> prepared;
  if (preparation) {
    preparation->plan = PlanReader(manifest, preparation->kernels, "parameter", parameters)
                            .read_preparation(level["preparation"]);
    prepared.push_back({{Manifest::kParameters}, preparation->plan.arena_bytes});
  }
  manifest.plans = read_list(level["plans"], [&](const Json& item) {
    return preparation ? PlanReader(manifest, manifest.kernels, "prepared", prepared).read(item)
                       : PlanReader(manifest, manifest.kernels, "parameter", parameters).read(item);
  });
  require(!manifest.plans.empty(), "there is no plan");
  for (const Plan& plan : manifest.plans) {
    require(alike(plan.inputs, manifest.plans[0].inputs) &&
                alike(plan.outputs, manifest.plans[0].outputs) &&
                plan.state_count == manifest.plans[0].state_count,
            "the plans' inputs or outputs differ");
  }
  if (manifest.levels.size() > 1) {
    manifest.unused_parameters = unused_stretches(parameters, manifest.parameters.bytes);
  }
}

}  // namespace ingot::engine
