// The CPU back end.
#pragma once

#include <memory>

#include "problem.h"

namespace ssim::cpu {

std::unique_ptr<Plan> make_plan(const Problem& problem, int threads);

}  // namespace ssim::cpu
