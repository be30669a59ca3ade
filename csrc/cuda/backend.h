// The CUDA back end. Each call leaves `device` as the thread's current one, and none waits for the GPU.
#pragma once

#include <memory>

#include "problem.h"

namespace ssim::cuda {

std::unique_ptr<Plan> make_plan(const Problem& problem, int device);

// For comparing grid.h's choice with the others. Later plans take this width, or choose again if it is 0.
// Returns the width that the last plan took.
int force_block_width(int threads);

// Multiplies `count` floats in place by one that is on the device.
void scale(float* data, int64_t count, const float* factor, int device, void* stream);

}  // namespace ssim::cuda
