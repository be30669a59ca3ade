// The blurs. Each takes a new chunk along its rows, keeps that in a ring, and goes down the ring.
// In the ring, a vector of columns has its rows side by side, so that each chunk is read as one stream.
#pragma once

#include "cpu/kernel/tensor_io.h"
#include "masked_moments.h"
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

// From one quantity of pixels to the means and variances of windows.
template <int K>
void blur_moments(const BlurJob& given) {
  const BlurJob job = given;
  const Upcoming upcoming = *job.upcoming;
  const RingView<K, 2> ring(job);
  for (int64_t column = 0; column < job.width; column += LANES) {
    upcoming.prefetch(column);
    const auto across = [&](int row, int i) SSIM_LAMBDA { return load(job.from + column + row * PITCH + i); };
    const auto down = [&](int row) SSIM_LAMBDA {
      return Moments<Vector>{load(ring.at(row, column, 0)), load(ring.at(row, column, 1))};
    };
    Moments<Vector> found[CHUNK];
    if (job.from) {
      separate_moments<K, CHUNK>(job.taps, ring.size(), across, found);
      SSIM_UNROLL
      for (int row = 0; row < CHUNK; ++row) {
        store(ring.at(ring.newest() + row, column, 0), found[row].mean);
        store(ring.at(ring.newest() + row, column, 1), found[row].variance);
      }
    }
    if (!job.to) continue;
    if constexpr (K == ANY_SIZE) {
      separate_moments<K, CHUNK>(
          job.taps, ring.size(), [&](int row, int i) SSIM_LAMBDA { return down(row + i); }, found);
    } else {
      sliding_moments<K, CHUNK>(job.taps, down, found);
    }
    SSIM_UNROLL
    for (int row = 0; row < CHUNK; ++row) {
      store(job.to + row * PITCH + column, found[row].mean);
      store(job.to + QUANTITY + row * PITCH + column, found[row].variance);
    }
  }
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
template <int K, class Weight, class Item, class Settle, class Place>
SSIM_INLINE void store_masked_moments(const BlurJob& job, int size, Weight weight, Item item, Settle settle,
                                      Place place) {
  Moments<Pair<Vector>> found;
  store(place(WINDOW_WEIGHT),
        masked_moments<K>(job.taps, size, broadcast(job.weight_gain), weight, item, reciprocal, settle, found));
  store(place(MEAN_S), found.mean.s), store(place(VARIANCE_S), found.variance.s);
  store(place(MEAN_D), found.mean.d), store(place(VARIANCE_D), found.variance.d);
}

template <int K>
SSIM_INLINE void masked_moments_across(const BlurJob& job, const RingView<K, 5>& ring, int64_t column) {
#pragma GCC unroll 1
  for (int row = 0; row < CHUNK; ++row) {
    const Real* first = job.from + row * PITCH + column;
    Real* const to = ring.at(ring.newest(), column) + place_in_chunk(5, row, 0, 0);
    const auto pixel = [&](int quantity, int i) SSIM_LAMBDA { return load(first + quantity * QUANTITY + i); };
    store_masked_moments<K>(
        job, ring.size(), [&](int i) SSIM_LAMBDA { return pixel(PIXEL_WEIGHT, i); },
        [&](int i) SSIM_LAMBDA { return Pair<Vector>{pixel(S, i), pixel(D, i)}; }, settling(first),
        [&](int quantity) SSIM_LAMBDA { return to + quantity * LANES; });
  }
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
      store_masked_moments<K>(
          job, ring.size(), [&](int i) SSIM_LAMBDA { return kept(row + i, WINDOW_WEIGHT); }, item, settling(offset),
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
  for (int64_t column = 0; column < job.width; column += LANES) {
    for (int input = 0; input < 3; ++input) job.upcoming[input].prefetch(column);
    if (job.from) masked_moments_across(job, ring, column);
    if (job.to) masked_moments_down(job, ring, column);
  }
}

// From one map of the windows' slopes, behind a halo of zeros, to its sums at each pixel.
template <int K>
void blur_slopes(const BlurJob& given) {
  const BlurJob job = given;
  const Upcoming upcoming = *job.upcoming;
  const RingView<K, 1> ring(job);
  for (int64_t column = 0; column < job.width; column += LANES) {
    upcoming.prefetch(column);
    const auto across = [&](int row, int i) SSIM_LAMBDA { return load(job.from + column + row * PITCH + i); };
    const auto down = [&](int row, int i)
                          SSIM_LAMBDA { return load(ring.at(ring.newest() - (ring.size() - 1) + row + i, column)); };
    Vector sums[CHUNK];
    if (job.from) {
      blur<K, CHUNK>(job.taps, ring.size(), across, sums);
      SSIM_UNROLL
      for (int row = 0; row < CHUNK; ++row) store(ring.at(ring.newest() + row, column), sums[row]);
    }
    if (!job.to) continue;
    blur<K, CHUNK>(job.taps, ring.size(), down, sums);
    SSIM_UNROLL
    for (int row = 0; row < CHUNK; ++row) store(job.to + row * PITCH + column, sums[row]);
  }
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
