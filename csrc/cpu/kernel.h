// The CPU kernel, as the back end sees it. It is compiled for each instruction set, in float and in double.
#pragma once

#include "pass.h"

namespace ssim::cpu {

constexpr int CHUNK = 4;  // rows, or slices, that the kernel takes at a time
constexpr int CACHE_LINE = 64;

struct Kernel {
  int strip;  // the most columns in a tile
  int64_t (*scratch_bytes)(const Pass&);
  // These return the tile's sum. The scratch must start at a cache line.
  double (*walk)(const Job<double>&, const Tile&, void* scratch);
  double (*count)(const CensusJob<double>&, const Tile&, void* scratch);
};

// Each is defined by one compilation of kernel/kernel.cpp.in.
template <int VECTOR_BYTES, class Real>
Kernel compiled_kernel();

}  // namespace ssim::cpu
