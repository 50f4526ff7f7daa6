#include "frontend/onnx/file/foreign_formats.h"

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

bool is_markup(std::string_view bytes) {
  const size_t first = bytes.find_first_not_of(" \t\r\n\xef\xbb\xbf"sv);
  return first != std::string_view::npos && bytes[first] == '<';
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
  if (is_markup(head)) {
    return "this is a web page, not an ONNX model. Download the raw file that the page links to.";
  }
  // A model starts with its IR version, field 1.
  if (head.starts_with('\x08')) {
    return "the model is truncated or damaged. Download or export it again.";
  }
  return "this is not an ONNX model. Pass a .onnx file.";
}

}  // namespace ingot::file
