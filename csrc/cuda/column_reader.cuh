// A thread's column of the inputs: all that knows of their dtypes, strides, padding and masks.
#pragma once

#include "cuda/block.h"
#include "cuda/cells.cuh"

namespace ssim::cuda {

template <class T>
__device__ __forceinline__ T* row_address(const void* column, unsigned row, const Strides& strides) {
  char* top = const_cast<char*>(static_cast<const char*>(column));
  return in_global_memory(reinterpret_cast<T*>(top + uint64_t{row} * strides.row_bytes));
}

// Rows on their way from memory. They stay raw, since any use would wait for the load.
template <int N>
struct RawRows {
  unsigned x[N], y[N], weights[N];
};

template <Variant VARIANT>
class ColumnReader {
 public:
  __device__ __forceinline__ ColumnReader(const KernelJob& job, const Scaling<float>& scaling, const Tile& tile,
                                          int column, float weight_gain)
      : pass_(job.pass), scaling_(scaling) {
    const auto start = [&](const void* buffer, const Source& source) {
      const int64_t offset = tile.offset(source.strides, tile.slices.pixels.begin, 0, pass_.columns.source(column));
      return opaque(static_cast<const char*>(buffer) + offset * bytes_of(source.dtype));
    };
    x_ = start(job.buffers.x, pass_.inputs[0]);
    y_ = start(job.buffers.y, pass_.inputs[1]);
    if constexpr (VARIANT == MASKED) {
      mask_ = start(job.buffers.mask, pass_.mask);
      // The bits of true are a float near 0.
      to_weight_ = {0, weight_gain, pass_.mask.dtype == Dtype::boolean ? weight_gain : 0};
    }
    in_image_ = pass_.columns.image().contains(column);
    l1_rows_ = tile.rows.owned.within(pass_.rows.image());
    if (!in_image_ || !tile.columns.owned.contains(column)) l1_rows_.end = l1_rows_.begin;
  }

  template <int N>
  __device__ __forceinline__ void fetch(int row, RawRows<N>& raw) const {
    unsigned at[N];
    SSIM_UNROLL
    for (int i = 0; i < N; ++i)
      at[i] = VARIANT == PLAIN ? lesser(row + i, pass_.rows.length - 1) : pass_.rows.source(row + i);
    load_input(x_, pass_.inputs[0], at, raw.x);
    load_input(y_, pass_.inputs[1], at, raw.y);
    if constexpr (VARIANT == MASKED) {
      if (pass_.mask.dtype == Dtype::boolean)
        load<uint8_t>(mask_, pass_.mask.strides, at, raw.weights);
      else
        load<unsigned>(mask_, pass_.mask.strides, at, raw.weights);
    }
  }

  // Turns fetched rows into s and d, which are 0 where the mask drops them, and into their weights under a mask.
  // Returns the weighted sum of |d| over those of them that this thread owns.
  template <int N>
  __device__ __forceinline__ float decode(int row, const RawRows<N>& raw, Pair<float>* pixels, float* weights) const {
    float x[N], y[N];
    convert(0, raw.x, x);
    convert(1, raw.y, y);
    SSIM_UNROLL
    for (int i = 0; i < N; ++i) pixels[i] = {x[i] + y[i], x[i] - y[i]};
    if constexpr (VARIANT == MASKED) {
      SSIM_UNROLL
      for (int i = 0; i < N; ++i) {
        const bool kept = int(raw.weights[i]) > 0;  // for true, and for a positive float
        weights[i] = kept ? to_weight_.scale(__uint_as_float(raw.weights[i])) : 0;
        pixels[i] = select(kept, pixels[i], {});
      }
    }
    if (VARIANT != PLAIN && pass_.padding == Padding::same) {
      const unsigned inside = bits_of<N>(pass_.rows.image(), row) & (in_image_ ? ~0u : 0u);
      SSIM_UNROLL
      for (int i = 0; i < N; ++i) {
        if (!(inside & 1u << i)) pixels[i] = {};
      }
    }
    float l1 = 0;
    if (pass_.has_l1) {
      const unsigned owned = bits_of<N>(l1_rows_, row);
      SSIM_UNROLL
      for (int i = 0; i < N; ++i) {
        if (owned & 1u << i) l1 += VARIANT == MASKED ? weights[i] * fabsf(pixels[i].d) : fabsf(pixels[i].d);
      }
    }
    return l1;
  }

 private:
  // Not through __ldg, which the compiler would move past the barriers, too close to the first use.
  template <class Bits, int N>
  static __device__ __forceinline__ void load(const void* column, const Strides& strides, const unsigned (&at)[N],
                                              unsigned (&bits)[N]) {
    SSIM_UNROLL
    for (int i = 0; i < N; ++i) bits[i] = *row_address<const Bits>(column, at[i], strides);
  }

  template <int N>
  static __device__ __forceinline__ void load_input(const void* column, const Source& source, const unsigned (&at)[N],
                                                    unsigned (&bits)[N]) {
    if (VARIANT == PLAIN || source.dtype == Dtype::float32)
      load<unsigned>(column, source.strides, at, bits);
    else if (source.dtype == Dtype::uint8)
      load<uint8_t>(column, source.strides, at, bits);
    else
      load<uint16_t>(column, source.strides, at, bits);
  }

  template <int N>
  __device__ __forceinline__ void convert(int input, const unsigned (&bits)[N], float (&out)[N]) const {
    const Dtype dtype = pass_.inputs[input].dtype;
    const Mapping<float>& mapping = scaling_.inputs[input];
    const auto each = [&](auto to_float) {
      SSIM_UNROLL
      for (int i = 0; i < N; ++i)
        out[i] = VARIANT == PLAIN ? mapping.scale(to_float(bits[i])) : mapping(to_float(bits[i]));
    };
    if (VARIANT == PLAIN || dtype == Dtype::float32)
      each([](unsigned v) { return __uint_as_float(v); });
    else if (dtype == Dtype::float16)
      each([](unsigned v) { return from_float16(v); });
    else if (dtype == Dtype::bfloat16)
      each([](unsigned v) { return __uint_as_float(v << 16); });
    else
      each([](unsigned v) { return float(v); });
  }

  const Pass& pass_;
  const Scaling<float>& scaling_;
  const void *x_, *y_, *mask_ = nullptr;
  Mapping<float> to_weight_;
  bool in_image_;
  Range l1_rows_;
};

}  // namespace ssim::cuda
