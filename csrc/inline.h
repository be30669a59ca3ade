// Marks code that both the CUDA and the CPU kernel compile into their inner loops.
#pragma once

#ifdef __CUDACC__
#define SSIM_INLINE __host__ __device__ __forceinline__
#else
// Forced, so that the body takes its caller's instruction set.
#define SSIM_INLINE [[gnu::always_inline]] inline
#endif

#if defined(__CUDA_ARCH__)
#define SSIM_UNROLL _Pragma("unroll")
#elif defined(__CUDACC__) || defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define SSIM_UNROLL  // not a build whose speed matters
#else
#define SSIM_UNROLL _Pragma("GCC unroll 64")
#endif

namespace ssim {

template <class T>
SSIM_INLINE constexpr T lesser(T a, T b) { return b < a ? b : a; }

template <class T>
SSIM_INLINE constexpr T greater(T a, T b) { return a < b ? b : a; }

template <class T>
SSIM_INLINE constexpr T ceil_div(T a, T b) { return (a + b - 1) / b; }

}  // namespace ssim
