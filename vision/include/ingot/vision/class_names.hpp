#pragma once

#include <map>
#include <string>
#include <string_view>

namespace ingot::vision {

/// Reads the metadata "names", which Ultralytics writes as a Python dictionary:
/// {0: 'person', 1: "potter's wheel"}. Empty if the text is something else.
std::map<int, std::string> parse_class_names(std::string_view text);

}  // namespace ingot::vision
