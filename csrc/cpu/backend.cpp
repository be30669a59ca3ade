#include "cpu/backend.h"

#include <sys/mman.h>

#include <atomic>
#include <cmath>
#include <limits>
#include <numeric>

#include "cpu/census.h"
#include "cpu/tile_walker.h"

namespace ssim::cpu {
namespace {

constexpr int FEWEST_THREADED_PIXELS = 8192;  // less is not worth waking threads for
constexpr int CACHED_ELEMENTS = 1 << 20;      // of each tensor, in a thread's share of the last cache

// Channels that share cache lines go to one thread: two would fight over the gradient's lines.
int64_t interleaved_channels(const Pass& pass) {
  return pass.x.strides.channel < pass.x.strides.column ? pass.channels : 1;
}

// Cuts into strips that fit the scratch rows, and into the bands with which the threads finish soonest.
void split(Tiling& tiling, int threads, int64_t together) {
  int strip = STRIP, fewest_bands = 1;
  if (together > 1) {
    // Interleaved channels take turns, and each should find the tile still in the cache.
    const int least_side = 4 * (tiling.rows.overlap + 1), pixels = int(CACHED_ELEMENTS / together);
    strip = lesser(STRIP, greater(least_side, int(1.5 * std::sqrt(pixels))));
    fewest_bands = ceil_div(tiling.rows.padded, greater(least_side, pixels / lesser(strip, tiling.columns.padded)));
  }
  tiling.columns.split_to_fit(strip);
  Tiling trial = tiling;
  int64_t best_time = std::numeric_limits<int64_t>::max();
  for (int bands = fewest_bands; bands < fewest_bands + threads; ++bands) {
    trial.rows.split(bands);
    const int64_t time = ceil_div<int64_t>(trial.tiles() / together, threads) * (trial.rows.longest_tile() + CHUNK);
    if (time < best_time) best_time = time, tiling.rows = trial.rows;
  }
}

// Calls work(tile, thread) for every tile; a thread takes them `together` at a time.
// OpenMP shares torch's threads.
template <class Work>
void for_each_tile(const Tiling& tiling, int threads, int64_t together, Work work) {
  const int64_t tiles = tiling.tiles();
  if (threads == 1) {
    for (int64_t index = 0; index < tiles; ++index) work(tiling.tile(unsigned(index)), 0);
    return;
  }
  std::atomic<int> threads_started{0};
  std::atomic<int64_t> tiles_taken{0};
  const int64_t batch = together * ceil_div<int64_t>(tiles / together, 64 * threads);
#pragma omp parallel num_threads(threads)
  {
    const int thread = threads_started++;
    for (int64_t first; (first = tiles_taken.fetch_add(batch)) < tiles;) {
      for (int64_t index = first; index < lesser(first + batch, tiles); ++index)
        work(tiling.tile(unsigned(index)), thread);
    }
  }
}

// Kept between calls: fresh pages would cost more than a small image does. Not cleared, since only the largest
// windows touch most of it.
Scratch* scratch_for(int threads) {
  thread_local std::unique_ptr<Scratch[]> scratch;
  thread_local int count = 0;
  if (count < threads) scratch.reset(new Scratch[threads]), count = threads;
  return scratch.get();
}

// A large gradient is usually fresh memory, and faulting it in 4 KiB at a time takes as long as computing it.
void ask_for_huge_pages(float* gradient, int64_t count) {
#ifdef MADV_HUGEPAGE
  constexpr uintptr_t HUGE_PAGE = 2 << 20;
  const uintptr_t begin = ceil_div(uintptr_t(gradient), HUGE_PAGE), end = uintptr_t(gradient + count) / HUGE_PAGE;
  if (begin < end) madvise(reinterpret_cast<void*>(begin * HUGE_PAGE), (end - begin) * HUGE_PAGE, MADV_HUGEPAGE);
#endif
}

class CpuPlan final : public Plan {
 public:
  CpuPlan(const Problem& problem, int threads) : schedule_(problem), threads_(greater(threads, 1)) {
    const auto [images, channels, height, width] = problem.shape;
    pixels_ = images * channels * height * width;
    if (pixels_ < FEWEST_THREADED_PIXELS) threads_ = 1;
    for (Pass& pass : schedule_.passes) split(pass, threads_, interleaved_channels(pass));
    for (Census& census : schedule_.censuses) split(census, threads_, 1);
    schedule_.assign_slots();
  }

  int64_t workspace_bytes() const override { return schedule_.workspace_bytes(); }

  void run(const Buffers& buffers, void*) const override {
    uint64_t* counts = static_cast<uint64_t*>(buffers.workspace);
    std::fill_n(counts, schedule_.counts, 0);
    for (const Census& census : schedule_.censuses) {
      for_each_tile(census, threads_, 1, [&](const Tile& tile, int) {
        const uint64_t count = count_windows(census, tile, buffers.mask);
        __atomic_fetch_add(counts + census.counts_at + tile.group, count, __ATOMIC_RELAXED);
      });
    }

    for (float* gradient : buffers.gradients) {
      if (gradient) ask_for_huge_pages(gradient, pixels_);
    }
    double* slots = static_cast<double*>(buffers.workspace);
    Scratch* scratch = scratch_for(threads_);
    for (const Pass& pass : schedule_.passes) {
      const Job job{pass, buffers};
      for_each_tile(pass, threads_, interleaved_channels(pass), [&](const Tile& tile, int thread) {
        slots[pass.slot(tile)] = walk_tile(job, tile, scratch[thread]);
      });
    }

    for (int64_t group = 0; schedule_.reduces && group < schedule_.groups; ++group) {
      const double* sums = slots + schedule_.counts + group * schedule_.sums_per_group;
      buffers.value[group] = float(schedule_.base + std::accumulate(sums, sums + schedule_.sums_per_group, 0.));
    }
  }

 private:
  Schedule schedule_;
  int64_t pixels_;
  int threads_;  // all of torch's or one, since OpenMP ends and restarts threads when the number changes
};

}  // namespace

std::unique_ptr<Plan> make_plan(const Problem& problem, int threads) {
  return std::make_unique<CpuPlan>(problem, threads);
}

}  // namespace ssim::cpu
