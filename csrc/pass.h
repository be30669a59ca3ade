// A problem in the form that kernels read: one Pass over the images for each window.
#pragma once

#include <vector>

#include "moments.h"
#include "pixel.h"
#include "problem.h"
#include "tiling.h"

namespace ssim {

struct Source {
  Dtype dtype;
  Strides strides;
  Mapping mapping;
};

SSIM_INLINE constexpr int bytes_of(Dtype dtype) {
  return dtype == Dtype::float32 ? 4 : dtype == Dtype::uint8 ? 1 : 2;
}

// One term of the result: weight * a mean.
struct Term {
  double weight;
  double share;       // weight / the number of items, without a mask
  int64_t counts_at;  // with a mask: where in the workspace its groups' counts start
};

struct Pass : Tiling {
  Taps<float> taps;
  Formula formula;
  Padding padding;
  Source x, y;
  Strides mask, gradient[2];
  Strides map;    // of the map, or of its upstream gradient
  Term ssim, l1;  // means of 1 - SSIM and of |d|
  int64_t first_slot, slots_per_plane;  // the passes' sums lie side by side, plane after plane
  int gradients;                        // how many inputs get one
  bool masked, has_l1;
  bool writes_map, reads_upstream;
  bool adds;     // an earlier pass has written the gradients
  bool as_loss;  // a mean over nothing is 0 in a loss, else NaN

  SSIM_INLINE int size() const { return rows.halo + 1; }

  // Where in the workspace a tile's sum goes.
  SSIM_INLINE int64_t slot(const Tile& tile) const { return first_slot + tile.plane * slots_per_plane + tile.part; }

  // What one item of a term's mean counts for in a tile's group.
  SSIM_INLINE double share(const Term& term, const Tile& tile, const void* workspace) const {
    if (!masked || term.weight == 0) return term.share;
    const uint64_t count = static_cast<const uint64_t*>(workspace)[term.counts_at + tile.group];
    return count ? term.weight / double(count) : as_loss ? 0. : double(NAN);
  }

  // Under reflection, a row's gradient may follow that of its mirror image.
  SSIM_INLINE bool adds_row(int row) const {
    return adds || (padding == Padding::reflect && (rows.padding_before().contains(rows.mirror_before(row)) ||
                                                    rows.padding_after().contains(row)));
  }

  // The rows that carry a gradient: zero padding has none.
  SSIM_INLINE Range gradient_rows(const Tile& tile) const {
    return padding == Padding::same ? tile.rows.owned.within(rows.image()) : tile.rows.owned;
  }
};

// Counts the windows that a mask leaves, ahead of the pass whose gradient is divided by that number.
// With windows of one pixel it counts the kept pixels. Of the planes of a group that share a mask, it visits one.
struct Census : Tiling {
  Padding padding;
  Strides mask;
  int64_t copies;  // planes that each visited plane stands for
  int64_t counts_at;
};

// All the work of one call. The workspace holds the counts and then the tiles' sums, 8 bytes each.
struct Schedule {
  std::vector<Census> censuses;
  std::vector<Pass> passes;
  int64_t groups;  // results
  int64_t counts, sums_per_group;
  double base;  // a result is this plus its group's sums
  bool reduces;

  // Throws std::invalid_argument for a problem that is unsafe to run. Each pass starts as one tile a plane.
  explicit Schedule(Problem problem);
  // To be called once the back end has split the axes.
  void assign_slots();

  int64_t workspace_bytes() const { return 8 * (counts + groups * sums_per_group); }
};

struct Job {
  Pass pass;
  Buffers buffers;
};

}  // namespace ssim
