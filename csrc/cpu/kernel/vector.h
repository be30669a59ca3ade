// Vectors of Real, as wide as the instruction set's.
#pragma once

#include <cstring>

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
