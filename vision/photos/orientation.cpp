#include "orientation.h"

#include <algorithm>

namespace ingot::vision {

namespace {

/// The unsigned number of `size` bytes at `offset`, or 0 past the end.
size_t number_at(std::string_view bytes, size_t offset, size_t size, bool is_big_endian) {
  if (offset + size > bytes.size()) return 0;
  size_t number = 0;
  for (size_t i = 0; i < size; ++i) {
    number = number << 8 | static_cast<uint8_t>(bytes[offset + (is_big_endian ? i : size - 1 - i)]);
  }
  return number;
}

// Exif data is a TIFF file: a byte order, and the offset of a directory with 12 bytes an entry.
int orientation_in_tiff(std::string_view tiff) {
  constexpr size_t kOrientationTag = 0x112;
  const bool is_big_endian = tiff.substr(0, 2) == "MM";
  const auto number = [&](size_t offset, size_t size) {
    return number_at(tiff, offset, size, is_big_endian);
  };
  const size_t directory = number(4, 4);
  for (size_t i = 0; i < number(directory, 2); ++i) {
    const size_t entry = directory + 2 + 12 * i;
    const size_t value = number(entry + 8, 2);
    if (number(entry, 2) == kOrientationTag && value >= 1 && value <= 8) {
      return static_cast<int>(value);
    }
  }
  return 1;
}

}  // namespace

int exif_orientation(std::string_view file) {
  constexpr size_t kStartOfImage = 0xFFD8;
  constexpr size_t kStartOfScan = 0xFFDA;
  constexpr size_t kExifMarker = 0xFFE1;
  constexpr std::string_view kExifName("Exif\0\0", 6);
  if (number_at(file, 0, 2, true) != kStartOfImage) return 1;
  // Each segment is a marker, and a length that counts its own two bytes.
  for (size_t offset = 2; offset + 4 <= file.size();) {
    const size_t marker = number_at(file, offset, 2, true);
    const size_t length = number_at(file, offset + 2, 2, true);
    if (marker == kStartOfScan || length < 2) break;
    const std::string_view content = file.substr(offset + 4, length - 2);
    if (marker == kExifMarker && content.substr(0, kExifName.size()) == kExifName) {
      return orientation_in_tiff(content.substr(kExifName.size()));
    }
    offset += 2 + length;
  }
  return 1;
}

Photo upright(Photo photo, int orientation) {
  if (orientation == 1) return photo;
  // Which of the stored axes run backwards, and whether they then change places.
  const bool flips_x = orientation == 2 || orientation == 3 || orientation >= 7;
  const bool flips_y = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  const bool transposes = orientation >= 5;
  Photo turned = photo;
  if (transposes) std::swap(turned.width, turned.height);
  for (int y = 0; y < photo.height; ++y) {
    for (int x = 0; x < photo.width; ++x) {
      const int u = flips_x ? photo.width - 1 - x : x;
      const int v = flips_y ? photo.height - 1 - y : y;
      std::copy_n(photo.at(x, y), 3, transposes ? turned.at(v, u) : turned.at(u, v));
    }
  }
  return turned;
}

}  // namespace ingot::vision
