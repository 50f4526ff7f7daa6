#include "tools/tensor_files/npz.h"

#include <minizip/unzip.h>

#include <array>
#include <memory>
#include <string_view>

#include "support/error.h"
#include "support/files.h"
#include "tools/tensor_files/npy.h"

namespace ingot {
namespace {

constexpr std::string_view kSuffix = ".npy";

[[noreturn]] void refuse_damaged(const std::string& path) {
  refuse("{} is damaged or cut short; save it again with numpy.savez", path);
}

std::string entry_name(unzFile archive, const std::string& path) {
  unz_file_info64 info{};
  if (unzGetCurrentFileInfo64(archive, &info, nullptr, 0, nullptr, 0, nullptr, 0) != UNZ_OK) {
    refuse_damaged(path);
  }
  std::string name(info.size_filename, '\0');
  unzGetCurrentFileInfo64(archive, nullptr, name.data(), name.size(), nullptr, 0, nullptr, 0);
  return name;
}

/// Grows with what is really there, since a damaged entry may claim any size.
std::string entry_content(unzFile archive, const std::string& path) {
  if (unzOpenCurrentFile(archive) != UNZ_OK) refuse_damaged(path);
  std::string content;
  std::array<char, 1 << 16> piece{};
  int count = 0;
  while ((count = unzReadCurrentFile(archive, piece.data(), piece.size())) > 0) {
    content.append(piece.data(), count);
  }
  // Closing compares the checksum.
  if (unzCloseCurrentFile(archive) != UNZ_OK || count < 0) refuse_damaged(path);
  return content;
}

}  // namespace

std::map<std::string, Tensor> read_npz(const std::string& path) {
  const std::unique_ptr<void, int (*)(unzFile)> archive(unzOpen64(path.c_str()), unzClose);
  if (!archive) {
    // Reading gives the system's reason, if there is one.
    if (read_file(path).starts_with("PK\3\4")) refuse_damaged(path);
    refuse("{} is not an .npz file of arrays; save them with numpy.savez", path);
  }
  std::map<std::string, Tensor> tensors;
  for (int status = unzGoToFirstFile(archive.get()); status != UNZ_END_OF_LIST_OF_FILE;
       status = unzGoToNextFile(archive.get())) {
    if (status != UNZ_OK) refuse_damaged(path);
    std::string name = entry_name(archive.get(), path);
    if (!name.ends_with(kSuffix)) {
      refuse("{} holds '{}', which is no array; save the arrays with numpy.savez", path, name);
    }
    name.resize(name.size() - kSuffix.size());
    tensors[name] =
        parse_npy(entry_content(archive.get(), path), fmt::format("'{}' in {}", name, path));
  }
  return tensors;
}

}  // namespace ingot
