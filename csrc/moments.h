// Means and variances along one direction, taken about a local pivot.
//
// Squaring raw values would lose the variance of a flat, bright area to rounding. Here the error follows the
// local contrast. The pivot lies inside each window that uses it, so a NaN spoils no window that lacks it.
//
// An item is a value, or the Moments from another direction, which are merged by the law of total variance.
#pragma once

#include <type_traits>

#include "pixel.h"
#include "taps.h"

namespace ssim {

template <class V>
SSIM_INLINE V mean_of(V value) {
  return value;
}
template <class V>
SSIM_INLINE V mean_of(Moments<V> moments) {
  return moments.mean;
}

// An item's mean square about a pivot from which it deviates so.
template <class V>
SSIM_INLINE V square_of(V, V deviation) {
  return deviation * deviation;
}
template <class V>
SSIM_INLINE V square_of(Moments<V> moments, V deviation) {
  return deviation * deviation + moments.variance;
}

// How many neighbouring windows may share a pivot, such that it has a fair weight in each.
SSIM_INLINE constexpr int windows_per_pivot(int size) { return size >= 11 ? 8 : size >= 6 ? 4 : 2; }

// The moments of N neighbouring windows of size K, from `item(i)` for i < N + K - 1.
template <int K, int N, class V, class Tap, class Item>
SSIM_INLINE void sliding_moments(const Taps<Tap>& taps, Item item, Moments<V>* out) {
  constexpr int GROUP = lesser(N, windows_per_pivot(K)), SPAN = GROUP + K - 1, PIVOT = SPAN / 2;
  static_assert(N % GROUP == 0 && PIVOT >= GROUP && PIVOT < K);

  SSIM_UNROLL
  for (int first = 0; first < N; first += GROUP) {
    const V pivot = mean_of(item(first + PIVOT));
    V sums[GROUP], squares[GROUP];
    SSIM_UNROLL
    for (int i = 0; i < SPAN; ++i) {
      const auto part = item(first + i);
      if (i != PIVOT) {
        const V deviation = mean_of(part) - pivot;
        add_to_windows<K, GROUP>(taps, i, deviation, sums);
        add_to_windows<K, GROUP>(taps, i, square_of(part, deviation), squares);
      } else if constexpr (std::is_same_v<decltype(item(0)), Moments<V>>) {
        add_to_windows<K, GROUP>(taps, i, part.variance, squares);
      }
    }
    SSIM_UNROLL
    for (int o = 0; o < GROUP; ++o) out[first + o] = {sums[o] + pivot, squares[o] - sums[o] * sums[o]};
  }
}

// The moments of N windows, from `item(window, i)`, about `pivot(window)`. Mirrored items share a product.
// Unless the pivot is SHARED by the windows, it is each one's middle item.
template <int K, int N, bool SHARED, class V, class Tap, class Item, class Pivot>
SSIM_INLINE void paired_moments(const Taps<Tap>& taps, int size, Item item, Pivot pivot, Moments<V>* out) {
  V pivots[N], sums[N], squares[N];
  for_each_tap<K>(size / 2, [&](int i, bool first) SSIM_LAMBDA {
    SSIM_UNROLL
    for (int o = 0; o < N; ++o) {
      if (first) pivots[o] = pivot(o);
      const auto left = item(o, i), right = item(o, size - 1 - i);
      // This way round, each load is part of its subtraction.
      const V to_left = pivots[o] - mean_of(left), to_right = pivots[o] - mean_of(right);
      const V pair = to_left + to_right, pair_squares = square_of(left, to_left) + square_of(right, to_right);
      sums[o] = first ? taps.half[i] * pair : taps.half[i] * pair + sums[o];
      squares[o] = first ? taps.half[i] * pair_squares : taps.half[i] * pair_squares + squares[o];
    }
  });
  SSIM_UNROLL
  for (int o = 0; o < N; ++o) {
    if (SHARED && size % 2) {
      const auto middle = item(o, size / 2);
      const V to_middle = pivots[o] - mean_of(middle);
      sums[o] = taps.half[size / 2] * to_middle + sums[o];
      squares[o] = taps.half[size / 2] * square_of(middle, to_middle) + squares[o];
    } else if constexpr (std::is_same_v<decltype(item(0, 0)), Moments<V>>) {
      if (size % 2) squares[o] = taps.half[size / 2] * item(o, size / 2).variance + squares[o];
    }
    out[o] = {pivots[o] - sums[o], squares[o] - sums[o] * sums[o]};
  }
}

// The moments of N windows that share no items. Each pivots on its own middle.
template <int K, int N, class V, class Tap, class Item>
SSIM_INLINE void separate_moments(const Taps<Tap>& taps, int size, Item item, Moments<V>* out) {
  paired_moments<K, N, false>(taps, size, item, [&](int o) SSIM_LAMBDA { return mean_of(item(o, size / 2)); }, out);
}

}  // namespace ssim
