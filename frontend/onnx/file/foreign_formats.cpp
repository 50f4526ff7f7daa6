#include "frontend/onnx/file/foreign_formats.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

namespace ingot::file {
namespace {

using std::string_view_literals::operator""sv;

struct Signature {
  size_t offset;
  std::string_view magic;
  std::string_view explanation;
};

constexpr std::string_view kPyTorch =
    "this is a PyTorch or TorchScript file, not an ONNX model. Convert it with torch.onnx.export.";
constexpr std::string_view kZip = "PK\x03\x04";

constexpr std::array<Signature, 10> kSignatures = {{
    {0, "version https://git-lfs",
     "this is a Git LFS pointer, not the model. Fetch the model with `git lfs pull`."},
    {0, "\x1f\x8b", "this is a gzip archive, not an ONNX model. Unpack it first."},
    {0, kZip, "this is a zip archive, not an ONNX model. Unpack it first."},
    {257, "ustar", "this is a tar archive, not an ONNX model. Unpack it first."},
    {0, "\x80\x02\x8a\x0a", kPyTorch},
    {4, "TFL3", "this is a TFLite file, not an ONNX model. Convert it with tf2onnx."},
    {4, "ORTM", "this is ONNX Runtime's own format. Pass the .onnx file that it was made from."},
    {0, "\x89HDF", "this is an HDF5 (Keras) file, not an ONNX model. Convert it with tf2onnx."},
    {0, "GGUF", "this is a GGUF file, not an ONNX model. Export the original model to ONNX."},
    {8, R"({")", "this is a safetensors file: weights without a graph. Export the model to ONNX."},
}};

std::string_view without_leading_space(std::string_view text) {
  return text.substr(std::min(text.find_first_not_of(" \t\r\n\xef\xbb\xbf"sv), text.size()));
}

/// The extension by which the onnx package knows a model that is written out as text.
std::string_view text_format(std::string_view text) {
  if (text.starts_with("ir_version")) return ".textproto";
  if (!text.starts_with('<') && !text.starts_with('{')) return "";
  const std::string_view first_field = without_leading_space(text.substr(1));
  if (first_field.starts_with("ir_version")) return ".onnxtxt";
  const bool is_json =
      first_field.starts_with(R"("ir_version")") || first_field.starts_with(R"("irVersion")");
  return is_json ? ".json" : "";
}

}  // namespace

std::string explain_unreadable(std::string_view bytes) {
  if (bytes.empty()) return "the file is empty. Download or export the model again.";
  const std::string_view head = bytes.substr(0, 512);
  if (head.starts_with(kZip) && (head.find("data.pkl") != std::string_view::npos ||
                                 head.find("/data/") != std::string_view::npos)) {
    return std::string(kPyTorch);
  }
  for (const Signature& signature : kSignatures) {
    if (head.substr(std::min(signature.offset, head.size())).starts_with(signature.magic)) {
      return std::string(signature.explanation);
    }
  }
  const std::string_view text = without_leading_space(head);
  if (const std::string_view extension = text_format(text); !extension.empty()) {
    return fmt::format(
        "this is an ONNX model in text form. Convert it in Python: "
        "onnx.save(onnx.load('model{}'), 'model.onnx').",
        extension);
  }
  if (text.starts_with('<')) {
    return "this is a web page, not an ONNX model. Download the raw file that the page links to.";
  }
  // A model starts with its IR version, field 1.
  if (head.starts_with('\x08')) {
    return "the model is truncated or damaged. Download or export it again.";
  }
  return "this is not an ONNX model. Pass a .onnx file.";
}

}  // namespace ingot::file
