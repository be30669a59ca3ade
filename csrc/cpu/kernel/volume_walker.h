// SSIM and its gradients over one tile of a volume.
//
// Each slice goes through the stages of an image. In the middle, its moments wait in a ring of slices, where the
// same blurs merge them across slices, and spread the slopes back over them.
#pragma once

#include "cpu/kernel/gatherer.h"
#include "cpu/kernel/scorer.h"
#include "cpu/kernel/spreader.h"

namespace ssim::cpu {
namespace {

class VolumeWalker {
 public:
  // The room that it needs behind the Scratch.
  static int64_t bytes(const Pass& pass) {
    const int64_t chunks = chunks_ahead(pass.slices.halo) + 1, maps = slope_maps(pass.gradients);
    const int64_t quantities = chunks * ((pass.masked ? 5 : 4) + maps) + maps;
    return quantities * CHUNK * (pass.rows.longest_tile() - pass.rows.halo) *
           round_up(pass.columns.longest_tile() - pass.columns.halo, LANES) * sizeof(Real);
  }

  explicit VolumeWalker(Context& context)
      : c_(context),
        depth_(c_.job.depth_taps, c_.pass.slices),
        rows_(c_.tile.rows.windows),
        pitch_(round_up(c_.windows, LANES)),
        chunks_(chunks_ahead(depth_.size - 1) + 1),
        moments_(reinterpret_cast<Real*>(&c_.scratch + 1), depth_.size - 1, chunk_length(c_.window_quantities())),
        slopes_(moments_.oldest() + chunks_ * chunk_length(c_.window_quantities()), depth_.size - 1,
                chunk_length(c_.maps)),
        spread_(slopes_.oldest() + chunks_ * chunk_length(c_.maps)) {
    for (Upcoming& upcoming : nothing_) upcoming = {uintptr_t(&c_.scratch), 0, 0, 1};
    clear(slopes_.oldest(), (chunks_ - 1) * chunk_length(c_.maps));
  }

  double walk() {
    const Span& slices = c_.tile.slices;
    const int ahead = (chunks_ - 1) * CHUNK, end = c_.maps ? slices.owned.end : slices.summed.end;
    for (int front = slices.pixels.begin - ahead; front < end; front += CHUNK) {
      const Range chunk{front, front + CHUNK}, windows = chunk.within(slices.windows);
      const Range incoming = Range{front + ahead, chunk.end + ahead}.within(slices.pixels);
      const Range owned = chunk.within(slices.owned).within(c_.pass.slices.filled());
      moments_.advance();
      // Slices past the tile's last still have a say in the pivots of masked windows.
      if (c_.pass.masked && incoming.size() < CHUNK) clear(moments_.newest(), chunk_length(c_.window_quantities()));
      for (int slice = incoming.begin; slice < incoming.end; ++slice) gather(slice, slice - incoming.begin);
      if (front < slices.pixels.begin) continue;

      if (!windows.size()) clear(slopes_.newest(), chunk_length(c_.maps));
      for (int row = rows_.begin; row < rows_.end; ++row) {
        if (windows.size()) merge_and_score(windows, row);
        if (owned.size()) spread_over_slices(row);
      }
      slopes_.advance();
      for (int slice = owned.begin; c_.maps && slice < owned.end; ++slice) write_gradients(slice, slice - front);
    }
    return c_.result();
  }

 private:
  // A chunk of slices holds row after row, each laid out as the blurs want a ring's chunk.
  int64_t chunk_length(int quantities) const { return row_offset(rows_.end, quantities); }
  int64_t row_offset(int row, int quantities) const { return int64_t{row - rows_.begin} * quantities * CHUNK * pitch_; }
  Real* spread_row(int place, int row, int map) const {
    return spread_ + ((int64_t{place} * rows_.size() + row - rows_.begin) * c_.maps + map) * pitch_;
  }

  // Copies a row, whose vectors then lie `spacing` times as far apart.
  SSIM_INLINE void copy_row(const Real* from, Real* to, int spacing) const {
    for (int i = 0, count = pitch_; i < count; i += LANES) store(to + i * spacing, load(from + i));
  }

  // `place` is the slice's within its chunk.
  void gather(int slice, int place) {
    const int quantities = c_.window_quantities(), parts = c_.quantities_per_blur();
    Gatherer gatherer(c_, slice, false);
    for (int top = gatherer.first_top(); top < rows_.end; top += CHUNK) {
      const Range windows = gatherer.step(top);
      for (int row = windows.begin; row < windows.end; ++row) {
        for (int first = 0; first < quantities; first += parts) {
          Real* to = moments_.newest() + row_offset(row, quantities) + first * CHUNK * pitch_;
          for (int part = 0; part < parts; ++part) {
            copy_row(c_.scratch.blurred[first + part] + (row - top) * PITCH, to + place_in_chunk(parts, place, 0, part),
                     CHUNK * parts);
          }
        }
      }
    }
  }

  void merge_and_score(Range slices, int row) {
    c_.find_moments(depth_, nullptr, moments_, row_offset(row, c_.window_quantities()), pitch_, c_.scratch.blurred[0],
                    nothing_);
    const int summed = c_.tile.rows.summed.contains(row) ? slices.within(c_.tile.slices.summed).size() : 0;
    const int64_t map_offset = c_.tile.offset(c_.pass.map, slices.begin, row, c_.tile.columns.windows.begin);
    score(c_, {slices.size(), summed, map_offset, c_.pass.map.slice});
    for (int map = 0; map < c_.maps; ++map) {
      Real* to = slopes_.newest() + row_offset(row, c_.maps) + map * CHUNK * pitch_;
      for (int place = 0; place < CHUNK; ++place)
        copy_row(c_.scratch.slopes[map] + place * PITCH + MARGIN, to + place_in_chunk(1, place, 0, 0), CHUNK);
    }
  }

  void spread_over_slices(int row) {
    for (int map = 0; map < c_.maps; ++map) {
      depth_.blurs.slopes({depth_.taps, depth_.size, nullptr, slopes_.chunks(),
                           row_offset(row, c_.maps) + map * CHUNK * pitch_, c_.scratch.blurred[0], c_.windows,
                           nothing_});
      for (int place = 0; place < CHUNK; ++place)
        copy_row(c_.scratch.blurred[0] + place * PITCH, spread_row(place, row, map), 1);
    }
  }

  void write_gradients(int slice, int place) {
    const Span& rows = c_.tile.rows;
    const SliceView view{c_.pass, c_.tile, slice};
    Spreader spreader(c_, slice);
    for (int top = rows.pixels.begin; top < rows.owned.end; top += CHUNK) {
      for (int map = 0; top < rows_.end && map < c_.maps; ++map) {
        for (int row = top; row < top + CHUNK; ++row) {
          Real* to = c_.scratch.slopes[map] + (row - top) * PITCH + MARGIN;
          if (row < rows_.end)
            copy_row(spread_row(place, row, map), to, 1), store(to + c_.windows, Vector{});
          else
            clear(to, c_.windows);
        }
      }
      if (top + CHUNK > rows.owned.begin)
        view.read_pixels(c_.job, c_.scaling, c_.weight_gain, Range{top, top + CHUNK}.within(rows.pixels),
                         c_.scratch.pixels[0]);
      spreader.step(top, top < rows_.end, c_.scratch.pixels[0]);
    }
  }

  Context& c_;
  const Direction depth_;
  const Range rows_;  // of windows
  const int pitch_, chunks_;
  Ring moments_, slopes_;
  Upcoming nothing_[3];  // a prefetch of an address that is not mapped would be slow
  Real* const spread_;   // the slopes of a chunk of slices, once spread over the slices
};

}  // namespace
}  // namespace ssim::cpu
