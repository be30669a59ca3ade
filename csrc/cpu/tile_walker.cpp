#include "cpu/tile_walker.h"

#include <algorithm>

#include "cpu/row_io.h"
#include "cpu/row_maths.h"

namespace ssim::cpu {
namespace {

class TileWalker {
 public:
  TileWalker(const Job& job, const Tile& tile, Scratch& scratch)
      : pass_(job.pass),
        buffers_(job.buffers),
        tile_(tile),
        scratch_(scratch),
        view_{pass_, tile, pass_.padding},
        blurs_(find_blurs(pass_.size())),
        score_(find_scorer(pass_.gradients, pass_.masked && !pass_.writes_map)),
        halo_(pass_.rows.halo),
        maps_(slope_maps(pass_.gradients)),
        width_(tile.columns.pixels.size()),
        windows_(tile.columns.windows.size()),
        ssim_share_(pass_.share(pass_.ssim, tile, buffers_.workspace)),
        l1_share_(pass_.share(pass_.l1, tile, buffers_.workspace)) {
    for (int i = 0; i <= halo_ / 2; ++i) taps_.half[i] = Vector{} + pass_.taps.half[i];
  }

  double walk() {
    start();
    const int end_row = maps_ ? tile_.rows.owned.end : tile_.rows.summed.end;
    for (int row = tile_.rows.pixels.begin; row < end_row; row += CHUNK) {
      for (int i = halo_; i < halo_ + CHUNK; ++i) take_row(row + i, i);
      if (row < tile_.rows.windows.end) merge_down(row);
      for (int i = 0; i < CHUNK; ++i) {
        const bool exists = row + i < tile_.rows.windows.end;
        if (exists) score(row + i, i);
        spread_across(exists, i);
      }
      if (maps_ && row + CHUNK > tile_.rows.owned.begin) write_gradients(row);
      scratch_.pixels.advance(), scratch_.across.advance(), scratch_.spread.advance();
    }
    return ssim_share_ * ssim_sum_ + l1_share_ * l1_sum_;
  }

 private:
  // Where a row of slopes starts: aligned, with room in front for the halo.
  static constexpr int SLOPES = MAX_WINDOW - 1;

  void start() {
    scratch_.pixels.start(halo_, maps_ ? 2 : 0);  // only gradients look back at them
    scratch_.across.start(halo_, 4);
    scratch_.spread.start(halo_, maps_);
    for (int i = 0; i < halo_; ++i) take_row(tile_.rows.pixels.begin + i, i);
    for (int map = 0; map < maps_; ++map) {
      std::fill_n(scratch_.slopes[map], SLOPES, 0.f);
      for (int i = 0; i < halo_; ++i) std::fill_n(scratch_.spread.at(i, map), width_, 0.f);
    }
    std::fill_n(scratch_.factors[0], windows_, factor(ssim_share_));
  }

  float factor(double share) const { return float(share) * pass_.x.mapping.gain; }

  // Reads an image row into place `i` of the rings.
  void take_row(int row, int i) {
    if (row >= tile_.rows.pixels.end) return;
    float *s = scratch_.pixels.at(i, 0), *d = scratch_.pixels.at(i, 1);
    view_.read(buffers_.x, pass_.x, row, s);
    view_.read(buffers_.y, pass_.y, row, d);
    uint8_t* kept = pass_.masked ? scratch_.kept : nullptr;
    if (kept) view_.read_mask(buffers_.mask, pass_.mask, row, kept);
    vectorised<sum_and_difference>(s, d, kept, width_);
    blurs_.moments_across(taps_, s, scratch_.across.at(i, 0), windows_);
    blurs_.moments_across(taps_, d, scratch_.across.at(i, 2), windows_);

    if (pass_.has_l1 && tile_.rows.owned.within(pass_.rows.image()).contains(row)) {
      const Range own = tile_.columns.owned.within(pass_.columns.image());
      l1_sum_ += vectorised<sum_magnitudes>(d + (own.begin - tile_.columns.pixels.begin), own.size());
    }
  }

  void merge_down(int row) {
    const int next = row + halo_ + CHUNK;
    blurs_.moments_down(taps_, scratch_.across.rows(), 0, scratch_.moments[0][0], windows_,
                        view_.upcoming(buffers_.x, pass_.x.strides, pass_.x.dtype, next));
    blurs_.moments_down(taps_, scratch_.across.rows(), 2 * PITCH, scratch_.moments[1][0], windows_,
                        view_.upcoming(buffers_.y, pass_.y.strides, pass_.y.dtype, next));
  }

  // Scores row `i` of the chunk's windows and leaves their slopes.
  void score(int row, int i) {
    const int first = tile_.columns.windows.begin;
    if (pass_.reads_upstream) {
      const Source scaled{Dtype::float32, pass_.map, {0.f, factor(ssim_share_), 0.f}};
      read_elements(buffers_.upstream, scaled, tile_.offset(pass_.map, row, first), windows_, scratch_.factors[0]);
    }
    float* dissimilarities = scratch_.temporary[0];
    score_(pass_.formula, {scratch_.moments[0][2 * i], scratch_.moments[1][2 * i], scratch_.factors[0], dissimilarities,
                           scratch_.slopes[0] + SLOPES, windows_});

    if (row >= tile_.rows.summed.end) return;
    const int summed = tile_.columns.summed.size();
    if (pass_.writes_map) {
      float* map = buffers_.value + tile_.offset(pass_.map, row, first);
      for (int column = 0; column < summed; ++column) map[column * pass_.map.column] = 1 - dissimilarities[column];
    } else {
      ssim_sum_ += vectorised<sum_values>(dissimilarities, summed);
    }
  }

  void spread_across(bool exists, int i) {
    for (int map = 0; map < maps_; ++map) {
      float *slopes = scratch_.slopes[map] + SLOPES, *spread = scratch_.spread.at(halo_ + i, map);
      if (exists) {
        std::fill_n(slopes + windows_, halo_, 0.f);
        blurs_.spread_across(taps_, slopes - halo_, spread, width_);
      } else {
        std::fill_n(spread, width_, 0.f);
      }
    }
  }

  void write_gradients(int top) {
    for (int map = 0; map < maps_; ++map) {
      const int input = map % pass_.gradients;
      blurs_.spread_down(taps_, scratch_.spread.rows(), map * PITCH, scratch_.blurred[map * CHUNK], width_,
                         view_.upcoming(buffers_.gradients[input], pass_.gradient[input], Dtype::float32, top));
    }
    const Range rows = pass_.gradient_rows(tile_).within({top, top + CHUNK});
    for (int row = rows.begin; row < rows.end; ++row) {
      const int i = row - top;
      const PixelRow pixels{scratch_.pixels.at(i, 0), scratch_.pixels.at(i, 1), scratch_.blurred[i],
                            pass_.masked,             scratch_.temporary[0],    width_};
      for (int input = 0; input < pass_.gradients; ++input) {
        input == 0 ? vectorised<pixel_gradients<0>>(pixels) : vectorised<pixel_gradients<1>>(pixels);
        if (pass_.padding == Padding::reflect) view_.fold_padding(pixels.gradient);
        if (pass_.has_l1 && pass_.rows.image().contains(row))
          vectorised<add_l1_gradients>(pixels, input, factor(l1_share_));
        view_.write(buffers_.gradients[input], pass_.gradient[input], row, pass_.adds_row(row), pixels.gradient);
      }
    }
  }

  const Pass& pass_;
  const Buffers& buffers_;
  const Tile& tile_;
  Scratch& scratch_;
  const TileView view_;
  const Blurs blurs_;
  void (*const score_)(Formula, WindowRow);
  const int halo_, maps_, width_, windows_;
  const double ssim_share_, l1_share_;
  Taps<Vector> taps_;
  double ssim_sum_ = 0, l1_sum_ = 0;
};

}  // namespace

double walk_tile(const Job& job, const Tile& tile, Scratch& scratch) { return TileWalker(job, tile, scratch).walk(); }

}  // namespace ssim::cpu
