// The two blurs. Each takes one quantity of a new chunk along its rows, keeps that in a ring, and goes down the ring.
// In the ring, a vector of columns has its rows side by side, so that each chunk is read as one stream.
#pragma once

#include "cpu/rows.h"
#include "moments.h"

namespace ssim::cpu {

struct BlurJob {
  const Taps<Vector>& taps;
  int size;
  const float* from;  // null past the tile's last row
  float* const* ring;
  int offset;  // of this quantity in each of the ring's chunks
  float* to;   // null until the ring is full
  int width;
  Upcoming upcoming;
};

struct Blurs {
  void (*moments)(const BlurJob&);  // from pixels to the means of windows and, as a second quantity, their variances
  void (*spread)(const BlurJob&);   // from the windows' slopes, behind a halo of zeros, to their sums at each pixel
};

Blurs find_blurs(int size);

}  // namespace ssim::cpu
