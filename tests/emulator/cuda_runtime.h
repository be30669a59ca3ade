// As much of CUDA as csrc/ uses, with one OS thread for each CUDA thread. Blocks run one after another.
#pragma once

#include <math.h>
#include <pthread.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <map>
#include <thread>
#include <vector>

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

inline thread_local dim3 threadIdx, blockIdx;
inline dim3 blockDim, gridDim;

namespace emulator {

constexpr unsigned WARP = 32;

// The GPU that is emulated.
inline int multiprocessors, shared_limit;
inline std::map<void*, int> shared_granted;  // by kernel

// Two barriers, used in turn. With one, TSan would order a thread that wakes late after all that the others
// did before their next wait, and so miss the very races that a missing __syncthreads causes.
class Barrier {
 public:
  void start(unsigned threads) {
    for (pthread_barrier_t& barrier : barriers_) pthread_barrier_init(&barrier, nullptr, threads);
  }
  ~Barrier() {
    for (pthread_barrier_t& barrier : barriers_) pthread_barrier_destroy(&barrier);
  }
  void wait(unsigned turn) { pthread_barrier_wait(&barriers_[turn % 2]); }

 private:
  pthread_barrier_t barriers_[2];
};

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
  thread_local unsigned turn = 0;
  Warp& warp = block->warps[threadIdx.x / WARP];
  uint64_t* values = warp.values[turn % 2];
  values[threadIdx.x % WARP] = value;
  warp.barrier.wait(turn++);
  return values;
}

}  // namespace emulator

inline void __syncthreads() {
  thread_local unsigned turn = 0;
  emulator::block->barrier.wait(turn++);
}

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

inline unsigned __ballot_sync(unsigned, bool vote) {
  const uint64_t* votes = emulator::exchange(vote);
  unsigned bits = 0;
  for (unsigned lane = 0; lane < emulator::WARP; ++lane) bits |= unsigned(votes[lane]) << lane;
  return bits;
}

template <class T>
T __ldg(const T* from) { return *from; }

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
  state.barrier.start(threads.x);
  for (Warp& warp : state.warps) warp.barrier.start(WARP);
  block = &state, gridDim = grid, blockDim = threads;

  std::vector<std::thread> pool;
  for (unsigned thread = 0; thread < threads.x; ++thread) {
    pool.emplace_back([&, thread] {
      threadIdx = thread;
      for (unsigned index = 0; index < grid.x; ++index) {
        blockIdx = index;
        if (thread == 0) std::fill(state.shared.begin(), state.shared.end(), char(0xff));  // NaN
        __syncthreads();
        kernel(*static_cast<Argument*>(arguments[0]));
        __syncthreads();
      }
    });
  }
  for (std::thread& thread : pool) thread.join();
  return cudaSuccess;
}
