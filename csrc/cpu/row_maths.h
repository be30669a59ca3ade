// The maths of pixel.h along a scratch row.
#pragma once

#include "cpu/rows.h"
#include "pixel.h"

namespace ssim::cpu {

// Replaces x and y by s and d. `kept` is a row of the mask, or null.
SSIM_INLINE void sum_and_difference(float* x, float* y, const uint8_t* kept, int width) {
  for (int i = 0; i < width; i += LANES) {
    const Vector s = load(x + i) + load(y + i), d = load(x + i) - load(y + i);
    store(x + i, s);
    store(y + i, kept ? mark_dropped(d, is_set(kept + i)) : d);
  }
}

// In short float32 runs, since a long one drifts on flat images.
template <class Term>
SSIM_INLINE double sum_row(const float* row, int count, Term term) {
  constexpr int RUNS = 4, RUN_LENGTH = 8;
  constexpr Vector LANE = {0, 1, 2, 3, 4, 5, 6, 7};
  double total = 0;
  for (int i = 0; i < count;) {
    const int end = lesser(i + RUNS * RUN_LENGTH * LANES, count);
    Vector runs[RUNS] = {};
    for (; i + RUNS * LANES <= end; i += RUNS * LANES) {
      SSIM_UNROLL
      for (int run = 0; run < RUNS; ++run) runs[run] += term(load(row + i + run * LANES));
    }
    Vector rest{};
    for (; i < end; i += LANES) rest += LANE < Vector{} + float(end - i) ? term(load(row + i)) : Vector{};
    const Vector sum = (runs[0] + runs[1]) + (runs[2] + runs[3]) + rest;
    total += ((sum[0] + sum[4]) + (sum[2] + sum[6])) + double((sum[1] + sum[5]) + (sum[3] + sum[7]));
  }
  return total;
}

SSIM_INLINE double sum_values(const float* row, int count) {
  return sum_row(row, count, [](Vector value) __attribute__((always_inline)) { return value; });
}

// Leaves out the marks of dropped pixels.
SSIM_INLINE double sum_magnitudes(const float* d, int count) {
  return sum_row(d, count, [](Vector value) __attribute__((always_inline)) {
    const Vector magnitude = value > -value ? value : -value;
    return magnitude > Vector{} ? magnitude : Vector{};
  });
}

struct WindowRow {
  const float *s, *d;    // a row of means, and below it one of variances
  const float* factors;  // what each window counts for in the gradient
  float* dissimilarities;
  float* slopes;  // one row for each map
  int width;
};

// With DROPS, a window that touches a dropped pixel gets zeros.
template <int GRADIENTS, bool DROPS>
SSIM_INLINE void score_windows(Formula formula, WindowRow row) {
  for (int i = 0; i < row.width; i += LANES) {
    const Moments<Vector> s{load(row.s + i), load(row.s + PITCH + i)};
    const Moments<Vector> d{load(row.d + i), load(row.d + PITCH + i)};
    const auto put = [&](float* to, Vector value) __attribute__((always_inline)) {
      store(to + i, DROPS ? zero_if_dropped(value, d.mean) : value);
    };
    const Score<Vector> score(formula, s, d, [](Vector value) __attribute__((always_inline)) { return 1.f / value; });
    put(row.dissimilarities, score.dissimilarity());
    if constexpr (GRADIENTS > 0) {
      const Slopes<Vector> slopes = score.slopes(formula, load(row.factors + i));
      put(row.slopes, slopes.by_s);
      put(row.slopes + PITCH, slopes.by_d);
      put(row.slopes + 2 * PITCH, slopes.base);
      if (GRADIENTS == 2) put(row.slopes + 3 * PITCH, slopes.base_y);
    }
  }
}

inline auto find_scorer(int gradients, bool drops) {
  const decltype(Clones<score_windows<0, false>>::best()) scorers[3][2] = {
      {Clones<score_windows<0, false>>::best(), Clones<score_windows<0, true>>::best()},
      {Clones<score_windows<1, false>>::best(), Clones<score_windows<1, true>>::best()},
      {Clones<score_windows<2, false>>::best(), Clones<score_windows<2, true>>::best()}};
  return scorers[gradients][drops];
}

struct PixelRow {
  const float *s, *d;
  const float* blurred;  // the slope maps, a chunk of rows apart
  bool masked;
  float* gradient;
  int width;
};

template <int INPUT>
SSIM_INLINE void pixel_gradients(PixelRow row) {
  constexpr int MAP = CHUNK * PITCH;
  for (int i = 0; i < row.width; i += LANES) {
    const float* maps = row.blurred + i;
    const Slopes<Vector> blurred{load(maps), load(maps + MAP), load(maps + 2 * MAP), load(maps + 3 * MAP)};
    const Vector d = load(row.d + i);
    const Vector gradient = pixel_gradient(INPUT, blurred, load(row.s + i), d);
    store(row.gradient + i, row.masked ? zero_if_dropped(gradient, d) : gradient);
  }
}

SSIM_INLINE void add_l1_gradients(PixelRow row, int input, float factor) {
  for (int i = 0; i < row.width; i += LANES) {
    store(row.gradient + i, add_l1_gradient(input, load(row.gradient + i), load(row.d + i), factor));
  }
}

}  // namespace ssim::cpu
