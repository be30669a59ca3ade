// SSIM and its gradients over one tile, in the four stages of the CUDA kernel.
#pragma once

#include "cpu/blurs.h"
#include "pass.h"

namespace ssim::cpu {

struct Scratch {
  SlidingRows s, d;
  Rows<CHUNK> means[2], variances[2];  // of s and of d
  Rows<4> slopes;                      // one row for each map, behind a halo of zeros
  SlidingRows spread[4];               // the maps, blurred across
  Rows<4 * CHUNK> blurred;             // and down
  Rows<1> factors, temporary;
  uint8_t kept[PITCH];
};

// Returns the tile's part of the result.
double walk_tile(const Job& job, const Tile& tile, Scratch& scratch);

}  // namespace ssim::cpu
