// SSIM and its gradients over one tile of an image.
#pragma once

#include "cpu/kernel/gatherer.h"
#include "cpu/kernel/scorer.h"
#include "cpu/kernel/spreader.h"

namespace ssim::cpu {
namespace {

double walk_image(Context& c) {
  const Span& rows = c.tile.rows;
  const int slice = c.tile.slices.pixels.begin;
  Gatherer gatherer(c, slice, c.maps > 0);
  Spreader spreader(c, slice);
  for (int top = gatherer.first_top(); top < (c.maps ? rows.owned.end : rows.summed.end); top += CHUNK) {
    const Range windows = gatherer.step(top);
    if (windows.size()) {
      const int64_t map_offset = c.tile.offset(c.pass.map, slice, top, c.tile.columns.windows.begin);
      score(c, {windows.size(), windows.within(rows.summed).size(), map_offset, c.pass.map.row});
    }
    if (c.maps && top >= rows.pixels.begin) spreader.step(top, windows.size(), gatherer.pixels());
  }
  return c.result();
}

}  // namespace
}  // namespace ssim::cpu
