// The blurs. Each takes a new chunk along its rows, keeps that in a ring, and goes down the ring.
// In the ring, a vector of columns has its rows side by side, so that each chunk is read as one stream.
#pragma once

#include "cpu/kernel/tensor_io.h"
#include "sliding_weights.h"
#include "window_table.h"

namespace ssim::cpu {
namespace {

struct BlurJob {
  const Taps<Vector>& taps;
  int size;
  const Real* from;  // null if the ring's newest chunk is to stay as it is
  Real* const* ring;
  int64_t offset;  // of this job's quantities in each of the ring's chunks
  Real* to;        // null until the ring is full
  int width;
  const Upcoming* upcoming;  // one, or three under a mask
  Real weight_gain = 1;
};

// Where a vector lies in a ring's chunk, if a blur works on `parts` quantities at once.
SSIM_INLINE int64_t place_in_chunk(int parts, int row, int64_t column, int part) {
  return column * CHUNK * parts + (row * parts + part) * LANES;
}

// A copy of the ring's addresses. No store can change it, so the compiler may keep it in registers.
template <int K, int PARTS>
class RingView {
 public:
  SSIM_INLINE explicit RingView(const BlurJob& job) : size_(job.size) {
    for (int i = 0; i <= newest() / CHUNK; ++i) chunks_[i] = job.ring[i] + job.offset;
  }
  SSIM_INLINE int size() const { return K == ANY_SIZE ? size_ : K; }           // of the window
  SSIM_INLINE int newest() const { return chunks_ahead(size() - 1) * CHUNK; }  // the first row of the newest chunk
  SSIM_INLINE Real* at(unsigned row, int64_t column, int part = 0) const {
    return chunks_[row / CHUNK] + place_in_chunk(PARTS, row % CHUNK, column, part);
  }

 private:
  int size_;
  Real* chunks_[K == ANY_SIZE ? MOST_CHUNKS : chunks_ahead(K - 1) + 1];
};

// Runs both directions for each vector of columns. `down` follows one behind, so it never waits for `across`.
template <class Across, class Down>
SSIM_INLINE void across_and_down(const BlurJob& job, int inputs, Across across, Down down) {
  const Upcoming upcoming = *job.upcoming;
  for (int64_t column = 0; column < job.width + LANES; column += LANES) {
    if (column < job.width) {
      upcoming.prefetch(column);
      for (int input = 1; input < inputs; ++input) job.upcoming[input].prefetch(column);
      if (job.from) across(column);
    }
    if (job.to && column > 0) down(column - LANES);
  }
}

// Shuffles need a window whose size is a constant.
template <int K>
SSIM_INLINE Vector load_item(const Real* aligned, int shift) {
  return K == ANY_SIZE ? load(aligned + shift) : load_shifted(aligned, shift);
}

// From one quantity of pixels to the means and variances of windows.
template <int K>
void blur_moments(const BlurJob& given) {
  const BlurJob job = given;
  const RingView<K, 2> ring(job);
  const auto across = [&](int64_t column) SSIM_LAMBDA {
    const auto item = [&](int row, int i) SSIM_LAMBDA { return load_item<K>(job.from + column + row * PITCH, i); };
    Moments<Vector> found[CHUNK];
    separate_moments<K, CHUNK>(job.taps, ring.size(), item, found);
    SSIM_UNROLL
    for (int row = 0; row < CHUNK; ++row) {
      store(ring.at(ring.newest() + row, column, 0), found[row].mean);
      store(ring.at(ring.newest() + row, column, 1), found[row].variance);
    }
  };
  const auto down = [&](int64_t column) SSIM_LAMBDA {
    const auto kept = [&](int row) SSIM_LAMBDA {
      return Moments<Vector>{load(ring.at(row, column, 0)), load(ring.at(row, column, 1))};
    };
    const auto item = [&](int row, int i) SSIM_LAMBDA { return kept(row + i); };
    Moments<Vector> found[CHUNK];
    if constexpr (K == ANY_SIZE) {
      separate_moments<K, CHUNK>(job.taps, ring.size(), item, found);
    } else if constexpr (VECTOR_BYTES == 64 && windows_per_pivot(K) >= CHUNK) {
      // Pairs move half of the work from multipliers to adders, but need AVX-512's 32 registers.
      const auto pivot = [&](int) SSIM_LAMBDA { return kept((CHUNK + K - 1) / 2).mean; };
      paired_moments<K, CHUNK, true>(job.taps, K, item, pivot, found);
    } else {
      sliding_moments<K, CHUNK>(job.taps, kept, found);
    }
    SSIM_UNROLL
    for (int row = 0; row < CHUNK; ++row) {
      store(job.to + row * PITCH + column, found[row].mean);
      store(job.to + QUANTITY + row * PITCH + column, found[row].variance);
    }
  };
  across_and_down(job, 1, across, down);
}

// Left alone, the compiler keeps all that it has loaded for a pivot, for which it has too few registers, and folds the
// pivot's last product into each use. So this hides from it where the pivot came from, and where the items lie.
template <class Cursor>
SSIM_INLINE auto settling(Cursor& cursor) {
  return [&](auto& pivot) SSIM_LAMBDA {
    Cursor& captured = cursor;  // clang captures nothing that only an asm statement names
    asm("" : "+m"(pivot), "+r"(captured));
  };
}

// `place(quantity)` says where each goes.
template <int K, class Weight, class Item, class Place>
SSIM_INLINE void store_masked_moments(const BlurJob& job, int size, Pair<Vector> pivot, Weight weight, Item item,
                                      Place place) {
  Moments<Pair<Vector>> found;
  store(place(WINDOW_WEIGHT), masked_moments<K>(job.taps, size, pivot, weight, item, reciprocal, found));
  store(place(MEAN_S), found.mean.s), store(place(VARIANCE_S), found.variance.s);
  store(place(MEAN_D), found.mean.d), store(place(VARIANCE_D), found.variance.d);
}

// All rows find their pivots first, since each of those is a long chain of steps that wait for each other.
template <int K>
SSIM_INLINE void masked_moments_across(const BlurJob& job, const RingView<K, 5>& ring, int64_t column) {
  const auto for_each_row = [&](auto visit) SSIM_LAMBDA {
#pragma GCC unroll 1
    for (int row = 0; row < CHUNK; ++row) {
      const Real* first = job.from + row * PITCH + column;
      const auto pixel = [&](int quantity, int i) SSIM_LAMBDA { return load_item<K>(first + quantity * QUANTITY, i); };
      visit(
          row, [&](int i) SSIM_LAMBDA { return pixel(PIXEL_WEIGHT, i); },
          [&](int i) SSIM_LAMBDA { return Pair<Vector>{pixel(S, i), pixel(D, i)}; });
    }
  };
  Pair<Vector> pivots[CHUNK];
  for_each_row([&](int row, auto weight, auto item) SSIM_LAMBDA {
    pivots[row] = masked_pivot<K>(ring.size(), broadcast(job.weight_gain), weight, item, reciprocal);
  });
  for_each_row([&](int row, auto weight, auto item) SSIM_LAMBDA {
    Real* const to = ring.at(ring.newest(), column) + place_in_chunk(5, row, 0, 0);
    store_masked_moments<K>(job, ring.size(), pivots[row], weight, item,
                            [&](int quantity) SSIM_LAMBDA { return to + quantity * LANES; });
  });
}

template <int K>
SSIM_INLINE void masked_moments_down(const BlurJob& job, const RingView<K, 5>& ring, int64_t column) {
  Real* const to = job.to + column;
  int64_t offset = place_in_chunk(5, 0, column, 0);
  asm("" : "+r"(offset));  // or the compiler keeps a pointer for each item
  const auto kept = [&](int row, int quantity) SSIM_LAMBDA { return load(ring.at(row, 0, quantity) + offset); };
  const auto place = [&](int row, int quantity) SSIM_LAMBDA { return to + quantity * QUANTITY + row * PITCH; };
  if constexpr (K == ANY_SIZE) {
    for (int row = 0; row < CHUNK; ++row) {
      const auto item = [&](int i) SSIM_LAMBDA {
        const int at = row + i;
        return Moments<Pair<Vector>>{{kept(at, MEAN_S), kept(at, MEAN_D)},
                                     {kept(at, VARIANCE_S), kept(at, VARIANCE_D)}};
      };
      const auto weight = [&](int i) SSIM_LAMBDA { return kept(row + i, WINDOW_WEIGHT); };
      const auto pivot = masked_pivot<K>(ring.size(), broadcast(job.weight_gain), weight, item, reciprocal);
      store_masked_moments<K>(job, ring.size(), pivot, weight, item,
                              [&](int quantity) SSIM_LAMBDA { return place(row, quantity); });
    }
  } else {
    const auto weight = [&](int row) SSIM_LAMBDA { return kept(row, WINDOW_WEIGHT); };
    const SlidingWeights<K, CHUNK, Vector> weights(job.taps, weight, reciprocal);
    SSIM_UNROLL
    for (int row = 0; row < CHUNK; ++row) store(place(row, WINDOW_WEIGHT), weights.totals[row]);
    SSIM_UNROLL
    for (int mean = MEAN_S; mean <= MEAN_D; mean += 2) {
      Moments<Vector> found[CHUNK];
      const auto item = [&](int row) SSIM_LAMBDA { return Moments<Vector>{kept(row, mean), kept(row, mean + 1)}; };
      weights.find_moments(job.taps, weight, item, settling(offset), found);
      SSIM_UNROLL
      for (int row = 0; row < CHUNK; ++row)
        store(place(row, mean), found[row].mean), store(place(row, mean + 1), found[row].variance);
    }
  }
}

// From all three quantities of pixels to all five of windows.
template <int K>
void blur_masked_moments(const BlurJob& given) {
  const BlurJob job = given;
  const RingView<K, 5> ring(job);
  across_and_down(
      job, 3, [&](int64_t column) SSIM_LAMBDA { masked_moments_across(job, ring, column); },
      [&](int64_t column) SSIM_LAMBDA { masked_moments_down(job, ring, column); });
}

// From one map of the windows' slopes, behind a halo of zeros, to its sums at each pixel.
template <int K>
void blur_slopes(const BlurJob& given) {
  const BlurJob job = given;
  const RingView<K, 1> ring(job);
  const int halo = ring.size() - 1;
  const auto across = [&](int64_t column) SSIM_LAMBDA {
    const Real* const aligned = job.from + halo + column;
    const auto item = [&](int row, int i) SSIM_LAMBDA { return load_item<K>(aligned + row * PITCH, i - halo); };
    Vector sums[CHUNK];
    blur<K, CHUNK>(job.taps, ring.size(), item, sums);
    SSIM_UNROLL
    for (int row = 0; row < CHUNK; ++row) store(ring.at(ring.newest() + row, column), sums[row]);
  };
  const auto down = [&](int64_t column) SSIM_LAMBDA {
    const auto item = [&](int row, int i) SSIM_LAMBDA { return load(ring.at(ring.newest() - halo + row + i, column)); };
    Vector sums[CHUNK];
    blur<K, CHUNK>(job.taps, ring.size(), item, sums);
    SSIM_UNROLL
    for (int row = 0; row < CHUNK; ++row) store(job.to + row * PITCH + column, sums[row]);
  };
  across_and_down(job, 1, across, down);
}

struct Blurs {
  void (*moments)(const BlurJob&);
  void (*masked_moments)(const BlurJob&);
  void (*slopes)(const BlurJob&);
};

template <int SIZE>
constexpr Blurs blurs_of_size() {
  constexpr int K = unrolls(SIZE) ? SIZE : ANY_SIZE;
  return {blur_moments<K>, blur_masked_moments<K>, blur_slopes<K>};
}

Blurs find_blurs(int size) {
  if (size < MIN_WINDOW || size > MAX_UNROLLED_WINDOW) return blurs_of_size<ANY_SIZE>();
  return for_window_size(size, [](auto constant) { return blurs_of_size<decltype(constant)::value>(); });
}

}  // namespace
}  // namespace ssim::cpu
