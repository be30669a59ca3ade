// Chooses the copy of the CPU kernel that suits this processor.
#pragma once

#include "cpu/kernel.h"

namespace ssim::cpu {

// The widest that the processor has, unless the environment variable FUSED_SSIM_CPU names a narrower one.
const char* instruction_set_name();
Kernel find_kernel(Dtype real);

}  // namespace ssim::cpu
