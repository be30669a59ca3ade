// All the work of one call, in the order in which it runs.
#pragma once

#include "pass.h"

namespace ssim {

inline const Window ONE_PIXEL{{1}, {1}, 1, 1};

// Adds up the tiles' sums of each group, as base + factor * their sum.
struct Total {
  int64_t first_slot, slots_per_group;
  double base, factor;

  SSIM_INLINE const double* sums(const double* workspace, int64_t group) const {
    return workspace + first_slot + group * slots_per_group;
  }
};

// The workspace holds the censuses' totals, and then a slot for the sum of each tile.
class Schedule {
 public:
  std::vector<Census> censuses;
  std::vector<Pass> passes;
  int64_t groups;  // results
  bool reduces;

  // Throws a Refusal for a problem that is unsafe to run. Each pass starts as one tile a plane.
  explicit Schedule(Problem problem);
  // To be called once the back end has split the axes. Returns the length of the workspace.
  int64_t assign_slots();

  Total total_of(const Census& census) const {
    return {census.first_slot, census.slots_per_plane * census.planes_per_group, 0, double(census.copies)};
  }
  Total total_of_passes() const {
    return {passes[0].first_slot, passes[0].slots_per_plane * passes[0].planes_per_group, base_, 1};
  }

  template <class Real>
  Job<Real> job(const Pass& pass, const Buffers& buffers) const {
    const Window& window = windows_[pass.window];
    return {pass, to_taps<Real>(window.taps), to_taps<Real>(window.depth_taps), scalings_[pass.window].as<Real>(),
            buffers};
  }

  template <class Real>
  CensusJob<Real> job(const Census& census, const Buffers& buffers) const {
    const Window& window = census.window < 0 ? ONE_PIXEL : windows_[census.window];
    return {census, Coverage<Real>(window.taps), Coverage<Real>(window.depth_taps), buffers};
  }

 private:
  std::vector<Window> windows_;
  std::vector<Scaling<double>> scalings_;
  double base_ = 0;
};

}  // namespace ssim
