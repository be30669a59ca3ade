// Chooses a pass's block width and band height for a device. Plain C++.
#pragma once

#include <algorithm>
#include <limits>
#include <stdexcept>

#include "cuda/block.h"

namespace ssim::cuda {

// All bands but the last walk as many rows as the first.
inline int rows_walked(const Pass& pass, int band) {
  const Span rows = pass.rows.span(band);
  return (pass.gradients ? rows.owned.end : rows.summed.end) - rows.pixels.begin;
}

// In the time that one warp takes to issue a chunk. The kernel is bound by instruction issue, and each of
// an SM's four schedulers issues for its own warps.
inline double estimated_time(const Pass& pass, int threads, int resident_blocks, int multiprocessors) {
  constexpr double LATENCY = 1.6;      // one warp alone cannot keep a scheduler busy
  constexpr double LONE_BLOCK = 1.05;  // nothing runs while an SM's only block waits at a barrier
  const auto wave = [&](int64_t blocks) {
    const double warps = double(ceil_div<int64_t>(blocks * threads / WARP, 4));
    return blocks == 0 ? 0 : std::max(warps, LATENCY) * (blocks == 1 ? LONE_BLOCK : 1);
  };
  const int64_t blocks = ceil_div<int64_t>(pass.tiles(), multiprocessors);
  const int chunks = ceil_div(std::max(rows_walked(pass, 0), rows_walked(pass, pass.rows.tiles - 1)), CHUNK);
  const int start_and_end = 1;
  return (blocks / resident_blocks * wave(resident_blocks) + wave(blocks % resident_blocks)) * (chunks + start_and_end);
}

// Splits the pass's axes and returns the threads of a block.
// `resident_blocks(threads)` says how many such blocks fit on an SM.
template <class ResidentBlocks>
int choose_grid(Pass& pass, int thread_limit, int multiprocessors, ResidentBlocks resident_blocks) {
  Pass trial = pass;
  double best_time = std::numeric_limits<double>::infinity();
  int best_threads = 0;
  for (int threads = WARP; threads <= thread_limit; threads += WARP) {
    if (!trial.columns.split_to_fit(threads) || trial.columns.longest_tile() <= threads - WARP) continue;
    const int resident = resident_blocks(threads);
    if (resident == 0) continue;
    const int most_bands = std::min(ceil_div(pass.rows.padded, CHUNK), multiprocessors * resident);
    for (int bands = 1; bands <= most_bands; ++bands) {
      trial.rows.split(bands);
      const double time = estimated_time(trial, threads, resident, multiprocessors);
      if (time >= best_time) continue;
      best_time = time, best_threads = threads;
      pass.rows = trial.rows, pass.columns = trial.columns;
    }
  }
  if (best_threads == 0) throw std::runtime_error("fused_ssim: no block width suits this GPU and window");
  return best_threads;
}

}  // namespace ssim::cuda
