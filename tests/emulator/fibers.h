// CUDA's threads as fibers, which take turns on one OS thread. To the thread sanitizer they are threads of their own,
// which only barriers put in order.
#pragma once

#include <ucontext.h>

#include <cstdint>
#include <functional>

#ifdef __SANITIZE_THREAD__
#include <sanitizer/tsan_interface.h>
#else
inline void* __tsan_get_current_fiber() { return nullptr; }
inline void* __tsan_create_fiber(unsigned) { return nullptr; }
inline void __tsan_switch_to_fiber(void*, unsigned) {}
inline void __tsan_acquire(void*) {}
inline void __tsan_release(void*) {}
constexpr unsigned __tsan_switch_to_fiber_no_sync = 1;
#endif

// For the emulator's own bookkeeping, which all fibers touch.
#define UNWATCHED __attribute__((no_sanitize("thread"), noinline))

namespace emulator {

constexpr unsigned MOST_THREADS = 1024, STACK_BYTES = 1 << 16;

struct Fiber {
  ucontext_t context;
  void* identity;  // for the thread sanitizer
  char* stack;
};

inline Fiber fibers[MOST_THREADS + 1];  // the last is the launcher
inline unsigned current = MOST_THREADS, running, last_ended;
inline std::function<void()> work;

UNWATCHED inline unsigned thread_index() { return current; }

UNWATCHED inline void switch_to(unsigned next) {
  const unsigned previous = current;
  current = next;
  __tsan_switch_to_fiber(fibers[next].identity, __tsan_switch_to_fiber_no_sync);
  swapcontext(&fibers[previous].context, &fibers[next].context);
}

UNWATCHED inline void pass_turn() { switch_to(current + 1 < running ? current + 1 : 0); }

// Fibers are kept from launch to launch, since the thread sanitizer is slow to make them.
UNWATCHED inline void fiber_main() {
  for (;;) {
    __tsan_acquire(&running);
    work();
    __tsan_release(&current);
    last_ended = current;
    switch_to(MOST_THREADS);
  }
}

// Calls `body` on so many fibers. It must end with a barrier that all of them wait at.
UNWATCHED inline void run_on_fibers(unsigned count, std::function<void()> body) {
  fibers[MOST_THREADS].identity = __tsan_get_current_fiber();
  for (Fiber* fiber = fibers; fiber < fibers + count; ++fiber) {
    if (fiber->stack) continue;
    fiber->identity = __tsan_create_fiber(0), fiber->stack = new char[STACK_BYTES];
    getcontext(&fiber->context);
    fiber->context.uc_stack = {fiber->stack, 0, STACK_BYTES};
    makecontext(&fiber->context, fiber_main, 0);
  }
  work = body, running = count;
  __tsan_release(&running);
  // The last to reach the final barrier is the first to end. The others then end as soon as they get a turn.
  for (unsigned ended = 0; ended < count; ++ended) switch_to(ended == 0 ? 0 : (last_ended + 1) % count);
  __tsan_acquire(&current);
}

class Barrier {
 public:
  // Two addresses are used in turn. With one, the sanitizer would order a fiber that wakes late after all that the
  // others did before their next wait, and so miss the very races that a missing __syncthreads causes.
  UNWATCHED void wait(unsigned threads) {
    const unsigned own = generation_;
    __tsan_release(&turns_[own % 2]);
    if (++arrived_ == threads) arrived_ = 0, ++generation_;
    while (generation_ == own) pass_turn();
    __tsan_acquire(&turns_[own % 2]);
  }

  UNWATCHED unsigned generation() const { return generation_; }

 private:
  unsigned arrived_ = 0, generation_ = 0;
  uint64_t turns_[2];
};

}  // namespace emulator
