// Sums over a warp and over a block, in a fixed order.
#pragma once

#include <cuda/intrinsics.cuh>

#include "cuda/block.h"

namespace ssim::cuda {

// Lane 0 gets the sum.
template <class T>
__device__ __forceinline__ T warp_sum(T value) {
  for (int step = WARP / 2; step > 0; step /= 2) value += __shfl_down_sync(~0u, value, step);
  return value;
}

// Thread 0 gets the sum. Overwrites one double a warp at the start of shared memory.
__device__ __forceinline__ double block_sum(double value) {
  value = warp_sum(value);
  double* warp_sums = shared_memory<double>();
  __syncthreads();  // whatever lay there has been read
  if (threadIdx.x % WARP == 0) warp_sums[threadIdx.x / WARP] = value;
  __syncthreads();  // the warps' sums are written
  if (threadIdx.x == 0) {
    for (unsigned warp = 1; warp < blockDim.x / WARP; ++warp) value += warp_sums[warp];
  }
  return value;
}

}  // namespace ssim::cuda
