// Between a tensor's elements, of any dtype and stride, and scratch rows.
#pragma once

#include "cpu/kernel/scratch.h"

namespace ssim::cpu {
namespace {

struct Float16 {
  uint16_t bits;
};

struct BFloat16 {
  uint16_t bits;
};

struct Boolean {
  uint8_t byte;
};

template <class To, class From>
SSIM_INLINE To with_bits_of(From value) {
  To result;
  std::memcpy(&result, &value, sizeof result);
  return result;
}

template <class T>
SSIM_INLINE Real to_real(T value) {
  return Real(value);
}
SSIM_INLINE Real to_real(Boolean value) { return Real(lesser<uint8_t>(value.byte, 1)); }
SSIM_INLINE Real to_real(BFloat16 value) { return with_bits_of<float>(uint32_t{value.bits} << 16); }

// In operations that vectorise.
SSIM_INLINE Real to_real(Float16 value) {
  const int32_t bits = value.bits, magnitude = bits & 0x7fff;
  const int32_t normal = (magnitude << 13) + (magnitude >= 0x7c00 ? (255 - 31) << 23 : (127 - 15) << 23);
  const int32_t subnormal = with_bits_of<int32_t>(float(magnitude) * 0x1p-24f);
  return with_bits_of<float>((magnitude < 0x400 ? subnormal : normal) | uint32_t(bits & 0x8000) << 16);
}

// The compiler vectorises a loop over elements only for a stride that it knows: those of dense and of RGB rows.
template <class Body>
SSIM_INLINE void with_stride(int64_t stride, Body body) {
  if (stride == 1)
    body(std::integral_constant<int64_t, 1>{});
  else if (stride == 3)
    body(std::integral_constant<int64_t, 3>{});
  else
    body(stride);
}

// Equal runs of elements, in up to a chunk of a tensor's rows.
struct Block {
  const void* tensor;
  Dtype dtype;
  int64_t offsets[CHUNK], stride;
  Extent extent;

  template <class T>
  SSIM_INLINE const T* row(int i) const {
    return static_cast<const T*>(tensor) + offsets[i];
  }
  SSIM_INLINE bool is_dense_real() const { return dtype == REAL && stride == 1 && extent.width >= LANES; }
};

template <class T>
void convert_as(const Block& block, Mapping<Real> mapping, Real* __restrict to) {
  const int width = block.extent.width;
  with_stride(block.stride, [&](auto stride) SSIM_LAMBDA {
    for (int row = 0; row < block.extent.rows; ++row, to += PITCH) {
      const T* __restrict from = block.row<T>(row);
      for (int i = 0; i < width; ++i) to[i] = mapping(to_real(from[i * stride]));
    }
  });
}

constexpr Mapping<Real> UNCHANGED{0, 1, 0};

void convert(const Block& block, Mapping<Real> mapping, Real* to) {
  switch (block.dtype) {
    case Dtype::float32:
      return convert_as<float>(block, mapping, to);
    case Dtype::float16:
      return convert_as<Float16>(block, mapping, to);
    case Dtype::bfloat16:
      return convert_as<BFloat16>(block, mapping, to);
    case Dtype::uint8:
      return convert_as<uint8_t>(block, mapping, to);
    case Dtype::uint16:
      return convert_as<uint16_t>(block, mapping, to);
    case Dtype::float64:
      return convert_as<double>(block, mapping, to);
    case Dtype::boolean:
      return convert_as<Boolean>(block, mapping, to);
  }
}

// Writes s and d. It may spoil a vector's worth of them beyond the blocks.
void convert_pair(const Block& x, const Block& y, const Scaling<Real>& scaling, Real* to) {
  const Mapping<Real> map_x = scaling.inputs[0], map_y = scaling.inputs[1];
  const auto put = [&](int64_t at, Vector own_x, Vector own_y) SSIM_LAMBDA {
    store(to + S * QUANTITY + at, own_x + own_y), store(to + D * QUANTITY + at, own_x - own_y);
  };
  const int rows = x.extent.rows, width = x.extent.width;
  if (x.is_dense_real() && y.is_dense_real()) {
    for (int row = 0; row < rows; ++row) {
      const Real *from_x = x.row<Real>(row), *from_y = y.row<Real>(row);
      const auto convert_at = [&](int64_t i) SSIM_LAMBDA {
        put(row * PITCH + i, map_x(load(from_x + i)), map_y(load(from_y + i)));
      };
      for (int64_t i = 0; i < width - LANES; i += LANES) convert_at(i);
      convert_at(width - LANES);  // which may overlap the one before
    }
  } else {
    convert(x, map_x, to + S * QUANTITY), convert(y, map_y, to + D * QUANTITY);
    for_each_vector(rows, width,
                    [&](int i) SSIM_LAMBDA { put(i, load(to + S * QUANTITY + i), load(to + D * QUANTITY + i)); });
  }
}

void write_run(const Real* __restrict from, int count, bool adds, Real* __restrict to, int64_t given_stride) {
  with_stride(given_stride, [&](auto stride) SSIM_LAMBDA {
    if (adds) {
      for (int i = 0; i < count; ++i) to[i * stride] += from[i];
    } else {
      for (int i = 0; i < count; ++i) to[i * stride] = from[i];
    }
  });
}

}  // namespace
}  // namespace ssim::cpu
