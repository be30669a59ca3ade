// From the moments of a chunk of windows to their scores and slopes.
#pragma once

#include "cpu/kernel/context.h"

namespace ssim::cpu {
namespace {

// The rows of a chunk are rows of an image, or one row of a volume in several slices.
struct WindowChunk {
  int rows, summed_rows;
  int64_t map_offset, map_stride;  // of the first window in the map, and from one of the chunk's rows to the next
};

template <int GRADIENTS, bool MASKED, bool MAP>
void score_windows(Context& c, const WindowChunk& chunk) {
  const Formula<Real> formula = c.scaling.formula;
  Scratch& scratch = c.scratch;
  const Extent summed{chunk.summed_rows, c.tile.columns.summed.size()};
  sum_terms({chunk.rows, c.windows}, summed, c.ssim_sum, [&](int row, int64_t column) SSIM_LAMBDA {
    const int64_t at = row * PITCH + column;
    const auto moment = [&](int quantity) SSIM_LAMBDA { return load(scratch.blurred[quantity] + at); };
    const Vector weight = MASKED ? moment(WINDOW_WEIGHT) : broadcast(1);
    const auto if_kept = [&](Vector value, Vector other = Vector{}) SSIM_LAMBDA {
      return !MASKED ? value : is_kept(weight) ? value : other;
    };
    const Vector inverse = MASKED ? inverse_weight(weight, reciprocal) : weight;
    const Moments<Pair<Vector>> moments{{moment(MEAN_S), moment(MEAN_D)}, {moment(VARIANCE_S), moment(VARIANCE_D)}};
    const Score<Vector> score(formula, per_unit_weight(moments, inverse),
                              [&](Vector value) SSIM_LAMBDA { return if_kept(1 / value); });
    if constexpr (GRADIENTS > 0) {
      Slopes<Vector> slopes = score.slopes(formula);
      // In a mean, a window's weight cancels against the one that divides its moments.
      if (MAP) slopes = if_kept(load(scratch.upstream[0] + at) * inverse) * slopes;
      Real* to = scratch.slopes[0] + MARGIN + at;
      store(to, slopes.by_s), store(to + QUANTITY, slopes.by_d), store(to + 2 * QUANTITY, slopes.base_x);
      if (GRADIENTS == 2) store(to + 3 * QUANTITY, slopes.base_y);
    } else if (MAP) {
      store(scratch.outgoing[0] + at, if_kept(1 - score.dissimilarity(), broadcast(NAN)));
    }
    return MASKED ? weight * score.dissimilarity() : score.dissimilarity();
  });
}

template <int GRADIENTS>
auto find_scorer(bool masked, bool map) {
  if (masked) return map ? score_windows<GRADIENTS, true, true> : score_windows<GRADIENTS, true, false>;
  return map ? score_windows<GRADIENTS, false, true> : score_windows<GRADIENTS, false, false>;
}

// Reads scratch.blurred. Leaves the slopes in scratch.slopes, with zeros in the rows that have no windows.
void score(Context& c, const WindowChunk& chunk) {
  const Pass& pass = c.pass;
  if (pass.reads_upstream) {
    Block upstream{c.job.buffers.upstream, REAL, {}, pass.map.column, {chunk.rows, c.windows}};
    for (int row = 0; row < chunk.rows; ++row) upstream.offsets[row] = chunk.map_offset + row * chunk.map_stride;
    convert(upstream, UNCHANGED, c.scratch.upstream[0]);
  }
  const auto find = pass.gradients == 0 ? find_scorer<0> : pass.gradients == 1 ? find_scorer<1> : find_scorer<2>;
  find(pass.masked, pass.writes_map || pass.reads_upstream)(c, chunk);

  for (int row = 0; pass.writes_map && row < chunk.summed_rows; ++row) {
    Real* map = static_cast<Real*>(c.job.buffers.value) + chunk.map_offset + row * chunk.map_stride;
    write_run(c.scratch.outgoing[0] + row * PITCH, c.tile.columns.summed.size(), false, map, pass.map.column);
  }
  for (int map = 0; map < c.maps; ++map) {
    for (int row = 0; row < CHUNK; ++row) {
      Real* slopes = c.scratch.slopes[map] + row * PITCH + MARGIN;
      if (row < chunk.rows)
        store(slopes + c.windows, Vector{});  // the last vector has run on into the halo
      else
        clear(slopes, c.windows);
    }
  }
}

}  // namespace
}  // namespace ssim::cpu
