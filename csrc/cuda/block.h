// The shape of a block of the SSIM kernel, for the kernel and for the host.
#pragma once

#include <cuda_runtime.h>

#include "pass.h"
#include "window_table.h"

namespace ssim::cuda {

constexpr int WARP = 32;
constexpr int CHUNK = 8;  // rows that a block takes at a time, and outputs of a thread in each stage

// The plain kernel leaves out the branches that most losses never take. The masked one is general too.
enum Variant { PLAIN, GENERAL, MASKED };

// A volume takes three kernels, which pass on a cell for each window of each slice. The cells of a column lie
// together, since neighbouring threads of the SSIM kernel score neighbouring rows.
struct Exchange {
  float4* moments;  // from the SSIM kernel to the depth kernel; null for other launches
  float* weights;   // the same, under a mask
  float4* slopes;   // from the depth kernel to the SSIM kernel; null for other launches
};

struct KernelJob : Job<float> {
  Exchange exchange;
};

inline Variant variant_for(const Pass& pass, const Scaling<float>& scaling, bool of_volume) {
  const auto unusual = [&](int i) { return pass.inputs[i].dtype != Dtype::float32 || scaling.inputs[i].centre != 0; };
  const bool general = unusual(0) || unusual(1) || pass.padding != Padding::valid || pass.has_ranges ||
                       pass.writes_map || pass.reads_upstream || of_volume;
  return pass.masked ? MASKED : general ? GENERAL : PLAIN;
}

// To keep the build short, the masked kernel of an uncommon size exists only for two gradients, and serves fewer too.
SSIM_INLINE constexpr bool serves_fewer_gradients(int size, Variant variant) {
  return variant == MASKED && !is_common_window(size);
}
constexpr int compiled_gradients(int size, int gradients, Variant variant) {
  return serves_fewer_gradients(size, variant) ? 2 : gradients;
}

// Shared memory holds one record of float4 for each column: a chunk of moments, a chunk of slopes if there
// is a gradient, and one spare. An odd length keeps accesses along rows and down columns free of bank conflicts.
// Under a mask, records of the moments' weights follow.
SSIM_INLINE constexpr int record_length(int gradients) { return (gradients ? 2 : 1) * CHUNK + 1; }
constexpr int WEIGHT_RECORD = CHUNK + 1;

constexpr int shared_bytes(int size, int gradients, Variant variant, int threads) {
  return (threads + size - 1) * (record_length(gradients) * 16 + (variant == MASKED ? WEIGHT_RECORD * 4 : 0));
}

// As a launch bound, this grants a thread 128, 168 or 255 registers: the fewest that it fits in.
SSIM_INLINE constexpr int max_threads(int size, int gradients, Variant variant) {
  const int registers = (2 + slope_maps(gradients)) * (size - 1) + (gradients ? 112 : 90) +
                        (variant == PLAIN ? 0
                         : gradients      ? 20
                                          : 12) +
                        (variant == MASKED ? size + 48 : 0);
  return registers <= 128 ? 512 : registers <= 168 ? 384 : 256;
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
