#include "runtime/loading/model.h"

#include <algorithm>

#include "ingot/file_format.h"
#include "runtime/loading/checksum.h"
#include "runtime/loading/preparation.h"
#include "runtime/platform/cpu.h"
#include "runtime/platform/error.h"

namespace ingot::engine {
namespace {

using file_format::kStampBytes;

Bytes bytes_at(const void* data, size_t size) {
  if (data == nullptr) fail(INGOT_ERROR_ARGUMENT, {"each of the three files must be given"});
  return {static_cast<const std::byte*>(data), size};
}

std::string_view text_of(Bytes bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

/// Throws unless `content` is what `expected` describes. The stamp only tells why it is not.
void check_file(Bytes content, const FileInfo& expected, size_t stamp_offset,
                const std::string& build, const std::string& name) {
  if (content.size() == expected.bytes && xxh64(content) == expected.checksum) return;

  constexpr std::string_view kRemedy = "; copy all three files again, or compile the model again";
  const std::string_view stamp =
      text_of(content).substr(std::min(stamp_offset, content.size()), kStampBytes);
  if (stamp.size() == kStampBytes && stamp.starts_with(file_format::kStampPrefix) &&
      !stamp.ends_with(build)) {
    fail(INGOT_ERROR_DAMAGED, {name, " and ", file_format::kGraphFile,
                               " do not belong together: their build ids differ", kRemedy});
  }
  if (content.size() != expected.bytes) {
    fail(INGOT_ERROR_DAMAGED, {name, " is damaged (it has ", std::to_string(content.size()),
                               " bytes, not ", std::to_string(expected.bytes), ")", kRemedy});
  }
  fail(INGOT_ERROR_DAMAGED, {name, " is damaged (its checksum differs)", kRemedy});
}

}  // namespace

Model::Model(const std::string& directory, int64_t device, const std::string& level)
    : manifest_(read_manifest(directory, level)) {
  const std::string prefix = directory + "/";
  const Mapping library = Mapping::of_file(prefix + std::string(file_format::kLibraryFile));
  parameter_storage_ = Mapping::of_file(prefix + std::string(file_format::kParameterFile));
  image_.parameters = parameter_storage_.bytes();
  check_and_link(library.bytes(), prefix, device);
}

Model::Model(const IngotModelFiles& files, int64_t device, const std::string& level)
    : manifest_(parse_manifest(text_of(bytes_at(files.graph, files.graph_bytes)),
                               std::string(file_format::kGraphFile), level)) {
  image_.parameters = bytes_at(files.parameters, files.parameter_bytes);
  if (reinterpret_cast<uintptr_t>(files.parameters) % INGOT_BUFFER_ALIGNMENT != 0) {
    parameter_storage_ = Mapping(image_.parameters.size());
    std::copy(image_.parameters.begin(), image_.parameters.end(), parameter_storage_.data());
    image_.parameters = parameter_storage_.bytes();
  }
  check_and_link(bytes_at(files.library, files.library_bytes), "", device);
}

// The parts of one program cannot be mixed up, and are as sound as the code that would check them.
// So the parameters are not read here, and only those of this level are ever paged in.
Model::Model(const IngotLinkedModel& linked, int64_t device, const std::string& level)
    : manifest_(parse_manifest({linked.graph, linked.graph_bytes}, "the linked model", level)) {
  image_.parameters = bytes_at(linked.parameters, linked.parameter_bytes);
  std::vector<KernelInfo> kernels = manifest_.kernels;
  if (const auto& preparation = manifest_.preparation) {
    kernels.insert(kernels.end(), preparation->kernels.begin(), preparation->kernels.end());
  }
  if (image_.parameters.size() != manifest_.parameters.bytes ||
      manifest_.first_kernel + kernels.size() > linked.kernel_count) {
    fail(INGOT_ERROR_DAMAGED, {"the linked model is damaged; compile it again"});
  }
  require_cpu(manifest_.architecture, manifest_.cpu_features);
  std::map<std::string, void*> addresses;
  for (size_t i = manifest_.first_kernel; const KernelInfo& info : kernels) {
    addresses[info.symbol] = linked.kernels[i++];
  }
  library_ = std::make_unique<Library>(std::move(addresses));
  make_ready(device);
}

void Model::check_and_link(Bytes library, const std::string& prefix, int64_t device) {
  const std::string library_name = prefix + std::string(file_format::kLibraryFile);
  check_file(library, manifest_.library, library.size() - kStampBytes, manifest_.build,
             library_name);
  check_file(image_.parameters, manifest_.parameters, file_format::kParameterStampOffset,
             manifest_.build, prefix + std::string(file_format::kParameterFile));
  for (const Extent& unused : manifest_.unused_parameters) {
    parameter_storage_.discard(unused.offset, unused.bytes);
  }
  require_cpu(manifest_.architecture, manifest_.cpu_features);
  library_ = std::make_unique<Library>(library, prefix.empty() ? "" : library_name);
  make_ready(device);
}

void Model::make_ready(int64_t device) {
  const DeviceOpener open_device = opener_for(manifest_.device);
  for (const KernelInfo& info : manifest_.kernels) {
    image_.symbols.push_back(library_->address(info.symbol));
  }
  if (manifest_.preparation) {
    parameter_storage_ = prepare_weights(*manifest_.preparation, *library_, image_.parameters);
    image_.parameters = parameter_storage_.bytes();
  }
  device_ = open_device(image_, device);
}

}  // namespace ingot::engine
