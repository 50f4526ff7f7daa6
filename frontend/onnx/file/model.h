#pragma once

#include <map>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "frontend/onnx/importer.h"

// An ONNX file as plain structures, so that nothing but the parser sees protobuf.
namespace ingot::file {

constexpr std::string_view kDefaultDomain = "ai.onnx";

struct StoredTensor {
  Tensor data;
  /// Set, in place of the data, for a type such as string. It is an error only to use that tensor.
  std::string unsupported_type;
  /// The shape of a tensor whose type is a CodeType. `data` then holds its packed bytes.
  Extents extents_of_codes;
  /// The file holds only the elements that are not zero.
  bool is_sparse = false;
};

struct Graph;

struct Attribute {
  std::string name;
  /// Inside a function: the attribute of the call that this one stands for.
  std::string reference;
  /// Empty for a kind that no operator reads.
  std::variant<std::monostate, int64_t, double, std::string, std::vector<int64_t>,
               std::vector<double>, std::vector<std::string>, StoredTensor, std::shared_ptr<Graph>>
      value;
};

struct Node {
  std::string name;
  std::string domain;
  std::string op_type;
  std::string overload;
  /// An empty name is an input or output left out.
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::vector<Attribute> attributes;
};

struct Graph {
  std::vector<Declaration> inputs;
  std::vector<Declaration> outputs;
  std::map<std::string, StoredTensor> initializers;
  /// In an order in which they can run.
  std::vector<Node> nodes;
};

/// The version of each domain.
using Opsets = std::map<std::string, int64_t>;

struct Function {
  Graph body;
  Opsets opsets;
  /// Every attribute that a call may give, with its default if it has one.
  std::vector<Attribute> attributes;
};

struct Model {
  /// What messages call the file.
  std::string name;
  std::string producer;
  Opsets opsets;
  Graph graph;
  /// By function_key().
  std::map<std::string, Function> functions;
  std::map<std::string, std::string> metadata;
  /// As in ModelSummary.
  std::map<std::string, std::string> header;
};

inline std::string function_key(const std::string& domain, const std::string& name,
                                const std::string& overload) {
  return domain + '\0' + name + '\0' + overload;
}

/// The graphs that the attributes of `node` hold.
std::vector<Graph*> subgraphs_of(const Node& node);

/// Such as "node '/model.0/Conv' (Conv)". A node without a name is known by its first output.
std::string describe(const Node& node);

/// Sorts the nodes of `graph` and of its subgraphs so that each follows what it reads. Refuses
/// cycles, and names that are undefined or defined twice.
void sort_nodes(Graph& graph);

}  // namespace ingot::file
