// As much of CUDA as csrc/ uses, with one fiber for each CUDA thread. Blocks run one after another.
#pragma once

#include <math.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <map>
#include <vector>

#include "fibers.h"

#define __global__
#define __device__
// Really inlined, since GCC's TSan does not see a store of a call's result.
#define __forceinline__ __attribute__((always_inline)) inline
#define __grid_constant__
#define __launch_bounds__(...)

struct alignas(16) float4 {
  float x, y, z, w;
};

struct dim3 {
  unsigned x;
  dim3(unsigned size = 0) : x(size) {}
};

#define threadIdx dim3(emulator::thread_index())
#define blockIdx dim3(emulator::block_indices[emulator::thread_index()])
inline dim3 blockDim, gridDim;

namespace emulator {

constexpr unsigned WARP = 32;

// The GPU that is emulated.
inline int multiprocessors, shared_limit;
inline std::map<void*, int> shared_granted;  // by kernel

inline unsigned block_indices[MOST_THREADS];

struct Warp {
  Barrier barrier;
  uint64_t values[2][WARP];  // used in turn, so that an exchange needs one wait
};

struct Block {
  Barrier barrier;
  std::vector<Warp> warps;
  std::vector<char> shared;  // of the exact size, so that ASan sees an overrun
};

inline Block* block;

// Gives every lane the values of all lanes.
inline const uint64_t* exchange(uint64_t value) {
  Warp& warp = block->warps[thread_index() / WARP];
  uint64_t* values = warp.values[warp.barrier.generation() % 2];
  values[thread_index() % WARP] = value;
  warp.barrier.wait(WARP);
  return values;
}

}  // namespace emulator

inline void __syncthreads() { emulator::block->barrier.wait(blockDim.x); }

template <class T>
T __shfl_down_sync(unsigned, T value, unsigned step) {
  static_assert(sizeof(T) == sizeof(uint64_t));
  uint64_t bits;
  std::memcpy(&bits, &value, sizeof bits);
  const uint64_t* values = emulator::exchange(bits);
  const unsigned lane = threadIdx.x % emulator::WARP + step;
  if (lane < emulator::WARP) std::memcpy(&value, values + lane, sizeof value);
  return value;
}

template <class T>
T __ldg(const T* from) {
  return *from;
}

inline float __uint_as_float(unsigned bits) {
  float value;
  std::memcpy(&value, &bits, sizeof value);
  return value;
}

template <class T>
void atomicAdd(T* to, T value) {
  T seen, sum;
  __atomic_load(to, &seen, __ATOMIC_RELAXED);
  do sum = seen + value;
  while (!__atomic_compare_exchange(to, &seen, &sum, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED));
}

enum cudaError_t {
  cudaSuccess,
  cudaErrorInvalidValue,
  cudaErrorNoKernelImageForDevice,
  cudaErrorInsufficientDriver,
  cudaErrorUnsupportedPtxVersion
};
enum cudaDeviceAttr { cudaDevAttrMultiProcessorCount, cudaDevAttrMaxSharedMemoryPerBlockOptin };
enum cudaFuncAttribute { cudaFuncAttributeMaxDynamicSharedMemorySize };
using cudaStream_t = void*;

inline cudaError_t cudaSetDevice(int) { return cudaSuccess; }
inline cudaError_t cudaGetLastError() { return cudaSuccess; }
inline const char* cudaGetErrorString(cudaError_t) { return "a GPU would refuse this launch"; }

inline cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr which, int) {
  *value = which == cudaDevAttrMultiProcessorCount ? emulator::multiprocessors : emulator::shared_limit;
  return cudaSuccess;
}

template <class Kernel>
cudaError_t cudaFuncSetAttribute(Kernel* kernel, cudaFuncAttribute, int bytes) {
  emulator::shared_granted[reinterpret_cast<void*>(kernel)] = bytes;
  return bytes <= emulator::shared_limit ? cudaSuccess : cudaErrorInvalidValue;
}

template <class Kernel>
cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, Kernel*, int threads, size_t shared) {
  constexpr int RESERVED = 1024, THREADS_BY_REGISTERS = 384;
  *blocks = std::min(int((emulator::shared_limit + RESERVED) / (shared + RESERVED)),
                     std::max(1, THREADS_BY_REGISTERS / threads));
  return cudaSuccess;
}

inline cudaError_t cudaMemsetAsync(void* to, int byte, size_t count, cudaStream_t) {
  std::memset(to, byte, count);
  return cudaSuccess;
}

template <class Kernel, class Argument>
cudaError_t cudaLaunchKernel(void (*kernel)(Argument), dim3 grid, dim3 threads, void** arguments, size_t shared,
                             cudaStream_t) {
  using namespace emulator;
  static_assert(sizeof(Argument) <= 4096);
  const size_t granted = std::max(48 * 1024, shared_granted[reinterpret_cast<void*>(kernel)]);
  if (grid.x == 0 || threads.x == 0 || threads.x % WARP || threads.x > 1024 || shared > granted) {
    return cudaErrorInvalidValue;
  }
  Block state{{}, std::vector<Warp>(threads.x / WARP), std::vector<char>(shared)};
  block = &state, gridDim = grid, blockDim = threads;
  run_on_fibers(threads.x, [&] {
    for (unsigned index = 0; index < grid.x; ++index) {
      block_indices[thread_index()] = index;
      if (thread_index() == 0) std::fill(state.shared.begin(), state.shared.end(), char(0xff));  // NaN
      __syncthreads();
      kernel(*static_cast<Argument*>(arguments[0]));
      __syncthreads();
    }
  });
  return cudaSuccess;
}
