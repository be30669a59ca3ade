// Stands in for csrc/cuda/intrinsics.cuh.
#pragma once

#include <cuda_runtime.h>

namespace ssim::cuda {

template <class T>
T* shared_memory() {
  return reinterpret_cast<T*>(emulator::block->shared.data());
}

inline float approximate_reciprocal(float value) { return 1 / value; }

inline float from_float16(unsigned short bits) {
  const int exponent = bits >> 10 & 31, fraction = bits & 1023;
  const float magnitude = exponent == 31  ? (fraction ? NAN : INFINITY)
                          : exponent == 0 ? std::ldexp(float(fraction), -24)
                                          : std::ldexp(float(1024 + fraction), exponent - 25);
  return bits >> 15 ? -magnitude : magnitude;
}

inline float any_float() { return NAN; }

template <class T>
T* opaque(T* pointer) {
  return pointer;
}

template <class T>
T* in_global_memory(T* pointer) {
  return pointer;
}

}  // namespace ssim::cuda
