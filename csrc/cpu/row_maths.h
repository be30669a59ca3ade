// The maths of pixel.h along a scratch row.
#pragma once

#include "cpu/rows.h"
#include "pixel.h"

namespace ssim::cpu {

// Replaces x and y by s and d. `kept` is a row of the mask, or null.
SSIM_INLINE void sum_and_difference(float* x, float* y, const float* kept, int width) {
  for (int i = 0; i < width; i += LANES) {
    const Vector s = load(x + i) + load(y + i), d = load(x + i) - load(y + i);
    store(x + i, s);
    store(y + i, kept ? mark_dropped(d, load(kept + i) != Vector{}) : d);
  }
}

// In short float32 runs, since a long one drifts on flat images.
template <class Term>
SSIM_INLINE double sum_row(const float* row, int count, Term term) {
  using Doubles = double __attribute__((vector_size(LANES * sizeof(double))));
  constexpr int RUN = 8 * LANES;
  constexpr Vector LANE = {0, 1, 2, 3, 4, 5, 6, 7};
  Doubles totals{};
  for (int start = 0; start < count; start += RUN) {
    const int end = lesser(start + RUN, count);
    Vector run{};
    int i = start;
    for (; i + LANES <= end; i += LANES) run += term(load(row + i));
    if (i < end) run += LANE < Vector{} + float(end - i) ? term(load(row + i)) : Vector{};
    totals += __builtin_convertvector(run, Doubles);
  }
  double total = 0;
  for (int lane = 0; lane < LANES; ++lane) total += totals[lane];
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
  const float *mean_s, *variance_s, *mean_d, *variance_d;
  const float* factors;  // what each window counts for in the gradient
  float* dissimilarities;
  float* slopes;  // one row for each map
  int width;
};

// With DROPS, a window that touches a dropped pixel gets zeros.
template <int GRADIENTS, bool DROPS>
SSIM_INLINE void score_windows(Formula formula, WindowRow row) {
  for (int i = 0; i < row.width; i += LANES) {
    const Moments<Vector> s{load(row.mean_s + i), load(row.variance_s + i)};
    const Moments<Vector> d{load(row.mean_d + i), load(row.variance_d + i)};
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
