// A thread's column of the gradients.
#pragma once

#include "cuda/column_reader.cuh"

namespace ssim::cuda {

template <int GRADIENTS, Variant VARIANT>
class ColumnWriter {
 public:
  __device__ __forceinline__ ColumnWriter(const KernelJob& job, const Scaling<float>& scaling, const Tile& tile,
                                          int column, int gradients, float weight_gain)
      : pass_(job.pass), gradients_(gradients), rows_(tile.rows.owned.within(pass_.rows.filled())) {
    if (!tile.columns.owned.within(pass_.columns.image()).contains(column)) rows_.end = rows_.begin;
    SSIM_UNROLL
    for (int input = 0; input < GRADIENTS; ++input) {
      if (input >= gradients_) break;
      const int64_t offset =
          tile.offset(pass_.gradient[input], tile.slices.pixels.begin, 0, pass_.columns.source(column));
      columns_[input] = opaque(static_cast<float*>(job.buffers.gradients[input]) + offset);
      factors_[input] = job.gradient_factors(input, tile, scaling, weight_gain);
    }
  }

  // Writes the gradients of a chunk of rows from their blurred slopes, their own s and d, and their weights.
  __device__ __forceinline__ void write(int row, const Slopes<float>* blurred, const Pair<float>* pixels,
                                        const float* weights) const {
    SSIM_UNROLL
    for (int input = 0; input < GRADIENTS; ++input) {
      if (input >= gradients_) break;
      const auto weight = [&](int i) { return VARIANT == MASKED ? weights[i] : 1.f; };
      float gradient[CHUNK];
      SSIM_UNROLL
      for (int i = 0; i < CHUNK; ++i)
        gradient[i] = factors_[input].ssim * (weight(i) * pixel_gradient(input, blurred[i], pixels[i]));
      if (pass_.has_l1) {
        SSIM_UNROLL
        for (int i = 0; i < CHUNK; ++i) {
          const bool in_image = VARIANT == PLAIN || pass_.rows.image().contains(row + i);
          gradient[i] =
              add_l1_gradient(input, gradient[i], pixels[i].d, weight(i), in_image ? factors_[input].l1 : 0.f);
        }
      }
      if (VARIANT != PLAIN && pass_.rows.mirrors && !pass_.rows.clear_of_mirrors({row, row + CHUNK})) {
        store_reflected(input, row, gradient);
      } else {
        store(input, row, gradient);
      }
    }
  }

 private:
  // atomicAdd waits for no load. Only a pixel's owner adds anything but 0, so results still repeat bit for bit.
  __device__ __forceinline__ void store(int input, int row, const float* gradient) const {
    const unsigned owned = bits_of<CHUNK>(rows_, row), first = row - (VARIANT == PLAIN ? 0 : pass_.rows.before);
    float* to[CHUNK];
    SSIM_UNROLL
    for (int i = 0; i < CHUNK; ++i) to[i] = address(input, lesser<unsigned>(first + i, pass_.rows.length - 1));
    if (pass_.adds) {
      SSIM_UNROLL
      for (int i = 0; i < CHUNK; ++i) atomicAdd(to[i], owned & 1u << i ? gradient[i] : 0.f);
    } else {
      SSIM_UNROLL
      for (int i = 0; i < CHUNK; ++i) {
        if (owned & 1u << i) *to[i] = gradient[i];
      }
    }
  }

  // Row by row, since a row and its mirror image may lie in one chunk.
  __device__ __forceinline__ void store_reflected(int input, int row, const float* gradient) const {
    SSIM_UNROLL
    for (int i = 0; i < CHUNK; ++i) {
      if (!rows_.contains(row + i)) continue;
      float* to = address(input, pass_.rows.source(row + i));
      if (pass_.adds || pass_.rows.repeats(row + i))
        atomicAdd(to, gradient[i]);
      else
        *to = gradient[i];
    }
  }

  __device__ __forceinline__ float* address(int input, int image_row) const {
    return row_address<float>(columns_[input], image_row, pass_.gradient[input]);
  }

  const Pass& pass_;
  const int gradients_;  // at most GRADIENTS
  Range rows_;           // empty if this thread writes nothing
  GradientFactors<float> factors_[greater(GRADIENTS, 1)];
  float* columns_[greater(GRADIENTS, 1)];
};

}  // namespace ssim::cuda
