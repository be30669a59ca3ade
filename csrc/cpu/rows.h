// The scratch rows that a thread works in. They are short, so that all of them stay in its cache.
#pragma once

#include <algorithm>

#include "cpu/vector.h"
#include "problem.h"

namespace ssim::cpu {

constexpr int STRIP = 672;  // the most columns in a tile: a thermal frame of 640 with its padding
constexpr int CHUNK = 4;    // rows taken at a time

// A row of slopes has a halo in front. Loops run on to a whole vector; what they find there goes to lanes nobody uses.
// An odd number of cache lines keeps a column's rows out of one cache set.
constexpr int MARGIN = 128, PITCH = MARGIN + STRIP + 2 * LANES;
static_assert(MARGIN >= MAX_WINDOW - 1 && STRIP > 2 * MAX_WINDOW && PITCH % 32 == 16);
constexpr int QUANTITY = CHUNK * PITCH;  // from a chunk's rows of one quantity to those of the next

template <int N>
struct alignas(64) Rows {
  float* operator[](int row) { return data + row * PITCH; }
  float data[N * PITCH];
};

constexpr int CACHE_LINE = 64;

// Any address will do: this never faults.
SSIM_INLINE void prefetch_line(uintptr_t address) { __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 2); }

// A chunk of a tensor's rows that will be wanted soon. The blurs that are busy with arithmetic ask for it bit by bit.
struct Upcoming {
  uintptr_t first;
  int64_t row_bytes, column_bytes;

  SSIM_INLINE void prefetch(int column) const {
    const int64_t step = greater<int64_t>(column_bytes, CACHE_LINE);
    for (int64_t at = column * column_bytes; at < (column + LANES) * column_bytes; at += step) {
      SSIM_UNROLL
      for (int row = 0; row < CHUNK; ++row) prefetch_line(first + row * row_bytes + at);
    }
  }
};

// Chunks that the rows of a chunk of windows reach into, beyond their own.
constexpr int chunks_ahead(int halo) { return ceil_div(halo, CHUNK); }

// The chunks of rows that a chunk of windows covers, oldest first. Each holds up to N quantities.
template <int N>
class Ring {
 public:
  void start(int halo, int quantities) {
    last_ = chunks_ahead(halo);
    for (int i = 0; i <= last_; ++i) chunks_[i] = storage_[i * quantities * CHUNK];
  }
  void advance() {
    float* const oldest = chunks_[0];
    for (int i = 0; i < last_; ++i) chunks_[i] = chunks_[i + 1];
    chunks_[last_] = oldest;
  }

  float* oldest() const { return chunks_[0]; }
  float* newest() const { return chunks_[last_]; }
  float* const* chunks() const { return chunks_; }

 private:
  static constexpr int MOST = chunks_ahead(MAX_WINDOW - 1) + 1;
  Rows<MOST * N * CHUNK> storage_;
  float* chunks_[MOST];
  int last_;
};

}  // namespace ssim::cpu
