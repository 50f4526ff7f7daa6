#include "ingot/vision/photo.hpp"

// stb's code is compiled here, and stays private so that a program may have its own.
#define STBI_ONLY_JPEG
#define STBI_ONLY_PNG
#define STBI_FAILURE_USERMSG
#define STB_IMAGE_IMPLEMENTATION
#define STB_IMAGE_STATIC
#define STB_IMAGE_WRITE_IMPLEMENTATION
#define STB_IMAGE_WRITE_STATIC
#include <stb_image.h>
#include <stb_image_write.h>
#include <unistd.h>

#include <cctype>
#include <cerrno>
#include <climits>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <memory>
#include <stdexcept>

#include "orientation.h"

namespace ingot::vision {

namespace {

[[noreturn]] void fail(const std::string& verb, const std::string& path, const std::string& why) {
  throw std::runtime_error("cannot " + verb + " " + path + ": " + why);
}

void replace_file(const std::string& path, const std::string& content) {
  const std::string staged = path + "." + std::to_string(getpid()) + ".part";
  FILE* file = std::fopen(staged.c_str(), "wbx");
  if (file == nullptr) fail("write", path, std::strerror(errno));
  const bool is_whole = std::fwrite(content.data(), 1, content.size(), file) == content.size();
  if (std::fclose(file) == 0 && is_whole && std::rename(staged.c_str(), path.c_str()) == 0) return;
  const std::string why = std::strerror(errno);
  std::remove(staged.c_str());
  fail("write", path, why);
}

std::string extension_of(const std::string& path) {
  std::string extension = std::filesystem::path(path).extension();
  for (char& c : extension) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return extension;
}

void append_to_string(void* string, void* data, int size) {
  static_cast<std::string*>(string)->append(static_cast<const char*>(data), size);
}

}  // namespace

std::string read_bytes(const std::string& path) {
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(path.c_str(), "rb"), std::fclose);
  if (!file) fail("read", path, std::strerror(errno));
  std::string content;
  char buffer[1 << 16];
  while (std::feof(file.get()) == 0) {
    content.append(buffer, std::fread(buffer, 1, sizeof(buffer), file.get()));
    if (std::ferror(file.get()) != 0) fail("read", path, std::strerror(errno));
    if (content.size() > INT_MAX) fail("read", path, "it is too large");
  }
  return content;
}

Photo read_photo(const std::string& path) {
  const std::string file = read_bytes(path);
  Photo photo;
  const std::unique_ptr<stbi_uc, void (*)(void*)> pixels(
      stbi_load_from_memory(reinterpret_cast<const stbi_uc*>(file.data()),
                            static_cast<int>(file.size()), &photo.width, &photo.height, nullptr, 3),
      stbi_image_free);
  if (!pixels) {
    const char* reason = stbi_failure_reason();
    fail("read", path,
         std::string(reason != nullptr ? reason : "it is damaged") + "; give a whole JPEG or PNG");
  }
  photo.pixels.assign(pixels.get(), pixels.get() + size_t{3} * photo.width * photo.height);
  return upright(std::move(photo), exif_orientation(file));
}

bool has_photo_extension(const std::string& path) {
  const std::string extension = extension_of(path);
  return extension == ".png" || extension == ".jpg" || extension == ".jpeg";
}

void write_photo(const Photo& photo, const std::string& path) {
  constexpr int kJpegQuality = 92;
  std::string file;
  const int done = extension_of(path) == ".png"
                       ? stbi_write_png_to_func(append_to_string, &file, photo.width, photo.height,
                                                3, photo.pixels.data(), 0)
                       : stbi_write_jpg_to_func(append_to_string, &file, photo.width, photo.height,
                                                3, photo.pixels.data(), kJpegQuality);
  if (done == 0) fail("write", path, "there is too little memory to encode it");
  replace_file(path, file);
}

}  // namespace ingot::vision
