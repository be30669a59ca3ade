#include "pass.h"

#include <algorithm>
#include <limits>
#include <stdexcept>
#include <string>

namespace ssim {
namespace {

void require(bool condition, const char* message) {
  if (!condition) throw std::invalid_argument(std::string("fused_ssim: ") + message);
}

// Python words these rules for users. They stand here too because memory safety rests on them.
void check(const Problem& problem) {
  const auto [images, channels, height, width] = problem.shape;
  const int64_t side = std::min(height, width);
  require(images > 0 && channels > 0 && side > 0, "x is empty");
  require(std::max(height, width) <= MAX_SIDE, "a side of x is longer than 2^29 pixels");
  require(!problem.windows.empty(), "window_sizes is empty");
  require(problem.gradients.size() <= 2, "there are more gradients than inputs");
  for (const Window& window : problem.windows) {
    const int64_t size = window.taps.size();
    require(size >= MIN_WINDOW && size <= MAX_WINDOW, "window_sizes has a size with no kernel");
    require(problem.padding != Padding::valid || side >= size, "x is smaller than the window");
    require(problem.padding != Padding::reflect || side > size / 2, "x is too small to reflect");
  }
  const bool map = problem.reduction == Reduction::map;
  require(!map || problem.windows.size() == 1, "a map takes one window");
  require(problem.map.has_value() == map, "a map needs its strides");
}

// Windows are square, so rows and columns may trade places. The kernels want a row's pixels close together.
void transpose(Problem& problem) {
  const auto swap_sides = [](Dims& dims) { std::swap(dims[2], dims[3]); };
  swap_sides(problem.shape), swap_sides(problem.x.strides), swap_sides(problem.y.strides);
  if (problem.mask) swap_sides(*problem.mask);
  if (problem.map) swap_sides(*problem.map);
  std::for_each(problem.gradients.begin(), problem.gradients.end(), swap_sides);
}

void check_tile_count(const Tiling& tiling) {
  require(double(tiling.images) * tiling.channels * tiling.tiles_per_plane() <= std::numeric_limits<int32_t>::max(),
          "x needs 2^31 tiles or more; split the batch");
}

Strides to_strides(const Dims& dims, Dtype dtype = Dtype::float32) {
  require(dims[2] >= 0 && dims[2] <= MAX_ROW_STRIDE,
          "an input has a stride of 2^30 or more within a plane; use .contiguous()");
  return {dims[0], dims[1], dims[2], dims[3], unsigned(dims[2] * bytes_of(dtype))};
}

Source to_source(const Input& input) {
  const double gain = 1 / (input.high - input.low);
  const float centre = std::abs(input.low * gain) > 1 ? float(input.low) : 0.f;
  const Mapping mapping{centre, float(gain), float((centre - input.low) * gain)};
  return {input.dtype, to_strides(input.strides, input.dtype), mapping};
}

Formula to_formula(const Problem& problem, const Window& window) {
  // With w_m = 0 this is infinite, and the luminance term exactly 1.
  const double c1 = 2 * problem.k1 * problem.k1 / (problem.w_m * problem.w_m);
  // The floor serves w_s = w_c = 0: c2 then swamps the variances, and the other term is 1.
  const double total = std::max(problem.w_s * problem.w_s + problem.w_c, 1e-24);
  const double p = problem.w_s * problem.w_s / total, q = problem.w_c / total;
  const double c2 = 2 * problem.k2 * problem.k2 / (total * window.variance_factor);
  return {float(c1), float(c2), float(p), float(p - q), float(4 * p * q), float(2 * c2 * (p - q)), float(2 * c2)};
}

Axis to_axis(int64_t length, int size, Padding padding, bool differentiates) {
  const int halo = size - 1, added = padding == Padding::valid ? 0 : halo;
  // A gradient needs the windows on both sides of a pixel. One more pixel makes the last tile
  // own all that reflection mirrors, for even windows too.
  const int overlap = differentiates ? 2 * halo + (padding == Padding::reflect) : halo;
  Axis axis{int(length), added / 2, int(length) + added, halo, overlap, 0, 0};
  axis.split(1);
  return axis;
}

int64_t planes_per_group(const Problem& problem) {
  const int64_t images = problem.shape[0], channels = problem.shape[1];
  return problem.reduction == Reduction::batch ? images * channels
         : problem.reduction == Reduction::image ? channels
                                                 : 1;
}

Census to_census(const Problem& problem, int size, int64_t counts_at) {
  const auto [images, channels, height, width] = problem.shape;
  const Strides mask = to_strides(*problem.mask, Dtype::uint8);
  const int64_t image_copies = mask.image == 0 && problem.reduction == Reduction::batch ? images : 1;
  const int64_t channel_copies = mask.channel == 0 && problem.reduction != Reduction::plane ? channels : 1;
  const int64_t copies = image_copies * channel_copies;
  const Tiling tiling{to_axis(height, size, problem.padding, false), to_axis(width, size, problem.padding, false),
                      images / image_copies, channels / channel_copies, planes_per_group(problem) / copies};
  return {tiling, problem.padding, mask, copies, counts_at};
}

// The fields that are the same for every window.
Pass common_pass(const Problem& problem) {
  Pass pass{};
  pass.padding = problem.padding;
  pass.x = to_source(problem.x);
  pass.y = to_source(problem.y);
  pass.mask = to_strides(problem.mask.value_or(Dims{}), Dtype::uint8);
  pass.map = to_strides(problem.map.value_or(Dims{}));
  pass.gradients = int(problem.gradients.size());
  for (int input = 0; input < pass.gradients; ++input) pass.gradient[input] = to_strides(problem.gradients[input]);
  pass.images = problem.shape[0];
  pass.channels = problem.shape[1];
  pass.planes_per_group = planes_per_group(problem);
  pass.masked = problem.mask.has_value();
  pass.reads_upstream = problem.map && pass.gradients > 0;
  pass.writes_map = problem.map && pass.gradients == 0;
  pass.as_loss = problem.as_loss;
  return pass;
}

}  // namespace

Schedule::Schedule(Problem problem)
    : counts(0), sums_per_group(0), base(0), reduces(problem.reduction != Reduction::map) {
  check(problem);
  if (problem.x.strides[2] != 0 && problem.x.strides[2] < problem.x.strides[3]) transpose(problem);
  const Pass common = common_pass(problem);
  const int64_t height = problem.shape[2], width = problem.shape[3];
  groups = common.images * common.channels / common.planes_per_group;

  const auto mean_term = [&](double weight, int size, double items_per_plane) {
    const Term term{weight, weight / (items_per_plane * common.planes_per_group), counts};
    if (problem.mask && weight != 0) {
      censuses.push_back(to_census(problem, size, counts));
      counts += groups;
    }
    return term;
  };

  for (const Window& window : problem.windows) {
    const int size = int(window.taps.size());
    Pass pass = common;
    std::copy_n(window.taps.begin(), (size + 1) / 2, pass.taps.half);
    pass.formula = to_formula(problem, window);
    pass.rows = to_axis(height, size, problem.padding, pass.gradients > 0);
    pass.columns = to_axis(width, size, problem.padding, pass.gradients > 0);
    pass.adds = !passes.empty();
    if (reduces) {
      const double windows = double(pass.rows.windows()) * pass.columns.windows();
      pass.ssim = mean_term(problem.as_loss ? window.weight : -window.weight, size, windows);
      pass.has_l1 = passes.empty() && problem.l1_weight != 0;
      if (pass.has_l1) pass.l1 = mean_term(problem.l1_weight, 1, double(height) * width);
      if (!problem.as_loss) base += window.weight;
    } else {
      pass.ssim.share = -1;  // no mean, so nothing to count
    }
    passes.push_back(pass);
  }
}

void Schedule::assign_slots() {
  int64_t slots_per_plane = 0;
  for (Pass& pass : passes) {
    pass.first_slot = counts + slots_per_plane;
    slots_per_plane += pass.tiles_per_plane();
    check_tile_count(pass);
  }
  for (const Census& census : censuses) check_tile_count(census);
  for (Pass& pass : passes) pass.slots_per_plane = slots_per_plane;
  sums_per_group = slots_per_plane * passes[0].planes_per_group;
}

}  // namespace ssim
