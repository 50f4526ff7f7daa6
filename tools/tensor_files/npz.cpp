#include "tools/tensor_files/npz.h"

#include <minizip/unzip.h>
#include <minizip/zip.h>

#include <algorithm>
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

bool add_entry(zipFile archive, const std::string& name, const Pieces& content) {
  constexpr uLong kNameIsUtf8 = 1 << 11;
  constexpr size_t kMostAtOnce = size_t{1} << 30;
  bool is_fine =
      zipOpenNewFileInZip4_64(archive, name.c_str(), nullptr, nullptr, 0, nullptr, 0, nullptr,
                              /*method=*/0, /*level=*/0, /*raw=*/0, 0, 0, 0, nullptr, 0, 0,
                              kNameIsUtf8, /*zip64=*/1) == ZIP_OK;
  for (const std::span<const std::byte> piece : content) {
    for (size_t at = 0; is_fine && at < piece.size(); at += kMostAtOnce) {
      is_fine = zipWriteInFileInZip(archive, &piece[at],
                                    std::min(piece.size() - at, kMostAtOnce)) == ZIP_OK;
    }
  }
  return is_fine && zipCloseFileInZip(archive) == ZIP_OK;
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

void write_npz(const std::string& path, const std::map<std::string, Tensor>& tensors) {
  zipFile archive = zipOpen64(path.c_str(), APPEND_STATUS_CREATE);
  if (archive == nullptr) refuse("cannot write {}: {}", path, errno_text());
  const bool is_fine = std::ranges::all_of(tensors, [&](const auto& entry) {
    const auto& [name, tensor] = entry;
    return add_entry(archive, name + std::string(kSuffix),
                     {bytes_of(npy_header(tensor)), tensor.bytes()});
  });
  if (zipClose(archive, nullptr) != ZIP_OK || !is_fine)
    refuse("cannot write {}: {}", path, errno_text());
}

}  // namespace ingot
