// A problem in the form that kernels read: one Pass over the images for each window.
#pragma once

#include "problem.h"
#include "scaling.h"
#include "taps.h"
#include "tiling.h"
#include "weights.h"

namespace ssim {

struct Source {
  Dtype dtype;
  Strides strides;
};

// One term of the result: weight * a mean.
struct Term {
  double weight;
  double share;       // weight / the number of items, without a mask
  int64_t totals_at;  // with a mask: where in the workspace the kept weight of each group stands
};

struct Pass : Tiling {
  int window;  // its number in the settings
  Padding padding;
  Source inputs[2], mask;
  Strides gradient[2];
  Strides map;  // of the map, or of its upstream gradient
  int64_t range_stride;
  Term ssim, l1;      // means of 1 - SSIM and of |d|
  double faint_gain;  // that of weights.h, in the kernel's precision
  int gradients;      // how many inputs get one
  bool masked, has_l1, has_ranges;
  bool of_map;  // any window counts, however faint its weights are beside the others'
  bool writes_map, reads_upstream;
  bool adds;     // an earlier pass has written the gradients
  bool as_loss;  // a mean over nothing is 0 in a loss, else NaN

  SSIM_INLINE bool is_volume() const { return slices.halo > 0; }

  // What the kernels multiply the mask's weights by, in a tile's group.
  SSIM_INLINE double weight_gain(const Tile& tile, const double* workspace) const {
    const Term& term = ssim.weight != 0 ? ssim : l1;
    const bool has_census = masked && term.weight != 0;
    return (has_census ? workspace[term.totals_at + tile.group] < 1e-10 : masked && of_map) ? faint_gain : 1;
  }

  // What an item of weight 1 counts for in a term's mean, in a tile's group.
  SSIM_INLINE double share(const Term& term, const Tile& tile, const double* workspace) const {
    if (!masked || term.weight == 0) return term.share;
    const double kept = workspace[term.totals_at + tile.group];
    return kept == 0 ? 0. : term.weight / kept;
  }

  // A tile's part of the result, from its sums of 1 - SSIM and of |x - y| in [0, 1].
  SSIM_INLINE double result(const Tile& tile, const double* workspace, double ssim_sum, double l1_sum) const {
    const double ssim_share = share(ssim, tile, workspace);
    if (!as_loss && ssim_share == 0 && ssim.weight != 0) return NAN;
    return ssim_share * ssim_sum + share(l1, tile, workspace) * l1_sum;
  }
};

// What multiplies the two terms' parts in an input's gradient.
template <class Real>
struct GradientFactors {
  Real ssim, l1;
};

template <class Real>
struct Job {
  Pass pass;
  Taps<Real> taps, depth_taps;
  Scaling<Real> scaling;
  Buffers buffers;

  // In the kernel's own precision, and for the tile's own range.
  template <class To>
  SSIM_INLINE Scaling<To> scaling_of(const Tile& tile) const {
    Scaling<To> own = scaling.template as<To>();
    if (pass.has_ranges) own.stretch(static_cast<const To*>(buffers.ranges)[tile.image * pass.range_stride]);
    return own;
  }

  template <class To>
  SSIM_INLINE GradientFactors<To> gradient_factors(int input, const Tile& tile, const Scaling<To>& own,
                                                   double weight_gain) const {
    const To gain = own.inputs[input].gain;
    if (pass.of_map) weight_gain = 1;  // there, it cancels against the window's weight
    return {To(pass.share(pass.ssim, tile, buffers.workspace) / weight_gain) / HEADROOM * gain,
            To(pass.share(pass.l1, tile, buffers.workspace) / weight_gain) / own.unit * gain};
  }
};

// Sums how much of each window a mask keeps, ahead of the pass whose gradient is divided by that sum. With windows of
// one pixel it sums the mask. Of the planes of a group that share a mask, it visits one.
struct Census : Tiling {
  int window;  // its number in the settings, or -1 for single pixels
  Source mask;
  int64_t copies;  // planes that each visited plane stands for
  int64_t totals_at;
};

// A coverage is this many times too large, so that its product with a subnormal weight keeps every digit.
constexpr double COVERAGE_GAIN = 0x1p30, CENSUS_GAIN = COVERAGE_GAIN * COVERAGE_GAIN * COVERAGE_GAIN;

// The sum of the taps that the windows along an axis put on a position. A pixel counts for the product of three.
template <class Real>
class Coverage {
 public:
  explicit Coverage(const std::vector<double>& taps) : size_(int(taps.size())) {
    double sum = 0;
    for (int i = 0; i < size_; ++i) running_sums_[i + 1] = Real(sum += COVERAGE_GAIN * taps[i]);
  }

  SSIM_INLINE Real operator()(const Axis& axis, int at) const {
    const int from_end = lesser(at, axis.padded - 1 - at), windows = axis.padded - size_ + 1;
    return running_sums_[lesser(size_, from_end + 1)] - running_sums_[greater(0, from_end + 1 - windows)];
  }

 private:
  int size_;
  Real running_sums_[MAX_WINDOW + 1] = {};
};

template <class Real>
struct CensusJob {
  Census census;
  Coverage<Real> coverage, depth_coverage;
  Buffers buffers;
};

}  // namespace ssim
