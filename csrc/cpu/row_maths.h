// The maths of pixel.h along a chunk's scratch rows.
#pragma once

#include "cpu/rows.h"
#include "pixel.h"

namespace ssim::cpu {

// Calls visit(offset) for each vector of the rows.
template <class Visit>
SSIM_INLINE void for_each_vector(int rows, int width, Visit visit) {
  for (int first = 0; first < rows * PITCH; first += PITCH) {
    for (int i = first; i < first + width; i += LANES) visit(i);
  }
}

// Replaces x and y by s and d. `kept` holds rows of the mask, or is null.
SSIM_INLINE void sum_and_difference(float* x, float* y, const uint8_t* kept, int rows, int width) {
  for_each_vector(rows, width, [&](int i) SSIM_LAMBDA {
    const Vector s = load(x + i) + load(y + i), d = load(x + i) - load(y + i);
    store(x + i, s);
    store(y + i, kept ? mark_dropped(d, is_set(kept + i)) : d);
  });
}

// In short float32 runs, since a long one drifts on flat images.
template <class Term>
SSIM_INLINE double sum_rows(const float* first, int rows, int width, Term term) {
  constexpr int RUN = 8 * LANES;
  constexpr Vector LANE = {0, 1, 2, 3, 4, 5, 6, 7};
  double total = 0;
  for (int begin = 0; begin < width; begin += RUN) {
    Vector sum{};
    for (int i = begin; i < lesser(begin + RUN, width); i += LANES) {
      Vector column{};
      SSIM_UNROLL
      for (int row = 0; row < CHUNK; ++row) {
        if (row < rows) column += term(load(first + row * PITCH + i));
      }
      sum += i + LANES <= width ? column : LANE < Vector{} + float(width - i) ? column : Vector{};
    }
    total += ((sum[0] + sum[4]) + (sum[2] + sum[6])) + double((sum[1] + sum[5]) + (sum[3] + sum[7]));
  }
  return total;
}

SSIM_INLINE double sum_values(const float* first, int rows, int width) {
  return sum_rows(first, rows, width, [](Vector value) SSIM_LAMBDA { return value; });
}

// Leaves out the marks of dropped pixels.
SSIM_INLINE double sum_magnitudes(const float* d, int rows, int width) {
  return sum_rows(d, rows, width, [](Vector value) SSIM_LAMBDA {
    const Vector magnitude = value > -value ? value : -value;
    return magnitude > Vector{} ? magnitude : Vector{};
  });
}

struct WindowRows {
  const float* moments;  // the mean and variance of s, and of d
  const float* factors;  // what each window counts for in the gradient, or null if that is `factor` for all
  float factor;
  float* dissimilarities;
  float* slopes;  // one quantity for each map
  int rows, width;
};

// With DROPS, a window that touches a dropped pixel gets zeros.
template <int GRADIENTS, bool DROPS>
SSIM_INLINE void score_windows(Formula formula, WindowRows chunk) {
  for_each_vector(chunk.rows, chunk.width, [&](int i) SSIM_LAMBDA {
    const float* moments = chunk.moments + i;
    const Moments<Vector> s{load(moments), load(moments + QUANTITY)};
    const Moments<Vector> d{load(moments + 2 * QUANTITY), load(moments + 3 * QUANTITY)};
    const auto put = [&](float* to, Vector value)
                         SSIM_LAMBDA { store(to + i, DROPS ? zero_if_dropped(value, d.mean) : value); };
    const Score<Vector> score(formula, s, d, [](Vector value) SSIM_LAMBDA { return 1.f / value; });
    put(chunk.dissimilarities, score.dissimilarity());
    if constexpr (GRADIENTS > 0) {
      const Vector factor = chunk.factors ? load(chunk.factors + i) : chunk.factor - Vector{};
      const Slopes<Vector> slopes = score.slopes(formula, factor);
      put(chunk.slopes, slopes.by_s);
      put(chunk.slopes + QUANTITY, slopes.by_d);
      put(chunk.slopes + 2 * QUANTITY, slopes.base);
      if (GRADIENTS == 2) put(chunk.slopes + 3 * QUANTITY, slopes.base_y);
    }
  });
  // The last vector has run on into the halo of zeros.
  for (int row = 0; row < slope_maps(GRADIENTS) * CHUNK; ++row)
    store(chunk.slopes + row * PITCH + chunk.width, Vector{});
}

inline auto find_scorer(int gradients, bool drops) {
  const decltype(Clones<score_windows<0, false>>::best()) scorers[3][2] = {
      {Clones<score_windows<0, false>>::best(), Clones<score_windows<0, true>>::best()},
      {Clones<score_windows<1, false>>::best(), Clones<score_windows<1, true>>::best()},
      {Clones<score_windows<2, false>>::best(), Clones<score_windows<2, true>>::best()}};
  return scorers[gradients][drops];
}

struct PixelRows {
  const float* pixels;   // s and d
  const float* blurred;  // the slope maps
  bool masked;
  float* gradient;
  int rows, width;
};

template <int INPUT>
SSIM_INLINE void pixel_gradients(PixelRows chunk) {
  for_each_vector(chunk.rows, chunk.width, [&](int i) SSIM_LAMBDA {
    const float* maps = chunk.blurred + i;
    const Slopes<Vector> blurred{load(maps), load(maps + QUANTITY), load(maps + 2 * QUANTITY),
                                 load(maps + 3 * QUANTITY)};
    const Vector d = load(chunk.pixels + QUANTITY + i);
    const Vector gradient = pixel_gradient(INPUT, blurred, load(chunk.pixels + i), d);
    store(chunk.gradient + i, chunk.masked ? zero_if_dropped(gradient, d) : gradient);
  });
}

SSIM_INLINE void add_l1_gradients(float* gradient, const float* d, int width, int input, float factor) {
  for (int i = 0; i < width; i += LANES)
    store(gradient + i, add_l1_gradient(input, load(gradient + i), load(d + i), factor));
}

}  // namespace ssim::cpu
