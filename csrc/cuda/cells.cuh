// A window's moments and slopes as the cells of four floats in which kernels store them, and its score.
#pragma once

#include <cuda/intrinsics.cuh>

#include "masked_moments.h"

namespace ssim::cuda {

using WindowMoments = Moments<Pair<float>>;

__device__ __forceinline__ float4 to_cell(WindowMoments m) { return {m.mean.s, m.mean.d, m.variance.s, m.variance.d}; }
__device__ __forceinline__ WindowMoments to_moments(float4 cell) { return {{cell.x, cell.y}, {cell.z, cell.w}}; }

// With one gradient the fourth map is dropped here, and the compiler then drops its arithmetic.
template <int GRADIENTS>
__device__ __forceinline__ float4 to_cell(Slopes<float> slopes) {
  return {slopes.by_s, slopes.by_d, slopes.base_x, GRADIENTS == 2 ? slopes.base_y : any_float()};
}
__device__ __forceinline__ Slopes<float> to_slopes(float4 cell) { return {cell.x, cell.y, cell.z, cell.w}; }

// It is 0 for a window that does not count, whose denominators may be 0 themselves.
struct Reciprocal {
  bool counts = true;

  __device__ __forceinline__ float operator()(float value) const {
    return counts ? approximate_reciprocal(value) : 0.f;
  }
};

// A GPU's items are in registers anyway.
struct NoSettling {
  __device__ __forceinline__ void operator()(Pair<float>) const {}
};

// What multiplies the slopes of a map's window. In a mean, a window's weight cancels against the one that divides
// its moments; here it does not.
template <bool MASKED>
__device__ __forceinline__ float upstream_factor(const float* element, float weight) {
  const float upstream = __ldg(element);
  return MASKED ? upstream * inverse_weight(weight, Reciprocal{}) : upstream;
}

}  // namespace ssim::cuda
