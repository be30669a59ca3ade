// SSIM and its gradients in one pass. A block walks down a tile, a chunk of rows at a time, in four stages.
// The stages down columns work in registers, one thread a column; those along rows go through shared memory.
//
// For a volume it runs twice on each slice: as far as the windows' moments, and from their slopes on.
#pragma once

#include "cuda/block_sum.cuh"
#include "cuda/column_writer.cuh"
#include "sliding_weights.h"

namespace ssim::cuda {

template <int K, int GRADIENTS, Variant VARIANT>
class TileWalker {
  static constexpr int HALO = K - 1;
  static constexpr int SPAN = CHUNK + HALO;  // inputs that a chunk of outputs needs
  static constexpr int RECORD = record_length(GRADIENTS);
  static constexpr int SLOPES = CHUNK;  // where in a record they start

 public:
  __device__ __forceinline__ TileWalker(const KernelJob& job, const Tile& tile)
      : job_(job),
        pass_(job.pass),
        tile_(tile),
        scaling_(VARIANT == PLAIN ? job.scaling : job.scaling_of<float>(tile)),
        column_(tile.columns.pixels.begin + threadIdx.x),
        run_row_(threadIdx.x % CHUNK),
        run_column_(column_ - run_row_),
        own_record_(shared_memory<float4>() + threadIdx.x * RECORD),
        run_(shared_memory<float4>() + (threadIdx.x - run_row_) * RECORD + run_row_) {}

  // Returns this thread's part of the result.
  __device__ __forceinline__ double walk() {
    const ColumnReader<VARIANT> reader(job_, scaling_, tile_, column_, weight_gain());
    const ColumnWriter<GRADIENTS, VARIANT> writer(job_, scaling_, tile_, column_, gradients(), weight_gain());
    const int first_row = tile_.rows.pixels.begin;
    const int end_row = gradients() ? tile_.rows.owned.end : tile_.rows.summed.end;
    const bool reads_slopes = VARIANT != PLAIN && gradients() && job_.exchange.slopes;

    Pair<float> pixels[SPAN];
    float weights[SPAN];  // only under a mask
    RawRows<HALO> top;
    RawRows<CHUNK> next;
    reader.fetch(first_row, top);
    reader.fetch(first_row + HALO, next);
    clear_margins();
    double ssim_sum = 0, l1_sum = reader.decode(first_row, top, pixels + CHUNK, weights + CHUNK);
    Slopes<float> unfinished[HALO] = {};

    for (int row = first_row; row < end_row; row += CHUNK) {
      SSIM_UNROLL
      for (int i = 0; i < HALO; ++i) {
        pixels[i] = pixels[i + CHUNK];
        if constexpr (VARIANT == MASKED) weights[i] = weights[i + CHUNK];
      }
      l1_sum += reader.decode(row + HALO, next, pixels + HALO, weights + HALO);
      if (reads_slopes) {
        read_slopes(row + run_row_);
      } else {
        blur_down(pixels, weights);
        if (!GRADIENTS) reader.fetch(row + SPAN, next);
        __syncthreads();                           // the columns' moments are written
        ssim_sum += score_across(row + run_row_);  // a float32 sum down the whole tile would drift on flat images
      }
      __syncthreads();  // the moments are read and the slopes written

      if constexpr (GRADIENTS > 0) {
        reader.fetch(row + SPAN, next);
        if (!gradients()) continue;
        spread_across();
        __syncthreads();  // the spread slopes are written

        Slopes<float> finished[CHUNK];
        spread_down(unfinished, finished);
        writer.write(row, finished, pixels, weights);
      }
    }
    return reads_slopes ? 0
                        : pass_.result(tile_, job_.buffers.workspace, ssim_sum, l1_sum / scaling_.unit) / weight_gain();
  }

 private:
  __device__ __forceinline__ int gradients() const {
    return serves_fewer_gradients(K, VARIANT) ? pass_.gradients : GRADIENTS;
  }

  __device__ __forceinline__ float weight_gain() const {
    return VARIANT == MASKED ? float(pass_.weight_gain(tile_, job_.buffers.workspace)) : 1;
  }

  __device__ __forceinline__ float* weight_record(int thread) const {
    return reinterpret_cast<float*>(shared_memory<float4>() + (blockDim.x + HALO) * RECORD) + thread * WEIGHT_RECORD;
  }

  // Zeroes what the runs at the block's ends read and no thread writes: moments to the right, slopes to the left.
  __device__ __forceinline__ void clear_margins() const {
    for (int i = threadIdx.x; i < HALO * CHUNK; i += blockDim.x) {
      float4* cell = shared_memory<float4>() + i / CHUNK * RECORD + i % CHUNK;
      cell[blockDim.x * RECORD] = {};
      if (GRADIENTS) cell[SLOPES] = {};
      if (VARIANT == MASKED) weight_record(blockDim.x + i / CHUNK)[i % CHUNK] = 0;
    }
  }

  // The moments of a chunk of neighbouring windows and, under a mask, how much of each is kept.
  template <class Weight, class Item>
  __device__ __forceinline__ void slide(Weight weight, Item item, WindowMoments* moments, float* totals) const {
    if constexpr (VARIANT == MASKED) {
      const SlidingWeights<K, CHUNK, float> weights(job_.taps, weight, Reciprocal{});
      weights.find_moments(job_.taps, weight, item, NoSettling{}, moments);
      SSIM_UNROLL
      for (int o = 0; o < CHUNK; ++o) totals[o] = weights.totals[o];
    } else {
      sliding_moments<K, CHUNK>(job_.taps, item, moments);
      SSIM_UNROLL
      for (int o = 0; o < CHUNK; ++o) totals[o] = 1;
    }
  }

  // Stage 1: the moments of s and d down this thread's column.
  __device__ __forceinline__ void blur_down(const Pair<float>* pixels, const float* weights) const {
    WindowMoments moments[CHUNK];
    float totals[CHUNK];
    slide([&](int i) { return weights[i]; }, [&](int i) { return pixels[i]; }, moments, totals);
    SSIM_UNROLL
    for (int o = 0; o < CHUNK; ++o) {
      own_record_[o] = to_cell(moments[o]);
      if (VARIANT == MASKED) weight_record(threadIdx.x)[o] = totals[o];
    }
  }

  // Bit o is set if the run's window o lies in these rows and columns.
  __device__ __forceinline__ unsigned run_bits(int row, Range rows, Range columns) const {
    return row < rows.end ? bits_of<CHUNK>(columns, run_column_) : 0;
  }

  // Stage 2: merges the columns' moments into those of a run of windows, and leaves their slopes.
  // Returns the weighted sum of 1 - SSIM over the windows that this tile sums.
  __device__ __forceinline__ float score_across(int row) const {
    WindowMoments moments[CHUNK];
    float weights[CHUNK];
    slide([&](int i) { return weight_record(threadIdx.x - run_row_ + i)[run_row_]; },
          [&](int i) { return to_moments(run_[i * RECORD]); }, moments, weights);
    const unsigned existing = run_bits(row, tile_.rows.windows, tile_.columns.windows);
    const unsigned summed = run_bits(row, tile_.rows.summed, tile_.columns.summed);
    if (VARIANT != PLAIN && !gradients() && job_.exchange.moments) {
      write_moments(row, summed, moments, weights);
      return 0;
    }

    float dissimilarities[CHUNK], sum = 0;
    Slopes<float> slopes[CHUNK];
    const auto counts = [&](int o) { return (!GRADIENTS || existing & 1u << o) && is_kept(weights[o]); };
    SSIM_UNROLL
    for (int o = 0; o < CHUNK; ++o) {
      if (VARIANT == MASKED) moments[o] = per_unit_weight(moments[o], inverse_weight(weights[o], Reciprocal{}));
      const Score<float> score(scaling_.formula, moments[o], Reciprocal{counts(o)});
      dissimilarities[o] = score.dissimilarity();
      if (summed & 1u << o)
        sum = VARIANT == MASKED ? weights[o] * dissimilarities[o] + sum : score.add_dissimilarity(sum);
      slopes[o] = score.slopes(scaling_.formula);
    }
    if (VARIANT != PLAIN && (gradients() ? pass_.reads_upstream : pass_.writes_map)) {
      const auto offset = [&](int o) {
        return tile_.offset(pass_.map, tile_.slices.pixels.begin, row, run_column_) + o * pass_.map.column;
      };
      const float* upstream =
          gradients() ? opaque(static_cast<const float*>(job_.buffers.upstream) + offset(0)) : nullptr;
      SSIM_UNROLL
      for (int o = 0; o < CHUNK; ++o, upstream += gradients() ? pass_.map.column : 0) {
        const int64_t at = offset(o);
        if (gradients() && counts(o)) slopes[o] = upstream_factor<VARIANT == MASKED>(upstream, weights[o]) * slopes[o];
        if (!gradients() && summed & 1u << o)
          static_cast<float*>(job_.buffers.value)[at] = counts(o) ? 1 - dissimilarities[o] : NAN;
      }
    }
    if constexpr (GRADIENTS > 0) {
      SSIM_UNROLL
      for (int o = 0; o < CHUNK; ++o) run_[(HALO + o) * RECORD + SLOPES] = to_cell<GRADIENTS>(slopes[o]);
    }
    return sum;
  }

  // Of the cell of the run's window o.
  __device__ __forceinline__ int64_t exchange_index(int row, int o) const {
    const int64_t slice = tile_.plane * pass_.slices.length + tile_.slices.pixels.begin;
    return (slice * pass_.columns.windows() + run_column_ + o) * pass_.rows.windows() + row;
  }

  __device__ __forceinline__ void write_moments(int row, unsigned summed, const WindowMoments* moments,
                                                const float* weights) const {
    SSIM_UNROLL
    for (int o = 0; o < CHUNK; ++o) {
      if (!(summed & 1u << o)) continue;
      job_.exchange.moments[exchange_index(row, o)] = to_cell(moments[o]);
      if (VARIANT == MASKED) job_.exchange.weights[exchange_index(row, o)] = weights[o];
    }
  }

  // In place of stages 1 and 2.
  __device__ __forceinline__ void read_slopes(int row) const {
    const unsigned existing = run_bits(row, tile_.rows.windows, tile_.columns.windows);
    float4 cells[CHUNK];  // all loaded before the first is stored, which would wait for it
    SSIM_UNROLL
    for (int o = 0; o < CHUNK; ++o)
      cells[o] = existing & 1u << o ? __ldg(job_.exchange.slopes + exchange_index(row, o)) : float4{};
    SSIM_UNROLL
    for (int o = 0; o < CHUNK; ++o) run_[(HALO + o) * RECORD + SLOPES] = cells[o];
  }

  // Stage 3: spreads the windows' slopes over the columns that they cover.
  __device__ __forceinline__ void spread_across() const {
    Slopes<float> sums[CHUNK];
    SSIM_UNROLL
    for (int i = 0; i < SPAN; ++i) add_to_windows<K, CHUNK>(job_.taps, i, to_slopes(run_[i * RECORD + SLOPES]), sums);
    SSIM_UNROLL
    for (int o = 0; o < CHUNK; ++o) run_[o * RECORD] = to_cell<GRADIENTS>(sums[o]);
  }

  // Stage 4: spreads them over the rows. That finishes a chunk of rows and leaves the next HALO unfinished.
  __device__ __forceinline__ void spread_down(Slopes<float>* unfinished, Slopes<float>* finished) const {
    Slopes<float> slopes[CHUNK];
    SSIM_UNROLL
    for (int i = 0; i < CHUNK; ++i) slopes[i] = to_slopes(own_record_[i]);
    if (VARIANT != PLAIN && pass_.columns.mirrors) add_mirror_columns(slopes);
    SSIM_UNROLL
    for (int o = 0; o < SPAN; ++o) {
      Slopes<float> sum = o < HALO ? unfinished[o] : job_.taps.half[0] * slopes[o - HALO];
      SSIM_UNROLL
      for (int i = 0; i < CHUNK; ++i) {
        if (o >= i && o - i < HALO) sum = job_.taps.at(o - i, K) * slopes[i] + sum;
      }
      if (o < CHUNK)
        finished[o] = sum;
      else
        unfinished[o - CHUNK] = sum;
    }
  }

  __device__ __forceinline__ void add_mirror_columns(Slopes<float>* slopes) const {
    const auto add = [&](int mirror, Range padding) {
      if (!padding.within(tile_.columns.owned).contains(mirror)) return;
      SSIM_UNROLL
      for (int i = 0; i < CHUNK; ++i) slopes[i] = slopes[i] + to_slopes(own_record_[(mirror - column_) * RECORD + i]);
    };
    add(pass_.columns.mirror_before(column_), pass_.columns.padding_before());
    add(pass_.columns.mirror_after(column_), pass_.columns.padding_after());
    __syncthreads();  // other threads' records are read
  }

  const KernelJob& job_;
  const Pass& pass_;
  const Tile& tile_;
  const Scaling<float> scaling_;
  const int column_;                       // this thread's in stages 1 and 4
  const int run_row_, run_column_;         // in stages 2 and 3 it has a run of CHUNK columns in one of the chunk's rows
  float4 *const own_record_, *const run_;  // where those are in shared memory
};

template <int K, int GRADIENTS, Variant VARIANT>
__global__ void __launch_bounds__(max_threads(K, GRADIENTS, VARIANT), 1)
    ssim_kernel(const __grid_constant__ KernelJob job) {
  const Tile tile = job.pass.tile(blockIdx.x);
  const double sum = block_sum(TileWalker<K, GRADIENTS, VARIANT>(job, tile).walk());
  if (threadIdx.x == 0) job.buffers.workspace[job.pass.slot(tile)] = sum;
}

}  // namespace ssim::cuda
