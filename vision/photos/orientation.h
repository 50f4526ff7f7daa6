// Cameras store a photo as the sensor saw it, and note how to turn it. stb ignores the note, and a
// detector finds little in a picture that lies on its side.
#pragma once

#include <string_view>

#include "ingot/vision/photo.hpp"

namespace ingot::vision {

/// From 1 to 8, as Exif counts. 1, which is upright, unless `file` is a JPEG that says otherwise.
int exif_orientation(std::string_view file);

Photo upright(Photo photo, int orientation);

}  // namespace ingot::vision
