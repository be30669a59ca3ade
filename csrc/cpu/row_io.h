// Between the tensors and scratch rows: all that knows of dtypes, strides and padding.
#pragma once

#include "cpu/rows.h"
#include "pass.h"

namespace ssim::cpu {

// One tile's rows of a tensor.
struct TileView {
  const Tiling& tiling;
  const Tile& tile;
  Padding padding;

  // These read the tile's columns of a row, padding included. Zero padding counts as kept.
  void read(const void* tensor, const Source& source, int row, float* to) const;
  void read_mask(const uint8_t* mask, const Strides& strides, int row, uint8_t* to) const;
  Upcoming upcoming(const void* tensor, const Strides& strides, Dtype dtype, int row) const;
  // Adds the gradients of reflected columns to those of the pixels that they repeat.
  void fold_padding(float* row) const;
  // Writes or adds the tile's own columns of a row.
  void write(float* tensor, const Strides& strides, int row, bool adds, const float* from) const;
};

// Converts and maps `count` elements of a row, from the one at `offset` on.
void read_elements(const void* tensor, const Source& source, int64_t offset, int count, float* to);

}  // namespace ssim::cpu
