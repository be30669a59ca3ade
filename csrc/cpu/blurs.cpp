#include "cpu/blurs.h"

#include "window_table.h"

namespace ssim::cpu {
namespace {

// No store can change a copy, so the compiler may keep it in registers.
template <int K>
SSIM_INLINE Taps<Vector> local_copy(const Taps<Vector>& taps) {
  Taps<Vector> copy;
  SSIM_UNROLL
  for (int i = 0; i < (K + 1) / 2; ++i) copy.half[i] = taps.half[i];
  return copy;
}

// Each lane pivots on its own window's middle. Mirrored taps are paired, which keeps the adders busy too.
template <int K>
SSIM_INLINE void moments_across(const Taps<Vector>& given, const float* pixels, float* moments, int width) {
  const Taps<Vector> taps = local_copy<K>(given);
  for (int column = 0; column < width; column += LANES) {
    const float* first = pixels + column;
    const Vector pivot = load(first + K / 2);
    Vector sum, squares;
    SSIM_UNROLL
    for (int i = 0; i < K / 2; ++i) {
      const Vector left = load(first + i) - pivot, right = load(first + K - 1 - i) - pivot;
      const Vector pair = left + right, pair_squares = left * left + right * right;
      sum = i == 0 ? taps.half[i] * pair : taps.half[i] * pair + sum;
      squares = i == 0 ? taps.half[i] * pair_squares : taps.half[i] * pair_squares + squares;
    }
    store(moments + column, sum + pivot);
    store(moments + PITCH + column, squares - sum * sum);
  }
}

template <int K>
SSIM_INLINE void moments_down(const Taps<Vector>& given, const float* const* ring, int offset, float* moments,
                              int width, Upcoming upcoming) {
  const Taps<Vector> taps = local_copy<K>(given);
  for (int column = 0; column < width; column += LANES) {
    upcoming.prefetch(column);
    const auto of_row = [&](int row) __attribute__((always_inline)) {
      const float* mean = ring[row] + (offset + column);
      return Moments<Vector>{load(mean), load(mean + PITCH)};
    };
    Moments<Vector> merged[CHUNK];
    sliding_moments<K, CHUNK>(taps, of_row, merged);
    SSIM_UNROLL
    for (int row = 0; row < CHUNK; ++row) {
      store(moments + 2 * row * PITCH + column, merged[row].mean);
      store(moments + (2 * row + 1) * PITCH + column, merged[row].variance);
    }
  }
}

template <int K>
SSIM_INLINE void spread_across(const Taps<Vector>& given, const float* from, float* to, int width) {
  const Taps<Vector> taps = local_copy<K>(given);
  constexpr int VECTORS = 2;  // whose sums are independent, and which share loads
  for (int column = 0; column < width; column += VECTORS * LANES) {
    Vector sums[VECTORS];
    SSIM_UNROLL
    for (int i = 0; i < (K + 1) / 2; ++i) {
      SSIM_UNROLL
      for (int v = 0; v < VECTORS; ++v) {
        Vector pair = load_shifted(from + column, v * LANES + i);
        if (2 * i != K - 1) pair += load_shifted(from + column, v * LANES + K - 1 - i);
        sums[v] = i == 0 ? taps.half[i] * pair : taps.half[i] * pair + sums[v];
      }
    }
    SSIM_UNROLL
    for (int v = 0; v < VECTORS; ++v) store(to + column + v * LANES, sums[v]);
  }
}

template <int K>
SSIM_INLINE void spread_down(const Taps<Vector>& given, const float* const* ring, int offset, float* to, int width,
                             Upcoming upcoming) {
  const Taps<Vector> taps = local_copy<K>(given);
  for (int column = 0; column < width; column += LANES) {
    upcoming.prefetch(column);
    Vector sums[CHUNK] = {};
    SSIM_UNROLL
    for (int i = 0; i < CHUNK + K - 1; ++i) {
      const Vector value = load(ring[i] + (offset + column));
      SSIM_UNROLL
      for (int row = 0; row < CHUNK; ++row) {
        if (i >= row && i - row < K) sums[row] += taps.at<K>(i - row) * value;
      }
    }
    SSIM_UNROLL
    for (int row = 0; row < CHUNK; ++row) store(to + row * PITCH + column, sums[row]);
  }
}

}  // namespace

Blurs find_blurs(int size) {
  return for_window_size(size, [](auto constant) {
    constexpr int K = decltype(constant)::value;
    return Blurs{Clones<moments_across<K>>::best(), Clones<moments_down<K>>::best(), Clones<spread_across<K>>::best(),
                 Clones<spread_down<K>>::best()};
  });
}

}  // namespace ssim::cpu
