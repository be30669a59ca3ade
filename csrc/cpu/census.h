// Counts the windows of a tile that touch no dropped pixel.
#pragma once

#include <algorithm>

#include "cpu/row_io.h"
#include "cpu/rows.h"

namespace ssim::cpu {

// `clean_rows` holds, for each column, how many rows in a run have been kept, up to the window's size.
SSIM_INLINE int count_clean_windows(const uint8_t* kept, uint8_t* clean_rows, int width, int size) {
  uint8_t buffers[2][PITCH];
  uint8_t *clean = buffers[0], *wider = buffers[1];
  for (int i = 0; i < width; ++i) {
    clean_rows[i] = kept[i] != 0 ? lesser<uint8_t>(clean_rows[i] + 1, size) : 0;
    clean[i] = clean_rows[i] == size;
  }
  // Doubles the number of columns that each flag speaks for, until it is a window's.
  for (int covered = 1, step; covered < size; covered += step) {
    step = lesser(covered, size - covered);
    width -= step;
#pragma GCC ivdep
    for (int i = 0; i < width; ++i) wider[i] = clean[i] & clean[i + step];
    std::swap(clean, wider);
  }
  uint16_t count = 0;
  for (int i = 0; i < width; ++i) count += clean[i];
  return count;
}

inline uint64_t count_windows(const Census& census, const Tile& tile, const uint8_t* mask) {
  const TileView view{census, tile, census.padding};
  uint8_t kept[QUANTITY], clean_rows[PITCH] = {};
  const int width = tile.columns.pixels.size();
  uint64_t count = 0;
  for (int top = tile.rows.pixels.begin; top < tile.rows.pixels.end; top += CHUNK) {
    const Range rows = tile.rows.pixels.within({top, top + CHUNK});
    view.read_mask(mask, census.mask, rows, kept);
    for (int i = 0; i < rows.size(); ++i)
      count += vectorised<count_clean_windows>(kept + i * PITCH, clean_rows, width, census.rows.halo + 1);
  }
  return count * census.copies;
}

}  // namespace ssim::cpu
