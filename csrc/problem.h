// What a caller asks of a back end, and what a back end offers.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "inline.h"

namespace ssim {

constexpr int MIN_WINDOW = 3, MAX_WINDOW = 127;
constexpr int MAX_UNROLLED_WINDOW = 33;         // a GPU takes no larger window, and nor does a volume
constexpr int MAX_SCALES = 28;                  // more would need a side above MAX_SIDE
constexpr int64_t MAX_SIDE = int64_t{1} << 29;  // keeps padded and mirrored coordinates in an int
constexpr int64_t MAX_ROW_STRIDE = (int64_t{1} << 30) - 1;

enum class Dtype { float32, float16, bfloat16, uint8, uint16, float64, boolean };
enum class Padding { valid, same, reflect };
enum class Reduction { batch, image, plane, map };  // one value for each

SSIM_INLINE constexpr int bytes_of(Dtype dtype) {
  if (dtype == Dtype::uint8 || dtype == Dtype::boolean) return 1;
  return dtype == Dtype::float32 ? 4 : dtype == Dtype::float64 ? 8 : 2;
}

// An image has one slice. A plane is one channel of one image or volume. Strides count elements.
enum Dim { IMAGES, CHANNELS, SLICES, ROWS, COLUMNS };
using Dims = std::array<int64_t, 5>;

inline Dims dense_strides(const Dims& shape) {
  Dims strides{0, 0, 0, 0, 1};
  for (int dim = ROWS; dim >= 0; --dim) strides[dim] = strides[dim + 1] * shape[dim + 1];
  return strides;
}

struct Layout {
  Dtype dtype;
  Dims strides;
};

struct ValueRange {
  double low, high;  // mapped to 0 and 1
};

struct Window {
  std::vector<double> taps;        // symmetric, with sum 1
  std::vector<double> depth_taps;  // the same across slices; an image has one
  double variance_factor;          // N / (N - 1) for sample statistics, else 1
  double weight;                   // w_i of Eq. 15

  int size_along(int dim) const { return int((dim == SLICES ? depth_taps : taps).size()); }
};

// The counterpart of Settings in fused_ssim/settings.py.
struct Settings {
  std::vector<Window> windows;
  ValueRange x_range, y_range;
  double w_m, w_s, w_c, k1, k2, l1_weight;
  Padding padding;
  Reduction reduction;
  bool as_loss;  // the sum of w_i (1 - SSIM_i), else of w_i SSIM_i
  int spatial_dims;
  std::vector<double> scale_weights;  // the exponents of MS-SSIM, or none
};

struct Problem : Settings {
  Dims shape;
  Layout x, y;
  std::optional<Layout> mask;
  std::optional<int64_t> range_stride;  // if each image has a range of its own
  Dims map;                             // strides of the map or, if there are gradients, of its upstream gradient
  std::vector<Dims> gradients;          // strides of none, of x's, or of x's and y's
  Dtype real;                           // of the arithmetic and the results: float32 or float64
};

// How many planes count towards each result.
inline int64_t planes_per_group(const Problem& problem) {
  if (problem.reduction == Reduction::batch) return problem.shape[IMAGES] * problem.shape[CHANNELS];
  return problem.reduction == Reduction::image ? problem.shape[CHANNELS] : 1;
}

struct Buffers {
  const void *x, *y, *mask;
  const void *ranges, *upstream;
  void* value;  // the means, or the map; absent when there is an upstream gradient
  void* gradients[2];
  double* workspace;
};

// A problem, checked and cut into tiles for one device. It may be run many times, from any thread.
class Plan {
 public:
  virtual ~Plan() = default;
  virtual int64_t workspace_length() const = 0;
  virtual void run(const Buffers& buffers, void* stream) const = 0;
};

// Python sees this as a ValueError.
struct Refusal : std::invalid_argument {
  using std::invalid_argument::invalid_argument;
};

inline void require(bool condition, const char* message) {
  if (!condition) throw Refusal(std::string("fused_ssim: ") + message);
}

}  // namespace ssim
