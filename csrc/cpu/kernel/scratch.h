// The scratch rows that a thread works in. They are short, so that all of them stay in its cache.
#pragma once

#include "cpu/kernel/vector.h"

namespace ssim::cpu {
namespace {

// In float, a thermal frame of 640 columns fits in one strip with its padding.
constexpr int STRIP = sizeof(Real) == 4 ? 672 : 352;

// A row of slopes has a halo in front. Loops run on to a whole vector; what they find there goes to lanes nobody uses.
// An odd number of cache lines keeps a column's rows out of one cache set.
constexpr int MARGIN = 128, PITCH = MARGIN + STRIP + 3 * CACHE_LINE / sizeof(Real);
static_assert(MARGIN >= MAX_WINDOW - 1 && STRIP > 2 * MAX_WINDOW && PITCH * sizeof(Real) / CACHE_LINE % 2 == 1);
constexpr int QUANTITY = CHUNK * PITCH;  // from a chunk's rows of one quantity to those of the next

// The order of the quantities in a chunk. A weight is there only under a mask.
enum PixelQuantity { S, D, PIXEL_WEIGHT };
enum WindowQuantity { MEAN_S, VARIANCE_S, MEAN_D, VARIANCE_D, WINDOW_WEIGHT };

template <int QUANTITIES>
struct alignas(CACHE_LINE) Chunk {
  Real* operator[](int quantity) { return data + quantity * QUANTITY; }
  Real data[QUANTITIES * QUANTITY];
};

// Chunks that the rows of a chunk of windows reach into, beyond their own.
constexpr int chunks_ahead(int halo) { return ceil_div(halo, CHUNK); }
constexpr int MOST_CHUNKS = chunks_ahead(MAX_WINDOW - 1) + 1;

// The chunks that a chunk of windows covers, oldest first.
class Ring {
 public:
  Ring(Real* storage, int halo, int64_t chunk_length) : last_(chunks_ahead(halo)) {
    for (int i = 0; i <= last_; ++i) chunks_[i] = storage + i * chunk_length;
  }
  void advance() {
    Real* const oldest = chunks_[0];
    for (int i = 0; i < last_; ++i) chunks_[i] = chunks_[i + 1];
    chunks_[last_] = oldest;
  }

  Real* oldest() const { return chunks_[0]; }
  Real* newest() const { return chunks_[last_]; }
  Real* const* chunks() const { return chunks_; }

 private:
  Real* chunks_[MOST_CHUNKS];
  int last_;
};

struct Scratch {
  Chunk<3 * MOST_CHUNKS> pixels;  // a ring
  Chunk<5 * MOST_CHUNKS> across;  // a ring of the moments along rows
  Chunk<4 * MOST_CHUNKS> spread;  // a ring of the slope maps, blurred along rows
  Chunk<5> blurred;               // the windows' moments, and later the maps' sums at each pixel
  Chunk<4> slopes;                // each row between halos of zeros
  Chunk<1> upstream, outgoing;
};

// Calls visit(offset) for each vector of some rows of a chunk.
template <class Visit>
SSIM_INLINE void for_each_vector(int rows, int width, Visit visit) {
  for (int first = 0; first < rows * PITCH; first += PITCH) {
    for (int64_t i = first; i < first + width; i += LANES) visit(i);
  }
}

struct Extent {
  int rows, width;
};

// Calls term(row, column) for each vector of `visited`, and adds up the results of its first part, `summed`.
template <class Term>
SSIM_INLINE void sum_terms(Extent visited, Extent summed, Sum& total, Term term) {
  constexpr int RUN = 8 * LANES;
  for (int begin = 0; begin < visited.width; begin += RUN) {
    Vector run{};
    for (int64_t i = begin; i < lesser(begin + RUN, visited.width); i += LANES) {
      Vector column{};
      SSIM_UNROLL
      for (int row = 0; row < CHUNK; ++row) {
        if (row >= visited.rows) break;
        const Vector value = term(row, i);
        if (row < summed.rows) column += value;
      }
      run += i + LANES <= summed.width ? column : first_lanes(column, summed.width - i);
    }
    total.add(run);
  }
}

}  // namespace
}  // namespace ssim::cpu
