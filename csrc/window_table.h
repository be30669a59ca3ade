// From a window size known at run time to the code compiled for it.
#pragma once

#include <utility>

#include "problem.h"

namespace ssim {

// The sizes in wide use. Variants of the kernels that would take too long to compile for every size exist for these.
SSIM_INLINE constexpr bool is_common_window(int size) { return size == 22 || (size <= 11 && size % 2 == 1); }

template <class Make, int... OFFSETS>
auto for_window_size(int size, Make make, std::integer_sequence<int, OFFSETS...>) {
  decltype(make(std::integral_constant<int, MIN_WINDOW>{})) found{};
  ((size == MIN_WINDOW + OFFSETS ? void(found = make(std::integral_constant<int, MIN_WINDOW + OFFSETS>{})) : void()),
   ...);
  return found;
}

// Returns make(K), where K is `size` as a std::integral_constant of at most MAX_UNROLLED_WINDOW.
template <class Make>
auto for_window_size(int size, Make make) {
  return for_window_size(size, make, std::make_integer_sequence<int, MAX_UNROLLED_WINDOW - MIN_WINDOW + 1>{});
}

}  // namespace ssim
