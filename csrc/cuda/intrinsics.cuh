// All that only nvcc can compile. The emulator puts its own version of this file ahead on the include path.
#pragma once

#include <cuda_runtime.h>

namespace ssim::cuda {

template <class T>
__device__ __forceinline__ T* shared_memory() {
  extern __shared__ float4 memory[];
  return reinterpret_cast<T*>(memory);
}

__device__ __forceinline__ float approximate_reciprocal(float value) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(value));
  return value;
}

__device__ __forceinline__ float from_float16(unsigned short bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}

// Fills a slot that nobody uses, at no cost.
__device__ __forceinline__ float any_float() {
  float value;
  asm volatile("" : "=f"(value));
  return value;
}

// Stops the compiler from taking a pointer apart, so that an address below it costs one instruction.
template <class T>
__device__ __forceinline__ T* opaque(T* pointer) {
  asm("" : "+l"(pointer));
  return pointer;
}

template <class T>
__device__ __forceinline__ T* in_global_memory(T* pointer) {
  __builtin_assume(__isGlobal(pointer));
  return pointer;
}

}  // namespace ssim::cuda
