// What a caller asks of a back end, and what a back end offers.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

namespace ssim {

constexpr int MIN_WINDOW = 3, MAX_WINDOW = 127;
constexpr int MAX_UNROLLED_WINDOW = 33;  // each size up to this has code of its own; a GPU takes no others
constexpr int64_t MAX_SIDE = int64_t{1} << 29;  // keeps padded and mirrored coordinates in an int
constexpr int64_t MAX_ROW_STRIDE = (int64_t{1} << 30) - 1;

enum class Dtype { float32, float16, bfloat16, uint8, uint16 };
enum class Padding { valid, same, reflect };
enum class Reduction { batch, image, plane, map };  // one value for each

using Dims = std::array<int64_t, 4>;  // images, channels, rows, columns; strides count elements

struct Input {
  Dtype dtype;
  Dims strides;
  double low, high;  // the range that is mapped to [0, 1]
};

struct Window {
  std::vector<double> taps;  // symmetric, with sum 1
  double variance_factor;    // N / (N - 1) for sample statistics, else 1
  double weight;             // w_i of Eq. 15
};

struct Problem {
  Dims shape;
  Input x, y;
  std::optional<Dims> mask;     // strides
  std::optional<Dims> map;      // strides of the map or, if there are gradients, of its upstream gradient
  std::vector<Dims> gradients;  // strides of none, of x's, or of x's and y's
  std::vector<Window> windows;
  double w_m, w_s, w_c, k1, k2, l1_weight;
  Padding padding;
  Reduction reduction;
  bool as_loss;  // the sum of w_i (1 - SSIM_i), else of w_i SSIM_i
};

struct Buffers {
  const void *x, *y;
  const uint8_t* mask;
  const float* upstream;
  float* value;  // the means, or the map; absent when there is an upstream gradient
  float* gradients[2];
  void* workspace;
};

// A problem, checked and cut into tiles for one device. It may be run many times, from any thread.
class Plan {
 public:
  virtual ~Plan() = default;
  virtual int64_t workspace_bytes() const = 0;
  virtual void run(const Buffers& buffers, void* stream) const = 0;
};

}  // namespace ssim
