// The kernels that run before and after the SSIM kernel.
#pragma once

#include "cuda/block_sum.cuh"
#include "cuda/column_reader.cuh"
#include "schedule.h"

namespace ssim::cuda {

// One thread for each column of a tile in one slice. The sum is NaN if a weight cannot be one.
__global__ void census_kernel(const __grid_constant__ CensusJob<float> job) {
  const Census& census = job.census;
  const Tile tile = census.tile(blockIdx.x);
  const int slice = tile.slices.pixels.begin, column = tile.columns.pixels.begin + threadIdx.x;
  const Range rows = tile.rows.pixels;
  const Source& mask = census.mask;
  const int64_t offset = tile.offset(mask.strides, census.slices.source(slice), 0, census.columns.source(column));
  const char* top = opaque(static_cast<const char*>(job.buffers.mask) + offset * bytes_of(mask.dtype));

  double sum = 0;
  for (int first = rows.begin; column < tile.columns.pixels.end && first < rows.end; first += CHUNK) {
    float weights[CHUNK], part = 0;  // all loaded before the first is used, which would wait for it
    SSIM_UNROLL
    for (int i = 0; i < CHUNK; ++i) {
      const unsigned row = census.rows.source(first + i);
      weights[i] = mask.dtype == Dtype::boolean ? *row_address<const uint8_t>(top, row, mask.strides)
                                                : *row_address<const float>(top, row, mask.strides);
    }
    SSIM_UNROLL
    for (int i = 0; i < CHUNK; ++i) {
      if (first + i < rows.end) part += checked_weight(weights[i]) * job.coverage(census.rows, first + i);
    }
    sum += part * job.coverage(census.columns, column) * job.depth_coverage(census.slices, slice);
  }
  sum = block_sum(sum);
  if (threadIdx.x == 0) job.buffers.workspace[census.slot(tile)] = sum / CENSUS_GAIN;
}

template <class Result>
struct TotalJob {
  Total total;
  const double* workspace;
  Result* results;
};

// One block for each result.
template <class Result>
__global__ void total_kernel(const __grid_constant__ TotalJob<Result> job) {
  const double* sums = job.total.sums(job.workspace, blockIdx.x);
  double sum = 0;
  for (int64_t i = threadIdx.x; i < job.total.slots_per_group; i += blockDim.x) sum += sums[i];
  sum = block_sum(sum);
  if (threadIdx.x == 0) job.results[blockIdx.x] = Result(job.total.base + job.total.factor * sum);
}

template <class Step>
struct StepJob {
  Step step;  // one of those in multiscale.h
  int64_t rows;
  int columns;
};

// One warp for each row.
template <class Step>
__global__ void step_kernel(const __grid_constant__ StepJob<Step> job) {
  const int64_t warps = blockDim.x / WARP;
  for (int64_t row = blockIdx.x * warps + threadIdx.x / WARP; row < job.rows; row += gridDim.x * warps)
    job.step(row, threadIdx.x % WARP, job.columns, WARP);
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
    quad = {factor * quad.x, factor * quad.y, factor * quad.z, factor * quad.w};
  }
  if (first < job.count % 4) job.data[4 * quads + first] *= factor;
}

}  // namespace ssim::cuda
