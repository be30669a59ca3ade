// What the kernels make of a mask's weights.
#pragma once

#include <math.h>

#include <type_traits>

#include "inline.h"

namespace ssim {

// Resizing or blurring a mask of 0 and 1 overshoots by its rounding. The same stands in reference.py.
constexpr float WEIGHT_SLACK = 0.01f;

// Returns a weight as it counts, or NaN if it cannot be one.
template <class V>
SSIM_INLINE V checked_weight(V weight) {
  return weight >= -WEIGHT_SLACK && weight <= 1 + WEIGHT_SLACK ? greater(weight, V{}) : V{} + NAN;
}

// Only the ratios of weights count. Where they may be too faint to divide by, they are multiplied by FAINT_GAIN.
template <class Real>
struct WeightLimits {
  static constexpr bool SINGLE = std::is_same_v<Real, float>;
  static constexpr Real FAINT_GAIN = Real(SINGLE ? 0x1p76 : 0x1p300);
  static constexpr Real LEAST = Real(SINGLE ? 1e-30 : 1e-280);  // a window that keeps no more is left out
  static constexpr Real EPSILON = LEAST * Real(1e-7);
};

// For a float, or for a vector of either precision.
template <class W>
SSIM_INLINE constexpr auto limits_of(W weight) {
  if constexpr (std::is_same_v<W, float>)
    return WeightLimits<float>{};
  else
    return WeightLimits<std::decay_t<decltype(weight[0])>>{};
}

template <class W>
SSIM_INLINE auto is_kept(W window_weight) {
  return window_weight > decltype(limits_of(window_weight))::LEAST;
}

// 1 / weight, and a finite number for a weight of 0.
template <class W, class Reciprocal>
SSIM_INLINE W inverse_weight(W weight, Reciprocal reciprocal) {
  return reciprocal(weight + decltype(limits_of(weight))::EPSILON);
}

}  // namespace ssim
