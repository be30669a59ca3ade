#include "cuda/backend.h"

#include <string>
#include <utility>

#include "cuda/depth_kernel.cuh"
#include "cuda/grid.h"
#include "cuda/kernels.h"
#include "cuda/small_kernels.cuh"
#include "multiscale.h"

namespace ssim::cuda {
namespace {

void check(cudaError_t error) {
  if (error == cudaSuccess) return;
  cudaGetLastError();  // so that it does not come up again in a later call
  const bool wrong_build = error == cudaErrorNoKernelImageForDevice || error == cudaErrorInsufficientDriver ||
                           error == cudaErrorUnsupportedPtxVersion;
  throw std::runtime_error(std::string("fused_ssim: CUDA error: ") + cudaGetErrorString(error) +
                           (wrong_build ? ". This build does not suit the GPU or its driver: reinstall on this "
                                          "machine, with an nvcc no newer than the driver's CUDA version"
                                        : ""));
}

int attribute(cudaDeviceAttr which, int device) {
  int value;
  check(cudaDeviceGetAttribute(&value, which, device));
  return value;
}

template <class Argument>
void launch(void (*kernel)(Argument), int64_t blocks, int threads, int shared, void* stream, Argument argument) {
  void* arguments[] = {&argument};
  // CUDA 12.0 cannot deduce the kernel's type.
  check(cudaLaunchKernel<void(Argument)>(kernel, dim3(unsigned(blocks)), dim3(threads), arguments, shared,
                                         cudaStream_t(stream)));
}

template <class Result>
void add_up(const Total& total, int64_t groups, const double* workspace, Result* results, void* stream) {
  const int threads = total.slots_per_group > 4 * WARP ? 16 * WARP : WARP;
  launch(total_kernel<Result>, groups, threads, threads / WARP * sizeof(double), stream,
         TotalJob<Result>{total, workspace, results});
}

int forced_block_width = 0, last_block_width = 0;

class CudaPlan final : public Plan {
 public:
  CudaPlan(const Problem& problem, int device) : schedule_(problem), device_(device) {
    require(problem.real == Dtype::float32, "a GPU has no kernel for float64");
    require(!problem.mask || problem.mask->dtype == Dtype::boolean || problem.mask->dtype == Dtype::float32,
            "on a GPU, mask must be boolean or float32");
    check(cudaSetDevice(device));
    for (const Pass& pass : std::exchange(schedule_.passes, {})) {
      require(pass.rows.halo < MAX_UNROLLED_WINDOW, "window_sizes has a size with no CUDA kernel");
      if (pass.is_volume())
        add_volume_passes(pass);
      else
        add_ssim_pass(pass, Stage::whole);
    }
    for (Census& census : schedule_.censuses) {
      census.slices.split_to_fit(1);
      census.rows.split_to_fit(4 * CHUNK);
      census.columns.split_to_fit(4 * WARP);
    }
    exchange_at_ = round_up<int64_t>(schedule_.assign_slots(), 2);
  }

  int64_t workspace_length() const override {
    const Pass& pass = schedule_.passes[0];
    return exchange_at_ + ceil_div<int64_t>(cells_ * (16 + (pass.masked ? 4 : 0) + (has_slopes_ ? 16 : 0)), 8);
  }

  void run(const Buffers& buffers, void* stream) const override {
    check(cudaSetDevice(device_));
    for (const Census& census : schedule_.censuses) {
      const int threads = round_up(census.columns.longest_tile(), WARP);
      launch(census_kernel, census.tiles(), threads, threads / WARP * sizeof(double), stream,
             schedule_.job<float>(census, buffers));
      add_up(schedule_.total_of(census), schedule_.groups, buffers.workspace, buffers.workspace + census.totals_at,
             stream);
    }
    float4* const moments = reinterpret_cast<float4*>(buffers.workspace + exchange_at_);
    float4* const slopes = moments + cells_;
    float* const weights = reinterpret_cast<float*>(slopes + (has_slopes_ ? cells_ : 0));
    for (size_t i = 0; i < launches_.size(); ++i) {
      const auto [stage, kernel, threads, shared, window_rows] = launches_[i];
      const Pass& pass = schedule_.passes[i];
      const bool has_moments = stage == Stage::moments || stage == Stage::depth;
      const bool has_slopes = stage == Stage::slopes || stage == Stage::depth;
      const KernelJob job{schedule_.job<float>(pass, buffers),
                          {has_moments ? moments : nullptr, weights, has_slopes ? slopes : nullptr}};
      if (stage != Stage::depth)
        launch(kernel, pass.tiles(), threads, shared, stream, job);
      else
        launch(pass.masked ? depth_kernel<true> : depth_kernel<false>, pass.tiles(), threads, shared, stream,
               DepthJob{job, window_rows});
    }
    if (schedule_.reduces)
      add_up(schedule_.total_of_passes(), schedule_.groups, buffers.workspace, static_cast<float*>(buffers.value),
             stream);
  }

 private:
  enum class Stage { whole, moments, depth, slopes };  // an image's one kernel, and a volume's three

  struct Launch {
    Stage stage;
    SsimKernel kernel;
    int threads, shared, window_rows;
  };

  void add_volume_passes(const Pass& whole) {
    const int64_t lines = int64_t{whole.rows.windows()} * whole.columns.windows();
    require(lines <= MAX_SIDE, "a slice of x has more than 2^29 pixels");
    cells_ = greater(cells_, whole.images * whole.channels * whole.slices.length * lines);
    has_slopes_ = whole.gradients > 0;

    Pass by_slices = whole;
    by_slices.slices = Axis::plain(whole.slices.length);
    by_slices.slices.split_to_fit(1);
    by_slices.writes_map = by_slices.reads_upstream = false;

    Pass front = by_slices;
    front.gradients = 0;
    front.rows.overlap = front.columns.overlap = whole.rows.halo;
    add_ssim_pass(front, Stage::moments);

    Pass depth = whole;
    depth.rows = Axis::plain(1), depth.columns = Axis::plain(int(lines));
    depth.columns.split_to_fit(LINES), depth.slices.split_to_fit(MOST_TILE_SLICES);
    const int slices = depth.slices.longest_tile(), threads = lesser(8 * WARP, round_up(slices * LINES / 4 + 1, WARP));
    schedule_.passes.push_back(depth);
    launches_.push_back(
        {Stage::depth, nullptr, threads, depth_shared_bytes(slices, depth.slices.halo), whole.rows.windows()});

    if (whole.gradients) add_ssim_pass(by_slices, Stage::slopes);
  }

  void add_ssim_pass(Pass pass, Stage stage) {
    const int size = pass.rows.halo + 1;
    const Variant variant = variant_for(pass, schedule_.job<float>(pass, {}).scaling, stage != Stage::whole);
    const SsimKernel kernel = for_window_size(
        size, [&](auto constant) { return &find_kernel<decltype(constant)::value>; })(pass.gradients, variant);
    // The device's limit rather than this plan's need, since all plans share the setting.
    const int shared_limit = attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin, device_);
    check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, shared_limit));

    const int gradients = compiled_gradients(size, pass.gradients, variant);
    const auto shared = [&](int threads) { return shared_bytes(size, gradients, variant, threads); };
    const auto resident_blocks = [&](int threads) {
      int blocks = 0;
      if (shared(threads) <= shared_limit && (!forced_block_width || threads == forced_block_width))
        check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, kernel, threads, shared(threads)));
      return blocks;
    };
    last_block_width = choose_grid(pass, max_threads(size, gradients, variant),
                                   attribute(cudaDevAttrMultiProcessorCount, device_), resident_blocks);
    schedule_.passes.push_back(pass);
    launches_.push_back({stage, kernel, last_block_width, shared(last_block_width), 0});
  }

  Schedule schedule_;
  std::vector<Launch> launches_;  // one for each pass
  int device_;
  int64_t exchange_at_;  // in the workspace
  int64_t cells_ = 0;    // in each part of the Exchange
  bool has_slopes_ = false;
};

struct Backend {
  int device;

  std::unique_ptr<Plan> make_plan(const Problem& problem) const { return std::make_unique<CudaPlan>(problem, device); }

  template <class Step>
  void run(const Step& step, int64_t rows, int64_t columns, void* stream) const {
    constexpr int WARPS = 4, MOST_BLOCKS = 1 << 16;
    launch(step_kernel<Step>, lesser<int64_t>(ceil_div<int64_t>(rows, WARPS), MOST_BLOCKS), WARPS * WARP, 0, stream,
           StepJob<Step>{step, rows, int(columns)});
  }
};

}  // namespace

std::unique_ptr<Plan> make_plan(const Problem& problem, int device) {
  return make_any_plan<float>(problem, Backend{device});
}

int force_block_width(int threads) {
  forced_block_width = threads;
  return last_block_width;
}

void scale(float* data, int64_t count, const float* factor, int device, void* stream) {
  constexpr int THREADS = 256, BLOCKS_PER_SM = 8;
  check(cudaSetDevice(device));
  const int64_t blocks = std::min<int64_t>(ceil_div<int64_t>(count, 4 * THREADS),
                                           BLOCKS_PER_SM * attribute(cudaDevAttrMultiProcessorCount, device));
  launch(scale_kernel, blocks, THREADS, 0, stream, ScaleJob{data, count, factor});
}

}  // namespace ssim::cuda
