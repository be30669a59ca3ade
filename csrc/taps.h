// A window's weights along one direction, and sums under them.
#pragma once

#include "problem.h"

namespace ssim {

constexpr int ANY_SIZE = 0;  // as the template argument K: the size is known only at run time

// The first half of a window's symmetric taps.
template <class T>
struct Taps {
  T half[(MAX_WINDOW + 1) / 2];

  SSIM_INLINE const T& at(int i, int size) const { return half[lesser(i, size - 1 - i)]; }
};

template <class T>
Taps<T> to_taps(const std::vector<double>& all) {
  Taps<T> taps{};
  for (size_t i = 0; i < (all.size() + 1) / 2; ++i) taps.half[i] = T(all[i]);
  return taps;
}

// Calls visit(i, is_first) for each i < count, in a loop that is unrolled unless K is ANY_SIZE.
template <int K, class Visit>
SSIM_INLINE void for_each_tap(int count, Visit visit) {
  visit(0, true);
  if constexpr (K == ANY_SIZE) {
    for (int i = 1; i < count; ++i) visit(i, false);
  } else {
    SSIM_UNROLL
    for (int i = 1; i < count; ++i) visit(i, false);
  }
}

// For each of N windows, the sum of tap i * item(window, i). Mirrored taps are paired, which halves the products.
template <int K, int N, class V, class Tap, class Item>
SSIM_INLINE void blur(const Taps<Tap>& taps, int size, Item item, V* sums) {
  for_each_tap<K>(size / 2, [&](int i, bool first) SSIM_LAMBDA {
    SSIM_UNROLL
    for (int o = 0; o < N; ++o) {
      const V pair = item(o, i) + item(o, size - 1 - i);
      sums[o] = first ? taps.half[i] * pair : taps.half[i] * pair + sums[o];
    }
  });
  if (size % 2 == 0) return;
  SSIM_UNROLL
  for (int o = 0; o < N; ++o) sums[o] = taps.half[size / 2] * item(o, size / 2) + sums[o];
}

// Adds item i to the sums of those of N neighbouring windows that hold it. Items must come in order.
template <int K, int N, class V, class Tap>
SSIM_INLINE void add_to_windows(const Taps<Tap>& taps, int i, V item, V* sums) {
  SSIM_UNROLL
  for (int o = 0; o < N; ++o) {
    if (i == o)
      sums[o] = taps.half[0] * item;
    else if (i > o && i - o < K)
      sums[o] = taps.at(i - o, K) * item + sums[o];
  }
}

}  // namespace ssim
