// Element-wise arithmetic on the two small tuples that the kernels work with.
#pragma once

#include <cuda/intrinsics.cuh>

#include "inline.h"

namespace ssim::cuda {

// s and d, which every blur treats alike.
struct Pair {
  float s, d;
};

SSIM_INLINE Pair operator+(Pair a, Pair b) { return {a.s + b.s, a.d + b.d}; }
SSIM_INLINE Pair operator-(Pair a, Pair b) { return {a.s - b.s, a.d - b.d}; }
SSIM_INLINE Pair operator*(Pair a, Pair b) { return {a.s * b.s, a.d * b.d}; }
SSIM_INLINE Pair operator*(float a, Pair b) { return {a * b.s, a * b.d}; }

SSIM_INLINE float4 scaled(float a, float4 v) { return {a * v.x, a * v.y, a * v.z, a * v.w}; }

SSIM_INLINE void add_scaled(float4& sum, float a, float4 v) {
  sum = {a * v.x + sum.x, a * v.y + sum.y, a * v.z + sum.z, a * v.w + sum.w};
}

}  // namespace ssim::cuda
