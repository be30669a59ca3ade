// Stands in for the kernels that a program lacks.
#include "cpu/kernel.h"
#include "cuda/kernels.h"

#define LACKING                                                                                   \
  {                                                                                               \
    throw std::logic_error("only a test that is marked exhaustive may use this window or width"); \
  }
#define NO_WINDOW(K) \
  template <>        \
  ssim::cuda::SsimKernel ssim::cuda::find_kernel<K>(int, Variant) LACKING
#define NO_WIDTH(BYTES)                                                            \
  template <>                                                                      \
  ssim::cpu::Kernel ssim::cpu::compiled_kernel<BYTES, float>() LACKING template <> \
  ssim::cpu::Kernel ssim::cpu::compiled_kernel<BYTES, double>() LACKING

MISSING
