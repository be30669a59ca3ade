// SSIM and its gradients over one tile, in the stages of the CUDA kernel.
// The first two trade places: unaligned loads are dear, and pixels need half as many as moments.
#pragma once

#include "cpu/blurs.h"
#include "pass.h"

namespace ssim::cpu {

struct Scratch {
  Ring<2> pixels;              // s and d
  Ring<4> across;              // the mean and variance of each, along rows
  Rows<2 * CHUNK> moments[2];  // and of whole windows
  Rows<4> slopes;              // one row for each map, behind a halo of zeros
  Ring<4> spread;              // the maps, blurred across
  Rows<4 * CHUNK> blurred;     // and down
  Rows<1> factors, temporary;
  uint8_t kept[PITCH];
};

// Returns the tile's part of the result.
double walk_tile(const Job& job, const Tile& tile, Scratch& scratch);

}  // namespace ssim::cpu
