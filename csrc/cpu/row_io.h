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

  // These read the tile's columns of some rows, padding included. Zero padding counts as kept.
  void read(const void* tensor, const Source& source, Range rows, float* to) const;
  void read_mask(const uint8_t* mask, const Strides& strides, Range rows, uint8_t* to) const;
  Upcoming upcoming(const void* tensor, const Strides& strides, Dtype dtype, int row) const;
  // Adds the gradients of reflected columns to those of the pixels that they repeat.
  void fold_padding(float* row) const;
  // Writes or adds the tile's own columns of a row.
  void write(float* tensor, const Strides& strides, int row, bool adds, const float* from) const;
};

// A rectangle of a tensor's elements.
struct Block {
  int64_t offset, row_stride;
  int rows, columns;
};

// Converts and maps them into scratch rows.
void read_block(const void* tensor, const Source& source, Block block, float* to);

}  // namespace ssim::cpu
