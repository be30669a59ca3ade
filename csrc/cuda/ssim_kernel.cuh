// SSIM and its gradients in one pass. A block walks down a tile, a chunk of rows at a time, in four stages.
// The stages down columns work in registers, one thread a column; those along rows go through shared memory.
#pragma once

#include "cuda/block_sum.cuh"
#include "cuda/column.cuh"

namespace ssim::cuda {

template <int K, int GRADIENTS, bool GENERAL>
class TileWalker {
  static constexpr int HALO = K - 1;
  static constexpr int SPAN = CHUNK + HALO;  // inputs that a chunk of outputs needs
  static constexpr int RECORD = record_length(GRADIENTS);
  static constexpr int SLOPES = CHUNK;  // where in a record they start

 public:
  __device__ __forceinline__ TileWalker(const Job& job, const Tile& tile)
      : job_(job),
        pass_(job.pass),
        tile_(tile),
        column_(tile.columns.pixels.begin + threadIdx.x),
        run_row_(threadIdx.x % CHUNK),
        run_column_(column_ - run_row_),
        own_record_(shared_memory<float4>() + threadIdx.x * RECORD),
        run_(shared_memory<float4>() + (threadIdx.x - run_row_) * RECORD + run_row_) {}

  // Returns this thread's part of the result.
  __device__ __forceinline__ double walk() {
    const float gain = pass_.x.mapping.gain;
    const float factor = float(share(pass_.ssim)) * gain;
    const ColumnReader<GENERAL> reader(job_, tile_, column_);
    const ColumnWriter<GRADIENTS, GENERAL> writer(job_, tile_, column_, float(share(pass_.l1)) * gain);
    const int first_row = tile_.rows.pixels.begin;
    const int end_row = GRADIENTS ? tile_.rows.owned.end : tile_.rows.summed.end;

    Pair pixels[SPAN];
    RawRows<HALO> top;
    RawRows<CHUNK> next;
    reader.fetch(first_row, top);
    reader.fetch(first_row + HALO, next);
    clear_margins();
    double ssim_sum = 0, l1_sum = reader.decode(first_row, top, pixels + CHUNK);
    float4 unfinished[HALO] = {};

    for (int row = first_row; row < end_row; row += CHUNK) {
      SSIM_UNROLL
      for (int i = 0; i < HALO; ++i) pixels[i] = pixels[i + CHUNK];
      l1_sum += reader.decode(row + HALO, next, pixels + HALO);
      blur_down(pixels);
      if (!GRADIENTS) reader.fetch(row + SPAN, next);
      __syncthreads();  // the columns' moments are written

      // A float32 sum down the whole tile would drift on flat images.
      ssim_sum += score_across(row + run_row_, factor);
      __syncthreads();  // the moments are read and the slopes written

      if constexpr (GRADIENTS > 0) {
        reader.fetch(row + SPAN, next);
        spread_across();
        __syncthreads();  // the spread slopes are written

        Slopes<float> finished[CHUNK];
        spread_down(unfinished, finished);
        writer.write(row, finished, pixels);
      }
    }
    return share(pass_.ssim) * ssim_sum + share(pass_.l1) * l1_sum;
  }

 private:
  __device__ __forceinline__ double share(const Term& term) const {
    return GENERAL ? pass_.share(term, tile_, job_.buffers.workspace) : term.share;
  }

  // Zeroes what the runs at the block's ends read and no thread writes: moments to the right, slopes to the left.
  __device__ __forceinline__ void clear_margins() const {
    for (int i = threadIdx.x; i < HALO * CHUNK; i += blockDim.x) {
      float4* cell = shared_memory<float4>() + i / CHUNK * RECORD + i % CHUNK;
      cell[blockDim.x * RECORD] = {};
      if (GRADIENTS) cell[SLOPES] = {};
    }
  }

  // Stage 1: the moments of s and d down this thread's column.
  __device__ __forceinline__ void blur_down(const Pair* pixels) const {
    Moments<Pair> moments[CHUNK];
    sliding_moments<K, CHUNK>(pass_.taps, [&](int i) { return pixels[i]; }, moments);
    SSIM_UNROLL
    for (int o = 0; o < CHUNK; ++o) {
      own_record_[o] = {moments[o].mean.s, moments[o].mean.d, moments[o].variance.s, moments[o].variance.d};
    }
  }

  // Stage 2: merges the columns' moments into those of a run of windows, and leaves their slopes.
  // Returns the sum of 1 - SSIM over the windows that this tile sums.
  __device__ __forceinline__ float score_across(int row, float factor) const {
    Moments<Pair> moments[CHUNK];
    const auto column_moments = [&](int i) {
      const float4 cell = run_[i * RECORD];
      return Moments<Pair>{{cell.x, cell.y}, {cell.z, cell.w}};
    };
    sliding_moments<K, CHUNK>(pass_.taps, column_moments, moments);

    unsigned kept = ~0u;
    if (GENERAL && pass_.masked) {
      SSIM_UNROLL
      for (int o = 0; o < CHUNK; ++o) {
        if (isnan(moments[o].mean.d)) kept &= ~(1u << o);
      }
    }
    const auto run_bits = [&](Range rows, Range columns) {
      return row < rows.end ? bits_of<CHUNK>(columns, run_column_) : 0;
    };
    const unsigned existing = run_bits(tile_.rows.windows, tile_.columns.windows) & kept;
    const unsigned summed = run_bits(tile_.rows.summed, tile_.columns.summed);
    float factors[CHUNK], dissimilarities[CHUNK], sum = 0;
    weigh(row, existing, factor, factors);
    SSIM_UNROLL
    for (int o = 0; o < CHUNK; ++o) {
      const auto [mean, variance] = moments[o];
      const Score<float> score(pass_.formula, {mean.s, variance.s}, {mean.d, variance.d},
                               [](float value) { return approximate_reciprocal(value); });
      if (summed & kept & 1u << o) sum = score.add_dissimilarity(sum);
      dissimilarities[o] = score.dissimilarity();
      if constexpr (GRADIENTS > 0) {
        // Selected, since a window that does not count may be NaN.
        const Slopes<float> slopes = score.slopes(pass_.formula, factors[o]);
        run_[(HALO + o) * RECORD + SLOPES] = pack(existing & 1u << o ? slopes : Slopes<float>{});
      }
    }
    if (GENERAL && !GRADIENTS && pass_.writes_map) {
      SSIM_UNROLL
      for (int o = 0; o < CHUNK; ++o) {
        if (summed & 1u << o) job_.buffers.value[map_offset(row, o)] = 1 - dissimilarities[o];
      }
    }
    return sum;
  }

  // What each window of the run counts for in the gradient.
  __device__ __forceinline__ void weigh(int row, unsigned existing, float factor, float* factors) const {
    SSIM_UNROLL
    for (int o = 0; o < CHUNK; ++o) factors[o] = factor;
    if (GENERAL && GRADIENTS && pass_.reads_upstream) {
      SSIM_UNROLL
      for (int o = 0; o < CHUNK; ++o) {
        if (existing & 1u << o) factors[o] *= __ldg(job_.buffers.upstream + map_offset(row, o));
      }
    }
  }

  __device__ __forceinline__ int64_t map_offset(int row, int o) const {
    return tile_.offset(pass_.map, row, run_column_) + o * pass_.map.column;
  }

  // Stage 3: spreads the windows' slopes over the columns that they cover.
  __device__ __forceinline__ void spread_across() const {
    float4 sums[CHUNK];
    SSIM_UNROLL
    for (int i = 0; i < SPAN; ++i) {
      const float4 slopes = run_[i * RECORD + SLOPES];
      SSIM_UNROLL
      for (int o = 0; o < CHUNK; ++o) {
        if (i == o) sums[o] = scaled(tap(0), slopes);
        else if (i > o && i - o < K) add_scaled(sums[o], tap(i - o), slopes);
      }
    }
    SSIM_UNROLL
    for (int o = 0; o < CHUNK; ++o) run_[o * RECORD] = pack(unpack(sums[o]));
  }

  // Stage 4: spreads them over the rows. That finishes a chunk of rows and leaves the next HALO unfinished.
  __device__ __forceinline__ void spread_down(float4* unfinished, Slopes<float>* finished) const {
    float4 slopes[CHUNK];
    SSIM_UNROLL
    for (int i = 0; i < CHUNK; ++i) slopes[i] = own_record_[i];
    if (GENERAL && pass_.padding == Padding::reflect) add_mirror_columns(slopes);
    SSIM_UNROLL
    for (int o = 0; o < SPAN; ++o) {
      float4 sum = o < HALO ? unfinished[o] : scaled(tap(HALO), slopes[o - HALO]);
      SSIM_UNROLL
      for (int i = 0; i < CHUNK; ++i) {
        if (o >= i && o - i < HALO) add_scaled(sum, tap(o - i), slopes[i]);
      }
      if (o < CHUNK) finished[o] = unpack(sum);
      else unfinished[o - CHUNK] = sum;
    }
  }

  __device__ __forceinline__ void add_mirror_columns(float4* slopes) const {
    const auto add = [&](int mirror, Range padding) {
      if (!padding.within(tile_.columns.owned).contains(mirror)) return;
      SSIM_UNROLL
      for (int i = 0; i < CHUNK; ++i) add_scaled(slopes[i], 1, own_record_[(mirror - column_) * RECORD + i]);
    };
    add(pass_.columns.mirror_before(column_), pass_.columns.padding_before());
    add(pass_.columns.mirror_after(column_), pass_.columns.padding_after());
    __syncthreads();  // other threads' records are read
  }

  __device__ __forceinline__ float tap(int i) const { return pass_.taps.template at<K>(i); }

  // With one gradient the fourth map is dropped here, and the compiler then drops its arithmetic.
  static __device__ __forceinline__ float4 pack(Slopes<float> slopes) {
    return {slopes.by_s, slopes.by_d, slopes.base, GRADIENTS == 2 ? slopes.base_y : any_float()};
  }
  static __device__ __forceinline__ Slopes<float> unpack(float4 v) { return {v.x, v.y, v.z, v.w}; }

  const Job& job_;
  const Pass& pass_;
  const Tile& tile_;
  const int column_;                 // this thread's in stages 1 and 4
  const int run_row_, run_column_;   // in stages 2 and 3 it has a run of CHUNK columns in one of the chunk's rows
  float4 *const own_record_, *const run_;  // where those are in shared memory
};

template <int K, int GRADIENTS, bool GENERAL>
__global__ void __launch_bounds__(max_threads(K, GRADIENTS, GENERAL), 1) ssim_kernel(const __grid_constant__ Job job) {
  const Tile tile = job.pass.tile(blockIdx.x);
  const double sum = block_sum(TileWalker<K, GRADIENTS, GENERAL>(job, tile).walk());
  if (threadIdx.x == 0) static_cast<double*>(job.buffers.workspace)[job.pass.slot(tile)] = sum;
}

}  // namespace ssim::cuda
