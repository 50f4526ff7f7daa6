#include "runtime/loading/manifest.h"

#include <array>
#include <charconv>

#include "ingot/file_format.h"
#include "ingot/kernel_abi.h"
#include "runtime/loading/checksum.h"
#include "runtime/loading/fields.h"
#include "runtime/loading/plan_reader.h"
#include "runtime/platform/cpu.h"
#include "runtime/platform/error.h"

namespace ingot::engine {
namespace {

constexpr auto kElementTypes = std::to_array<ElementType>({
    {INGOT_FLOAT32, "float32", 4},
    {INGOT_UINT8, "uint8", 1},
    {INGOT_INT8, "int8", 1},
    {INGOT_UINT16, "uint16", 2},
    {INGOT_INT16, "int16", 2},
    {INGOT_INT32, "int32", 4},
    {INGOT_INT64, "int64", 8},
    {INGOT_BOOL, "bool", 1},
    {INGOT_FLOAT16, "float16", 2},
    {INGOT_FLOAT64, "float64", 8},
    {INGOT_UINT32, "uint32", 4},
    {INGOT_UINT64, "uint64", 8},
    {INGOT_BFLOAT16, "bfloat16", 2},
});

uint64_t read_digits(std::string_view text) {
  uint64_t value = 0;
  // Only lower case, or a flipped bit could go unnoticed.
  require(text.size() == file_format::kDigits &&
              text.find_first_not_of("0123456789abcdef") == std::string_view::npos,
          "a checksum is malformed");
  std::from_chars(text.begin(), text.end(), value, 16);
  return value;
}

FileInfo read_file_info(const Json& json) {
  return {read_size(json["bytes"]), read_digits(json["checksum"].string())};
}

KernelInfo read_kernel(const Json& json) {
  const Json* copies = json.find("host_copies");
  const Json* spans = json.find("spans");
  const Json* operands = json.find("operands");
  return {json["symbol"].string(),
          json["task"].string(),
          json["schedule"].string(),
          json["flop"].integer(),
          read_size(json["shared_scratch_bytes"]),
          read_size(json["thread_scratch_bytes"]),
          copies != nullptr ? read_list(*copies, read_size) : std::vector<size_t>(),
          operands != nullptr ? operands->string() : "float32",
          spans != nullptr ? read_list(*spans, read_size) : std::vector<size_t>()};
}

Level read_level(const Json& json) {
  const Json* cpu = json["target"].find("cpu");
  return {cpu != nullptr ? cpu->string() : "", read_strings(json["target"]["cpu_features"]),
          json["kernels"].items().size()};
}

std::string read_precision(const Json& target) {
  if (const Json* precision = target.find("precision")) return precision->string();
  // The files of release 1 say it only in the target's name.
  return target["name"].string().find(" -precision=fp16") != std::string::npos ? "fp16" : "fp32";
}

size_t pick_level(const std::vector<Level>& levels, const std::string& wanted) {
  const std::vector<std::string> present = host_cpu_features();
  for (size_t i = levels.size(); i-- > 0;) {
    if (wanted.empty() ? missing_features(levels[i].cpu_features, present).empty()
                       : levels[i].cpu == wanted) {
      return i;
    }
  }
  if (wanted.empty()) return 0;
  std::string names;
  for (const Level& level : levels) names += (names.empty() ? "" : ", ") + level.cpu;
  fail(INGOT_ERROR_ARGUMENT, {"the model has no level '", wanted, "'; it has ", names});
}

Manifest read_metadata(const Json& json, const std::string& wanted_level) {
  Manifest manifest;
  std::vector<const Json*> levels = {&json};
  if (const Json* higher = json.find("higher_levels")) {
    for (const Json& item : higher->items()) levels.push_back(&item);
  }
  for (const Json* item : levels) manifest.levels.push_back(read_level(*item));
  const size_t picked = pick_level(manifest.levels, wanted_level);
  for (size_t i = 0; i < picked; ++i) {
    const Json* preparation = levels[i]->find("preparation");
    manifest.first_kernel +=
        manifest.levels[i].kernel_count +
        (preparation != nullptr ? (*preparation)["kernels"].items().size() : 0);
  }
  const Json& level = *levels[picked];

  manifest.build = json["build"].string();
  const Json& target = level["target"];
  manifest.target = target["name"].string();
  manifest.device = target["device"].string();
  manifest.architecture = target["architecture"].string();
  manifest.cpu = manifest.levels[picked].cpu;
  manifest.cpu_features = manifest.levels[picked].cpu_features;
  manifest.threads = target["threads"].integer();
  manifest.precision = read_precision(target);
  manifest.library = read_file_info(json["files"][file_format::kLibraryFile]);
  manifest.parameters = read_file_info(json["files"][file_format::kParameterFile]);
  manifest.kernels = read_list(level["kernels"], read_kernel);
  if (const Json* preparation = level.find("preparation")) {
    manifest.preparation = {read_list((*preparation)["kernels"], read_kernel)};
  }
  for (const Json& entry : json["model"].members()) {
    manifest.model_metadata.emplace_back(entry.key(), entry.string());
  }
  read_plans(json, level, manifest);
  return manifest;
}

void require_version(const Json& metadata, std::string_view key, int64_t newest,
                     const std::string& name) {
  const int64_t version = metadata[key].integer();
  if (version <= newest) return;
  fail(INGOT_ERROR_UNSUPPORTED,
       {name, " has ", key, " ", std::to_string(version), ", and this runtime reads up to ",
        std::to_string(newest), "; use a newer runtime, or compile again with Ingot ",
        INGOT_VERSION});
}

void require_checksum(std::string_view text) {
  constexpr size_t kTail = file_format::kDigits + file_format::kGraphEnding.size();
  require(text.size() >= kTail && text.ends_with(file_format::kGraphEnding),
          "it does not end with its checksum; was it edited, or its line endings converted?");
  const std::string_view covered = text.substr(0, text.size() - kTail);
  require(read_digits(text.substr(covered.size(), file_format::kDigits)) ==
              xxh64(std::as_bytes(std::span(covered))),
          "its checksum differs");
}

}  // namespace

ElementType element_type(IngotDType code) {
  for (const ElementType& type : kElementTypes) {
    if (type.code == code) return type;
  }
  return {};
}

ElementType element_type(std::string_view name) {
  for (const ElementType& type : kElementTypes) {
    if (type.name == name) return type;
  }
  return {};
}

std::string shape_text(std::span<const int64_t> shape) {
  std::string text;
  for (const int64_t extent : shape) text += (text.empty() ? "" : "x") + std::to_string(extent);
  return shape.empty() ? "scalar" : text;
}

Manifest parse_manifest(std::string_view text, const std::string& name, const std::string& level) {
  try {
    const Json root = Json::parse(text);
    const Json* metadata = root.find("metadata");
    if (metadata == nullptr || metadata->find("format") == nullptr) {
      fail(INGOT_ERROR_UNSUPPORTED,
           {name, " was not written by Ingot; compile the model with `ingot compile`"});
    }
    require_version(*metadata, "format", file_format::kVersion, name);
    require_checksum(text);
    require_version(*metadata, "kernel_abi", INGOT_KERNEL_ABI_VERSION, name);
    return read_metadata(*metadata, level);
  } catch (const Error& error) {
    if (error.status() != INGOT_ERROR_DAMAGED) throw;
    fail(INGOT_ERROR_DAMAGED,
         {name, " is damaged (", error.what(), "); copy it again, or compile the model again"});
  }
}

Manifest read_manifest(const std::string& directory, const std::string& level) {
  const std::string path = directory + "/" + std::string(file_format::kGraphFile);
  Mapping file;
  try {
    file = Mapping::of_file(path);
  } catch (const Error& error) {
    fail(error.status(), {error.what(), "; give the folder that `ingot compile -o` wrote"});
  }
  return parse_manifest({reinterpret_cast<const char*>(file.data()), file.size()}, path, level);
}

}  // namespace ingot::engine
