#pragma once

#include <cstddef>
#include <map>
#include <set>
#include <string>
#include <variant>
#include <vector>

#include "codegen/target/target.h"

// Object files for the processor that loads a model. A GPU's kernels travel in them as data.
namespace ingot {

/// A stage of compilation that can be written as text. Assembly is PTX for a GPU's kernel.
enum class Listing : uint8_t { Graph, Loops, Llvm, Assembly, Cuda };
using Listings = std::set<Listing>;

struct ObjectCode {
  std::vector<std::byte> object;
  /// Only those that were asked for.
  std::map<Listing, std::string> listings;
  /// The narrow features (see codegen/target/processors.h) that it uses.
  std::set<std::string> narrow_features;
};

/// An object file that exports `data`, aligned as a parameter is, as `symbol`.
ObjectCode embed_data(const std::string& data, const std::string& symbol, const Target& target);

/// A number, or the address of a symbol.
using TableEntry = std::variant<uint64_t, std::string>;
/// An object file that exports the entries, of 64 bits each, as `symbol`.
ObjectCode embed_table(const std::vector<TableEntry>& entries, const std::string& symbol,
                       const Target& target);

/// A shared library of the objects, without any undefined symbol. Calls take turns.
std::vector<std::byte> link_library(const std::vector<ObjectCode>& objects);
/// The content of one object file that holds them all, for another linker.
std::string join_objects(const std::vector<ObjectCode>& objects);

}  // namespace ingot
