// What the writer and the reader of the three files must agree on. See docs/formats.md.
#pragma once

#include <cstddef>
#include <string_view>

namespace ingot::file_format {

/// The newest. A model is written in the oldest format that can hold it.
inline constexpr int kVersion = 2;

inline constexpr std::string_view kGraphFile = "deploy_graph.json";
inline constexpr std::string_view kLibraryFile = "deploy_lib.so";
inline constexpr std::string_view kParameterFile = "deploy_param.params";

/// A checksum or build id is written as this many hexadecimal digits.
inline constexpr size_t kDigits = 16;

/// The graph file ends with the checksum of all that comes before it, and then this.
inline constexpr std::string_view kGraphEnding = "\"\n }\n}\n";

/// A stamp is this and the build id. It ends the library, and names the first parameter. Its form
/// is the same in every format.
inline constexpr std::string_view kStampPrefix = "ingot format 1 build ";
inline constexpr size_t kStampBytes = kStampPrefix.size() + kDigits;
inline constexpr size_t kParameterStampOffset = 32;

}  // namespace ingot::file_format
