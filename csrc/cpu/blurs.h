// The four blurs, unrolled for each window size. Each works on one quantity, in rows PITCH apart.
#pragma once

#include "cpu/rows.h"
#include "moments.h"

namespace ssim::cpu {

struct Blurs {
  // From a row of pixels to a row of means and, below it, one of variances.
  void (*moments_across)(const Taps<Vector>&, const float* pixels, float* moments, int width);
  // Merges those of a ring's rows, at `offset` in each, into two such rows for each row of a chunk of windows.
  void (*moments_down)(const Taps<Vector>&, const float* const* ring, int offset, float* moments, int width, Upcoming);
  // Plain blurs, of one row and into a chunk of rows.
  void (*spread_across)(const Taps<Vector>&, const float* from, float* to, int width);
  void (*spread_down)(const Taps<Vector>&, const float* const* ring, int offset, float* to, int width, Upcoming);
};

Blurs find_blurs(int size);

}  // namespace ssim::cpu
