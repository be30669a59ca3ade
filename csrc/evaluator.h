// The way into the back ends: it checks a call's tensors, and finds the plan for their shapes and strides.
#pragma once

#include <map>
#include <memory>

#include "problem.h"

namespace ssim {

constexpr int CPU = -1;  // as a device; the others are GPUs

// A tensor of four or five dimensions. One of four is held with a single slice.
struct TensorView {
  Dtype dtype;
  int device;
  int rank;
  Dims shape, strides;
  void* data;
  int64_t bytes;  // from `data` to the end of its storage
};

struct Call {
  TensorView x, y;
  std::optional<TensorView> mask;
  std::optional<TensorView> ranges;  // one for each image, with the shape (N, 1, ...)
  std::optional<TensorView> upstream;
  std::optional<TensorView> gradients[2];  // dense, and of x's shape
  void* value;                             // dense, and of Evaluator::value_shape; null with an upstream gradient
  int threads;                             // on a CPU

  Dtype real() const {
    return x.dtype == Dtype::float64 || y.dtype == Dtype::float64 ? Dtype::float64 : Dtype::float32;
  }
};

struct PreparedCall {
  std::shared_ptr<const Plan> plan;
  Buffers buffers;  // all but the workspace
};

// Serves one Settings. Its callers must take turns, as under Python's lock; the plans may then run at once.
class Evaluator {
 public:
  explicit Evaluator(Settings settings);

  // Throws a Refusal unless the kernels can read the call's inputs. Its outputs need not exist yet.
  void check_inputs(const Call& call) const;
  std::vector<int64_t> value_shape(const TensorView& x) const;
  // For a call that has passed check_inputs.
  PreparedCall prepare(Call call);

 private:
  Dims map_shape(const TensorView& x) const;
  Problem to_problem(const Call& call, bool swapped) const;

  Settings settings_;
  std::map<std::vector<int64_t>, std::shared_ptr<const Plan>> plans_;
};

}  // namespace ssim
