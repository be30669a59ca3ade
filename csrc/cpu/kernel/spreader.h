// Stages 3 and 4: from the slopes of a slice's windows to the gradients of its pixels, a chunk of rows at a time.
#pragma once

#include "cpu/kernel/context.h"

namespace ssim::cpu {
namespace {

class Spreader {
 public:
  Spreader(Context& context, int slice)
      : c_(context), view_{c_.pass, c_.tile, slice}, ring_(c_.scratch.spread[0], c_.halo, c_.maps * QUANTITY) {
    for (int row = 0; row < c_.maps * CHUNK; ++row)
      clear(c_.scratch.slopes[0] + row * PITCH + MARGIN - c_.halo, c_.halo + c_.width);
    for (int i = 0; i < chunks_ahead(c_.halo); ++i) clear_chunk(ring_.chunks()[i]);
    for (int input = 0; input < c_.pass.gradients; ++input) {
      factors_[input] = c_.job.gradient_factors(input, c_.tile, c_.scaling, c_.weight_gain);
      gradients_[input] = view_.upcoming(c_.job.buffers.gradients[input], c_.pass.gradient[input], REAL);
    }
  }

  // For the chunk at row `top`, which has these `pixels`. If it has windows, their slopes are in scratch.slopes.
  void step(int top, bool has_windows, const Real* pixels) {
    const Pass& pass = c_.pass;
    const Range owned = Range{top, top + CHUNK}.within(c_.tile.rows.owned).within(pass.rows.filled());
    if (!has_windows) clear_chunk(ring_.newest());
    for (int map = 0; map < c_.maps; ++map) {
      const Upcoming upcoming = gradients_[map % pass.gradients].from_row(top);
      upcoming.prefetch(c_.width - 1);
      c_.in_slice.blurs.slopes({c_.in_slice.taps, c_.in_slice.size,
                                has_windows ? c_.scratch.slopes[map] + MARGIN - c_.halo : nullptr, ring_.chunks(),
                                map * QUANTITY, owned.size() ? c_.scratch.blurred[map] : nullptr, c_.width, &upcoming});
    }
    ring_.advance();
    for (int row = owned.begin; row < owned.end; ++row) {
      Real* slopes = c_.scratch.blurred[0] + (row - top) * PITCH;
      for (int map = 0; pass.columns.mirrors && map < c_.maps; ++map) fold_padding(slopes + map * QUANTITY);
      write_row<0>(row, slopes, pixels + (row - top) * PITCH);
      if (pass.gradients == 2) write_row<1>(row, slopes, pixels + (row - top) * PITCH);
    }
  }

 private:
  void clear_chunk(Real* chunk) const {
    for (int map = 0; map < c_.maps; ++map) clear(chunk + map * QUANTITY, round_up(c_.width, LANES) * CHUNK);
  }

  // Adds what falls on reflected columns to the pixels that they repeat.
  void fold_padding(Real* row) const {
    const Axis& axis = c_.pass.columns;
    const int first = c_.tile.columns.pixels.begin;
    const Range sides[] = {axis.padding_before(), axis.padding_after()};
    for (const Range side : sides) {
      const Range mirrored = side.within(c_.tile.columns.owned);
      for (int at = mirrored.begin; at < mirrored.end; ++at)
        row[axis.before + axis.source(at) - first] += row[at - first];
    }
  }

  template <int INPUT>
  SSIM_INLINE void write_row(int row, const Real* slopes, const Real* pixels) const {
    const Pass& pass = c_.pass;
    const Range own = c_.tile.columns.owned.within(pass.columns.image());
    const int skipped = own.begin - c_.tile.columns.pixels.begin, count = own.size();
    const GradientFactors<Real> factors = factors_[INPUT];
    const bool has_l1 = pass.has_l1 && pass.rows.image().contains(row) && pass.slices.image().contains(view_.slice);
    const bool masked = pass.masked, adds = pass.adds || pass.rows.repeats(row) || pass.slices.repeats(view_.slice);
    const auto gradient_at = [&](int64_t i) SSIM_LAMBDA {
      const Real *maps = slopes + skipped + i, *own_pixels = pixels + skipped + i;
      const Slopes<Vector> blurred{load(maps), load(maps + QUANTITY), load(maps + 2 * QUANTITY),
                                   load(maps + 3 * QUANTITY)};
      const Pair<Vector> pixel{load(own_pixels + S * QUANTITY), load(own_pixels + D * QUANTITY)};
      const Vector weight = masked ? load(own_pixels + PIXEL_WEIGHT * QUANTITY) : broadcast(1);
      const Vector gradient = factors.ssim * (weight * pixel_gradient(INPUT, blurred, pixel));
      return has_l1 ? add_l1_gradient(INPUT, gradient, pixel.d, weight, factors.l1) : gradient;
    };

    const int64_t stride = pass.gradient[INPUT].column;
    Real* to = static_cast<Real*>(c_.job.buffers.gradients[INPUT]) + view_.offset(pass.gradient[INPUT], row, own.begin);
    if (stride == 1 && count >= LANES) {
      const auto total_at = [&](int64_t i)
                                SSIM_LAMBDA { return adds ? gradient_at(i) + load(to + i) : gradient_at(i); };
      // These two may overlap the others, which are aligned in the scratch.
      const Vector first = total_at(0), last = total_at(count - LANES);
      for (int64_t i = LANES - skipped % LANES; i < count - LANES; i += LANES) store(to + i, total_at(i));
      store(to, first), store(to + count - LANES, last);
    } else {
      for (int64_t i = 0; i < count; i += LANES) store(c_.scratch.outgoing[0] + i, gradient_at(i));
      write_run(c_.scratch.outgoing[0], count, adds, to, stride);
    }
  }

  Context& c_;
  const SliceView view_;
  Ring ring_;
  GradientFactors<Real> factors_[2];
  Upcoming gradients_[2];
};

}  // namespace
}  // namespace ssim::cpu
