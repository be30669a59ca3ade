// Stages 1 and 2: from the pixels of a slice to the moments of its windows, a chunk of rows at a time.
// They trade directions with the CUDA kernel's: unaligned loads are dear, and pixels need half as many as moments.
#pragma once

#include "cpu/kernel/context.h"

namespace ssim::cpu {
namespace {

class Gatherer {
 public:
  Gatherer(Context& context, int slice, bool keeps_pixels)
      : c_(context),
        view_{c_.pass, c_.tile, slice},
        ahead_(chunks_ahead(c_.halo) * CHUNK),
        pixels_(c_.scratch.pixels[0], c_.halo, keeps_pixels ? c_.pixel_quantities() * QUANTITY : 0),
        across_(c_.scratch.across[0], c_.halo, c_.window_quantities() * QUANTITY) {
    const Buffers& buffers = c_.job.buffers;
    const void* tensors[] = {buffers.x, buffers.y, buffers.mask};
    for (int i = 0; i < 3; ++i) {
      const Source& source = i < 2 ? c_.pass.inputs[i] : c_.pass.mask;
      inputs_[i] = view_.upcoming(tensors[i], source.strides, source.dtype);
    }
  }

  // The first steps only fill the ring.
  int first_top() const { return c_.tile.rows.pixels.begin - ahead_; }

  // Leaves the moments of the windows in the chunk at row `top` in scratch.blurred, and returns their rows.
  Range step(int top) {
    pixels_.advance(), across_.advance();
    const Range windows = Range{top, top + CHUNK}.within(c_.tile.rows.windows);
    const Range incoming = Range{top + ahead_, top + ahead_ + CHUNK}.within(c_.tile.rows.pixels);
    if (!incoming.size() && !windows.size()) return windows;

    const bool reads = incoming.size() || c_.pass.masked;
    if (reads) view_.read_pixels(c_.job, c_.scaling, c_.weight_gain, incoming, pixels_.newest());
    if (c_.pass.has_l1) sum_l1(incoming);
    Upcoming upcoming[3];
    for (int i = 0; i < c_.pixel_quantities(); ++i) {
      upcoming[i] = inputs_[i].from_row(incoming.end);
      // The blurs ask only for the columns at which a window starts.
      for (int column = round_up(c_.windows, LANES); column < c_.width + LANES; column += LANES)
        upcoming[i].prefetch(column);
    }
    c_.find_moments(c_.in_slice, reads ? pixels_.newest() : nullptr, across_, 0, PITCH,
                    windows.size() ? c_.scratch.blurred[0] : nullptr, upcoming);
    return windows;
  }

  // Those of the last step's chunk, if they are kept.
  const Real* pixels() const { return pixels_.oldest(); }

 private:
  void sum_l1(Range incoming) {
    const Range rows = incoming.within(c_.tile.rows.owned).within(c_.pass.rows.image());
    const Range columns = c_.tile.columns.owned.within(c_.pass.columns.image());
    if (!rows.size() || !c_.tile.slices.owned.within(c_.pass.slices.image()).contains(view_.slice)) return;
    const Real* first =
        pixels_.newest() + (rows.begin - incoming.begin) * PITCH + columns.begin - c_.tile.columns.pixels.begin;
    const Extent extent{rows.size(), columns.size()};
    const bool masked = c_.pass.masked;
    sum_terms(extent, extent, c_.l1_sum, [&](int row, int column) SSIM_LAMBDA {
      const Real* pixel = first + row * PITCH + column;
      const Vector d = load(pixel + D * QUANTITY), magnitude = d > -d ? d : -d;
      return masked ? magnitude * load(pixel + PIXEL_WEIGHT * QUANTITY) : magnitude;
    });
  }

  Context& c_;
  const SliceView view_;
  const int ahead_;
  Ring pixels_, across_;
  Upcoming inputs_[3];
};

}  // namespace
}  // namespace ssim::cpu
