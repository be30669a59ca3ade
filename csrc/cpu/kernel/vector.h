// Vectors of Real, as wide as the instruction set's.
#pragma once

#include <cstring>
#include <utility>
#ifdef __AVX512F__
#include <immintrin.h>
#endif

#include "cpu/kernel.h"

namespace ssim::cpu {
namespace {

constexpr int LANES = VECTOR_BYTES / sizeof(Real);
constexpr Dtype REAL = sizeof(Real) == 8 ? Dtype::float64 : Dtype::float32;
typedef Real Vector __attribute__((vector_size(VECTOR_BYTES)));
typedef Real UnalignedVector __attribute__((vector_size(VECTOR_BYTES), aligned(sizeof(Real))));

SSIM_INLINE Vector load(const Real* from) { return *reinterpret_cast<const UnalignedVector*>(from); }
SSIM_INLINE void store(Real* to, Vector value) { *reinterpret_cast<UnalignedVector*>(to) = value; }
SSIM_INLINE Vector broadcast(Real value) { return value - Vector{}; }
SSIM_INLINE void clear(Real* first, int64_t count) { std::memset(first, 0, count * sizeof(Real)); }

#ifdef __AVX512F__
// The instruction needs a constant, which `shift` becomes when the caller's loop is unrolled.
template <int... LANE>
SSIM_INLINE Vector straddling(Vector left, Vector right, int shift, std::integer_sequence<int, LANE...>) {
  constexpr int WORDS = sizeof(Real) / 4;
  __m512i result{};
  ((shift == LANE ? void(result = _mm512_maskz_alignr_epi32(-1, __m512i(right), __m512i(left), LANE * WORDS)) : void()),
   ...);
  return Vector(result);
}
#endif

// Equals load(aligned + shift). With AVX-512 such a load crosses a cache line, and costs as much as two. So three in
// four are cut from aligned vectors instead, which keeps both the loading and the shuffling units busy.
SSIM_INLINE Vector load_shifted(const Real* aligned, int shift) {
#ifdef __AVX512F__
  if (const int lane = shift & (LANES - 1); lane % 4) {
    const Real* left = aligned + shift - lane;
    return straddling(load(left), load(left + LANES), lane, std::make_integer_sequence<int, LANES>{});
  }
#endif
  return load(aligned + shift);
}

constexpr auto reciprocal = [](Vector value) SSIM_LAMBDA { return 1 / value; };

// Zeroes the lanes from `count` on.
SSIM_INLINE Vector first_lanes(Vector value, int count) {
  static constexpr Real NUMBERS[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  return load(NUMBERS) < broadcast(Real(count)) ? value : Vector{};
}

// A sum in double, since a long one in float drifts on flat images.
class Sum {
 public:
  SSIM_INLINE void add(Vector part) {
    Real parts[LANES];
    store(parts, part);
    for (int lane = 0; lane < LANES; ++lane) lanes_[lane] += parts[lane];
  }

  double total() const {
    double total = 0;
    for (const double lane : lanes_) total += lane;
    return total;
  }

 private:
  double lanes_[LANES] = {};
};

}  // namespace
}  // namespace ssim::cpu
