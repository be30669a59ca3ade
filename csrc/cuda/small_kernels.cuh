// The kernels that run before and after the SSIM kernel.
#pragma once

#include "cuda/block_sum.cuh"
#include "cuda/tuples.cuh"

namespace ssim::cuda {

struct CountJob {
  Census census;  // its columns are cut for one warp each
  const uint8_t* mask;
  unsigned long long* counts;
};

// One warp for each tile, and one lane for each column of windows. Integer atomics repeat exactly.
__global__ void count_kernel(const __grid_constant__ CountJob job) {
  const Census& census = job.census;
  const Tile tile = census.tile(blockIdx.x);
  const Span &rows = tile.rows, &columns = tile.columns;
  const int column = columns.pixels.begin + threadIdx.x;
  const uint64_t window = ((uint64_t{2} << census.columns.halo) - 1) << threadIdx.x;

  const auto dropped = [&](int row, int at) {
    const bool zero_padding = census.padding == Padding::same &&
                              !(census.rows.image().contains(row) && census.columns.image().contains(at));
    return !job.mask[tile.offset(census.mask, census.rows.source(row), census.columns.source(at))] && !zero_padding;
  };

  int clean_rows = 0;
  unsigned long long count = 0;
  for (int top = rows.pixels.begin; top < rows.pixels.end; top += CHUNK) {
    bool left[CHUNK], right[CHUNK];  // loaded ahead of the votes, which would wait for each
    SSIM_UNROLL
    for (int i = 0; i < CHUNK; ++i) left[i] = dropped(top + i, column), right[i] = dropped(top + i, column + WARP);
    SSIM_UNROLL
    for (int i = 0; i < CHUNK; ++i) {
      const uint64_t low = __ballot_sync(~0u, left[i]), high = __ballot_sync(~0u, right[i]);
      clean_rows = (low | high << WARP) & window ? 0 : clean_rows + 1;
      count += clean_rows > census.rows.halo && top + i < rows.pixels.end;
    }
  }
  count = warp_sum(columns.summed.contains(column) ? count : 0);
  if (threadIdx.x == 0) atomicAdd(job.counts + census.counts_at + tile.group, count * census.copies);
}

struct TotalJob {
  const double* sums;
  int64_t sums_per_group;
  double base;
  float* value;
};

// One block for each result.
__global__ void total_kernel(const __grid_constant__ TotalJob job) {
  const double* sums = job.sums + blockIdx.x * job.sums_per_group;
  double total = 0;
  for (int64_t i = threadIdx.x; i < job.sums_per_group; i += blockDim.x) total += sums[i];
  total = block_sum(total);
  if (threadIdx.x == 0) job.value[blockIdx.x] = float(job.base + total);
}

struct ScaleJob {
  float* data;  // aligned to 16 bytes
  int64_t count;
  const float* factor;
};

// The backward pass. Only the device knows whether the factor is 1, as it is after a plain loss.backward().
__global__ void scale_kernel(const __grid_constant__ ScaleJob job) {
  const float factor = *job.factor;
  if (factor == 1) return;
  const int64_t first = int64_t{blockIdx.x} * blockDim.x + threadIdx.x, quads = job.count / 4;
  for (int64_t i = first; i < quads; i += int64_t{gridDim.x} * blockDim.x) {
    float4& quad = reinterpret_cast<float4*>(job.data)[i];
    quad = scaled(factor, quad);
  }
  if (first < job.count % 4) job.data[4 * quads + first] *= factor;
}

}  // namespace ssim::cuda
