// The masked moments of neighbouring windows, which share their pivots.
//
// They call `settle(pivot)` between the pass that finds a pivot and the one that uses it, for a compiler's sake.
#pragma once

#include "masked_moments.h"

namespace ssim {

// Sums the items that each of GROUP windows holds, from the window `first` of N on.
// It starts with the items that all N windows hold, so that the compiler sums those once.
template <int K, int N, int GROUP, class V, class Term>
SSIM_INLINE V sum_of_common_items(int first, Term term) {
  const int common = N < K ? N - 1 : first + GROUP - 1, common_end = N < K ? K : first + K;
  V sum = term(common);
  SSIM_UNROLL
  for (int i = common + 1; i < common_end; ++i) sum = term(i) + sum;
  SSIM_UNROLL
  for (int i = GROUP - 1; i < K; ++i)
    if (first + i < common || first + i >= common_end) sum = term(first + i) + sum;
  return sum;
}

// N neighbouring windows of size K, whose items have `weight(i)` for i < N + K - 1. Each two share a pivot, from the
// items that both hold. A window's remaining item is merged by Welford's update, so it may outweigh those by any factor.
template <int K, int N, class W>
class WindowsInTwos {
  static_assert(N % 2 == 0);

 public:
  W totals[N];  // how much of each window is kept

  template <class Tap, class Weight, class Reciprocal>
  SSIM_INLINE WindowsInTwos(const Taps<Tap>& taps, Weight weight, Reciprocal reciprocal) {
    SSIM_UNROLL
    for (int first = 0; first < N; first += 2) {
      inner_weights_[first / 2] = sum_of_common_items<K, N, 2, W>(first, weight);
      pivot_inverses_[first / 2] = inverse_weight(inner_weights_[first / 2], reciprocal);
      SSIM_UNROLL
      for (int i = 1; i < K; ++i) add_to_both(taps, i, weight(first + i), inner_totals_ + first);
      SSIM_UNROLL
      for (int o = first; o < first + 2; ++o) {
        const W end_weight = taps.half[0] * weight(end_of(o));
        totals[o] = end_weight + inner_totals_[o];
        inverses_[o] = inverse_weight(totals[o], reciprocal);
        end_shares_[o] = end_weight * inverses_[o];
      }
    }
  }

  template <class V, class Tap, class Weight, class Item, class Settle>
  SSIM_INLINE void find_moments(const Taps<Tap>& taps, Weight weight, Item item, Settle settle, Moments<V>* out) const {
    SSIM_UNROLL
    for (int first = 0; first < N; first += 2) {
      V sums[2], squares[2];
      V pivot = pivot_inverses_[first / 2] *
                sum_of_common_items<K, N, 2, V>(first, [&](int i) SSIM_LAMBDA { return weight(i) * mean_of(item(i)); });
      settle(pivot);
      SSIM_UNROLL
      for (int i = 1; i < K; ++i) {
        const auto part = item(first + i);
        const V deviation = mean_of(part) - pivot, weighted = weight(first + i) * deviation;
        add_to_both(taps, i, weighted, sums);
        add_to_both(taps, i, add_variance(part, W{} + 1, weighted * deviation), squares);
      }
      SSIM_UNROLL
      for (int o = first; o < first + 2; ++o) {
        const auto end = item(end_of(o));
        const V own_pivot = select(inner_weights_[first / 2] > W{}, pivot, mean_of(end)), sum = sums[o % 2];
        const V deviation = mean_of(end) - own_pivot, pull = end_shares_[o] * deviation;
        const V shift = inverses_[o] * sum + pull;
        const V merged = pull * (inner_totals_[o] * deviation - sum) + add_variance(end, taps.half[0], squares[o % 2]);
        out[o] = {own_pivot + shift, merged - sum * shift};
      }
    }
  }

 private:
  SSIM_INLINE static constexpr int end_of(int window) { return window % 2 ? window + K - 1 : window; }

  // Adds the item i, of those from 1 to K - 1, to the sums of two windows.
  template <class V, class Tap>
  SSIM_INLINE static void add_to_both(const Taps<Tap>& taps, int i, V item, V* sums) {
    SSIM_UNROLL
    for (int o = 0; o < 2; ++o) sums[o] = i == 1 ? taps.at(i - o, K) * item : taps.at(i - o, K) * item + sums[o];
  }

  W inverses_[N], inner_totals_[N], end_shares_[N], inner_weights_[N / 2], pivot_inverses_[N / 2];
};

// The same for larger windows, of which each four share a pivot.
template <int K, int N, class W>
class WindowsInFours {
  static constexpr int GROUP = 4, SPAN = GROUP + K - 1;
  static_assert(N % GROUP == 0);

 public:
  W totals[N];

  template <class Tap, class Weight, class Reciprocal>
  SSIM_INLINE WindowsInFours(const Taps<Tap>& taps, Weight weight, Reciprocal reciprocal) {
    SSIM_UNROLL
    for (int i = 0; i < N + K - 1; ++i) add_to_windows<K, N>(taps, i, weight(i), totals);
    SSIM_UNROLL
    for (int o = 0; o < N; ++o) inverses_[o] = inverse_weight(totals[o], reciprocal);
    SSIM_UNROLL
    for (int group = 0; group < N / GROUP; ++group) {
      const W inner = sum_of_common_items<K, N, GROUP, W>(group * GROUP, weight);
      const W outer = outer_sum<W>(group * GROUP, weight);
      is_sparse_[group] = inner < SPARSE * outer;
      pivot_inverses_[group] = inverse_weight(select(is_sparse_[group], outer, inner), reciprocal);
    }
  }

  template <class V, class Tap, class Weight, class Item, class Settle>
  SSIM_INLINE void find_moments(const Taps<Tap>& taps, Weight weight, Item item, Settle settle, Moments<V>* out) const {
    SSIM_UNROLL
    for (int first = 0; first < N; first += GROUP) {
      const auto term = [&](int i) SSIM_LAMBDA { return weight(i) * mean_of(item(i)); };
      const V inner = sum_of_common_items<K, N, GROUP, V>(first, term), outer = outer_sum<V>(first, term);
      // Only where the group's common items weigh next to nothing does the pivot come from the others.
      V pivot = pivot_inverses_[first / GROUP] * select(is_sparse_[first / GROUP] & is_finite(outer), outer, inner);
      settle(pivot);
      V sums[GROUP], squares[GROUP];
      SSIM_UNROLL
      for (int i = 0; i < SPAN; ++i) {
        const auto part = item(first + i);
        const V deviation = mean_of(part) - pivot, weighted = weight(first + i) * deviation;
        add_to_windows<K, GROUP>(taps, i, weighted, sums);
        add_to_windows<K, GROUP>(taps, i, add_variance(part, W{} + 1, weighted * deviation), squares);
      }
      SSIM_UNROLL
      for (int o = 0; o < GROUP; ++o) out[first + o] = about_the_mean(pivot, sums[o], squares[o], inverses_[first + o]);
    }
  }

 private:
  // Sums the items that only some windows of the group at `first` hold.
  template <class V, class Term>
  SSIM_INLINE static V outer_sum(int first, Term term) {
    V sum = term(first);
    SSIM_UNROLL
    for (int i = 1; i < SPAN; ++i)
      if (i < GROUP - 1 || i >= K) sum = term(first + i) + sum;
    return sum;
  }

  W inverses_[N], pivot_inverses_[N / GROUP];
  decltype(W{} < W{}) is_sparse_[N / GROUP];
};

template <int K, int N, class W>
using SlidingWeights = std::conditional_t<(K < 11), WindowsInTwos<K, N, W>, WindowsInFours<K, N, W>>;

}  // namespace ssim
