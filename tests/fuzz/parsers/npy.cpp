// An .npy file. What is read must survive being written and read again.

#include "tools/tensor_files/npy.h"

#include <algorithm>

#include "entry.h"

namespace ingot {
namespace {

void read_and_write_npy(std::string_view content) {
  const Tensor tensor = parse_npy(content, "x.npy");
  const Tensor again =
      parse_npy(npy_header(tensor).append(tensor.data<char>(), tensor.bytes().size()), "again.npy");
  INGOT_CHECK(again.dtype() == tensor.dtype() && again.extents() == tensor.extents());
  INGOT_CHECK(std::ranges::equal(again.bytes(), tensor.bytes()));
}

}  // namespace
}  // namespace ingot

INGOT_FUZZ_TARGET(ingot::read_and_write_npy)
