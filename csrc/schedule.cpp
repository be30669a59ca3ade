#include "schedule.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace ssim {
namespace {

// Python words these rules for users. They stand here too because memory safety rests on them.
void check(const Problem& problem) {
  const Dims& shape = problem.shape;
  require(*std::min_element(shape.begin(), shape.end()) > 0, "x is empty");
  require(*std::max_element(shape.begin() + SLICES, shape.end()) <= MAX_SIDE, "a side of x is longer than 2^29 pixels");
  for (const Window& window : problem.windows) {
    const int most = problem.spatial_dims == 3 ? MAX_UNROLLED_WINDOW : MAX_WINDOW;
    const int size = window.size_along(ROWS), depth = window.size_along(SLICES);
    require(size >= MIN_WINDOW && size <= most, "window_sizes has a size with no kernel");
    require(depth >= 1 && depth <= (problem.spatial_dims == 3 ? most : 1), "depth_sizes has a size with no kernel");
    for (const int dim : {SLICES, ROWS, COLUMNS}) {
      const int side = window.size_along(dim);
      require(problem.padding != Padding::valid || shape[dim] >= side, "x is smaller than the window");
      require(problem.padding != Padding::reflect || shape[dim] > side / 2, "x is too small to reflect");
    }
  }
}

// Axes along which the windows are the same may trade places. The kernels want a row's pixels close together.
void order_axes(Problem& problem) {
  const bool has_cubes = std::all_of(problem.windows.begin(), problem.windows.end(),
                                     [](const Window& window) { return window.depth_taps == window.taps; });
  for (const int dim : {ROWS, SLICES, ROWS}) {
    const Dims& strides = problem.x.strides;
    if ((dim == SLICES && !has_cubes) || strides[dim] == 0 || strides[dim] >= strides[dim + 1]) continue;
    const auto trade = [&](Dims& dims) { std::swap(dims[dim], dims[dim + 1]); };
    trade(problem.shape), trade(problem.x.strides), trade(problem.y.strides), trade(problem.map);
    if (problem.mask) trade(problem.mask->strides);
    std::for_each(problem.gradients.begin(), problem.gradients.end(), trade);
  }
}

Strides to_strides(const Dims& dims, Dtype dtype) {
  require(dims[ROWS] <= MAX_ROW_STRIDE, "an input has a stride of 2^30 or more within a plane; use .contiguous()");
  const unsigned row_bytes = unsigned(dims[ROWS] * bytes_of(dtype));
  return {dims[IMAGES], dims[CHANNELS], dims[SLICES], dims[ROWS], dims[COLUMNS], row_bytes};
}

Source to_source(const Layout& layout) { return {layout.dtype, to_strides(layout.strides, layout.dtype)}; }

Formula<double> to_formula(const Settings& settings, const Window& window) {
  // With w_m = 0 this is infinite, and the luminance term exactly 1.
  const double c1 = 2 * settings.k1 * settings.k1 / (settings.w_m * settings.w_m);
  // The limits serve w_s = w_c = 0: c2 then swamps the variances, and the other term is 1.
  const double total = std::max(settings.w_s * settings.w_s + settings.w_c, 1e-24);
  const double p = settings.w_s * settings.w_s / total, q = settings.w_c / total;
  const double c2 = std::min(2 * settings.k2 * settings.k2 / (total * window.variance_factor), 1e30);
  return {c1, c2, p, p - q, HEADROOM * 4 * p * q, HEADROOM * 2 * c2 * (p - q), HEADROOM * 2 * c2};
}

Scaling<double> to_scaling(const Problem& problem, const Window& window) {
  const ValueRange ranges[] = {problem.x_range, problem.y_range};
  const double widths[] = {ranges[0].high - ranges[0].low, ranges[1].high - ranges[1].low};
  int exponent;
  double unit = std::frexp(std::max(widths[0], widths[1]), &exponent);
  // Two different ranges cannot both be scaled exactly. A further factor turns the sawtooth of rounding errors into
  // noise, which averages out. Bytes have too few levels for that, so their factor is short enough to keep them exact.
  const bool has_bytes = problem.x.dtype == Dtype::uint8 || problem.y.dtype == Dtype::uint8;
  if (widths[0] != widths[1]) unit *= has_bytes ? 181. / 128 : (1 + std::sqrt(5.)) / 2;

  Scaling<double> scaling{{}, to_formula(problem, window), 1};
  scaling.change_unit(unit);
  for (int input = 0; input < 2; ++input) {
    const double low = ranges[input].low, gain = unit / widths[input];
    const double centre = std::abs(low) > widths[input] ? double(float(low)) : 0;
    scaling.inputs[input] = {centre, gain, (centre - low) * gain};
  }
  return scaling;
}

Axis to_axis(int64_t length, int size, Padding padding, bool differentiates) {
  const int halo = size - 1, added = padding == Padding::valid ? 0 : halo, mirrors = padding == Padding::reflect;
  // A gradient needs the windows on both sides of a pixel. One more pixel makes the last tile
  // own all that reflection mirrors, for even windows too.
  const int overlap = differentiates ? 2 * halo + mirrors : halo;
  Axis axis{int(length), added / 2, int(length) + added, mirrors, halo, overlap, 0, 0};
  axis.split(1);
  return axis;
}

Tiling to_tiling(const Problem& problem, const Window& window, bool differentiates) {
  const auto axis = [&](Dim dim) {
    if (window.size_along(dim) == 1) return Axis::plain(int(problem.shape[dim]));
    return to_axis(problem.shape[dim], window.size_along(dim), problem.padding, differentiates);
  };
  return {axis(SLICES),
          axis(ROWS),
          axis(COLUMNS),
          problem.shape[IMAGES],
          problem.shape[CHANNELS],
          planes_per_group(problem),
          0,
          0};
}

Census to_census(const Problem& problem, int window, int64_t totals_at) {
  Tiling tiling = to_tiling(problem, window < 0 ? ONE_PIXEL : problem.windows[window], false);
  for (Axis* axis : {&tiling.slices, &tiling.rows, &tiling.columns}) {
    axis->halo = axis->overlap = 0;  // each pixel is visited once
    axis->split(1);
  }
  const Source mask = to_source(*problem.mask);
  const bool pools_images = problem.reduction == Reduction::batch;
  const bool pools_channels = pools_images || problem.reduction == Reduction::image;
  const int64_t image_copies = mask.strides.image == 0 && pools_images ? tiling.images : 1;
  const int64_t channel_copies = mask.strides.channel == 0 && pools_channels ? tiling.channels : 1;
  tiling.images /= image_copies, tiling.channels /= channel_copies;
  tiling.planes_per_group /= image_copies * channel_copies;
  return {tiling, window, mask, image_copies * channel_copies, totals_at};
}

// Without its terms.
Pass to_pass(const Problem& problem, int window) {
  Pass pass{to_tiling(problem, problem.windows[window], !problem.gradients.empty())};
  if (!pass.is_volume()) pass.slices.split_to_fit(1);  // each slice is an image
  pass.window = window;
  pass.padding = problem.padding;
  pass.inputs[0] = to_source(problem.x), pass.inputs[1] = to_source(problem.y);
  pass.masked = problem.mask.has_value();
  if (pass.masked) pass.mask = to_source(*problem.mask);
  pass.faint_gain = problem.real == Dtype::float64 ? WeightLimits<double>::FAINT_GAIN : WeightLimits<float>::FAINT_GAIN;
  pass.has_ranges = problem.range_stride.has_value();
  pass.range_stride = problem.range_stride.value_or(0);
  pass.gradients = int(problem.gradients.size());
  for (int i = 0; i < pass.gradients; ++i) pass.gradient[i] = to_strides(problem.gradients[i], problem.real);
  pass.map = to_strides(problem.map, problem.real);
  pass.of_map = problem.reduction == Reduction::map;
  pass.reads_upstream = pass.of_map && pass.gradients > 0;
  pass.writes_map = pass.of_map && pass.gradients == 0;
  pass.adds = window > 0;
  pass.as_loss = problem.as_loss;
  return pass;
}

}  // namespace

Schedule::Schedule(Problem problem) : reduces(problem.reduction != Reduction::map), windows_(problem.windows) {
  check(problem);
  order_axes(problem);
  const Tiling pixels = to_tiling(problem, ONE_PIXEL, false);
  groups = pixels.images * pixels.channels / pixels.planes_per_group;

  const auto mean_term = [&](double weight, int window, const Tiling& tiling) {
    const double items = double(tiling.slices.windows()) * tiling.rows.windows() * tiling.columns.windows();
    const Term term{weight, weight / (items * tiling.planes_per_group), int64_t(censuses.size()) * groups};
    if (problem.mask && weight != 0) censuses.push_back(to_census(problem, window, term.totals_at));
    return term;
  };

  for (int window = 0; window < int(windows_.size()); ++window) {
    Pass pass = to_pass(problem, window);
    const double weight = windows_[window].weight;
    if (reduces) {
      pass.ssim = mean_term(problem.as_loss ? weight : -weight, window, pass);
      pass.has_l1 = window == 0 && problem.l1_weight != 0;
      if (pass.has_l1) pass.l1 = mean_term(problem.l1_weight, -1, pixels);
      if (!problem.as_loss) base_ += weight;
    } else {
      pass.ssim.share = -1;  // no mean, so nothing to count
      // Weights are still checked.
      if (problem.mask && problem.mask->dtype != Dtype::boolean) censuses.push_back(to_census(problem, -1, 0));
    }
    passes.push_back(pass);
    scalings_.push_back(to_scaling(problem, windows_[window]));
  }
}

int64_t Schedule::assign_slots() {
  const auto checked_tiles = [](const Tiling& tiling) {
    const double planes = double(tiling.images) * tiling.channels;
    require(planes * tiling.slices.tiles * tiling.rows.tiles * tiling.columns.tiles <= INT32_MAX,
            "x needs 2^31 tiles or more; split the batch");
    return tiling.tiles();
  };
  int64_t length = int64_t(censuses.size()) * groups;
  for (Census& census : censuses) {
    census.first_slot = length, census.slots_per_plane = census.tiles_per_plane();
    length += checked_tiles(census);
  }
  // The passes' sums lie side by side, plane after plane, so that those of a group are contiguous.
  const int64_t first_slot = length;
  int64_t slots_per_plane = 0;
  for (Pass& pass : passes) {
    pass.first_slot = first_slot + slots_per_plane;
    length += checked_tiles(pass);
    slots_per_plane += pass.tiles_per_plane();
  }
  for (Pass& pass : passes) pass.slots_per_plane = slots_per_plane;
  return length;
}

}  // namespace ssim
