// The scratch rows that a thread works in. They are short, so that all of them stay in its cache.
#pragma once

#include "cpu/vector.h"
#include "problem.h"

namespace ssim::cpu {

constexpr int STRIP = 512;  // the most columns in a tile
constexpr int CHUNK = 4;    // rows taken at a time

// Loops run on to a whole vector, and windows reach past that; what they find there goes to lanes nobody uses.
// An odd number of cache lines keeps a column's rows out of one cache set.
constexpr int PITCH = STRIP + 80;
static_assert(PITCH >= STRIP + MAX_WINDOW + 2 * LANES && PITCH % 32 == 16);

template <int N>
struct alignas(64) Rows {
  float* operator[](int row) { return data + row * PITCH; }
  float data[N * PITCH];
};

// The rows that a chunk of windows covers: `halo` old ones, then CHUNK new ones.
class SlidingRows {
 public:
  void start(int halo, int width) { top_ = 0, halo_ = halo, width_ = width; }
  float* operator[](int row) { return rows_[top_ + row]; }

  void advance() {
    top_ += CHUNK;
    if (top_ + CHUNK <= 2 * halo_) return;
    for (int row = 0; row < halo_; ++row) std::memcpy(rows_[row], (*this)[row], width_ * sizeof(float));
    top_ = 0;
  }

 private:
  Rows<3 * MAX_WINDOW> rows_;
  int top_, halo_, width_;
};

}  // namespace ssim::cpu
