#include "frontend/onnx/translation/support_check.h"

#include <set>
#include <tuple>

#include "frontend/onnx/file/census.h"
#include "frontend/onnx/messages.h"
#include "frontend/onnx/translation/operator_table.h"

namespace ingot {
namespace {

constexpr size_t kMaxListed = 50;

/// By ONNX Runtime's habits of naming: QGemm, QLinearAdd, DynamicQuantizeLSTM, MatMulNBits.
bool is_quantised(const std::string& name) {
  const auto has = [&](std::string_view part) { return name.find(part) != std::string::npos; };
  return (name.size() > 1 && name[0] == 'Q' && name[1] != 'u') || has("uantize") ||
         has("Integer") || has("NBits") || has("Bnb4");
}

/// Finds the nodes that no operator or function stands behind.
class Survey {
 public:
  explicit Survey(const file::Model& model) : model_(model) {
    visit(model.graph, model.opsets);
    while (!pending_.empty()) {
      const file::Function* function = pending_.back();
      pending_.pop_back();
      visit(function->body, function->opsets);
    }
  }

  /// Empty if every node is supported.
  std::string report() const {
    if (groups_.empty()) return "";
    std::vector<std::string> lines = {"these operators are not supported:"};
    std::set<std::string> remedies;
    for (const auto& [key, nodes] : groups_) {
      const auto& [domain, name, opset] = key;
      remedies.insert(remedy(domain, name, opset));
      if (lines.size() > kMaxListed) continue;
      lines.push_back(fmt::format(
          "  {} ({}, {}): {} {}, such as {}", printable(name), printable(domain),
          opset > 0 ? fmt::format("opset {}", opset) : "a domain that the model does not import",
          nodes.size(), nodes.size() == 1 ? "node" : "nodes", describe(*nodes.front())));
    }
    if (groups_.size() > kMaxListed) {
      lines.push_back(fmt::format("  and {} more", groups_.size() - kMaxListed));
    }
    lines.insert(lines.end(), remedies.begin(), remedies.end());
    return join_text(lines, "\n");
  }

 private:
  void visit(const file::Graph& graph, const file::Opsets& opsets) {
    for (const file::Node& node : graph.nodes) {
      for (const file::Graph* subgraph : subgraphs_of(node)) visit(*subgraph, opsets);
      if (find_operator(node, opsets) != nullptr) continue;
      if (const file::Function* function = find_function(model_, node)) {
        if (called_.insert(function).second) pending_.push_back(function);
        continue;
      }
      const int64_t opset = opsets.contains(node.domain) ? opsets.at(node.domain) : 0;
      groups_[{node.domain, node.op_type, opset}].push_back(&node);
    }
  }

  static std::string remedy(const std::string& domain, const std::string& name, int64_t opset) {
    if (domain == "com.microsoft.nchwc" || domain.starts_with("com.ms.")) {
      return "ONNX Runtime wrote some of these for the memory layout of one machine. Use the "
             "original model, or save it with the optimisation level ORT_ENABLE_BASIC.";
    }
    if (domain.starts_with("com.microsoft")) {
      return is_quantised(name)
                 ? "Some of these come from ONNX Runtime's quantiser. Quantise the float model "
                   "again with quantize_static and quant_format=QuantFormat.QDQ."
                 : "The com.microsoft operators are ONNX Runtime's own. Export the model again "
                   "without ONNX Runtime's optimiser.";
    }
    if (domain == "ai.onnx.ml") {
      return "Ingot compiles no ai.onnx.ml operators, which are for trees and other classical "
             "models. Convert such a model to tensor operators first, as Hummingbird does.";
    }
    if (name.starts_with("String") || name == "RegexFullMatch") {
      return "Ingot has no strings. Turn text into numbers before the model.";
    }
    const Operator* row = domain == file::kDefaultDomain ? operator_named(name) : nullptr;
    if (row == nullptr) return "Export the model with the operators in docs/operators.md.";
    if (opset > kNewestOpset) return fmt::format("Export with opset {} or lower.", kNewestOpset);
    return fmt::format("{} is supported in opsets {} to {}: export with one of those.", name,
                       row->first_opset, row->last_opset);
  }

  const file::Model& model_;
  std::set<const file::Function*> called_;
  std::vector<const file::Function*> pending_;
  std::map<std::tuple<std::string, std::string, int64_t>, std::vector<const file::Node*>> groups_;
};

/// Counts the nodes that inlining would make, at a cost that does not grow with their number.
class InlinedSize {
 public:
  explicit InlinedSize(const file::Model& model) : model_(model) {}

  int64_t of(const file::Graph& graph, const file::Opsets& opsets, int depth) {
    file::check_nesting(depth);
    int64_t nodes = 0;
    for (const file::Node& node : graph.nodes) {
      nodes += file::weight_of_node(node.inputs.size());
      for (const file::Graph* inner : subgraphs_of(node)) nodes += of(*inner, opsets, depth + 1);
      const file::Function* function =
          find_operator(node, opsets) == nullptr ? find_function(model_, node) : nullptr;
      if (function != nullptr) {
        if (!known_.contains(function)) {
          known_.emplace(function, of(function->body, function->opsets, depth + 1));
        }
        nodes += known_.at(function);
      }
      file::check_node_count(nodes);
    }
    return nodes;
  }

 private:
  const file::Model& model_;
  std::map<const file::Function*, int64_t> known_;
};

std::string report_interface(const file::Graph& graph) {
  std::vector<std::string> lines;
  const auto note = [&](std::string_view role, const Declaration& declared) {
    if (declared.dtype || lines.size() == kMaxListed) return;
    lines.push_back(
        fmt::format("  the {} {}: {}", role, in_quotes(declared.name), declared.type_name));
  };
  for (const Declaration& input : graph.inputs) note("input", input);
  for (const Declaration& output : graph.outputs) {
    // An output's type is computed, so it need not be declared.
    if (output.type_name != "undefined") note("output", output);
  }
  if (lines.empty()) return "";
  return "these types are not supported:\n" + join_text(lines, "\n") +
         "\nInputs and outputs must be tensors of the types in docs/operators.md.";
}

}  // namespace

void check_support(const file::Model& model) {
  std::vector<std::string> reports = {Survey(model).report(), report_interface(model.graph)};
  std::erase(reports, "");
  if (!reports.empty()) throw UserError(join_text(reports, "\nAlso, "));
  if (model.graph.outputs.empty()) refuse("the model has no outputs. Export it again.");
  InlinedSize(model).of(model.graph, model.opsets, 0);
}

}  // namespace ingot
