#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace ingot::vision {

/// RGB, row by row.
struct Photo {
  int width = 0;
  int height = 0;
  std::vector<uint8_t> pixels;

  uint8_t* at(int x, int y) { return &pixels[3 * (static_cast<size_t>(y) * width + x)]; }
};

// These throw std::runtime_error, with the path and the reason.

/// Any file, such as a camera's frame.
std::string read_bytes(const std::string& path);

/// A JPEG or a PNG. A JPEG is turned upright by its Exif orientation.
Photo read_photo(const std::string& path);

/// Whether the path ends in .png, .jpg or .jpeg, in any case.
bool has_photo_extension(const std::string& path);

/// In the format that the path's extension names. A failure leaves an older file as it was.
void write_photo(const Photo& photo, const std::string& path);

}  // namespace ingot::vision
