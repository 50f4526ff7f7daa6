#include "tools/session.h"

#include <algorithm>
#include <set>

#include "frontend/frames/image_input.h"
#include "graph/interpreter/compare.h"
#include "runtime/loading/shapes.h"
#include "support/error.h"
#include "tools/tensor_files/tensors.h"

namespace ingot {

DType dtype_of(const engine::View& view) { return parse_dtype(view.type.name).value(); }

Session::Session(const std::string& folder, int threads, const std::string& level)
    : executor_(std::make_shared<const engine::Model>(folder, 0, level), threads),
      inputs_(manifest().plans[0].inputs.size()),
      from_file_(inputs_.size()) {}

size_t Session::input_named(const std::string& name) const {
  const std::vector<engine::Port>& ports = manifest().plans[0].inputs;
  std::string names;
  for (size_t i = 0; i < ports.size(); ++i) {
    if (ports[i].name == name || (name.empty() && ports.size() == 1)) return i;
    names += fmt::format("{}'{}'", i == 0 ? "" : ", ", ports[i].name);
  }
  if (ports.empty()) refuse("the model has no inputs; leave out --input");
  if (name.empty()) refuse("the model has the inputs {}; give each as --input NAME=FILE", names);
  refuse("the model has no input '{}'; it has {}", name, names);
}

void Session::bind(size_t index, Tensor tensor) {
  executor_.bind_input(
      index,
      {tensor.data<void>(), tensor.extents().data(), static_cast<int32_t>(tensor.extents().size()),
       engine::element_type(to_string(tensor.dtype())).code, INGOT_MEMORY_HOST});
  inputs_[index] = std::move(tensor);
}

void Session::read_inputs(const InputFiles& files, Reporter& reporter) {
  std::set<size_t> given;
  for (const auto& [name, path] : files) {
    const size_t index = input_named(name);
    const engine::Port& port = manifest().plans[0].inputs[index];
    if (!given.insert(index).second) refuse("input '{}' is given twice", port.name);
    bind(index, adapt_input(read_tensor_file(path), dtype_of(port), port.name, reporter));
    from_file_[index] = true;
  }
}

void Session::set_inputs(const std::map<std::string, Tensor>& tensors) {
  Reporter silent;
  for (size_t index = 0; const engine::Port& port : manifest().plans[0].inputs) {
    const auto found = tensors.find(port.name);
    if (found == tensors.end()) refuse("the input '{}' is missing; save every input", port.name);
    bind(index, adapt_input(found->second, dtype_of(port), port.name, silent));
    from_file_[index++] = true;
  }
}

void Session::set_shape(const std::string& name, const Extents& shape) {
  shapes_[input_named(name)] = shape;
}

std::optional<std::vector<int64_t>> Session::match(const engine::Plan& plan) const {
  std::vector<int64_t> dimensions(plan.dimensions.size());
  engine::ShapeMatcher matcher(plan, dimensions);
  for (const auto& [name, size] : sizes_) {
    const auto range = std::ranges::find(plan.dimensions, name, &engine::Dimension::name);
    if (range == plan.dimensions.end() || !range->takes(size)) return std::nullopt;
    dimensions[range - plan.dimensions.begin()] = size;
  }
  for (size_t i = 0; i < plan.inputs.size(); ++i) {
    if (from_file_[i] && !matcher.take(i, inputs_[i].extents())) return std::nullopt;
    if (shapes_.contains(i) && !matcher.take(i, shapes_.at(i))) return std::nullopt;
  }
  return dimensions;
}

std::vector<int64_t> Session::decided_dimensions(size_t plan) const {
  return match(manifest().plans[plan]).value();
}

std::string Session::shapes_text() const {
  std::string text;
  for (size_t i = 0; const engine::Port& port : manifest().plans[0].inputs) {
    text += fmt::format("{}{}={}", text.empty() ? "" : " ", port.name,
                        to_string(inputs_[i++].extents()));
  }
  return text;
}

std::vector<size_t> Session::fitting_plans() const {
  std::vector<size_t> fitting;
  for (size_t plan = 0; plan < manifest().plans.size(); ++plan) {
    if (match(manifest().plans[plan])) fitting.push_back(plan);
  }
  if (fitting.empty()) {
    std::string ranges;
    for (const engine::Plan& plan : manifest().plans) {
      for (const engine::Dimension& range : plan.dimensions) {
        ranges += fmt::format("{} {}={}", ranges.empty() ? ", with the ranges" : "", range.name,
                              range.range_text());
      }
    }
    refuse("the model is not compiled for these shapes together; `ingot inspect` lists its plans{}",
           ranges);
  }
  return fitting;
}

void Session::invent_inputs(std::optional<size_t> plan, const Graph* graph) {
  const std::vector<size_t> fitting = fitting_plans();
  if (plan && std::find(fitting.begin(), fitting.end(), *plan) == fitting.end()) {
    refuse("there is no plan {} for these inputs; `ingot inspect` lists the plans", *plan);
  }
  const engine::Plan& chosen = manifest().plans[plan.value_or(fitting[0])];
  const std::vector<engine::Port>& ports = chosen.inputs;
  std::vector<int64_t> dimensions = decided_dimensions(plan.value_or(fitting[0]));
  for (size_t d = 0; d < dimensions.size(); ++d) {
    if (dimensions[d] < 0) dimensions[d] = chosen.dimensions[d].typical;
  }
  std::optional<InputInventor> inventor;
  if (graph != nullptr) inventor.emplace(graph->body);
  for (size_t i = 0; i < ports.size(); ++i) {
    if (from_file_[i]) continue;
    const engine::Port& port = ports[i];
    const Extents shape = port.shape_at(dimensions);
    if (recorded_image_input(manifest().model_metadata, port.name)) {
      bind(i, random_tensor(dtype_of(port), shape, i + 1, 0, UINT8_MAX));
    } else if (inventor) {
      bind(i, inventor->invent(graph->body.parameters[i], shape, i + 1));
    } else {
      bind(i, random_tensor(dtype_of(port), shape, i + 1));
    }
  }
}

std::vector<Tensor> Session::outputs() const {
  std::vector<Tensor> tensors;
  for (const engine::Port& port : manifest().plans[0].outputs) {
    const IngotTensor output = executor_.output(tensors.size());
    const Tensor& copy =
        tensors.emplace_back(dtype_of(port), Extents(output.shape, output.shape + output.rank));
    std::copy_n(static_cast<const std::byte*>(output.data), copy.bytes().size(),
                copy.data<std::byte>());
  }
  return tensors;
}

Target compiled_target(const engine::Manifest& manifest) {
  Target target = parse_target(manifest.target);
  target.threads = static_cast<int>(manifest.threads);
  target.precision = parse_precision(manifest.precision);
  return target;
}

}  // namespace ingot
