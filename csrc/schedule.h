// All the work of one call, in the order in which it runs.
#pragma once

#include "pass.h"

namespace ssim {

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
    Job<Real> job{pass, {}, scalings_[pass.window].as<Real>(), buffers};
    const std::vector<double>& taps = windows_[pass.window].taps;
    for (size_t i = 0; i < (taps.size() + 1) / 2; ++i) job.taps.half[i] = Real(taps[i]);
    return job;
  }

  template <class Real>
  CensusJob<Real> job(const Census& census, const Buffers& buffers) const {
    static const std::vector<double> ONE_PIXEL{1};
    const std::vector<double>& taps = census.window < 0 ? ONE_PIXEL : windows_[census.window].taps;
    CensusJob<Real> job{census, int(taps.size()), {}, buffers};
    double sum = 0;
    for (size_t i = 0; i < taps.size(); ++i) job.running_sums[i + 1] = Real(sum += taps[i]);
    return job;
  }

 private:
  std::vector<Window> windows_;
  std::vector<Scaling<double>> scalings_;
  double base_ = 0;
};

}  // namespace ssim
