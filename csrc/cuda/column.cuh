// A thread's column of the inputs and of the gradients: all that knows of dtypes, strides, padding and masks.
#pragma once

#include "cuda/block.h"
#include "cuda/tuples.cuh"

namespace ssim::cuda {

template <class T>
__device__ __forceinline__ T* row_address(const void* column, unsigned row, const Strides& strides) {
  char* top = const_cast<char*>(static_cast<const char*>(column));
  return in_global_memory(reinterpret_cast<T*>(top + uint64_t{row} * strides.row_bytes));
}

// Rows on their way from memory. They stay raw, since any use would wait for the load.
template <int N>
struct RawRows {
  unsigned x[N], y[N], kept[N];
};

template <bool GENERAL>
class ColumnReader {
 public:
  __device__ __forceinline__ ColumnReader(const Job& job, const Tile& tile, int column) : pass_(job.pass) {
    const auto start = [&](const void* buffer, const Strides& strides, int bytes) {
      const int64_t offset = tile.offset(strides, 0, pass_.columns.source(column));
      return opaque(static_cast<const char*>(buffer) + offset * bytes);
    };
    x_ = start(job.buffers.x, pass_.x.strides, bytes_of(pass_.x.dtype));
    y_ = start(job.buffers.y, pass_.y.strides, bytes_of(pass_.y.dtype));
    mask_ = GENERAL && pass_.masked ? start(job.buffers.mask, pass_.mask, 1) : nullptr;
    in_image_ = pass_.columns.image().contains(column);
    l1_rows_ = tile.rows.owned.within(pass_.rows.image());
    if (!in_image_ || !tile.columns.owned.contains(column)) l1_rows_.end = l1_rows_.begin;
  }

  template <int N>
  __device__ __forceinline__ void fetch(int row, RawRows<N>& raw) const {
    unsigned at[N];
    SSIM_UNROLL
    for (int i = 0; i < N; ++i) at[i] = GENERAL ? pass_.rows.source(row + i) : lesser(row + i, pass_.rows.length - 1);
    load_input(x_, pass_.x, at, raw.x);
    load_input(y_, pass_.y, at, raw.y);
    if (GENERAL && pass_.masked) load<uint8_t>(mask_, pass_.mask, at, raw.kept);
  }

  // Turns fetched rows into s and d. Returns the sum of |d| over those of them that this thread owns.
  template <int N>
  __device__ __forceinline__ float decode(int row, const RawRows<N>& raw, Pair* out) const {
    float x[N], y[N];
    convert(pass_.x, raw.x, x);
    convert(pass_.y, raw.y, y);
    SSIM_UNROLL
    for (int i = 0; i < N; ++i) out[i] = {x[i] + y[i], x[i] - y[i]};
    if (GENERAL && pass_.masked) {
      SSIM_UNROLL
      for (int i = 0; i < N; ++i) out[i].d = mark_dropped(out[i].d, raw.kept[i] != 0);
    }
    if (GENERAL && pass_.padding == Padding::same) {
      const unsigned inside = bits_of<N>(pass_.rows.image(), row) & (in_image_ ? ~0u : 0u);
      SSIM_UNROLL
      for (int i = 0; i < N; ++i) {
        if (!(inside & 1u << i)) out[i] = {};
      }
    }
    float l1 = 0;
    if (pass_.has_l1) {
      const unsigned owned = bits_of<N>(l1_rows_, row);
      SSIM_UNROLL
      for (int i = 0; i < N; ++i) {
        if (owned & 1u << i) l1 += GENERAL ? fmaxf(fabsf(out[i].d), 0.f) : fabsf(out[i].d);  // fmaxf drops a mark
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
    if (!GENERAL || source.dtype == Dtype::float32) load<unsigned>(column, source.strides, at, bits);
    else if (source.dtype == Dtype::uint8) load<uint8_t>(column, source.strides, at, bits);
    else load<uint16_t>(column, source.strides, at, bits);
  }

  template <int N>
  static __device__ __forceinline__ void convert(const Source& source, const unsigned (&bits)[N], float (&out)[N]) {
    const auto each = [&](auto to_float) {
      SSIM_UNROLL
      for (int i = 0; i < N; ++i) {
        out[i] = GENERAL ? source.mapping(to_float(bits[i])) : source.mapping.scale(to_float(bits[i]));
      }
    };
    if (!GENERAL || source.dtype == Dtype::float32) each([](unsigned v) { return __uint_as_float(v); });
    else if (source.dtype == Dtype::float16) each([](unsigned v) { return from_float16(v); });
    else if (source.dtype == Dtype::bfloat16) each([](unsigned v) { return __uint_as_float(v << 16); });
    else each([](unsigned v) { return float(v); });
  }

  const Pass& pass_;
  const void *x_, *y_, *mask_;
  bool in_image_;
  Range l1_rows_;
};

template <int GRADIENTS, bool GENERAL>
class ColumnWriter {
 public:
  __device__ __forceinline__ ColumnWriter(const Job& job, const Tile& tile, int column, float l1_factor)
      : pass_(job.pass), rows_(pass_.gradient_rows(tile)), l1_factor_(l1_factor) {
    if (!tile.columns.owned.within(pass_.columns.image()).contains(column)) rows_.end = rows_.begin;
    SSIM_UNROLL
    for (int input = 0; input < GRADIENTS; ++input) {
      const int64_t offset = tile.offset(pass_.gradient[input], 0, pass_.columns.source(column));
      columns_[input] = opaque(job.buffers.gradients[input] + offset);
    }
  }

  // Writes the gradients of a chunk of rows from their blurred slopes and their own s and d.
  __device__ __forceinline__ void write(int row, const Slopes<float>* blurred, const Pair* pixels) const {
    SSIM_UNROLL
    for (int input = 0; input < GRADIENTS; ++input) {
      float gradient[CHUNK];
      SSIM_UNROLL
      for (int i = 0; i < CHUNK; ++i) gradient[i] = pixel_gradient(input, blurred[i], pixels[i].s, pixels[i].d);
      if (pass_.has_l1) {
        SSIM_UNROLL
        for (int i = 0; i < CHUNK; ++i) {
          const bool in_image = !GENERAL || pass_.rows.image().contains(row + i);
          gradient[i] = add_l1_gradient(input, gradient[i], pixels[i].d, in_image ? l1_factor_ : 0.f);
        }
      }
      if (GENERAL && pass_.masked) {
        SSIM_UNROLL
        for (int i = 0; i < CHUNK; ++i) gradient[i] = zero_if_dropped(gradient[i], pixels[i].d);
      }
      if (GENERAL && pass_.padding == Padding::reflect && !pass_.rows.clear_of_mirrors({row, row + CHUNK})) {
        store_reflected(input, row, gradient);
      } else {
        store(input, row, gradient);
      }
    }
  }

 private:
  // atomicAdd waits for no load. Only a pixel's owner adds anything but 0, so results still repeat bit for bit.
  __device__ __forceinline__ void store(int input, int row, const float* gradient) const {
    const unsigned owned = bits_of<CHUNK>(rows_, row), first = row - (GENERAL ? pass_.rows.before : 0);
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
      if (pass_.adds_row(row + i)) atomicAdd(to, gradient[i]);
      else *to = gradient[i];
    }
  }

  __device__ __forceinline__ float* address(int input, int image_row) const {
    return row_address<float>(columns_[input], image_row, pass_.gradient[input]);
  }

  const Pass& pass_;
  Range rows_;  // empty if this thread writes nothing
  float l1_factor_;
  float* columns_[greater(GRADIENTS, 1)];
};

}  // namespace ssim::cuda
