#pragma once

#include <string>

#include "ingot/compiler.hpp"

// An ImageInput as text. Each function throws UserError on a bad one.
namespace ingot {

/// Reads "nv12,size=1920x1080,mean=0.5:0.5:0.5" and the like: the frame's format, then settings.
ImageInput parse_image_input(const std::string& text);
/// What that reads back.
std::string describe(const ImageInput& image);
void check(const ImageInput& image);

/// Whether frames differ from the model's input in more than the order and scale of channels.
bool is_resampled(const ImageInput& image);

}  // namespace ingot
