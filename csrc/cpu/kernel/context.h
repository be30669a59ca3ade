// What the stages of the kernel share while they work on one tile.
#pragma once

#include "cpu/kernel/blurs.h"

namespace ssim::cpu {
namespace {

// A window along one direction, and the code for its size.
struct Direction {
  Direction(const Taps<double>& given, const Axis& axis) : size(axis.halo + 1), blurs(find_blurs(size)) {
    for (int i = 0; i <= axis.halo / 2; ++i) taps.half[i] = broadcast(Real(given.half[i]));
  }

  const int size;
  const Blurs blurs;
  Taps<Vector> taps;
};

struct Context {
  Context(const Job<double>& job, const Tile& tile, Scratch& scratch)
      : job(job),
        pass(job.pass),
        tile(tile),
        scratch(scratch),
        scaling(job.scaling_of<Real>(tile)),
        weight_gain(Real(pass.weight_gain(tile, job.buffers.workspace))),
        in_slice(job.taps, pass.rows),
        halo(pass.rows.halo),
        maps(slope_maps(pass.gradients)),
        width(tile.columns.pixels.size()),
        windows(tile.columns.windows.size()) {}

  int pixel_quantities() const { return pass.masked ? 3 : 2; }
  int window_quantities() const { return pass.masked ? 5 : 4; }
  // How many of the latter one blur works on.
  int quantities_per_blur() const { return pass.masked ? 5 : 2; }

  // Runs the blurs of moments. `pitch` is the room for a row in the ring. `upcoming` has x, y and the mask.
  void find_moments(const Direction& direction, const Real* pixels, const Ring& ring, int64_t offset, int pitch,
                    Real* to, const Upcoming* upcoming) const {
    for (int i = 0; i < (pass.masked ? 1 : 2); ++i) {
      (pass.masked ? direction.blurs.masked_moments : direction.blurs.moments)(
          {direction.taps, direction.size, pixels ? pixels + i * QUANTITY : nullptr, ring.chunks(),
           offset + 2 * i * CHUNK * pitch, to ? to + 2 * i * QUANTITY : nullptr, windows, upcoming + i, weight_gain});
    }
  }

  double result() const {
    return pass.result(tile, job.buffers.workspace, ssim_sum.total(), l1_sum.total() / scaling.unit) / weight_gain;
  }

  const Job<double>& job;
  const Pass& pass;
  const Tile& tile;
  Scratch& scratch;
  const Scaling<Real> scaling;
  const Real weight_gain;
  const Direction in_slice;
  const int halo, maps;
  const int width, windows;  // in a row of the tile
  Sum ssim_sum, l1_sum;
};

}  // namespace
}  // namespace ssim::cpu
