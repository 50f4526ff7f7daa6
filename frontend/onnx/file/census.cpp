#include "frontend/onnx/file/census.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/wire_format_lite.h>

#include <climits>

#include "frontend/common/limits.h"
#include "support/error.h"

namespace ingot::file {
namespace {

using Wire = google::protobuf::internal::WireFormatLite;

// Field numbers of onnx.proto.
constexpr int kModelGraph = 7;
constexpr int kModelFunction = 25;
constexpr int kGraphNode = 1;
constexpr int kFunctionNode = 7;
constexpr int kNodeInput = 1;
constexpr int kNodeAttribute = 5;
constexpr int kAttributeGraph = 6;

/// Calls `visit(number, content)` for each field that has a length, up to the first damaged one.
template <typename Visit>
void for_each_field(std::string_view message, const Visit& visit) {
  google::protobuf::io::CodedInputStream stream(reinterpret_cast<const uint8_t*>(message.data()),
                                                static_cast<int>(message.size()));
  while (const uint32_t tag = stream.ReadTag()) {
    if (Wire::GetTagWireType(tag) != Wire::WIRETYPE_LENGTH_DELIMITED) {
      if (!Wire::SkipField(&stream, tag)) return;
      continue;
    }
    int length = 0;
    if (!stream.ReadVarintSizeAsInt(&length) || !stream.Skip(length)) return;
    visit(Wire::GetTagFieldNumber(tag), message.substr(stream.CurrentPosition() - length, length));
  }
}

void count_nodes(std::string_view holder, int node_field, int depth, int64_t& nodes) {
  check_nesting(depth);
  for_each_field(holder, [&](int number, std::string_view node) {
    if (number != node_field) return;
    size_t inputs = 0;
    for_each_field(node, [&](int part, std::string_view content) {
      if (part == kNodeInput) ++inputs;
      if (part != kNodeAttribute) return;
      for_each_field(content, [&](int kind, std::string_view graph) {
        if (kind == kAttributeGraph) count_nodes(graph, kGraphNode, depth + 1, nodes);
      });
    });
    check_node_count(nodes += weight_of_node(inputs));
  });
}

}  // namespace

void check_node_count(int64_t nodes) {
  if (nodes <= kMaxNodes) return;
  refuse(
      "with its functions and loops written out, the model is past the limit of {} nodes. Export "
      "repeated steps as a Loop, or cut the model into parts.",
      kMaxNodes);
}

void check_nesting(int depth) {
  if (depth <= kMaxNesting) return;
  refuse(
      "subgraphs and functions are nested past the limit of {}. Flatten them, and see that no "
      "function calls itself.",
      kMaxNesting);
}

void take_census(std::string_view bytes) {
  if (bytes.size() > INT_MAX) return;
  int64_t nodes = 0;
  for_each_field(bytes, [&](int number, std::string_view content) {
    if (number == kModelGraph) count_nodes(content, kGraphNode, 0, nodes);
    if (number == kModelFunction) count_nodes(content, kFunctionNode, 0, nodes);
  });
}

}  // namespace ingot::file
