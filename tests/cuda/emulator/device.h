// Goes before Ingot's CUDA source to compile it for the host: CUDA's keywords and built-in
// functions, and the part of the prelude that is under __CUDACC__.
#pragma once

#include "hooks.h"

static const ingot::emulator::Hooks* hooks;
extern "C" void set_hooks(const ingot::emulator::Hooks* given) { hooks = given; }

#define __device__
#define __global__
#define __forceinline__ inline
#define __launch_bounds__(...)
// Blocks run one after another.
#define __shared__ static
#define __syncthreads() hooks->barrier(__LINE__)

struct Position {
  unsigned x;
};
#define threadIdx (Position{hooks->thread()})
#define blockIdx (Position{hooks->block()})

// <math.h> would take longer to read than most kernels take to compile.
extern "C" {
using OnDouble = double(double);
using OnFloat = float(float);
OnDouble fabs, floor, ceil, rint, sqrt, exp, log, tanh, erf, log1p, expm1, sin, cos, tan, asin,
    acos, atan, sinh, cosh, asinh, acosh, atanh;
OnFloat exp2f, fabsf, floorf, ceilf, rintf, sqrtf, expf, logf, tanhf, erff, log1pf, expm1f, sinf,
    cosf, tanf, asinf, acosf, atanf, sinhf, coshf, asinhf, acoshf, atanhf;
double pow(double, double);
float powf(float, float);
double fmod(double, double);
float fmodf(float, float);
double fma(double, double, double);
float fmaf(float, float, float);
}
#define __expf expf

inline float __fdividef(float x, float y) { return x / (fabsf(y) > 0x1p126F ? y * 0x1p126F : y); }
inline float flushed(float x) { return fabsf(x) < 0x1p-126F ? 0 * x : x; }
inline float quick_exp2(float x) { return flushed(exp2f(x)); }
inline float quick_reciprocal(float x) { return flushed(1 / flushed(x)); }
inline float widen_half(unsigned short bits) { return __builtin_bit_cast(_Float16, bits); }
inline unsigned short round_to_half(float x) {
  return __builtin_bit_cast(unsigned short, static_cast<_Float16>(x));
}

template <class T, long long Size>
struct Array {
  T* data;
  ingot::emulator::Shadow* shadow = nullptr;

  template <class V>
  V read(long long at) const {
    hooks->access({data, shadow, Size, sizeof(T)}, at, sizeof(V), alignof(V), false);
    return *reinterpret_cast<const V*>(data + at);
  }
  template <class V>
  void write(long long at, V value) const {
    hooks->access({data, shadow, Size, sizeof(T)}, at, sizeof(V), alignof(V), true);
    *reinterpret_cast<V*>(data + at) = value;
  }
};

template <class T, long long Size>
struct alignas(16) Shared {
  T data[Size];
  ingot::emulator::Shadow shadow[Size];
  Array<T, Size> array() { return {data, shadow}; }
};

template <class T, long long Size, int Offset>
Array<T, Size> launch_shared() {
  hooks->need_shared(Offset + Size * sizeof(T));
  static Shared<T, Size> memory;
  return memory.array();
}

// Blocks run one after another, so each sees all that earlier ones wrote.
inline void __threadfence() {}

inline unsigned atomicInc(unsigned* counter, unsigned most) {
  const Array<unsigned, 1> word{counter};
  const auto old = word.read<unsigned>(0);
  word.write(0, old >= most ? 0 : old + 1);
  return old;
}

inline int __syncthreads_or(int own) {
  static int any;
  __syncthreads();
  any = 0;
  __syncthreads();
  any |= own;
  __syncthreads();
  return any;
}

template <class T>
T __shfl_xor_sync(unsigned mask, T value, int distance) {
  hooks->shuffle_xor(mask, &value, sizeof value, distance);
  return value;
}

#if __CUDA_ARCH__ >= 750
template <bool Transposed, class T, long long Size>
void ldmatrix_x4(unsigned* result, Array<T, Size> tile, int at) {
  hooks->access({tile.data, tile.shadow, tile.shadow != nullptr ? Size : 0, sizeof(T)}, at, 16, 16,
                false);
  hooks->ldmatrix_x4(result, tile.data + at, Transposed);
}

inline void mma_m16n8k8(float* sums, unsigned a0, unsigned a1, unsigned b0) {
  const unsigned a[] = {a0, a1};
  hooks->mma(8, sums, a, &b0);
}
#endif

#if __CUDA_ARCH__ >= 800
template <class T, long long Size, class U, long long SourceSize>
void start_copy(Array<T, Size> to, int at, Array<U, SourceSize> from, long long source,
                bool exists) {
  if (exists) {
    hooks->access({from.data, nullptr, from.shadow == nullptr ? SourceSize : 0, sizeof(U)}, source,
                  16, 16, false);
  }
  hooks->start_copy({to.data, to.shadow, to.shadow != nullptr ? Size : 0, sizeof(T)}, at,
                    exists ? from.data + source : nullptr);
}

inline void close_copies() { hooks->close_copies(); }

template <int Pending>
void await_copies() {
  hooks->await_copies(Pending);
}

inline void mma_m16n8k16(float* sums, unsigned a0, unsigned a1, unsigned a2, unsigned a3,
                         unsigned b0, unsigned b1) {
  const unsigned a[] = {a0, a1, a2, a3};
  const unsigned b[] = {b0, b1};
  hooks->mma(16, sums, a, b);
}
#endif

/// Calls a kernel, all of whose parameters are pointers.
template <class... Parameters>
void call_kernel(void (*kernel)(Parameters...), void* const* values) {
  struct Call {
    // Braces evaluate their arguments in order.
    Call(void (*function)(Parameters...), Parameters... arguments) { function(arguments...); }
  };
  Call{kernel, static_cast<Parameters>(*values++)...};
}

template <class... Parameters>
constexpr int count_parameters(void (* /*kernel*/)(Parameters...)) {
  return sizeof...(Parameters);
}
