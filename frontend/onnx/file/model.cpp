#include "frontend/onnx/file/model.h"

#include <algorithm>
#include <queue>
#include <set>
#include <unordered_map>

#include "frontend/onnx/messages.h"
#include "support/error.h"

namespace ingot::file {
namespace {

/// For each name of a graph, the node that defines it.
using Definitions = std::unordered_map<std::string_view, size_t>;
constexpr size_t kNoNode = SIZE_MAX;

Definitions find_definitions(const Graph& graph) {
  Definitions definitions;
  const auto define = [&](const std::string& name, size_t node) {
    if (!definitions.emplace(name, node).second) {
      refuse("the graph is invalid: {} is defined twice. Export the model again.", in_quotes(name));
    }
  };
  for (const Declaration& input : graph.inputs) define(input.name, kNoNode);
  for (const auto& [name, tensor] : graph.initializers) define(name, kNoNode);
  for (size_t node = 0; node < graph.nodes.size(); ++node) {
    for (const std::string& name : graph.nodes[node].outputs) {
      if (!name.empty()) define(name, node);
    }
  }
  return definitions;
}

/// The file's order wherever that is valid. `readers[i]` are the nodes that wait for node i.
std::vector<Node> in_running_order(std::vector<Node> nodes,
                                   const std::vector<std::vector<size_t>>& readers) {
  std::vector<size_t> waiting(nodes.size());
  for (const std::vector<size_t>& list : readers) {
    for (const size_t reader : list) ++waiting[reader];
  }
  std::priority_queue<size_t, std::vector<size_t>, std::greater<>> ready;
  for (size_t node = 0; node < nodes.size(); ++node) {
    if (waiting[node] == 0) ready.push(node);
  }
  std::vector<Node> sorted;
  sorted.reserve(nodes.size());
  while (!ready.empty()) {
    const size_t node = ready.top();
    ready.pop();
    sorted.push_back(std::move(nodes[node]));
    for (const size_t reader : readers[node]) {
      if (--waiting[reader] == 0) ready.push(reader);
    }
  }
  for (size_t node = 0; node < nodes.size(); ++node) {
    if (waiting[node] > 0) {
      refuse("the graph is invalid: {} depends on a cycle. Export the model again.",
             describe(nodes[node]));
    }
  }
  return sorted;
}

/// Sorts `graph`, and returns the names that it reads from enclosing graphs.
std::set<std::string> sort_and_find_captures(Graph& graph) {
  const Definitions definitions = find_definitions(graph);
  std::set<std::string> captures;
  std::vector<std::vector<size_t>> readers(graph.nodes.size());
  for (size_t node = 0; node < graph.nodes.size(); ++node) {
    const auto read = [&](const std::string& name) {
      const auto found = definitions.find(name);
      if (found == definitions.end()) {
        captures.insert(name);
      } else if (found->second != kNoNode) {
        readers[found->second].push_back(node);
      }
    };
    for (const std::string& name : graph.nodes[node].inputs) {
      if (!name.empty()) read(name);
    }
    for (Graph* subgraph : subgraphs_of(graph.nodes[node])) {
      for (const std::string& name : sort_and_find_captures(*subgraph)) read(name);
    }
  }
  for (const Declaration& output : graph.outputs) {
    if (!definitions.contains(output.name)) captures.insert(output.name);
  }
  graph.nodes = in_running_order(std::move(graph.nodes), readers);
  return captures;
}

}  // namespace

std::vector<Graph*> subgraphs_of(const Node& node) {
  std::vector<Graph*> graphs;
  for (const Attribute& attribute : node.attributes) {
    if (const auto* graph = std::get_if<std::shared_ptr<Graph>>(&attribute.value)) {
      graphs.push_back(graph->get());
    }
  }
  return graphs;
}

std::string describe(const Node& node) {
  if (node.name.empty() && !node.outputs.empty()) {
    return fmt::format("the {} node that makes {}", printable(node.op_type),
                       in_quotes(node.outputs.front()));
  }
  return fmt::format("node {} ({})", in_quotes(node.name), printable(node.op_type));
}

void sort_nodes(Graph& graph) {
  const std::set<std::string> undefined = sort_and_find_captures(graph);
  if (!undefined.empty()) {
    refuse("the graph is invalid: {} is used but never defined. Export the model again.",
           in_quotes(*undefined.begin()));
  }
}

}  // namespace ingot::file
