#pragma once

#include <cstddef>
#include <string>
#include <variant>
#include <vector>

#include "codegen/loop/kernel.h"
#include "codegen/target/target.h"

namespace ingot {

struct ObjectCode {
  std::vector<std::byte> object;
  /// Only if asked for.
  std::string llvm_text;
  /// PTX, for a GPU's kernel.
  std::string assembly_text;
  std::string cuda_text;
};

struct ObjectListings {
  bool llvm = false;
  bool assembly = false;
  bool cuda = false;
};

/// An object file that exports `kernel` as the IngotKernel `symbol`. Safe on many threads at once.
ObjectCode compile_kernel(const Kernel& kernel, const std::string& symbol, const Target& target,
                          ObjectListings listings = {});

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
