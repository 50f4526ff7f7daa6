#include "codegen/cuda/compile.h"

#include <algorithm>
#include <cstring>
#include <limits>

#include "codegen/cuda/nvrtc.h"
#include "codegen/cuda/source.h"
#include "codegen/cuda/templates/threads.h"
#include "ingot/cuda_abi.h"
#include "support/arithmetic.h"
#include "support/error.h"

namespace ingot::cuda {
namespace {

/// Lays out the structures of ingot/cuda_abi.h, and after them what they point to.
class Package {
 public:
  explicit Package(const IngotCudaKernel& header)
      : bytes_(sizeof header + header.launch_count * sizeof(IngotCudaLaunch) +
                   header.image_count * sizeof(IngotCudaImage),
               '\0') {
    add_entry(header);
  }

  template <typename Entry>
  void add_entry(const Entry& entry) {
    std::memcpy(&bytes_[next_entry_], &entry, sizeof entry);
    next_entry_ += sizeof entry;
  }

  /// Returns its offset.
  uint64_t add_content(const std::string& content) {
    const int64_t offset = round_up(std::ssize(bytes_), 16);
    bytes_.resize(offset);
    bytes_ += content + '\0';
    return offset;
  }

  const std::string& bytes() const { return bytes_; }

 private:
  std::string bytes_;
  size_t next_entry_ = 0;
};

// Templates keep within threads and shared memory by themselves. Registers are known only now.
void check_limits(const Kernel& kernel, const std::string& symbol, const Gpu& gpu,
                  int64_t registers) {
  INGOT_CHECK(kernel.thread_scratch_bytes <= most_requested_shared_bytes(gpu));
  for (const Phase& phase : kernel.phases) {
    INGOT_CHECK(phase.threads % 32 == 0 && phase.threads <= gpu.max_threads_per_block);
    if (phase.items > std::numeric_limits<int32_t>::max()) {
      refuse("{} needs more blocks than a GPU can launch; compile for smaller inputs", symbol);
    }
    INGOT_CHECK(phase.threads * registers <= gpu.registers_per_block);
  }
}

}  // namespace

ObjectCode compile(const Kernel& kernel, const std::string& symbol, const Target& target,
                   const Listings& listings) {
  const std::vector<int>& architectures = target.gpu->architectures;
  const Nvrtc& nvrtc = Nvrtc::serving(architectures.front(), architectures.back());
  SourceOptions options{.is_half_precision = target.precision == Precision::Float16};
  Source source;
  std::vector<Binary> binaries;
  const auto build = [&] {
    source = print_source(kernel, symbol, options);
    binaries.clear();
    for (const int architecture : architectures)
      binaries.push_back(nvrtc.compile(std::string(prelude()) + source.text, architecture));
  };
  build();
  // Left alone, ptxas keeps room for several blocks, even if it must spill for that.
  if (std::ranges::any_of(binaries, [](const Binary& b) { return b.spilled_bytes > 0; })) {
    options.may_take_all_registers = true;
    build();
  }

  Package package({static_cast<uint32_t>(kernel.phases.size()),
                   static_cast<uint32_t>(2 * architectures.size()),
                   static_cast<uint16_t>(source.can_fault), static_cast<uint16_t>(source.counters),
                   static_cast<uint32_t>(nvrtc.version())});
  for (size_t i = 0; i < kernel.phases.size(); ++i) {
    package.add_entry(
        IngotCudaLaunch{static_cast<uint32_t>(kernel.phases[i].items),
                        static_cast<uint16_t>(kernel.phases[i].threads),
                        static_cast<uint16_t>(ceil_div(source.launch_shared_bytes, 1024)),
                        package.add_content(source.entry_points[i])});
  }
  std::string report;
  std::string ptx;
  for (size_t i = 0; const uint32_t architecture : architectures) {
    const Binary& binary = binaries[i++];
    check_limits(kernel, symbol, *target.gpu, binary.registers);
    package.add_entry(IngotCudaImage{architecture, 0, package.add_content(binary.cubin)});
    package.add_entry(IngotCudaImage{architecture, 1, package.add_content(binary.ptx)});
    report += fmt::format("// sm_{}: {} registers, {} bytes spilled\n", architecture,
                          binary.registers, binary.spilled_bytes);
    ptx += binary.ptx;
  }

  ObjectCode code = embed_data(package.bytes(), symbol, target);
  if (listings.contains(Listing::Assembly)) code.listings[Listing::Assembly] = ptx;
  if (listings.contains(Listing::Cuda)) code.listings[Listing::Cuda] = report + source.text;
  return code;
}

}  // namespace ingot::cuda
