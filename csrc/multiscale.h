// MS-SSIM on either back end: a plan for each scale, and three small steps between them.
//
// The product over scales is known in the forward pass, so its gradient is too, as that of any other mean.
#pragma once

#include <math.h>

#include <algorithm>
#include <memory>

#include "problem.h"

namespace ssim {

// Below this, a scale's factor goes on as a hyperbola that stays positive. The same stands in reference.py.
constexpr double SMALL_FACTOR = 0.01;

// A tensor, as rows that are numbered through all its planes and slices.
template <class Real>
struct Rows {
  Real* data;
  int64_t shape[5], strides[5];

  Rows(const void* tensor, const Dims& own_shape, const Dims& own_strides)
      : data(static_cast<Real*>(const_cast<void*>(tensor))) {
    for (int dim = 0; dim < 5; ++dim) shape[dim] = own_shape[dim], strides[dim] = own_strides[dim];
  }

  struct Place {
    int64_t plane, slice, row;
  };

  int64_t count() const { return shape[IMAGES] * shape[CHANNELS] * shape[SLICES] * shape[ROWS]; }
  SSIM_INLINE Place place(int64_t number) const {
    return {number / shape[ROWS] / shape[SLICES], number / shape[ROWS] % shape[SLICES], number % shape[ROWS]};
  }
  SSIM_INLINE Real* at(Place place) const {
    return data + place.plane / shape[CHANNELS] * strides[IMAGES] + place.plane % shape[CHANNELS] * strides[CHANNELS] +
           place.slice * strides[SLICES] + place.row * strides[ROWS];
  }
};

// A step is called with a row's number, and then works on the columns from `first` to `end` in strides of `step`.
// With a constant stride of 1, a CPU's compiler can use vectors.
template <class Body>
SSIM_INLINE void with_column_stride(int64_t stride, Body body) {
  stride == 1 ? body(1) : body(stride);
}

// Averages each block of 2 x 2, or 2 x 2 x 2. An odd last slice, row or column is dropped.
template <class Real>
struct Halving {
  Rows<Real> fine, coarse;
  int slices;  // in a block

  SSIM_INLINE void operator()(int64_t number, int first, int end, int step) const {
    const auto place = coarse.place(number);
    Real* __restrict to = coarse.at(place);
    const Real share = Real(0.25) / slices;
    for (int i = 0; i < slices; ++i) {
      const Real *upper = fine.at({place.plane, slices * place.slice + i, 2 * place.row}),
                 *lower = upper + fine.strides[ROWS];
      with_column_stride(fine.strides[COLUMNS], [&](int64_t stride) SSIM_LAMBDA {
        for (int64_t column = first; column < end; column += step) {
          const int64_t left = 2 * column * stride, right = left + stride;
          to[column] = (i ? to[column] : 0) + share * ((upper[left] + lower[left]) + (upper[right] + lower[right]));
        }
      });
    }
  }
};

// For each result, the mean over its planes of the product of factor^exponent.
// It replaces each factor by the result's derivative with respect to it.
template <class Real>
struct Product {
  Real *factors, *results;  // the factors of all planes, scale after scale
  int64_t planes, planes_per_group;
  int scales;
  double exponents[MAX_SCALES];

  SSIM_INLINE void operator()(int64_t group, int first, int, int) const {
    if (first != 0) return;
    double sum = 0;
    for (int64_t plane = group * planes_per_group; plane < (group + 1) * planes_per_group; ++plane) {
      double logarithm = 0;
      for (int scale = 0; scale < scales; ++scale) {
        const double factor = factors[scale * planes + plane];
        logarithm += exponents[scale] *
                     log(factor < SMALL_FACTOR ? SMALL_FACTOR * SMALL_FACTOR / (2 * SMALL_FACTOR - factor) : factor);
      }
      const double share = exp(logarithm) / planes_per_group;
      for (int scale = 0; scale < scales; ++scale) {
        Real& factor = factors[scale * planes + plane];
        factor = Real(share * exponents[scale] / (SMALL_FACTOR + fabs(factor - SMALL_FACTOR)));
      }
      sum += share;
    }
    results[group] = Real(sum);
  }
};

// Weighs a scale's gradient, and adds that of all coarser scales. A column here is a pair of the scale's own.
template <class Real>
struct Collapsing {
  Rows<Real> fine, coarse;  // `coarse` has no rows at the last scale
  const Real* derivatives;  // for each plane
  int slices;

  SSIM_INLINE void operator()(int64_t number, int first, int end, int step) const {
    const auto place = fine.place(number);
    const bool is_covered = place.slice / slices < coarse.shape[SLICES] && place.row / 2 < coarse.shape[ROWS];
    const Real* from = is_covered ? coarse.at({place.plane, place.slice / slices, place.row / 2}) : nullptr;
    const Real derivative = derivatives[place.plane], share = Real(0.25) / slices;
    Real* __restrict to = fine.at(place);
    with_column_stride(fine.strides[COLUMNS], [&](int64_t stride) SSIM_LAMBDA {
      int64_t pair = first;
      for (const int64_t covered = is_covered ? lesser<int64_t>(end, coarse.shape[COLUMNS]) : 0; pair < covered;
           pair += step) {
        const Real passed_down = share * from[pair];
        to[2 * pair * stride] = derivative * to[2 * pair * stride] + passed_down;
        to[(2 * pair + 1) * stride] = derivative * to[(2 * pair + 1) * stride] + passed_down;
      }
      for (; pair < end; pair += step) {
        for (int64_t column = 2 * pair; column < lesser(2 * pair + 2, fine.shape[COLUMNS]); ++column)
          to[column * stride] *= derivative;
      }
    });
  }
};

// A Backend has `make_plan(problem)` for one scale, and `run(step, rows, columns, stream)`.
template <class Real, class Backend>
class MultiscalePlan final : public Plan {
 public:
  MultiscalePlan(const Problem& problem, Backend backend) : problem_(problem), backend_(backend) {
    const int count = int(problem.scale_weights.size());
    require(count <= MAX_SCALES, "scale_weights has too many entries");
    require(problem.x.dtype == problem.real && problem.y.dtype == problem.real, "MS-SSIM needs floats of one dtype");
    require(!problem.mask && !problem.as_loss && problem.reduction != Reduction::map,
            "MS-SSIM takes no mask, and has no map");
    planes_ = problem.shape[IMAGES] * problem.shape[CHANNELS];
    int64_t length = count * planes_;  // in Real, of the factors and then of each coarser scale's tensors
    for (int i = 0; i < count; ++i) {
      Problem own = i == 0 ? problem : halved(scales_.back().problem);
      own.scale_weights.clear(), own.reduction = Reduction::plane;
      own.w_m = i + 1 < count ? 0 : problem.w_m;  // only the last scale has the luminance term
      own.k1 = i + 1 < count ? 1 : problem.k1;
      scales_.push_back({own, backend_.make_plan(own), length});
      if (i > 0) length += (2 + own.gradients.size()) * elements(own);
      shared_length_ = greater(shared_length_, scales_.back().plan->workspace_length());
    }
    own_length_ = ceil_div<int64_t>(length * sizeof(Real), sizeof(double));
  }

  int64_t workspace_length() const override { return shared_length_ + own_length_; }

  void run(const Buffers& buffers, void* stream) const override {
    Real* const factors = reinterpret_cast<Real*>(buffers.workspace + shared_length_);
    const int count = int(scales_.size()), slices = problem_.spatial_dims == 3 ? 2 : 1;
    // Tensors 0 and 1 are x and y, and the next are their gradients.
    const auto rows = [&](int scale, int tensor) {
      const Problem& own = scales_[scale].problem;
      const void* given[] = {buffers.x, buffers.y, buffers.gradients[0], buffers.gradients[1]};
      const Dims& strides = tensor == 0 ? own.x.strides : tensor == 1 ? own.y.strides : own.gradients[tensor - 2];
      return Rows<Real>(scale == 0 ? given[tensor] : factors + scales_[scale].start + tensor * elements(own), own.shape,
                        strides);
    };

    for (int scale = 0; scale < count; ++scale) {
      for (int input = 0; scale > 0 && input < 2; ++input) {
        const Rows<Real> coarse = rows(scale, input);
        backend_.run(Halving<Real>{rows(scale - 1, input), coarse, slices}, coarse.count(), coarse.shape[COLUMNS],
                     stream);
      }
      Buffers own = buffers;
      own.x = rows(scale, 0).data, own.y = rows(scale, 1).data, own.value = factors + scale * planes_;
      for (size_t input = 0; input < problem_.gradients.size(); ++input)
        own.gradients[input] = rows(scale, 2 + input).data;
      scales_[scale].plan->run(own, stream);
    }

    const int64_t per_group = planes_per_group(problem_);
    Product<Real> product{factors, static_cast<Real*>(buffers.value), planes_, per_group, count, {}};
    std::copy(problem_.scale_weights.begin(), problem_.scale_weights.end(), product.exponents);
    backend_.run(product, planes_ / per_group, 1, stream);

    for (size_t input = 0; input < problem_.gradients.size(); ++input) {
      for (int scale = count - 1; scale >= 0; --scale) {
        const Rows<Real> fine = rows(scale, 2 + input);
        const Rows<Real> coarse = scale + 1 < count ? rows(scale + 1, 2 + input) : Rows<Real>(nullptr, {}, {});
        backend_.run(Collapsing<Real>{fine, coarse, factors + scale * planes_, slices}, fine.count(),
                     ceil_div<int64_t>(fine.shape[COLUMNS], 2), stream);
      }
    }
  }

 private:
  struct Scale {
    Problem problem;
    std::unique_ptr<Plan> plan;
    int64_t start;  // of its tensors, from the factors
  };

  static int64_t elements(const Problem& problem) {
    return problem.shape[IMAGES] * dense_strides(problem.shape)[IMAGES];
  }

  static Problem halved(Problem problem) {
    for (int dim = 5 - problem.spatial_dims; dim < 5; ++dim) problem.shape[dim] /= 2;
    problem.x.strides = problem.y.strides = dense_strides(problem.shape);
    for (Dims& strides : problem.gradients) strides = problem.x.strides;
    return problem;
  }

  Problem problem_;
  Backend backend_;
  std::vector<Scale> scales_;
  int64_t planes_, own_length_;
  int64_t shared_length_ = 0;  // of the workspace that the scales' plans take turns in
};

template <class Real, class Backend>
std::unique_ptr<Plan> make_any_plan(const Problem& problem, Backend backend) {
  if (problem.scale_weights.empty()) return backend.make_plan(problem);
  return std::make_unique<MultiscalePlan<Real, Backend>>(problem, backend);
}

}  // namespace ssim
