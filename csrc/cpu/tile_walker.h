// SSIM and its gradients over one tile, in the stages of the CUDA kernel.
// The first two trade places: unaligned loads are dear, and pixels need half as many as moments.
#pragma once

#include "cpu/blurs.h"
#include "pass.h"

namespace ssim::cpu {

struct Scratch {
  Ring<2> pixels;           // s and d
  Ring<4> across;           // the mean and variance of each, along rows
  Ring<4> spread;           // the slope maps, blurred along rows
  Rows<4 * CHUNK> blurred;  // the windows' moments, and later the maps' sums at each pixel
  Rows<4 * CHUNK> slopes;   // each row between halos of zeros
  Rows<CHUNK> factors, temporary;
  uint8_t kept[QUANTITY];
};

// Returns the tile's part of the result.
double walk_tile(const Job& job, const Tile& tile, Scratch& scratch);

}  // namespace ssim::cpu
