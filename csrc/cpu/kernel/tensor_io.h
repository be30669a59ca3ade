// Reads a tile's rows, padding included.
#pragma once

#include "cpu/kernel/conversion.h"

namespace ssim::cpu {
namespace {

// A chunk of a tensor's rows that will be wanted soon. The blurs that are busy with arithmetic ask for it bit by bit.
struct Upcoming {
  uintptr_t first;
  int64_t row_bytes, column_bytes;
  int lines;  // of the cache, in a vector's columns

  Upcoming from_row(int row) const { return {first + row * row_bytes, row_bytes, column_bytes, lines}; }

  // Any address will do, since a prefetch never faults.
  SSIM_INLINE void prefetch(int64_t column) const {
    uintptr_t at = first + column * column_bytes;
    for (int line = 0; line == 0 || line < lines; ++line, at += CACHE_LINE) {
      SSIM_UNROLL
      for (int row = 0; row < CHUNK; ++row)
        __builtin_prefetch(reinterpret_cast<const void*>(at + row * row_bytes), 0, 2);
    }
  }
};

// One slice of a tile.
struct SliceView {
  const Tiling& tiling;
  const Tile& tile;
  int slice;

  int64_t offset(const Strides& strides, int row, int column) const {
    return tile.offset(strides, tiling.slices.source(slice), tiling.rows.source(row), tiling.columns.source(column));
  }

  // Calls visit(run, step, at) for the front padding, the image and the back padding, in that order.
  // `step` is how the run moves through the image's columns, and `at` is its place in a scratch row.
  template <class Visit>
  SSIM_INLINE void for_each_run(Visit visit) const {
    const Axis& axis = tiling.columns;
    const Range columns = tile.columns.pixels, runs[] = {axis.padding_before(), axis.image(), axis.padding_after()};
    for (int i = 0; i < 3; ++i) {
      const Range run = runs[i].within(columns);
      if (run.size()) visit(run, i == 1 ? 1 : -axis.mirrors, run.begin - columns.begin);
    }
  }

  Block block(const void* tensor, const Source& source, Range rows, Range run, int step) const {
    Block block{tensor, source.dtype, {}, step * source.strides.column, {rows.size(), run.size()}};
    const int64_t top = tile.offset(source.strides, tiling.slices.source(slice), 0, tiling.columns.source(run.begin));
    for (int i = 0; i < rows.size(); ++i)
      block.offsets[i] = top + tiling.rows.source(rows.begin + i) * source.strides.row;
    return block;
  }

  // Zero padding has the weight of the nearest pixel.
  void read_weights(const void* mask, const Source& source, Range rows, Real gain, Real* to) const {
    for_each_run(
        [&](Range run, int step, int at) { convert(block(mask, source, rows, run, step), {0, gain, 0}, to + at); });
  }

  // Fills a chunk with the quantities of some rows of pixels. Those that the mask drops become 0.
  void read_pixels(const Job<double>& job, const Scaling<Real>& scaling, Real weight_gain, Range rows, Real* to) const {
    const Pass& pass = job.pass;
    const int width = tile.columns.pixels.size();
    const auto blank = [&](int row, int at, int count) {
      clear(to + S * QUANTITY + row * PITCH + at, count), clear(to + D * QUANTITY + row * PITCH + at, count);
    };
    for_each_run([&](Range run, int step, int at) {
      if (step == 0) {
        for (int row = 0; row < rows.size(); ++row) blank(row, at, run.size());
      } else {
        convert_pair(block(job.buffers.x, pass.inputs[0], rows, run, step),
                     block(job.buffers.y, pass.inputs[1], rows, run, step), scaling, to + at);
      }
    });
    for (int row = rows.begin; pass.padding == Padding::same && row < rows.end; ++row) {
      if (!pass.rows.image().contains(row) || !pass.slices.image().contains(slice)) blank(row - rows.begin, 0, width);
    }
    if (!pass.masked) return;

    read_weights(job.buffers.mask, pass.mask, rows, weight_gain, to + PIXEL_WEIGHT * QUANTITY);
    for_each_vector(rows.size(), width, [&](int i) SSIM_LAMBDA {
      const auto kept = load(to + PIXEL_WEIGHT * QUANTITY + i) > Vector{};
      for (const int at : {S * QUANTITY + i, D * QUANTITY + i, PIXEL_WEIGHT * QUANTITY + i})
        store(to + at, kept ? load(to + at) : Vector{});
    });
    // Rows past the tile's last still have a say in the pivots of its windows.
    for (int row = rows.size(); row < CHUNK; ++row)
      blank(row, 0, width), clear(to + PIXEL_WEIGHT * QUANTITY + row * PITCH, width);
  }

  // From row 0 on. What follows the last row is often the next plane.
  Upcoming upcoming(const void* tensor, const Strides& strides, Dtype dtype) const {
    const int64_t bytes = bytes_of(dtype), column = greater(tile.columns.pixels.begin, tiling.columns.before);
    const int64_t column_bytes = strides.column * bytes, lines = ceil_div<int64_t>(LANES * column_bytes, CACHE_LINE);
    const int64_t top = offset(strides, tiling.rows.before, column) - tiling.rows.before * strides.row;
    return {uintptr_t(tensor) + top * bytes, strides.row * bytes, column_bytes, int(lesser<int64_t>(lines, LANES))};
  }
};

}  // namespace
}  // namespace ssim::cpu
