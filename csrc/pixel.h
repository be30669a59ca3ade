// The maths of one pixel and one window, with the symbols of docs/maths.md.
// Real is float or double. V is a float on the GPU and a vector of Real on the CPU.
#pragma once

#include "inline.h"

namespace ssim {

// s = x + y and d = x - y, whose means and variances determine SSIM. Every blur treats them alike.
template <class V>
struct Pair {
  V s, d;

  SSIM_INLINE Pair operator+(Pair other) const { return {s + other.s, d + other.d}; }
  SSIM_INLINE Pair operator-(Pair other) const { return {s - other.s, d - other.d}; }
  SSIM_INLINE Pair operator*(Pair other) const { return {s * other.s, d * other.d}; }
};

template <class V>
SSIM_INLINE Pair<V> operator*(V factor, Pair<V> pair) {
  return {factor * pair.s, factor * pair.d};
}

template <class Condition, class V>
SSIM_INLINE V select(Condition condition, V chosen, V other) {
  return condition ? chosen : other;
}

template <class Condition, class V>
SSIM_INLINE Pair<V> select(Condition condition, Pair<V> chosen, Pair<V> other) {
  return {condition ? chosen.s : other.s, condition ? chosen.d : other.d};
}

template <class V>
struct Moments {
  V mean, variance;
};

// Slopes are this many times too large until a pixel's gradient is written. For absurdly large inputs they
// then overflow, which shows, before they underflow, which would give a wrong gradient that looks right.
constexpr int HEADROOM = 1024;

// The constants of Eq. 7 with Eq. 16-18, rearranged so that nothing cancels when x is near y.
template <class Real>
struct Formula {
  Real c1, c2;
  Real p, p_minus_q;
  Real cross, slope_s, slope_d;  // HEADROOM times 4 p q, 2 c2 (p - q) and 2 c2
};

// A window adds tap * (base_s + s by_s) to the gradient of each of its pixels' s, and likewise for d.
// For x alone the two bases are wanted only as their sum, which saves one blur in four.
template <class V>
struct Slopes {
  V by_s, by_d;
  V base_x;  // base_s + base_d
  V base_y;  // base_s - base_d

  SSIM_INLINE Slopes operator+(Slopes other) const {
    return {by_s + other.by_s, by_d + other.by_d, base_x + other.base_x, base_y + other.base_y};
  }
};

template <class V>
SSIM_INLINE Slopes<V> operator*(V factor, Slopes<V> slopes) {
  return {factor * slopes.by_s, factor * slopes.by_d, factor * slopes.base_x, factor * slopes.base_y};
}

SSIM_INLINE constexpr int slope_maps(int gradients) { return gradients == 0 ? 0 : 2 + gradients; }

template <class V>
class Score {
 public:
  // Where `reciprocal` gives 0, the dissimilarity and the slopes are 0: that is how a window is left out.
  template <class Real, class Reciprocal>
  SSIM_INLINE Score(const Formula<Real>& f, Moments<Pair<V>> moments, Reciprocal reciprocal)
      : m_(moments.mean), v_(moments.variance) {
    md_over_dl_ = m_.d * reciprocal(m_.s * m_.s + (m_.d * m_.d + f.c1));
    half_one_minus_l_ = md_over_dl_ * m_.d;
    l_ = 1 - 2 * half_one_minus_l_;
    inverse_dcs_ = reciprocal(f.p * (v_.s + v_.d) + f.c2);
    one_minus_cs_ = (f.p_minus_q * v_.s + v_.d) * inverse_dcs_;
  }

  // 1 - SSIM, which is exactly 0 for identical windows when w_c = w_s^2.
  SSIM_INLINE V dissimilarity() const { return l_ * one_minus_cs_ + 2 * half_one_minus_l_; }
  SSIM_INLINE V add_dissimilarity(V sum) const { return l_ * one_minus_cs_ + (2 * half_one_minus_l_ + sum); }

  // Those of HEADROOM * (1 - SSIM). The square of inverse_dcs_ is never formed, since it underflows early.
  template <class Real>
  SSIM_INLINE Slopes<V> slopes(const Formula<Real>& f) const {
    const V l_over_dcs = l_ * inverse_dcs_;
    const V by_s = l_over_dcs * ((f.slope_s - f.cross * v_.d) * inverse_dcs_);
    const V by_d = l_over_dcs * ((f.slope_d + f.cross * v_.s) * inverse_dcs_);
    const V by_mean = (4 * HEADROOM - 4 * HEADROOM * one_minus_cs_) * md_over_dl_;
    const V base_d = by_mean - m_.d * (by_mean * md_over_dl_ + by_d);
    const V by_ms = by_mean * md_over_dl_ + by_s;
    return {by_s, by_d, base_d - m_.s * by_ms, -base_d - m_.s * by_ms};
  }

 private:
  Pair<V> m_, v_;
  V md_over_dl_, half_one_minus_l_, l_;
  V inverse_dcs_, one_minus_cs_;
};

// The gradient of x (input 0) or y (1) at a pixel, from the slopes blurred over the windows that hold it.
template <class V>
SSIM_INLINE V pixel_gradient(int input, const Slopes<V>& blurred, Pair<V> pixel) {
  return input == 0 ? pixel.s * blurred.by_s + (pixel.d * blurred.by_d + blurred.base_x)
                    : pixel.s * blurred.by_s + (blurred.base_y - pixel.d * blurred.by_d);
}

// Adds the gradient of factor * weight * |x - y|.
template <class V, class Real>
SSIM_INLINE V add_l1_gradient(int input, V gradient, V d, V weight, Real factor) {
  const Real rising = input == 0 ? factor : -factor;
  gradient = d > V{} ? gradient + weight * rising : gradient;
  return d < V{} ? gradient - weight * rising : gradient;
}

}  // namespace ssim
