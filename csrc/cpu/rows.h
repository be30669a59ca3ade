// The scratch rows that a thread works in. They are short, so that all of them stay in its cache.
#pragma once

#include <algorithm>

#include "cpu/vector.h"
#include "problem.h"

namespace ssim::cpu {

constexpr int STRIP = 512;  // the most columns in a tile
constexpr int CHUNK = 4;    // rows taken at a time

// Loops run on to a whole vector, and windows reach past that; what they find there goes to lanes nobody uses.
// An odd number of cache lines keeps a column's rows out of one cache set.
constexpr int PITCH = STRIP + 80;
static_assert(PITCH >= STRIP + MAX_WINDOW + 4 * LANES && PITCH % 32 == 16);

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
    SSIM_UNROLL
    for (int row = 0; row < CHUNK; ++row) {
      const uintptr_t address = first + row * row_bytes + column * column_bytes;
      prefetch_line(address);
      if (LANES * column_bytes > CACHE_LINE) prefetch_line(address + CACHE_LINE);
    }
  }
};

// The image rows that a chunk of windows covers: `halo` old ones, then CHUNK new ones.
// Each is up to N scratch rows, one for each quantity.
template <int N>
class Ring {
 public:
  void start(int halo, int quantities) {
    count_ = halo + CHUNK;
    for (int row = 0; row < count_; ++row) rows_[row] = storage_[row * quantities];
  }
  void advance() { std::rotate(rows_, rows_ + CHUNK, rows_ + count_); }

  float* at(int row, int quantity) const { return rows_[row] + quantity * PITCH; }
  const float* const* rows() const { return rows_; }

 private:
  static constexpr int MOST = MAX_WINDOW - 1 + CHUNK;
  Rows<MOST * N> storage_;
  float* rows_[MOST];
  int count_;
};

}  // namespace ssim::cpu
