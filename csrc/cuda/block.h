// The shape of a block of the SSIM kernel, for the kernel and for the host.
#pragma once

#include "pass.h"

namespace ssim::cuda {

constexpr int WARP = 32;
constexpr int CHUNK = 8;  // rows that a block takes at a time, and outputs of a thread in each stage

// Shared memory holds one record of float4 for each column: a chunk of moments, a chunk of slopes if there
// is a gradient, and one spare. An odd length keeps accesses along rows and down columns free of bank conflicts.
SSIM_INLINE constexpr int record_length(int gradients) { return (gradients ? 2 : 1) * CHUNK + 1; }

constexpr int shared_bytes(int size, int gradients, int threads) {
  return (threads + size - 1) * record_length(gradients) * 16;
}

// As a launch bound, this grants a thread 128, 168 or 255 registers: the fewest that it fits in.
SSIM_INLINE constexpr int max_threads(int size, int gradients, bool general) {
  const int registers =
      (2 + slope_maps(gradients)) * (size - 1) + (gradients ? 112 : 90) + (general ? (gradients ? 20 : 12) : 0);
  return registers <= 128 ? 512 : registers <= 168 ? 384 : 256;
}

// The plain kernel leaves out the branches that most losses never take.
inline bool needs_general_kernel(const Pass& pass) {
  const auto unusual = [](const Source& source) {
    return source.dtype != Dtype::float32 || source.mapping.centre != 0;
  };
  return unusual(pass.x) || unusual(pass.y) || pass.padding != Padding::valid || pass.masked || pass.writes_map ||
         pass.reads_upstream;
}

// Bit i is set if `range` contains first + i, for i < N. One instruction turns such bits into predicates.
template <int N>
SSIM_INLINE unsigned bits_of(Range range, int first) {
  const auto below = [&](int end) {
    const int count = lesser(greater(end - first, 0), N);
    return N < 32 ? (1u << count) - 1 : unsigned((uint64_t{1} << count) - 1);
  };
  return below(range.end) & ~below(range.begin);
}

}  // namespace ssim::cuda
