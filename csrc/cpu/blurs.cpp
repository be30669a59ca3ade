#include "cpu/blurs.h"

#include "window_table.h"

namespace ssim::cpu {
namespace {

constexpr int ANY_SIZE = 0;  // as K: the loops over taps are not unrolled

template <int K, class Visit>
SSIM_INLINE void for_each_tap(int count, Visit visit) {
  visit(0, std::true_type{});
  if constexpr (K == ANY_SIZE) {
    for (int i = 1; i < count; ++i) visit(i, std::false_type{});
  } else {
    SSIM_UNROLL
    for (int i = 1; i < count; ++i) visit(i, std::false_type{});
  }
}

// A copy of the ring's addresses. No store can change it, so the compiler may keep it in registers.
template <int K, int PARTS>
class RingView {
 public:
  SSIM_INLINE RingView(const BlurJob& job, int size) : newest(chunks_ahead(size - 1) * CHUNK) {
    for (int i = 0; i <= newest / CHUNK; ++i) chunks_[i] = job.ring[i] + job.offset;
  }
  SSIM_INLINE float* at(unsigned row, int column, int part = 0) const {
    return chunks_[row / CHUNK] + column * CHUNK * PARTS + (row % CHUNK * PARTS + part) * LANES;
  }

  const int newest;  // the first row of the newest chunk

 private:
  float* chunks_[chunks_ahead((K == ANY_SIZE ? MAX_WINDOW : K) - 1) + 1];
};

// Like sliding_moments, for windows that share no items: each pivots on its own middle. `item(row, i)` gives a value,
// or Moments to merge. Mirrored taps are paired, which keeps the adders busy too.
template <int K, class Item>
SSIM_INLINE void separate_moments(const Taps<Vector>& taps, int size, Item item, Moments<Vector>* out) {
  constexpr bool MERGING = std::is_same_v<decltype(item(0, 0)), Moments<Vector>>;
  const auto value = [&](int row, int i) SSIM_LAMBDA {
    if constexpr (MERGING) return item(row, i).mean;
    else return item(row, i);
  };
  Vector pivots[CHUNK], sums[CHUNK], squares[CHUNK];
  for_each_tap<K>(size / 2, [&](int i, auto first) SSIM_LAMBDA {
    SSIM_UNROLL
    for (int row = 0; row < CHUNK; ++row) {
      if (first) pivots[row] = value(row, size / 2);
      // This way round, each load is part of its subtraction.
      const Vector left = pivots[row] - value(row, i), right = pivots[row] - value(row, size - 1 - i);
      Vector pair = left + right, pair_squares = left * left + right * right;
      if constexpr (MERGING) pair_squares += item(row, i).variance + item(row, size - 1 - i).variance;
      sums[row] = first ? taps.half[i] * pair : taps.half[i] * pair + sums[row];
      squares[row] = first ? taps.half[i] * pair_squares : taps.half[i] * pair_squares + squares[row];
    }
  });
  SSIM_UNROLL
  for (int row = 0; row < CHUNK; ++row) {
    if constexpr (MERGING) {
      if (size % 2) squares[row] += taps.half[size / 2] * item(row, size / 2).variance;
    }
    out[row] = {pivots[row] - sums[row], squares[row] - sums[row] * sums[row]};
  }
}

template <int K>
SSIM_INLINE void moments(const BlurJob& given) {
  const BlurJob job = given;
  const int size = K == ANY_SIZE ? job.size : K;
  const RingView<K, 2> ring(job, size);
  for (int column = 0; column < job.width; column += LANES) {
    job.upcoming.prefetch(column);
    const auto across = [&](int row, int i) SSIM_LAMBDA { return load(job.from + column + row * PITCH + i); };
    const auto down = [&](int row) SSIM_LAMBDA {
      return Moments<Vector>{load(ring.at(row, column, 0)), load(ring.at(row, column, 1))};
    };
    Moments<Vector> found[CHUNK];
    if (job.from) {
      separate_moments<K>(job.taps, size, across, found);
      SSIM_UNROLL
      for (int row = 0; row < CHUNK; ++row) {
        store(ring.at(ring.newest + row, column, 0), found[row].mean);
        store(ring.at(ring.newest + row, column, 1), found[row].variance);
      }
    }
    if (!job.to) continue;
    if constexpr (K == ANY_SIZE) {
      separate_moments<K>(job.taps, size, [&](int row, int i) SSIM_LAMBDA { return down(row + i); }, found);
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

// For each row of a chunk, the sum of tap i * item(row, i), with mirrored taps paired.
template <int K, class Item>
SSIM_INLINE void weigh(const Taps<Vector>& taps, int size, Item item, Vector* sums) {
  for_each_tap<K>(size / 2, [&](int i, auto first) SSIM_LAMBDA {
    SSIM_UNROLL
    for (int row = 0; row < CHUNK; ++row) {
      const Vector pair = item(row, i) + item(row, size - 1 - i);
      sums[row] = first ? taps.half[i] * pair : taps.half[i] * pair + sums[row];
    }
  });
  if (size % 2 == 0) return;
  SSIM_UNROLL
  for (int row = 0; row < CHUNK; ++row) sums[row] += taps.half[size / 2] * item(row, size / 2);
}

template <int K>
SSIM_INLINE void spread(const BlurJob& given) {
  const BlurJob job = given;
  const int size = K == ANY_SIZE ? job.size : K;
  const RingView<K, 1> ring(job, size);
  for (int column = 0; column < job.width; column += LANES) {
    job.upcoming.prefetch(column);
    const auto across = [&](int row, int i) SSIM_LAMBDA { return load(job.from + column + row * PITCH + i); };
    const auto down = [&](int row, int i)
                          SSIM_LAMBDA { return load(ring.at(ring.newest - (size - 1) + row + i, column)); };
    Vector sums[CHUNK] = {};
    if (job.from) weigh<K>(job.taps, size, across, sums);
    SSIM_UNROLL
    for (int row = 0; row < CHUNK; ++row) store(ring.at(ring.newest + row, column), sums[row]);
    if (!job.to) continue;
    weigh<K>(job.taps, size, down, sums);
    SSIM_UNROLL
    for (int row = 0; row < CHUNK; ++row) store(job.to + row * PITCH + column, sums[row]);
  }
}

template <int K>
Blurs blurs_of_size() {
  return {Clones<moments<K>>::best(), Clones<spread<K>>::best()};
}

}  // namespace

Blurs find_blurs(int size) {
  if (size > MAX_UNROLLED_WINDOW) return blurs_of_size<ANY_SIZE>();
  return for_window_size(size, [](auto constant) { return blurs_of_size<decltype(constant)::value>(); });
}

}  // namespace ssim::cpu
