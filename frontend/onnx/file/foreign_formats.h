#pragma once

#include <string>
#include <string_view>

namespace ingot::file {

/// For bytes that did not parse as a model: what they seem to be, and what to do about it.
std::string explain_unreadable(std::string_view bytes);

}  // namespace ingot::file
