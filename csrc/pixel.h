// The maths of one pixel and one window. V is float on the GPU and a vector of floats on the CPU.
//
// Everything works on s = x + y and d = x - y: their means and variances determine SSIM.
#pragma once

#include <cmath>

#include "inline.h"

namespace ssim {

// From an input's range to [0, 1].
struct Mapping {
  float centre;  // taken off first where the range lies far from 0, so that no digit is lost
  float gain, offset;

  template <class V>
  SSIM_INLINE V scale(V centred) const { return centred * gain + offset; }
  template <class V>
  SSIM_INLINE V operator()(V raw) const { return scale(raw - centre); }
};

// A NaN in d marks a dropped pixel, and the blurs carry the mark to each window that touches it.
// A kept pixel that is not finite shows in s alone, so its windows count, as NaN.
template <class V, class Condition>
SSIM_INLINE V mark_dropped(V d, Condition kept) {
  const V zero{}, finite = d * 0.f == zero ? d : zero;
  return kept ? finite : zero + NAN;
}

template <class V>
SSIM_INLINE V zero_if_dropped(V value, V mark) { return mark == mark ? value : V{}; }

template <class V>
struct Moments {
  V mean, variance;
};

// The constants of Eq. 7 with Eq. 16-18, rearranged so that nothing cancels when x is near y.
// The contrast-structure term is (q (var s - var d) + c2) / (p (var s + var d) + c2), where p, q and c2 are
// w_s^2 / 2, w_c / 2 and C2, scaled so that p + q = 1.
struct Formula {
  float c1;  // 2 C1 / w_m^2
  float c2;
  float spread;            // p
  float imbalance;         // p - q
  float cross;             // 4 p q
  float slope_s, slope_d;  // 2 c2 (p - q), 2 c2
};

// A window adds tap * (base_s + s by_s) to the gradient of each of its pixels' s, and likewise for d.
// For x alone the two bases are wanted only as their sum, which saves one blur in four.
template <class V>
struct Slopes {
  V by_s, by_d;
  V base;    // base_s + base_d, for x
  V base_y;  // base_s - base_d, for y
};

SSIM_INLINE constexpr int slope_maps(int gradients) { return gradients == 0 ? 0 : 2 + gradients; }

template <class V>
class Score {
 public:
  template <class Reciprocal>
  SSIM_INLINE Score(const Formula& f, Moments<V> s, Moments<V> d, Reciprocal reciprocal) : s_(s), d_(d) {
    tilt_ = d.mean * reciprocal(s.mean * s.mean + (d.mean * d.mean + f.c1));
    half_dark_ = tilt_ * d.mean;
    luminance_ = 1.f - 2.f * half_dark_;
    inverse_spread_ = reciprocal(f.spread * (s.variance + d.variance) + f.c2);
    gap_ = (f.imbalance * s.variance + d.variance) * inverse_spread_;
  }

  // 1 - SSIM: exactly 0 for identical windows when w_c = w_s^2.
  SSIM_INLINE V dissimilarity() const { return add_dissimilarity(V{}); }
  SSIM_INLINE V add_dissimilarity(V sum) const { return luminance_ * gap_ + (2.f * half_dark_ + sum); }

  // Of factor * (1 - SSIM).
  SSIM_INLINE Slopes<V> slopes(const Formula& f, V factor) const {
    const V by_variance = factor * luminance_ * inverse_spread_ * inverse_spread_;
    const V by_s = by_variance * (f.slope_s - f.cross * d_.variance);
    const V by_d = by_variance * (f.slope_d + f.cross * s_.variance);
    const V by_mean = (4.f * factor - 4.f * factor * gap_) * tilt_;
    const V base_d = by_mean - d_.mean * (by_mean * tilt_ + by_d);
    const V pull_s = by_mean * tilt_ + by_s;
    return {by_s, by_d, base_d - s_.mean * pull_s, -base_d - s_.mean * pull_s};
  }

 private:
  Moments<V> s_, d_;
  V tilt_;            // mean of d, over the luminance term's denominator
  V half_dark_;       // (1 - luminance term) / 2
  V luminance_;       // the luminance term
  V inverse_spread_;  // 1 / the contrast-structure term's denominator
  V gap_;             // 1 - contrast-structure term
};

// The gradient of x (input 0) or y (1) at a pixel, from the slopes blurred over the windows that hold it.
template <class V>
SSIM_INLINE V pixel_gradient(int input, const Slopes<V>& blurred, V s, V d) {
  return input == 0 ? s * blurred.by_s + (d * blurred.by_d + blurred.base)
                    : s * blurred.by_s + (blurred.base_y - d * blurred.by_d);
}

// Adds the gradient of factor * |x - y|.
template <class V>
SSIM_INLINE V add_l1_gradient(int input, V gradient, V d, float factor) {
  const float rising = input == 0 ? factor : -factor;
  gradient = d > V{} ? gradient + rising : gradient;
  return d < V{} ? gradient - rising : gradient;
}

}  // namespace ssim
