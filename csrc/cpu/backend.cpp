#include "cpu/backend.h"

#include <sys/mman.h>

#include <atomic>
#include <cmath>
#include <limits>
#include <numeric>

#include "cpu/instruction_sets.h"
#include "cpu/interleaved.h"
#include "multiscale.h"
#include "schedule.h"

namespace ssim::cpu {
namespace {

// Less takes one thread, as in torch. Waiting for a second one that is not running can take a hundred times the work.
constexpr int FEWEST_THREADED_PIXELS = 32768;
constexpr int CACHED_ELEMENTS = 1 << 20;     // of each tensor, in a thread's share of the last cache
constexpr int CACHED_SLICE_PIXELS = 20'000;  // a volume's tile keeps some dozen slices of seven quantities
constexpr int VOLUME_STRIP = 280;

// All of torch's threads or one, since OpenMP ends and restarts threads when the number changes.
int threads_for(int64_t pixels, int threads) { return pixels < FEWEST_THREADED_PIXELS ? 1 : greater(threads, 1); }

// Cuts into tiles that fit the scratch rows and the cache, and further into those with which the threads finish
// soonest.
void split(Tiling& tiling, int strip, int threads, int64_t together) {
  const int least_side = 3 * (tiling.rows.overlap + 1);
  int most_pixels = std::numeric_limits<int>::max();
  if (tiling.slices.halo) {
    most_pixels = CACHED_SLICE_PIXELS, strip = VOLUME_STRIP;
  } else if (together > 1) {  // interleaved channels take turns, and each should find the tile still in the cache
    most_pixels = int(CACHED_ELEMENTS / together);
    strip = lesser(strip, greater(least_side, int(1.5 * std::sqrt(most_pixels))));
  }
  tiling.columns.split_to_fit(strip);
  tiling.columns.align(CACHE_LINE / sizeof(float), strip);
  tiling.rows.split_to_fit(greater(least_side, most_pixels / tiling.columns.longest_tile()));

  Tiling trial = tiling;
  double best_time = std::numeric_limits<double>::infinity();
  for (int bands = tiling.rows.tiles, end = bands + threads; bands < end; ++bands) {
    for (int slabs = 1; slabs <= (tiling.slices.halo ? lesser(threads, tiling.slices.length) : 1); ++slabs) {
      trial.rows.split(bands);
      if (tiling.slices.halo) trial.slices.split(slabs);
      const double turns = double(ceil_div<int64_t>(trial.tiles() / together, threads));
      const double time = turns * (trial.rows.longest_tile() + CHUNK) * trial.slices.longest_tile();
      if (time < best_time) best_time = time, tiling = trial;
    }
  }
}

// Calls work(index, thread) for each index below `count`, in order within each run of `together`.
// OpenMP shares torch's threads.
template <class Work>
void share_out(int64_t count, int threads, int64_t together, Work work) {
  if (threads == 1) {
    for (int64_t index = 0; index < count; ++index) work(index, 0);
    return;
  }
  std::atomic<int> threads_started{0};
  std::atomic<int64_t> taken{0};
  const int64_t batch = together * ceil_div<int64_t>(count / together, 64 * threads);
#pragma omp parallel num_threads(threads)
  {
    const int thread = threads_started++;
    for (int64_t first; (first = taken.fetch_add(batch)) < count;) {
      for (int64_t index = first; index < lesser(first + batch, count); ++index) work(index, thread);
    }
  }
}

// Kept between calls, since fresh pages would cost more than a small image does. Not cleared, since only the
// largest windows touch most of it.
char* scratch_of(int64_t bytes) {
  struct alignas(CACHE_LINE) Line {
    char bytes[CACHE_LINE];
  };
  thread_local std::unique_ptr<Line[]> scratch;
  thread_local int64_t size = 0;
  if (size < bytes) scratch.reset(new Line[bytes / CACHE_LINE]), size = bytes;
  return scratch[0].bytes;
}

// A large gradient is usually fresh memory, and faulting it in 4 KiB at a time takes as long as computing it.
void ask_for_huge_pages(void* gradient, int64_t bytes) {
#ifdef MADV_HUGEPAGE
  constexpr uintptr_t HUGE_PAGE = 2 << 20;
  const uintptr_t begin = round_up(uintptr_t(gradient), HUGE_PAGE), end = (uintptr_t(gradient) + bytes) & -HUGE_PAGE;
  if (begin < end) madvise(reinterpret_cast<void*>(begin), end - begin, MADV_HUGEPAGE);
#endif
}

double add_up(const Total& total, const double* workspace, int64_t group) {
  const double* sums = total.sums(workspace, group);
  return total.base + total.factor * std::accumulate(sums, sums + total.slots_per_group, 0.);
}

template <class Real>
class CpuPlan final : public Plan {
 public:
  CpuPlan(const Problem& problem, int threads) : schedule_(problem), kernel_(find_kernel(problem.real)) {
    pixels_ = std::accumulate(problem.shape.begin(), problem.shape.end(), int64_t{1}, std::multiplies{});
    threads_ = threads_for(pixels_, threads);
    for (Census& census : schedule_.censuses) split(census, kernel_.strip, threads_, 1);
    for (Pass& pass : schedule_.passes) {
      split(pass, kernel_.strip, threads_, interleaved_channels(pass));
      const int64_t bytes = round_up<int64_t>(kernel_.scratch_bytes(pass), CACHE_LINE) + ChannelCopies::bytes(pass);
      scratch_bytes_ = greater(scratch_bytes_, bytes);
    }
    workspace_length_ = schedule_.assign_slots();
  }

  int64_t workspace_length() const override { return workspace_length_; }

  void run(const Buffers& buffers, void*) const override {
    char* scratch = scratch_of(threads_ * scratch_bytes_);
    check_ranges(buffers);
    for (const Census& census : schedule_.censuses) count(census, buffers, scratch);
    for (void* gradient : buffers.gradients) {
      if (gradient) ask_for_huge_pages(gradient, pixels_ * sizeof(Real));
    }
    for (const Pass& pass : schedule_.passes) walk(pass, buffers, scratch);
    for (int64_t group = 0; schedule_.reduces && group < schedule_.groups; ++group)
      static_cast<Real*>(buffers.value)[group] = Real(add_up(schedule_.total_of_passes(), buffers.workspace, group));
  }

 private:
  void check_ranges(const Buffers& buffers) const {
    const Pass& pass = schedule_.passes[0];
    for (int64_t image = 0; pass.has_ranges && image < pass.images; ++image) {
      const Real width = static_cast<const Real*>(buffers.ranges)[image * pass.range_stride];
      if (Scaling<Real>::is_valid_width(width)) continue;
      throw Refusal("data_range must be positive, from 1e-30 to 1e30, but is " + std::to_string(width) + " for image " +
                    std::to_string(image));
    }
  }

  void count(const Census& census, const Buffers& buffers, char* scratch) const {
    const CensusJob<double> job = schedule_.job<double>(census, buffers);
    share_out(census.tiles(), threads_, 1, [&](unsigned index, int thread) {
      const Tile tile = census.tile(index);
      buffers.workspace[census.slot(tile)] = kernel_.count(job, tile, scratch + thread * scratch_bytes_);
    });
    for (int64_t group = 0; group < schedule_.groups; ++group) {
      const double total = add_up(schedule_.total_of(census), buffers.workspace, group);
      if (std::isnan(total)) throw Refusal("mask must hold weights from 0 to 1, but has one outside that, or a NaN");
      buffers.workspace[census.totals_at + group] = total;
    }
  }

  void walk(const Pass& pass, const Buffers& buffers, char* scratch) const {
    const Job<double> job = schedule_.job<double>(pass, buffers);
    const int64_t copy_bytes = ChannelCopies::bytes(pass);
    std::vector<Job<double>> on_copies(copy_bytes ? threads_ : 0);
    share_out(pass.tiles(), threads_, interleaved_channels(pass), [&](unsigned index, int thread) {
      const Tile tile = pass.tile(index);
      char* own = scratch + thread * scratch_bytes_;
      if (copy_bytes && tile.channel % ChannelCopies::CHANNELS == 0)
        on_copies[thread] = ChannelCopies::make(job, tile, own);
      buffers.workspace[pass.slot(tile)] = kernel_.walk(copy_bytes ? on_copies[thread] : job, tile, own + copy_bytes);
    });
  }

  Schedule schedule_;
  Kernel kernel_;
  int64_t pixels_, workspace_length_;
  int64_t scratch_bytes_ = 0;  // for each thread
  int threads_;
};

template <class Real>
struct Backend {
  int threads;

  std::unique_ptr<Plan> make_plan(const Problem& problem) const {
    return std::make_unique<CpuPlan<Real>>(problem, threads);
  }

  template <class Step>
  void run(const Step& step, int64_t rows, int64_t columns, void*) const {
    share_out(rows, threads_for(rows * columns, threads), 1, [&](int64_t row, int) { step(row, 0, int(columns), 1); });
  }
};

}  // namespace

std::unique_ptr<Plan> make_plan(const Problem& problem, int threads) {
  if (problem.real == Dtype::float64) return make_any_plan<double>(problem, Backend<double>{threads});
  return make_any_plan<float>(problem, Backend<float>{threads});
}

}  // namespace ssim::cpu
