// From the inputs' own units to those that the kernels compute in.
//
// The range is mapped to [0, unit] rather than [0, 1], by a power of two, and SSIM's constants follow the unit.
// Dividing 16-bit counts by 65535 would round them in a slow sawtooth, which changes the contrast of a flat image.
#pragma once

#include <math.h>

#include "pixel.h"

namespace ssim {

template <class Real>
struct Mapping {
  Real centre;  // taken off first where the range lies far from 0, so that no digit is lost
  Real gain, offset;

  template <class V>
  SSIM_INLINE V scale(V centred) const {
    return centred * gain + offset;
  }
  template <class V>
  SSIM_INLINE V operator()(V raw) const {
    return scale(raw - centre);
  }
};

template <class Real>
struct Scaling {
  Mapping<Real> inputs[2];
  Formula<Real> formula;
  Real unit;

  // Multiplies the unit, but leaves the mappings to the caller.
  SSIM_INLINE void change_unit(Real factor) {
    const Real square = factor * factor;
    unit *= factor;
    formula.c1 *= square, formula.c2 *= square, formula.slope_s *= square, formula.slope_d *= square;
  }

  // Changes a scaling for the range [0, 1] into that for [0, width]. A width that cannot be one gives NaN.
  SSIM_INLINE void stretch(Real width) {
    int exponent;
    const Real mantissa = frexp(width, &exponent);
    const Real gain = is_valid_width(width) ? mantissa / width : Real(NAN);
    inputs[0].gain *= gain, inputs[1].gain *= gain;
    change_unit(mantissa);
  }

  SSIM_INLINE static bool is_valid_width(Real width) { return width >= Real(1e-30) && width <= Real(1e30); }

  template <class To>
  SSIM_INLINE Scaling<To> as() const {
    const Formula<Real>& f = formula;
    const Mapping<Real>&x = inputs[0], &y = inputs[1];
    return {{{To(x.centre), To(x.gain), To(x.offset)}, {To(y.centre), To(y.gain), To(y.offset)}},
            {To(f.c1), To(f.c2), To(f.p), To(f.p_minus_q), To(f.cross), To(f.slope_s), To(f.slope_d)},
            To(unit)};
  }
};

}  // namespace ssim
