// Weighted means and variances along one direction, taken about a local pivot.
//
// Squaring raw values would lose the variance of a flat, bright area to rounding. Here the error follows the
// local contrast. The pivot lies inside each window that uses it, so a NaN spoils no window that lacks it.
#pragma once

#include <type_traits>

#include "pixel.h"
#include "problem.h"

namespace ssim {

// The first half of a window's symmetric taps.
template <class T>
struct Taps {
  T half[(MAX_WINDOW + 1) / 2];

  template <int K>
  SSIM_INLINE const T& at(int i) const { return half[lesser(i, K - 1 - i)]; }
};

// How many neighbouring windows may share a pivot, such that it has a fair weight in each.
SSIM_INLINE constexpr int windows_per_pivot(int size) { return size >= 11 ? 8 : size >= 6 ? 4 : 2; }

// Moments of N neighbouring windows of size K. `item(i)`, for i < N + K - 1, gives a value, or the Moments
// from the other direction, which are merged by the law of total variance.
template <int K, int N, class V, class Tap, class Item>
SSIM_INLINE void sliding_moments(const Taps<Tap>& taps, Item item, Moments<V>* out) {
  constexpr bool MERGING = std::is_same_v<decltype(item(0)), Moments<V>>;
  constexpr int GROUP = lesser(N, windows_per_pivot(K)), SPAN = GROUP + K - 1, PIVOT = SPAN / 2;
  static_assert(N % GROUP == 0 && PIVOT >= GROUP && PIVOT < K);

  SSIM_UNROLL
  for (int first = 0; first < N; first += GROUP) {
    V pivot, sum[GROUP], squares[GROUP];
    if constexpr (MERGING) pivot = item(first + PIVOT).mean;
    else pivot = item(first + PIVOT);

    SSIM_UNROLL
    for (int i = 0; i < SPAN; ++i) {
      V deviation, square;
      if constexpr (MERGING) {
        const Moments<V> part = item(first + i);
        deviation = part.mean - pivot;
        square = i == PIVOT ? part.variance : deviation * deviation + part.variance;
      } else {
        deviation = item(first + i) - pivot;
        square = deviation * deviation;
      }
      SSIM_UNROLL
      for (int o = 0; o < GROUP; ++o) {
        if (i < o || i - o >= K) continue;
        const Tap tap = taps.template at<K>(i - o);
        // The pivot's own deviation is 0.
        if (i != PIVOT) sum[o] = i == o ? tap * deviation : tap * deviation + sum[o];
        if (i != PIVOT || MERGING) squares[o] = i == o ? tap * square : tap * square + squares[o];
      }
    }
    SSIM_UNROLL
    for (int o = 0; o < GROUP; ++o) out[first + o] = {sum[o] + pivot, squares[o] - sum[o] * sum[o]};
  }
}

}  // namespace ssim
