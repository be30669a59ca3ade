// The SSIM kernels of each window size. They are compiled a few sizes at a time, so that builds run in parallel.
#pragma once

#include "cuda/block.h"

namespace ssim::cuda {

using SsimKernel = void (*)(KernelJob);

template <int K>
SsimKernel find_kernel(int gradients, Variant variant);

}  // namespace ssim::cuda
