#include "cuda/backend.h"

#include <string>

#include "cuda/grid.h"
#include "cuda/kernels.h"
#include "cuda/small_kernels.cuh"
#include "window_table.h"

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

class CudaPlan final : public Plan {
 public:
  CudaPlan(const Problem& problem, int device) : schedule_(problem), device_(device) {
    check(cudaSetDevice(device));
    for (Pass& pass : schedule_.passes) launches_.push_back(prepare(pass));
    for (Census& census : schedule_.censuses) {
      census.columns.split_to_fit(WARP + census.columns.halo);
      census.rows.split_to_fit(8 * CHUNK + 4 * census.rows.halo);
    }
    schedule_.assign_slots();
  }

  int64_t workspace_bytes() const override { return schedule_.workspace_bytes(); }

  void run(const Buffers& buffers, void* stream) const override {
    check(cudaSetDevice(device_));
    count_windows(buffers, stream);
    for (size_t i = 0; i < launches_.size(); ++i) {
      const auto [kernel, threads, shared] = launches_[i];
      launch(kernel, schedule_.passes[i].tiles(), threads, shared, stream, Job{schedule_.passes[i], buffers});
    }
    if (!schedule_.reduces) return;
    const int threads = schedule_.sums_per_group > 4 * WARP ? 16 * WARP : WARP;
    const double* sums = static_cast<double*>(buffers.workspace) + schedule_.counts;
    launch(total_kernel, schedule_.groups, threads, threads / WARP * sizeof(double), stream,
           TotalJob{sums, schedule_.sums_per_group, schedule_.base, buffers.value});
  }

 private:
  struct Launch {
    SsimKernel kernel;
    int threads, shared;
  };

  Launch prepare(Pass& pass) const {
    if (pass.size() > MAX_UNROLLED_WINDOW)
      throw std::invalid_argument("fused_ssim: window_sizes has a size with no CUDA kernel");
    const bool general = needs_general_kernel(pass);
    const SsimKernel kernel = for_window_size(
        pass.size(), [&](auto size) { return find_kernel<decltype(size)::value>(pass.gradients, general); });
    // The device's limit rather than this plan's need, since all plans share the setting.
    const int shared_limit = attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin, device_);
    check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, shared_limit));

    const auto shared = [&](int threads) { return shared_bytes(pass.size(), pass.gradients, threads); };
    const auto resident_blocks = [&](int threads) {
      int blocks = 0;
      if (shared(threads) <= shared_limit) {
        check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, kernel, threads, shared(threads)));
      }
      return blocks;
    };
    const int threads = choose_grid(pass, max_threads(pass.size(), pass.gradients, general),
                                    attribute(cudaDevAttrMultiProcessorCount, device_), resident_blocks);
    return {kernel, threads, shared(threads)};
  }

  void count_windows(const Buffers& buffers, void* stream) const {
    if (schedule_.censuses.empty()) return;
    auto* counts = static_cast<unsigned long long*>(buffers.workspace);
    check(cudaMemsetAsync(counts, 0, schedule_.counts * sizeof *counts, cudaStream_t(stream)));
    for (const Census& census : schedule_.censuses) {
      launch(count_kernel, census.tiles(), WARP, 0, stream, CountJob{census, buffers.mask, counts});
    }
  }

  Schedule schedule_;
  std::vector<Launch> launches_;
  int device_;
};

}  // namespace

std::unique_ptr<Plan> make_plan(const Problem& problem, int device) {
  return std::make_unique<CudaPlan>(problem, device);
}

void scale(float* data, int64_t count, const float* factor, int device, void* stream) {
  constexpr int THREADS = 256, BLOCKS_PER_SM = 8;
  check(cudaSetDevice(device));
  const int64_t blocks = std::min<int64_t>(ceil_div<int64_t>(count, 4 * THREADS),
                                           BLOCKS_PER_SM * attribute(cudaDevAttrMultiProcessorCount, device));
  launch(scale_kernel, blocks, THREADS, 0, stream, ScaleJob{data, count, factor});
}

}  // namespace ssim::cuda
