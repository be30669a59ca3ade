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

template <int K>
SSIM_INLINE void moments_down(const Taps<Vector>& given, const float* pixels, float* means, float* variances,
                              int width) {
  const Taps<Vector> taps = local_copy<K>(given);
  for (int column = 0; column < width; column += LANES) {
    Moments<Vector> moments[CHUNK];
    const auto pixel = [&](int row) __attribute__((always_inline)) { return load(pixels + row * PITCH + column); };
    sliding_moments<K, CHUNK>(taps, pixel, moments);
    SSIM_UNROLL
    for (int row = 0; row < CHUNK; ++row) {
      store(means + row * PITCH + column, moments[row].mean);
      store(variances + row * PITCH + column, moments[row].variance);
    }
  }
}

// Each lane pivots on its own window's middle. Mirrored taps are paired, which keeps the adders busy too.
template <int K>
SSIM_INLINE void moments_across(const Taps<Vector>& given, float* means, float* variances, int width) {
  const Taps<Vector> taps = local_copy<K>(given);
  for (int column = 0; column < width; column += LANES) {
    const float *mean = means + column, *variance = variances + column;
    const Vector pivot = load(mean + K / 2);
    Vector sum{}, squares{};
    if constexpr (K % 2) squares = taps.half[K / 2] * load(variance + K / 2);
    SSIM_UNROLL
    for (int i = 0; i < K / 2; ++i) {
      const Vector left = load(mean + i) - pivot, right = load(mean + K - 1 - i) - pivot;
      sum += taps.half[i] * (left + right);
      squares += taps.half[i] * (left * left + (right * right + (load(variance + i) + load(variance + K - 1 - i))));
    }
    store(means + column, sum + pivot);
    store(variances + column, squares - sum * sum);
  }
}

template <int K>
SSIM_INLINE void spread_across(const Taps<Vector>& given, const float* from, float* to, int width) {
  const Taps<Vector> taps = local_copy<K>(given);
  for (int column = 0; column < width; column += LANES) {
    const float* first = from + column;
    Vector sum{};
    if constexpr (K % 2) sum = taps.half[K / 2] * load(first + K / 2);
    SSIM_UNROLL
    for (int i = 0; i < K / 2; ++i) sum += taps.half[i] * (load(first + i) + load(first + K - 1 - i));
    store(to + column, sum);
  }
}

template <int K>
SSIM_INLINE void spread_down(const Taps<Vector>& given, const float* from, float* to, int width) {
  const Taps<Vector> taps = local_copy<K>(given);
  for (int column = 0; column < width; column += LANES) {
    Vector sums[CHUNK] = {};
    SSIM_UNROLL
    for (int i = 0; i < CHUNK + K - 1; ++i) {
      const Vector value = load(from + i * PITCH + column);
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
    return Blurs{Clones<moments_down<K>>::best(), Clones<moments_across<K>>::best(), Clones<spread_across<K>>::best(),
                 Clones<spread_down<K>>::best()};
  });
}

}  // namespace ssim::cpu
