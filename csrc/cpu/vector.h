// Eight floats at a time, compiled both for any processor and for those with AVX2.
#pragma once

#include <cstdint>
#include <cstring>

#include "inline.h"

// Like SSIM_INLINE, behind a lambda's parameters.
#define SSIM_LAMBDA __attribute__((always_inline))

namespace ssim::cpu {

constexpr int LANES = 8;
using Vector = float __attribute__((vector_size(LANES * sizeof(float))));
using Words = uint32_t __attribute__((vector_size(sizeof(Vector))));

SSIM_INLINE Vector load(const float* from) {
  using Unaligned = float __attribute__((vector_size(sizeof(Vector)), aligned(alignof(float))));
  return *reinterpret_cast<const Unaligned*>(from);
}

SSIM_INLINE void store(float* to, Vector value) {
  using Unaligned = float __attribute__((vector_size(sizeof(Vector)), aligned(alignof(float))));
  *reinterpret_cast<Unaligned*>(to) = value;
}

// Whether each of eight bytes is not 0. Each lane picks its byte out of a copy of four.
SSIM_INLINE auto is_set(const uint8_t* bytes) {
  constexpr Words OWN_BYTE = {0xff, 0xff00, 0xff0000, 0xff000000, 0xff, 0xff00, 0xff0000, 0xff000000};
  constexpr Words FIRST_HALF = {~0u, ~0u, ~0u, ~0u, 0, 0, 0, 0};
  uint32_t first, second;
  std::memcpy(&first, bytes, sizeof first), std::memcpy(&second, bytes + 4, sizeof second);
  return ((OWN_BYTE & FIRST_HALF & first) | (OWN_BYTE & ~FIRST_HALF & second)) != Words{};
}

// Copies of a force-inlined function for each instruction set. Unlike target_clones, this gets FMA from GCC 11.
template <auto Body>
struct Clones;

template <class Result, class... Arguments, Result (*Body)(Arguments...)>
struct Clones<Body> {
  static Result portable(Arguments... arguments) { return Body(arguments...); }

#if defined(__x86_64__) && !defined(SSIM_PORTABLE_ONLY)
  [[gnu::target("avx2,fma")]] static Result avx2(Arguments... arguments) { return Body(arguments...); }
  static auto best() { return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") ? avx2 : portable; }
#else
  static auto best() { return portable; }
#endif
};

// Calls the fastest copy of Body that this processor can run.
template <auto Body, class... Arguments>
auto vectorised(Arguments&&... arguments) {
  return Clones<Body>::best()(arguments...);
}

}  // namespace ssim::cpu
