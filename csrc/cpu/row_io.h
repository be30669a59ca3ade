// Between the tensors and scratch rows: all that knows of dtypes, strides and padding.
#pragma once

#include "pass.h"

namespace ssim::cpu {

// One tile's rows of a tensor.
struct TileView {
  const Tiling& tiling;
  const Tile& tile;
  Padding padding;

  // Reads and maps the tile's columns of a row. Zero padding reads as `outside`.
  void read(const void* tensor, const Source& source, int row, float outside, float* to) const;
  // Asks for the memory that `read` will want.
  void prefetch(const void* tensor, const Source& source, int row) const;
  // Adds the gradients of reflected columns to those of the pixels that they repeat.
  void fold_padding(float* row) const;
  // Writes or adds the tile's own columns of a row.
  void write(float* tensor, const Strides& strides, int row, bool adds, const float* from) const;
};

// For reading a mask or an upstream gradient as it is.
inline Source unmapped(Dtype dtype, const Strides& strides) { return {dtype, strides, {0.f, 1.f, 0.f}}; }

// Converts and maps `count` elements of a row, from the one at `offset` on.
void read_elements(const void* tensor, const Source& source, int64_t offset, int count, float* to);

}  // namespace ssim::cpu
