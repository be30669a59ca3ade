// The four blurs, unrolled for each window size. Each works on one quantity, in rows PITCH apart.
#pragma once

#include "cpu/rows.h"
#include "moments.h"

namespace ssim::cpu {

struct Blurs {
  // Means and variances down the columns of a chunk of windows.
  void (*moments_down)(const Taps<Vector>&, const float* pixels, float* means, float* variances, int width);
  // Merges those of one row into the windows', in place.
  void (*moments_across)(const Taps<Vector>&, float* means, float* variances, int width);
  // Plain blurs, of one row and of a chunk of rows.
  void (*spread_across)(const Taps<Vector>&, const float* from, float* to, int width);
  void (*spread_down)(const Taps<Vector>&, const float* from, float* to, int width);
};

Blurs find_blurs(int size);

}  // namespace ssim::cpu
