#include "cpu/row_io.h"

#include <algorithm>

#include "cpu/vector.h"

namespace ssim::cpu {
namespace {

struct Float16 {
  uint16_t bits;
};

struct BFloat16 {
  uint16_t bits;
};

template <class To, class From>
SSIM_INLINE To with_bits_of(From value) {
  To result;
  std::memcpy(&result, &value, sizeof result);
  return result;
}

template <class T>
SSIM_INLINE float to_float(T value) { return float(value); }

SSIM_INLINE float to_float(BFloat16 value) { return with_bits_of<float>(uint32_t{value.bits} << 16); }

// In operations that vectorise.
SSIM_INLINE float to_float(Float16 value) {
  const int32_t bits = value.bits, magnitude = bits & 0x7fff;
  const int32_t normal = (magnitude << 13) + (magnitude >= 0x7c00 ? (255 - 31) << 23 : (127 - 15) << 23);
  const int32_t subnormal = with_bits_of<int32_t>(float(magnitude) * 0x1p-24f);
  return with_bits_of<float>((magnitude < 0x400 ? subnormal : normal) | uint32_t(bits & 0x8000) << 16);
}

// The compiler vectorises a loop over elements only for a stride that it knows: those of dense and of RGB rows.
template <class Body>
SSIM_INLINE void with_stride(int64_t stride, Body body) {
  if (stride == 1) body(std::integral_constant<int64_t, 1>{});
  else if (stride == 3) body(std::integral_constant<int64_t, 3>{});
  else body(stride);
}

template <class T>
SSIM_INLINE void convert(const void* tensor, const Source& source, int64_t offset, int count, float* to) {
  const T* from = static_cast<const T*>(tensor) + offset;
  const Mapping mapping = source.mapping;
  with_stride(source.strides.column, [&](auto stride) __attribute__((always_inline)) {
#pragma GCC ivdep
    for (int i = 0; i < count; ++i) to[i] = mapping(to_float(from[i * stride]));
  });
}

SSIM_INLINE void put(const float* from, int count, bool adds, float* to, int64_t column_stride) {
  with_stride(column_stride, [&](auto stride) __attribute__((always_inline)) {
    if (adds) {
      for (int i = 0; i < count; ++i) to[i * stride] += from[i];
    } else {
      for (int i = 0; i < count; ++i) to[i * stride] = from[i];
    }
  });
}

int64_t offset_of(const TileView& view, const Strides& strides, int row, int column) {
  return view.tile.offset(strides, view.tiling.rows.source(row), view.tiling.columns.source(column));
}

// `read_run(offset, count, to)` reads neighbouring elements of a row.
template <class T, class ReadRun>
void read_padded(const TileView& view, const Strides& strides, int row, T outside, T* to, ReadRun read_run) {
  const Range columns = view.tile.columns.pixels;
  const auto read_part = [&](Range part, bool is_padding) {
    part = part.within(columns);
    if (part.size() == 0) return;
    T* first = to + (part.begin - columns.begin);
    if (view.padding == Padding::same && (is_padding || !view.tiling.rows.image().contains(row))) {
      std::fill_n(first, part.size(), outside);
      return;
    }
    read_run(offset_of(view, strides, row, is_padding ? part.end - 1 : part.begin), part.size(), first);
    if (is_padding) std::reverse(first, first + part.size());
  };
  read_part(view.tiling.columns.padding_before(), true);
  read_part(view.tiling.columns.image(), false);
  read_part(view.tiling.columns.padding_after(), true);
}

}  // namespace

void read_elements(const void* tensor, const Source& source, int64_t offset, int count, float* to) {
  switch (source.dtype) {
    case Dtype::float32: return vectorised<convert<float>>(tensor, source, offset, count, to);
    case Dtype::float16: return vectorised<convert<Float16>>(tensor, source, offset, count, to);
    case Dtype::bfloat16: return vectorised<convert<BFloat16>>(tensor, source, offset, count, to);
    case Dtype::uint8: return vectorised<convert<uint8_t>>(tensor, source, offset, count, to);
    case Dtype::uint16: return vectorised<convert<uint16_t>>(tensor, source, offset, count, to);
  }
}

void TileView::read(const void* tensor, const Source& source, int row, float* to) const {
  read_padded(*this, source.strides, row, 0.f, to,
              [&](int64_t offset, int count, float* first) { read_elements(tensor, source, offset, count, first); });
}

void TileView::read_mask(const uint8_t* mask, const Strides& strides, int row, uint8_t* to) const {
  read_padded(*this, strides, row, uint8_t{1}, to, [&](int64_t offset, int count, uint8_t* first) {
    for (int i = 0; i < count + CACHE_LINE; i += CACHE_LINE)
      prefetch_line(uintptr_t(mask) + offset + 2 * CHUNK * strides.row + i);
    if (strides.column == 1)
      std::copy_n(mask + offset, count, first);
    else
      for (int i = 0; i < count; ++i) first[i] = mask[offset + i * strides.column];
  });
}

Upcoming TileView::upcoming(const void* tensor, const Strides& strides, Dtype dtype, int row) const {
  const int bytes = bytes_of(dtype), column = greater(tile.columns.pixels.begin, tiling.columns.before);
  return {uintptr_t(tensor) + offset_of(*this, strides, row, column) * bytes, strides.row_bytes,
          strides.column * bytes};
}

void TileView::fold_padding(float* row) const {
  const Axis& axis = tiling.columns;
  const int first = tile.columns.pixels.begin;
  for (const Range side : {axis.padding_before(), axis.padding_after()}) {
    const Range mirrored = side.within(tile.columns.owned);
    for (int at = mirrored.begin; at < mirrored.end; ++at)
      row[axis.before + axis.source(at) - first] += row[at - first];
  }
}

void TileView::write(float* tensor, const Strides& strides, int row, bool adds, const float* from) const {
  const Range own = tile.columns.owned.within(tiling.columns.image());
  vectorised<put>(from + (own.begin - tile.columns.pixels.begin), own.size(), adds,
                  tensor + offset_of(*this, strides, row, own.begin), strides.column);
}

}  // namespace ssim::cpu
