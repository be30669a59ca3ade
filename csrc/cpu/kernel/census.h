// Sums how much of a tile's windows a mask keeps.
#pragma once

#include "cpu/kernel/tensor_io.h"

namespace ssim::cpu {
namespace {

// NaN if a weight cannot be one.
double kept_weight(const CensusJob<double>& job, const Tile& tile, Scratch& scratch) {
  const Census& census = job.census;
  const Range columns = tile.columns.pixels;
  Real *const weights = scratch.blurred[0], *const coverages = scratch.outgoing[0];
  for (int i = 0; i < columns.size(); ++i) coverages[i] = Real(job.coverage(census.columns, columns.begin + i));

  Sum total;
  for (int slice = tile.slices.pixels.begin; slice < tile.slices.pixels.end; ++slice) {
    const SliceView view{census, tile, slice};
    for (int top = tile.rows.pixels.begin; top < tile.rows.pixels.end; top += CHUNK) {
      const Range rows = tile.rows.pixels.within({top, top + CHUNK});
      view.read_weights(job.buffers.mask, census.mask, rows, 1, weights);
      Real of_rows[CHUNK] = {};
      for (int i = 0; i < rows.size(); ++i)
        of_rows[i] = Real(job.depth_coverage(census.slices, slice) * job.coverage(census.rows, top + i));
      const Extent extent{rows.size(), columns.size()};
      sum_terms(extent, extent, total, [&](int row, int column) SSIM_LAMBDA {
        return checked_weight(load(weights + row * PITCH + column)) * of_rows[row] * load(coverages + column);
      });
    }
  }
  return total.total() / CENSUS_GAIN;
}

}  // namespace
}  // namespace ssim::cpu
