// The middle of a volume's three kernels: it merges the slices' moments into those of boxes, scores these, and spreads
// their slopes back over the slices. One copy serves every window size.
//
// A line is the cells of one row and column, in every slice. This kernel's pass has the lines as its columns.
#pragma once

#include "cuda/block_sum.cuh"
#include "cuda/cells.cuh"

namespace ssim::cuda {

constexpr int LINES = 8;  // in a block: their cells fill a cache line
constexpr int MOST_TILE_SLICES = 152;

struct DepthJob : KernelJob {
  int window_rows;  // from one column's lines to the next
};

// For each slice and line: moments, slopes, and a weight. The slopes lie between halos of zeros.
constexpr int depth_shared_bytes(int slices, int halo) { return LINES * (slices * (16 + 16 + 4) + halo * 16); }
static_assert(depth_shared_bytes(MOST_TILE_SLICES, MAX_UNROLLED_WINDOW - 1) <= 48 * 1024);  // which every GPU grants

template <bool MASKED>
class LineWalker {
 public:
  __device__ __forceinline__ LineWalker(const DepthJob& job, const Tile& tile)
      : job_(job),
        pass_(job.pass),
        tile_(tile),
        halo_(pass_.slices.halo),
        line_(tile.columns.pixels.begin + threadIdx.x % LINES),
        weight_gain_(MASKED ? float(pass_.weight_gain(tile, job.buffers.workspace)) : 1),
        moments_(shared_memory<float4>() + threadIdx.x % LINES),
        slopes_(moments_ + tile.slices.pixels.size() * LINES),
        weights_(shared_memory<float>() + 4 * (2 * tile.slices.pixels.size() + halo_) * LINES + threadIdx.x % LINES) {}

  // Returns this thread's part of the result.
  __device__ __forceinline__ double walk() const {
    const Scaling<float> scaling = job_.scaling_of<float>(tile_);
    const Span& slices = tile_.slices;
    for_each(slices.pixels, [&](int slice) { read(slice); });
    for_each({0, halo_}, [&](int i) { slopes_[i * LINES] = slopes_[(slices.pixels.size() + i) * LINES] = {}; });
    __syncthreads();  // the moments are written

    float sum = 0;
    for_each(pass_.gradients ? slices.windows : slices.summed,
             [&](int slice) { sum += score(slice, scaling.formula); });
    __syncthreads();  // the slopes are written

    if (pass_.gradients) for_each(slices.owned.within(pass_.slices.image()), [&](int slice) { write(slice); });
    return pass_.result(tile_, job_.buffers.workspace, sum, 0) / weight_gain_;
  }

 private:
  // The threads of a line share its slices.
  template <class Visit>
  __device__ __forceinline__ void for_each(Range slices, Visit visit) const {
    if (line_ >= tile_.columns.pixels.end) return;
    for (int slice = slices.begin + threadIdx.x / LINES; slice < slices.end; slice += blockDim.x / LINES) visit(slice);
  }

  __device__ __forceinline__ int place(int slice) const { return (slice - tile_.slices.pixels.begin) * LINES; }

  __device__ __forceinline__ int64_t exchange_index(int slice) const {
    return (tile_.plane * pass_.slices.length + pass_.slices.source(slice)) * pass_.columns.length + line_;
  }

  __device__ __forceinline__ void read(int slice) const {
    const bool filled = pass_.slices.filled().contains(slice);
    moments_[place(slice)] = filled ? __ldg(job_.exchange.moments + exchange_index(slice)) : float4{};
    if (MASKED) weights_[place(slice)] = __ldg(job_.exchange.weights + exchange_index(slice));
  }

  // Returns what the window adds to the tile's sum.
  __device__ __forceinline__ float score(int slice, const Formula<float>& formula) const {
    const auto item = [&](int i) { return to_moments(moments_[place(slice + i)]); };
    WindowMoments moments;
    float weight = 1;
    if constexpr (MASKED) {
      const auto weight_of = [&](int i) { return weights_[place(slice + i)]; };
      const auto pivot = masked_pivot<ANY_SIZE>(halo_ + 1, weight_gain_, weight_of, item, Reciprocal{});
      weight = masked_moments<ANY_SIZE>(job_.depth_taps, halo_ + 1, pivot, weight_of, item, Reciprocal{}, moments);
      moments = per_unit_weight(moments, inverse_weight(weight, Reciprocal{}));
    } else {
      separate_moments<ANY_SIZE, 1>(job_.depth_taps, halo_ + 1, [&](int, int i) { return item(i); }, &moments);
    }

    const Score<float> score(formula, moments, Reciprocal{is_kept(weight)});
    const bool summed = tile_.slices.summed.contains(slice);
    Slopes<float> slopes = score.slopes(formula);
    if (pass_.writes_map || pass_.reads_upstream) {
      const int64_t offset = tile_.offset(pass_.map, slice, line_ % job_.window_rows, line_ / job_.window_rows);
      if (pass_.writes_map)
        static_cast<float*>(job_.buffers.value)[offset] = is_kept(weight) ? 1 - score.dissimilarity() : NAN;
      else if (is_kept(weight))
        slopes = upstream_factor<MASKED>(static_cast<const float*>(job_.buffers.upstream) + offset, weight) * slopes;
    }
    slopes_[place(slice + halo_)] = to_cell<2>(slopes);
    return summed ? weight * score.dissimilarity() : 0;
  }

  __device__ __forceinline__ Slopes<float> spread(int slice) const {
    Slopes<float> sum;
    blur<ANY_SIZE, 1>(
        job_.depth_taps, halo_ + 1, [&](int, int i) { return to_slopes(slopes_[place(slice + i)]); }, &sum);
    return sum;
  }

  // A slice also gets what falls on its mirror images.
  __device__ __forceinline__ void write(int slice) const {
    const Axis& axis = pass_.slices;
    Slopes<float> sum = spread(slice);
    if (axis.mirrors && axis.padding_before().contains(axis.mirror_before(slice)))
      sum = sum + spread(axis.mirror_before(slice));
    if (axis.mirrors && axis.padding_after().contains(axis.mirror_after(slice)))
      sum = sum + spread(axis.mirror_after(slice));
    job_.exchange.slopes[exchange_index(slice)] = to_cell<2>(sum);
  }

  const DepthJob& job_;
  const Pass& pass_;
  const Tile& tile_;
  const int halo_, line_;
  const float weight_gain_;
  float4 *const moments_, *const slopes_;  // this line's, in shared memory
  float* const weights_;
};

template <bool MASKED>
__global__ void depth_kernel(const __grid_constant__ DepthJob job) {
  const Tile tile = job.pass.tile(blockIdx.x);
  const double sum = block_sum(LineWalker<MASKED>(job, tile).walk());
  if (threadIdx.x == 0) job.buffers.workspace[job.pass.slot(tile)] = sum;
}

}  // namespace ssim::cuda
