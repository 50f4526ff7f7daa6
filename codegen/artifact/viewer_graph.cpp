#include "codegen/artifact/viewer_graph.h"

#include <map>
#include <set>
#include <unordered_map>

#include "support/arithmetic.h"

namespace ingot {
namespace {

using Edge = ViewerGraph::Edge;
using Space = BufferRef::Space;

/// A tensor's place: `bytes` of data, spread over [start.offset, end).
struct Footprint {
  BufferRef start;
  int64_t end = 0;
  int64_t bytes = 0;
};

Footprint dense_footprint(const BufferRef& start, int64_t bytes) {
  return {start, start.offset + bytes, bytes};
}

Footprint footprint_of(const KernelArgument& argument) {
  const int64_t element = size_of(argument.dtype);
  int64_t last = 0;
  for (size_t i = 0; i < argument.strides.size(); ++i) {
    last += (argument.extents[i] - 1) * argument.strides[i];
  }
  return {argument.buffer, argument.buffer.offset + ((last + 1) * element),
          product(argument.extents) * element};
}

class Builder {
 public:
  Builder(const CompiledModel& model, const std::vector<std::string>& parameter_names)
      : model_(model), parameter_names_(parameter_names) {}

  ViewerGraph build() {
    const Plan& plan = model_.levels.front().plans.front();
    for (int i = 0; const Port& port : plan.inputs) {
      add_source(port.name, {Space::Input, i++}, port.dtype, port.extents);
    }
    add_steps(plan.steps, model_.levels.front().kernels);
    for (int i = 0; const Port& port : plan.outputs) {
      const int64_t bytes = product(port.extents) * size_of(port.dtype);
      add_writers(dense_footprint({Space::Output, i++}, bytes), graph_.heads);
    }
    return std::move(graph_);
  }

 private:
  struct Write {
    Footprint footprint;
    Edge edge;
  };

  std::vector<Write>& writes_to(const BufferRef& buffer) {
    return writes_[{buffer.space, buffer.index}];
  }

  void add_output(DType dtype, const Extents& extents, const Footprint& footprint) {
    std::vector<ViewerGraph::Output>& outputs = graph_.nodes.back().outputs;
    writes_to(footprint.start).push_back({footprint, {graph_.nodes.size() - 1, outputs.size()}});
    outputs.push_back({dtype, extents});
  }

  void add_source(const std::string& name, BufferRef buffer, DType dtype, const Extents& extents) {
    graph_.nodes.push_back({name});
    add_output(dtype, extents, dense_footprint(buffer, product(extents) * size_of(dtype)));
  }

  /// The latest writes that together fill `read`.
  void add_writers(const Footprint& read, std::vector<Edge>& edges) {
    const std::vector<Write>& writes = writes_to(read.start);
    // A parameter appears when it is first read, since other plans and levels have their own.
    if (const int index = read.start.index;
        read.start.space == Space::Parameter && writes.empty()) {
      const Value& data = model_.parameters.at(index).data;
      add_source(parameter_names_[index], {Space::Parameter, index}, data.dtype(), data.extents());
    }
    const auto first = static_cast<ptrdiff_t>(edges.size());
    int64_t missing = read.bytes;
    for (auto write = writes.rbegin(); write != writes.rend() && missing > 0; ++write) {
      const Footprint& written = write->footprint;
      if (written.start.offset >= read.end || written.end <= read.start.offset) continue;
      edges.insert(edges.begin() + first, write->edge);
      missing -= written.bytes;
    }
  }

  void add_kernel(const KernelStep& step, const std::string& symbol) {
    ViewerGraph::Node node{step.origins.empty() ? symbol : step.origins.front(), symbol};
    for (const KernelArgument& input : step.inputs) {
      if (input.buffer.space == Space::Prepared && prepared_.insert(input.buffer.offset).second) {
        add_source(input.name, input.buffer, input.dtype, input.extents);
      }
      const auto named = named_.find(input.name);
      if (named != named_.end()) {
        node.inputs.push_back(named->second);
      } else {
        add_writers(footprint_of(input), node.inputs);
      }
    }
    graph_.nodes.push_back(std::move(node));
    for (const KernelArgument& output : step.outputs) {
      add_output(output.dtype, output.extents, footprint_of(output));
      named_[output.name] = writes_to(output.buffer).back().edge;
    }
  }

  void add_copy(const CopyStep& step) {
    ViewerGraph::Node node{"copy", "__copy"};
    add_writers(dense_footprint(step.from, step.bytes), node.inputs);
    graph_.nodes.push_back(std::move(node));
    add_output(DType::UInt8, {step.bytes}, dense_footprint(step.to, step.bytes));
  }

  void add_steps(const std::vector<Step>& steps, const std::vector<KernelInfo>& kernels) {
    for (const Step& step : steps) {
      if (const auto* call = std::get_if<KernelStep>(&step.action)) {
        add_kernel(*call, kernels[call->kernel].symbol);
      } else if (const auto* copy = std::get_if<CopyStep>(&step.action)) {
        add_copy(*copy);
      } else if (const auto* branch = std::get_if<IfStep>(&step.action)) {
        add_steps(branch->then_steps, kernels);
        add_steps(branch->else_steps, kernels);
      } else if (const auto* loop = std::get_if<LoopStep>(&step.action)) {
        add_steps(loop->body, kernels);
      }
    }
  }

  const CompiledModel& model_;
  const std::vector<std::string>& parameter_names_;
  ViewerGraph graph_;
  std::map<std::pair<Space, int>, std::vector<Write>> writes_;
  std::unordered_map<std::string, Edge> named_;
  /// The offsets of the prepared constants that have a node.
  std::set<int64_t> prepared_;
};

}  // namespace

ViewerGraph viewer_graph(const CompiledModel& model,
                         const std::vector<std::string>& parameter_names) {
  return Builder(model, parameter_names).build();
}

}  // namespace ingot
