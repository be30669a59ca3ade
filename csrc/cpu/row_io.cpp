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
SSIM_INLINE float to_float(T value) {
  return float(value);
}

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
SSIM_INLINE void convert(const void* tensor, const Source& source, Block block, float* to) {
  const Mapping mapping = source.mapping;
  with_stride(source.strides.column, [&](auto stride) SSIM_LAMBDA {
    for (int row = 0; row < block.rows; ++row) {
      const T* from = static_cast<const T*>(tensor) + (block.offset + row * block.row_stride);
#pragma GCC ivdep
      for (int i = 0; i < block.columns; ++i) to[row * PITCH + i] = mapping(to_float(from[i * stride]));
    }
  });
}

SSIM_INLINE void put(const float* from, int count, bool adds, float* to, int64_t column_stride) {
  with_stride(column_stride, [&](auto stride) SSIM_LAMBDA {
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

// `read(block, to)` reads into scratch rows.
template <class T, class Read>
void read_padded(const TileView& view, const Strides& strides, Range rows, T outside, T* to, Read read) {
  const Axis &down = view.tiling.rows, &across = view.tiling.columns;
  const Range columns = view.tile.columns.pixels;
  // Padding is a mirror image: its rows come last first, and each is reversed.
  const auto read_part = [&](Range part_rows, bool rows_are_padding, Range part, bool is_padding) {
    part_rows = part_rows.within(rows), part = part.within(columns);
    if (part_rows.size() == 0 || part.size() == 0) return;
    T* first = to + (part_rows.begin - rows.begin) * PITCH + (part.begin - columns.begin);
    const bool blank = view.padding == Padding::same && (rows_are_padding || is_padding);
    if (!blank) {
      const int64_t offset = offset_of(view, strides, part_rows.begin, is_padding ? part.end - 1 : part.begin);
      read(Block{offset, rows_are_padding ? -strides.row : strides.row, part_rows.size(), part.size()}, first);
    }
    for (T* row = first; row < first + part_rows.size() * PITCH; row += PITCH) {
      if (blank) std::fill_n(row, part.size(), outside);
      else if (is_padding) std::reverse(row, row + part.size());
    }
  };
  const auto read_rows = [&](Range part_rows, bool are_padding) {
    read_part(part_rows, are_padding, across.image(), false);
    if (view.padding == Padding::valid) return;
    read_part(part_rows, are_padding, across.padding_before(), true);
    read_part(part_rows, are_padding, across.padding_after(), true);
  };
  read_rows(down.image(), false);
  if (rows.begin < down.before) read_rows(down.padding_before(), true);
  if (rows.end > down.image().end) read_rows(down.padding_after(), true);
}

}  // namespace

void read_block(const void* tensor, const Source& source, Block block, float* to) {
  switch (source.dtype) {
    case Dtype::float32: return vectorised<convert<float>>(tensor, source, block, to);
    case Dtype::float16: return vectorised<convert<Float16>>(tensor, source, block, to);
    case Dtype::bfloat16: return vectorised<convert<BFloat16>>(tensor, source, block, to);
    case Dtype::uint8: return vectorised<convert<uint8_t>>(tensor, source, block, to);
    case Dtype::uint16: return vectorised<convert<uint16_t>>(tensor, source, block, to);
  }
}

void TileView::read(const void* tensor, const Source& source, Range rows, float* to) const {
  read_padded(*this, source.strides, rows, 0.f, to,
              [&](Block block, float* first) { read_block(tensor, source, block, first); });
}

void TileView::read_mask(const uint8_t* mask, const Strides& strides, Range rows, uint8_t* to) const {
  read_padded(*this, strides, rows, uint8_t{1}, to, [&](Block block, uint8_t* first) {
    for (int row = 0; row < block.rows; ++row, first += PITCH) {
      const uint8_t* from = mask + (block.offset + row * block.row_stride);
      for (int i = 0; i < block.columns + CACHE_LINE; i += CACHE_LINE)
        prefetch_line(uintptr_t(from) + 2 * CHUNK * strides.row + i);
      if (strides.column == 1) std::copy_n(from, block.columns, first);
      else
        for (int i = 0; i < block.columns; ++i) first[i] = from[i * strides.column];
    }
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
