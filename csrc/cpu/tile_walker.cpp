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
    const int first_row = tile_.rows.pixels.begin, ahead = chunks_ahead(halo_) * CHUNK;
    const int end_row = maps_ ? tile_.rows.owned.end : tile_.rows.summed.end;
    for (int row = first_row - ahead; row < end_row; row += CHUNK) {
      const Range chunk{row, row + CHUNK}, windows = chunk.within(tile_.rows.windows);
      const Range incoming = Range{row + ahead, chunk.end + ahead}.within(tile_.rows.pixels);
      if (incoming.size()) read(incoming);
      if (incoming.size() || windows.size()) find_moments(incoming, windows);
      if (windows.size()) score(windows);
      if (maps_ && row >= first_row) {
        const Range owned = chunk.within(pass_.gradient_rows(tile_));
        spread(windows, owned);
        if (owned.size()) write_gradients(row, owned);
        scratch_.spread.advance();
      }
      scratch_.pixels.advance(), scratch_.across.advance();
    }
    return ssim_share_ * ssim_sum_ + l1_share_ * l1_sum_;
  }

 private:
  void start() {
    scratch_.pixels.start(halo_, maps_ ? 2 : 0);  // only gradients look back at them
    scratch_.across.start(halo_, 4);
    scratch_.spread.start(halo_, maps_);
    for (int row = 0; row < maps_ * CHUNK; ++row)
      std::fill_n(scratch_.slopes[row] + MARGIN - halo_, halo_ + width_, 0.f);
    for (int map = 0; map < maps_; ++map) {
      for (int i = 0; i < chunks_ahead(halo_); ++i)
        std::fill_n(scratch_.spread.chunks()[i] + map * QUANTITY, (width_ + LANES) * CHUNK, 0.f);
    }
  }

  float factor(double share) const { return float(share) * pass_.x.mapping.gain; }

  void read(Range rows) {
    float *s = scratch_.pixels.newest(), *d = s + QUANTITY;
    uint8_t* kept = pass_.masked ? scratch_.kept : nullptr;
    view_.read(buffers_.x, pass_.x, rows, s);
    view_.read(buffers_.y, pass_.y, rows, d);
    if (kept) view_.read_mask(buffers_.mask, pass_.mask, rows, kept);
    vectorised<sum_and_difference>(s, d, kept, rows.size(), width_);

    if (!pass_.has_l1) return;
    const Range own_rows = rows.within(tile_.rows.owned).within(pass_.rows.image());
    const Range own = tile_.columns.owned.within(pass_.columns.image());
    if (own_rows.size() == 0) return;
    d += (own_rows.begin - rows.begin) * PITCH + own.begin - tile_.columns.pixels.begin;
    l1_sum_ += vectorised<sum_magnitudes>(d, own_rows.size(), own.size());
  }

  void find_moments(Range incoming, Range windows) {
    for (int i = 0; i < 2; ++i) {
      const Source& source = i == 0 ? pass_.x : pass_.y;
      blurs_.moments({taps_, halo_ + 1, incoming.size() ? scratch_.pixels.newest() + i * QUANTITY : nullptr,
                      scratch_.across.chunks(), 2 * i * QUANTITY,
                      windows.size() ? scratch_.blurred[2 * i * CHUNK] : nullptr, windows_,
                      view_.upcoming(i == 0 ? buffers_.x : buffers_.y, source.strides, source.dtype, incoming.end)});
    }
  }

  // Scores a chunk's windows and leaves their slopes.
  void score(Range rows) {
    const int first = tile_.columns.windows.begin;
    float* factors = pass_.reads_upstream ? scratch_.factors[0] : nullptr;
    if (factors) {
      const Source scaled{Dtype::float32, pass_.map, {0.f, factor(ssim_share_), 0.f}};
      read_block(buffers_.upstream, scaled,
                 {tile_.offset(pass_.map, rows.begin, first), pass_.map.row, rows.size(), windows_}, factors);
    }
    float* dissimilarities = scratch_.temporary[0];
    score_(pass_.formula, {scratch_.blurred[0], factors, factor(ssim_share_), dissimilarities,
                           scratch_.slopes[0] + MARGIN, rows.size(), windows_});
    for (int map = 0; map < maps_; ++map) {
      for (int i = rows.size(); i < CHUNK; ++i) std::fill_n(scratch_.slopes[map * CHUNK + i] + MARGIN, windows_, 0.f);
    }

    const int summed_rows = rows.within(tile_.rows.summed).size(), summed = tile_.columns.summed.size();
    if (pass_.writes_map) {
      for (int i = 0; i < summed_rows; ++i) {
        float* map = buffers_.value + tile_.offset(pass_.map, rows.begin + i, first);
        const float* row = dissimilarities + i * PITCH;
        for (int column = 0; column < summed; ++column) map[column * pass_.map.column] = 1 - row[column];
      }
    } else {
      ssim_sum_ += vectorised<sum_values>(dissimilarities, summed_rows, summed);
    }
  }

  void spread(Range windows, Range owned) {
    for (int map = 0; map < maps_; ++map) {
      const int input = map % pass_.gradients;
      blurs_.spread({taps_, halo_ + 1, windows.size() ? scratch_.slopes[map * CHUNK] + MARGIN - halo_ : nullptr,
                     scratch_.spread.chunks(), map * QUANTITY, owned.size() ? scratch_.blurred[map * CHUNK] : nullptr,
                     width_,
                     view_.upcoming(buffers_.gradients[input], pass_.gradient[input], Dtype::float32, owned.begin)});
    }
  }

  // For some rows of the chunk that starts at row `top`.
  void write_gradients(int top, Range rows) {
    const int skipped = (rows.begin - top) * PITCH;
    const PixelRows chunk{scratch_.pixels.oldest() + skipped,
                          scratch_.blurred[0] + skipped,
                          pass_.masked,
                          scratch_.temporary[0],
                          rows.size(),
                          width_};
    for (int input = 0; input < pass_.gradients; ++input) {
      input == 0 ? vectorised<pixel_gradients<0>>(chunk) : vectorised<pixel_gradients<1>>(chunk);
      for (int row = rows.begin, at = 0; row < rows.end; ++row, at += PITCH) {
        float* gradient = chunk.gradient + at;
        if (pass_.padding == Padding::reflect) view_.fold_padding(gradient);
        if (pass_.has_l1 && pass_.rows.image().contains(row))
          vectorised<add_l1_gradients>(gradient, chunk.pixels + QUANTITY + at, width_, input, factor(l1_share_));
        view_.write(buffers_.gradients[input], pass_.gradient[input], row, pass_.adds_row(row), gradient);
      }
    }
  }

  const Pass& pass_;
  const Buffers& buffers_;
  const Tile& tile_;
  Scratch& scratch_;
  const TileView view_;
  const Blurs blurs_;
  void (*const score_)(Formula, WindowRows);
  const int halo_, maps_, width_, windows_;
  const double ssim_share_, l1_share_;
  Taps<Vector> taps_;
  double ssim_sum_ = 0, l1_sum_ = 0;
};

}  // namespace

double walk_tile(const Job& job, const Tile& tile, Scratch& scratch) { return TileWalker(job, tile, scratch).walk(); }

}  // namespace ssim::cpu
