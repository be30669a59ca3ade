#include "evaluator.h"

#include <algorithm>

#include "cpu/backend.h"
#include "cuda/backend.h"

namespace ssim {
namespace {

constexpr size_t MOST_PLANS = 256;

// A tensor keeps its shape when its storage is shrunk or freed, as sharded training does.
void check_storage(const TensorView& tensor) {
  double last = 0;
  for (int dim = 0; dim < 5; ++dim) {
    require(tensor.shape[dim] > 0, "x is empty");
    require(tensor.strides[dim] >= 0, "an input has a negative stride");
    last += double(tensor.shape[dim] - 1) * tensor.strides[dim];
  }
  require(tensor.data && (last + 1) * bytes_of(tensor.dtype) <= tensor.bytes,
          "an input has a storage too small for its shape: was it freed?");
}

// All that a plan depends on, apart from the settings.
std::vector<int64_t> plan_key(const Call& call, bool swapped) {
  std::vector<int64_t> key;
  key.reserve(64);
  key.insert(key.end(), {call.x.device, call.threads, swapped});
  key.insert(key.end(), call.x.shape.begin(), call.x.shape.end());
  const auto add = [&](const TensorView* tensor) {
    key.push_back(tensor ? int(tensor->dtype) : -1);
    if (tensor) key.insert(key.end(), tensor->strides.begin(), tensor->strides.end());
  };
  add(&call.x), add(&call.y);
  for (const auto* tensor : {&call.mask, &call.ranges, &call.upstream, &call.gradients[0], &call.gradients[1]})
    add(*tensor ? &**tensor : nullptr);
  return key;
}

std::unique_ptr<Plan> make_plan(const Problem& problem, const Call& call) {
  if (call.x.device == CPU) return cpu::make_plan(problem, call.threads);
#ifdef SSIM_WITH_CUDA
  return cuda::make_plan(problem, call.x.device);
#else
  throw Refusal("fused_ssim: this build has no CUDA kernels");
#endif
}

}  // namespace

Evaluator::Evaluator(Settings settings) : settings_(std::move(settings)) {
  require(!settings_.windows.empty(), "window_sizes is empty");
  require(settings_.reduction != Reduction::map || settings_.windows.size() == 1, "a map takes one window");
  require(settings_.spatial_dims == 2 || settings_.spatial_dims == 3, "spatial_dims must be 2 or 3");
}

Dims Evaluator::map_shape(const TensorView& x) const {
  Dims shape = x.shape;
  for (int dim = SLICES; settings_.padding == Padding::valid && dim <= COLUMNS; ++dim)
    shape[dim] = std::max<int64_t>(shape[dim] - settings_.windows[0].size_along(dim) + 1, 0);
  return shape;
}

std::vector<int64_t> Evaluator::value_shape(const TensorView& x) const {
  if (settings_.reduction != Reduction::map) return {x.shape.begin(), x.shape.begin() + int(settings_.reduction)};
  const Dims dims = map_shape(x);
  std::vector<int64_t> shape(dims.begin(), dims.end());
  if (settings_.spatial_dims == 2) shape.erase(shape.begin() + SLICES);
  return shape;
}

void Evaluator::check_inputs(const Call& call) const {
  const TensorView& x = call.x;
  const auto check = [&](const TensorView& tensor, const Dims& shape, bool has_right_dtype, const char* message) {
    require(tensor.rank == settings_.spatial_dims + 2 && tensor.shape == shape && has_right_dtype, message);
    require(tensor.device == x.device, "the inputs must be on one device");
    check_storage(tensor);
  };
  check(x, x.shape, x.dtype != Dtype::boolean, "x must be a batch of images or volumes, of numbers");
  check(call.y, x.shape, call.y.dtype != Dtype::boolean, "y must be numbers, of x's shape");
  if (const auto& mask = call.mask) {
    const bool holds_counts = mask->dtype == Dtype::uint8 || mask->dtype == Dtype::uint16;
    check(*mask, x.shape, !holds_counts, "mask must be booleans or floats, of x's shape");
  }
  if (const auto& ranges = call.ranges) {
    const Dims shape{x.shape[IMAGES], 1, 1, 1, 1};
    check(*ranges, shape, ranges->dtype == call.real(), "ranges must have the result's dtype, and one for each image");
  }
  if (const auto& upstream = call.upstream) {
    check(*upstream, map_shape(x), upstream->dtype == call.real(), "upstream must have the map's shape and dtype");
  }
}

Problem Evaluator::to_problem(const Call& call, bool swapped) const {
  const auto layout = [](const TensorView& tensor) { return Layout{tensor.dtype, tensor.strides}; };
  Problem problem{settings_, call.x.shape, layout(call.x), layout(call.y), {}, {}, {}, {}, call.real()};
  if (swapped) std::swap(problem.x_range, problem.y_range);
  if (call.mask) problem.mask = layout(*call.mask);
  if (call.ranges) problem.range_stride = call.ranges->strides[IMAGES];
  if (call.upstream)
    problem.map = call.upstream->strides;
  else if (settings_.reduction == Reduction::map)
    problem.map = dense_strides(map_shape(call.x));
  for (const auto& gradient : call.gradients) {
    if (gradient) problem.gradients.push_back(gradient->strides);
  }
  return problem;
}

PreparedCall Evaluator::prepare(Call call) {
  // SSIM is symmetric, so one kernel serves the gradient of either input.
  const bool swapped = call.gradients[1] && !call.gradients[0];
  if (swapped) std::swap(call.x, call.y), std::swap(call.gradients[0], call.gradients[1]);
  require(call.upstream.has_value() == (settings_.reduction == Reduction::map && call.gradients[0]),
          "upstream must be given for the gradients of a map, and only then");

  std::vector<int64_t> key = plan_key(call, swapped);
  auto found = plans_.find(key);
  if (found == plans_.end()) {
    if (plans_.size() == MOST_PLANS) plans_.clear();
    found = plans_.emplace(std::move(key), make_plan(to_problem(call, swapped), call)).first;
  }
  const auto data = [](const std::optional<TensorView>& tensor) { return tensor ? tensor->data : nullptr; };
  return {found->second,
          {call.x.data,
           call.y.data,
           data(call.mask),
           data(call.ranges),
           data(call.upstream),
           call.value,
           {data(call.gradients[0]), data(call.gradients[1])},
           nullptr}};
}

}  // namespace ssim
