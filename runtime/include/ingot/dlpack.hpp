// Conversions between DLPack's tensors and the runtime's, without a copy. Needs DLPack 0.6 or
// later.
#pragma once

#include <dlpack/dlpack.h>

#include <array>

#include "ingot/runtime.hpp"

namespace ingot::runtime {
namespace detail {

/// kDLBool, which DLPack has had since 0.8.
inline constexpr uint8_t kDlpackBool = 6;

inline constexpr std::array<std::pair<IngotDType, uint8_t>, 13> kDlpackCodes = {{
    {INGOT_INT8, kDLInt},
    {INGOT_INT16, kDLInt},
    {INGOT_INT32, kDLInt},
    {INGOT_INT64, kDLInt},
    {INGOT_UINT8, kDLUInt},
    {INGOT_UINT16, kDLUInt},
    {INGOT_UINT32, kDLUInt},
    {INGOT_UINT64, kDLUInt},
    {INGOT_FLOAT16, kDLFloat},
    {INGOT_FLOAT32, kDLFloat},
    {INGOT_FLOAT64, kDLFloat},
    {INGOT_BFLOAT16, kDLBfloat},
    {INGOT_BOOL, kDlpackBool},
}};

inline bool is_row_major(const DLTensor& tensor) {
  bool dense = true;
  int64_t stride = 1;
  for (int i = tensor.ndim - 1; i >= 0 && tensor.strides != nullptr; --i) {
    dense = dense && (tensor.shape[i] == 1 || tensor.strides[i] == stride);
    stride *= tensor.shape[i];
  }
  return dense || stride == 0;
}

}  // namespace detail

/// Throws unless `tensor` is dense, row-major, and in the memory of the host or of CUDA's GPU
/// number `gpu`, which is the model's. The work that fills a tensor on the GPU must be done, or
/// queued on the executor's stream.
inline TensorView from_dlpack(const DLTensor& tensor, int gpu = 0) {
  const DLDeviceType place = tensor.device.device_type;
  if (place != kDLCPU && place != kDLCUDAHost && place != kDLCUDA) {
    throw Error(INGOT_ERROR_ARGUMENT, "the tensor must be in host memory or on a CUDA device");
  }
  if (place == kDLCUDA && tensor.device.device_id != gpu) {
    throw Error(INGOT_ERROR_ARGUMENT,
                "the tensor is on GPU " + std::to_string(tensor.device.device_id) + ", not " +
                    std::to_string(gpu) + "; give from_dlpack the model's GPU, and put it there");
  }
  if (!detail::is_row_major(tensor)) {
    throw Error(INGOT_ERROR_ARGUMENT, "the tensor must be contiguous and row-major");
  }
  for (const auto& [dtype, code] : detail::kDlpackCodes) {
    if (tensor.dtype.code == code && tensor.dtype.bits == 8 * ingot_dtype_size(dtype) &&
        tensor.dtype.lanes == 1) {
      return {static_cast<const char*>(tensor.data) + tensor.byte_offset,
              dtype,
              {tensor.shape, tensor.shape + tensor.ndim},
              place == kDLCUDA ? INGOT_MEMORY_CUDA : INGOT_MEMORY_HOST};
    }
  }
  throw Error(INGOT_ERROR_ARGUMENT, "the tensor's element type is not one of Ingot's");
}

/// Borrows the shape and the strides from `view`, which must outlive the result. `gpu` is the
/// model's.
inline DLTensor to_dlpack(const TensorView& view, int gpu = 0) {
  const IngotTensor source = view.get();
  DLTensor tensor{};
  tensor.data = source.data;
  tensor.device = source.memory == INGOT_MEMORY_CUDA ? DLDevice{kDLCUDA, gpu} : DLDevice{kDLCPU, 0};
  tensor.ndim = source.rank;
  tensor.shape = const_cast<int64_t*>(source.shape);
  tensor.strides = const_cast<int64_t*>(view.strides().data());
  for (const auto& [dtype, code] : detail::kDlpackCodes) {
    if (dtype != source.dtype) continue;
    tensor.dtype = {code, static_cast<uint8_t>(8 * ingot_dtype_size(dtype)), 1};
  }
  return tensor;
}

DLTensor to_dlpack(TensorView&& view, int gpu = 0) = delete;

}  // namespace ingot::runtime
