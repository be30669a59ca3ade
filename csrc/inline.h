// Marks code that both the CUDA and the CPU kernel compile into their inner loops.
#pragma once

#ifdef __CUDACC__
#define SSIM_INLINE __host__ __device__ __forceinline__
#define SSIM_LAMBDA
#else
// Forced, so that the linker is never left to choose between copies for different instruction sets.
#define SSIM_INLINE [[gnu::always_inline]] inline
#define SSIM_LAMBDA __attribute__((always_inline))  // the same, behind a lambda's parameters
#endif

#if defined(__CUDA_ARCH__) || (defined(__clang__) && !defined(__CUDACC__))
#define SSIM_UNROLL _Pragma("unroll")
#elif defined(__CUDACC__) || defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define SSIM_UNROLL  // not a build whose speed matters
#else
#define SSIM_UNROLL _Pragma("GCC unroll 64")
#endif

namespace ssim {

template <class T>
SSIM_INLINE constexpr T lesser(T a, T b) {
  return b < a ? b : a;
}

template <class T>
SSIM_INLINE constexpr T greater(T a, T b) {
  return a < b ? b : a;
}

template <class T>
SSIM_INLINE constexpr T ceil_div(T a, T b) {
  return (a + b - 1) / b;
}

template <class T>
SSIM_INLINE constexpr T round_up(T a, T b) {
  return ceil_div(a, b) * b;
}

}  // namespace ssim
