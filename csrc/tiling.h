// The padding of images, and their cut into overlapping tiles.
// Positions are in padded coordinates, and a window's position is that of its first pixel.
#pragma once

#include <cstdint>

#include "inline.h"

namespace ssim {

struct Range {
  int begin, end;

  SSIM_INLINE int size() const { return end - begin; }
  // Needs begin <= end.
  SSIM_INLINE bool contains(int at) const { return unsigned(at - begin) < unsigned(size()); }
  SSIM_INLINE Range within(Range other) const {
    const int first = greater(begin, other.begin);
    return {first, greater(first, lesser(end, other.end))};
  }
};

// A tile's part of an axis. Each window is summed, and each pixel owned, by exactly one tile.
struct Span {
  Range pixels;   // what it reads
  Range windows;  // the windows that fit in `pixels`
  Range summed;   // the windows that count towards its sum
  Range owned;    // the pixels whose gradient it writes and whose L1 it sums
};

struct Axis {
  int length;   // of the image
  int before;   // padding in front
  int padded;   // length with the padding
  int mirrors;  // 1 under reflection, else 0
  int halo;     // window size - 1
  int overlap;  // pixels that neighbouring tiles share
  int pitch;    // from one tile to the next
  int tiles;

  // An axis that no window extends along, as one tile.
  static Axis plain(int length) { return {length, 0, length, 0, 0, 0, length, 1}; }

  SSIM_INLINE int windows() const { return padded - halo; }
  SSIM_INLINE Range image() const { return {before, before + length}; }

  // The image pixel that reflection puts at a position or, without reflection, the nearest one.
  // Any position gives a pixel that exists.
  SSIM_INLINE int source(int at) const {
    const int from_first = greater(at - before, (before - at) * mirrors);
    return greater(0, lesser(from_first, (length - 1) * (1 + mirrors) - from_first * mirrors));
  }

  // Where reflection repeats the pixel at a position, if that falls in the padding.
  SSIM_INLINE int mirror_before(int at) const { return 2 * before - at; }
  SSIM_INLINE int mirror_after(int at) const { return 2 * (before + length - 1) - at; }
  SSIM_INLINE Range padding_before() const { return {0, before}; }
  SSIM_INLINE Range padding_after() const { return {before + length, padded}; }
  // Whether an earlier position holds the same pixel.
  SSIM_INLINE bool repeats(int at) const {
    return mirrors && (padding_before().contains(mirror_before(at)) || padding_after().contains(at));
  }
  // Whether no position in the range is padding, or a pixel that the front padding repeats.
  SSIM_INLINE bool clear_of_mirrors(Range range) const {
    return range.begin > 2 * before && range.end <= before + length;
  }
  // The positions that hold a pixel of the image, and so have a gradient. Zero padding does not.
  SSIM_INLINE Range filled() const { return mirrors ? Range{0, padded} : image(); }

  SSIM_INLINE Span span(int tile) const {
    const bool last = tile == tiles - 1;
    const int begin = tile * pitch, next = begin + pitch, end = last ? padded : next + overlap;
    return {{begin, end},
            {begin, end - halo},
            {begin, last ? windows() : next},
            {tile == 0 ? 0 : begin + halo, last ? padded : next + halo}};
  }

  // Cuts into at most `parts` tiles of about one size.
  void split(int parts) {
    const int inner = greater(1, padded - overlap);
    pitch = ceil_div(inner, parts);
    tiles = ceil_div(inner, pitch);
  }

  // Cuts into the fewest tiles that read at most `limit` pixels. False if there is no such cut.
  bool split_to_fit(int limit) {
    if (padded > limit && limit <= overlap) return false;
    split(padded <= limit ? 1 : ceil_div(padded - overlap, limit - overlap));
    return true;
  }

  // Makes each tile start at a multiple of `step`, if it then still reads at most `limit` pixels.
  void align(int step, int limit) {
    if (tiles == 1 || round_up(pitch, step) + overlap > limit) return;
    pitch = round_up(pitch, step);
    tiles = ceil_div(padded - overlap, pitch);
  }

  SSIM_INLINE int longest_tile() const { return lesser(padded, pitch + overlap); }
};

struct Strides {
  int64_t image, channel, slice, row, column;
  unsigned row_bytes;  // in 32 bits, a GPU finds the address of a row with one multiply-add
};

// A strip of columns and a band of rows, in some slices of one plane.
struct Tile {
  int64_t image, channel, plane;
  int64_t part;   // its number within the plane
  int64_t group;  // the result that it counts towards
  Span slices, rows, columns;

  // Of an element of this tile's plane, in the tensor's own coordinates.
  SSIM_INLINE int64_t offset(const Strides& strides, int slice, int row, int column) const {
    return image * strides.image + channel * strides.channel + slice * strides.slice + row * strides.row +
           column * strides.column;
  }
};

struct Tiling {
  Axis slices, rows, columns;
  int64_t images, channels;
  int64_t planes_per_group;
  int64_t first_slot, slots_per_plane;  // of the tiles' sums in the workspace

  SSIM_INLINE int64_t tiles_per_plane() const { return int64_t{slices.tiles} * rows.tiles * columns.tiles; }
  SSIM_INLINE int64_t tiles() const { return images * channels * tiles_per_plane(); }
  SSIM_INLINE int64_t slot(const Tile& tile) const { return first_slot + tile.plane * slots_per_plane + tile.part; }

  // Channels come first in the order, so that tiles which share channels-last memory run together.
  SSIM_INLINE Tile tile(unsigned index) const {
    const unsigned planes = unsigned(channels), parts = unsigned(tiles_per_plane());
    const unsigned strips = columns.tiles, bands = rows.tiles;
    const unsigned channel = index % planes, part = index / planes % parts, image = index / planes / parts;
    const unsigned plane = image * planes + channel, group = plane / unsigned(planes_per_group);
    const unsigned strip = part % strips, band = part / strips % bands, slab = part / strips / bands;
    return {image, channel, plane, part, group, slices.span(slab), rows.span(band), columns.span(strip)};
  }
};

}  // namespace ssim
