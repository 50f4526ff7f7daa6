/* How deploy_lib.so holds a kernel for a GPU. Programs that only run models do not need this
 * header. INGOT_KERNEL_ABI_VERSION covers it.
 *
 * The kernel's symbol is data: an IngotCudaKernel, its launches, its images, and what they point
 * to. Each launch takes the kernel's arguments, its shared scratch memory, and the address of an
 * int32 to store an IngotFault in. The kernel's counters follow that word. They are uint32, must be
 * zero before a launch, and are zero after it. */
#ifndef INGOT_CUDA_ABI_H
#define INGOT_CUDA_ABI_H

#include <stdint.h>

struct IngotCudaKernel {
  uint32_t launch_count;
  uint32_t image_count;
  uint16_t can_fault;
  uint16_t counters;
  /* The toolkit that made the images, as the driver counts: 13000 for 13.0. */
  uint32_t toolkit_version;
};

/* Offsets are in bytes from the kernel's symbol. */
struct IngotCudaLaunch {
  uint32_t blocks;
  uint16_t threads;
  /* Of shared memory, beyond what the code declares. */
  uint16_t shared_kibibytes;
  /* The entry point's name, which ends with a zero byte. */
  uint64_t name_offset;
};

/* A cubin, or PTX with a zero byte after it. */
struct IngotCudaImage {
  /* 86 for sm_86. */
  uint32_t architecture;
  uint32_t is_ptx;
  uint64_t offset;
};

#endif
