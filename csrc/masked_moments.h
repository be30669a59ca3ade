// The moments of moments.h, for items that each have a weight. An item of weight 0 must be finite.
//
// Any one item may be dropped, so a pivot is a weighted mean of items that lie inside its windows.
// Here a variance is kept multiplied by its item's weight, until `per_unit_weight` is applied for scoring.
#pragma once

#include "moments.h"
#include "weights.h"

namespace ssim {

// Of one condition, or of a vector of them.
template <class Conditions>
SSIM_INLINE bool any_of(Conditions conditions) {
  if constexpr (std::is_same_v<Conditions, bool>) {
    return conditions;
  } else {
    uint64_t words[sizeof conditions / 8], any = 0;
    __builtin_memcpy(words, &conditions, sizeof words);
    for (const uint64_t word : words) any |= word;
    return any;
  }
}

template <class V>
SSIM_INLINE auto is_finite(V value) {
  return value - value == V{};
}
SSIM_INLINE bool is_finite(Pair<float> pair) { return fabsf(pair.s) < INFINITY; }  // s is finite only if x and y are

template <class V, class W>
SSIM_INLINE Moments<V> per_unit_weight(Moments<V> moments, W inverse) {
  return {moments.mean, inverse * moments.variance};
}

// Adds an item's own variance, times a factor, if it has one.
template <class V, class Factor>
SSIM_INLINE V add_variance(V, Factor, V sum) {
  return sum;
}
template <class V, class Factor>
SSIM_INLINE V add_variance(Moments<V> moments, Factor factor, V sum) {
  return factor * moments.variance + sum;
}

// From the weighted sums of the deviations from a pivot, and of their squares.
template <class V, class W>
SSIM_INLINE Moments<V> about_the_mean(V pivot, V sum, V squares, W inverse) {
  const V shift = inverse * sum;
  return {pivot + shift, squares - sum * shift};
}

// Items that weigh less than this share of the others make a poor pivot.
constexpr float SPARSE = 0.0625f;

// The pivot of one window, from `weight(i)` and `item(i)`. No weight is much above `gain`.
template <int K, class W, class Weight, class Item, class Reciprocal>
SSIM_INLINE Pair<W> masked_pivot(int size, W gain, Weight weight, Item item, Reciprocal reciprocal) {
  W total;
  Pair<W> pivot;
  const auto add_to_pivot = [&](int i, bool first) SSIM_LAMBDA {
    const W own = weight(i);
    total = first ? own : own + total;
    pivot = first ? own * mean_of(item(i)) : own * mean_of(item(i)) + pivot;
  };
  // The middle items make a good pivot unless the mask is sparse.
  const int middle = lesser(size, 4 + size % 2), side = (size - middle) / 2;
  for_each_tap<K>(middle, [&](int i, bool first) SSIM_LAMBDA { add_to_pivot(side + i, first); });
  if (const auto sparse = total < SPARSE * gain; side > 0 && any_of(sparse)) {
    const W middle_total = total;
    const Pair<W> middle_pivot = pivot;
    for_each_tap<K>(side, [&](int i, bool) SSIM_LAMBDA { add_to_pivot(i, false), add_to_pivot(size - 1 - i, false); });
    // A lane's result must not depend on the other lanes, some of which hold what an earlier call left.
    total = select(sparse, total, middle_total), pivot = select(sparse, pivot, middle_pivot);
  }
  return inverse_weight(total, reciprocal) * pivot;
}

// The moments of that window. Returns how much of it is kept.
template <int K, class W, class Tap, class Weight, class Item, class Reciprocal>
SSIM_INLINE W masked_moments(const Taps<Tap>& taps, int size, Pair<W> pivot, Weight weight, Item item,
                             Reciprocal reciprocal, Moments<Pair<W>>& out) {
  W total;
  Pair<W> sum, squares;
  for_each_tap<K>(size, [&](int i, bool first) SSIM_LAMBDA {
    const auto part = item(i);
    const W own = taps.at(i, size) * weight(i);
    const Pair<W> to_pivot = pivot - mean_of(part), weighted = own * to_pivot;
    total = first ? own : own + total;
    sum = first ? Pair<W>{} - weighted : sum - weighted;
    squares = add_variance(part, taps.at(i, size), first ? weighted * to_pivot : weighted * to_pivot + squares);
  });
  out = about_the_mean(pivot, sum, squares, inverse_weight(total, reciprocal));
  return total;
}

}  // namespace ssim
