// The SSIM kernels of each window size. Each size is compiled by itself, so that builds run in parallel.
#pragma once

#include "pass.h"

namespace ssim::cuda {

using SsimKernel = void (*)(Job);

template <int K>
SsimKernel find_kernel(int gradients, bool general);

}  // namespace ssim::cuda
