// Images with many channels last. Read one channel at a time, each cache line would give a single pixel.
#pragma once

#include <cstring>

#include "cpu/kernel.h"

namespace ssim::cpu {

// Channels that share cache lines go to one thread: two would fight over the gradient's lines.
inline int64_t interleaved_channels(const Pass& pass) {
  const Strides& strides = pass.inputs[0].strides;
  return strides.channel < strides.column ? pass.channels : 1;
}

// Dense copies of a tile of x and y, for several channels at a time.
class ChannelCopies {
 public:
  static constexpr int CHANNELS = 16;

  static bool help(const Pass& pass) { return interleaved_channels(pass) > 4 && !pass.is_volume(); }
  static int64_t bytes(const Pass& pass) { return help(pass) ? 2 * CHANNELS * plane_bytes(pass) : 0; }

  // Copies the channels from the tile's on, and returns the job that reads the copies.
  static Job<double> make(Job<double> job, const Tile& tile, char* room) {
    Pass& pass = job.pass;
    const Range rows = sources(pass.rows, tile.rows.pixels), columns = sources(pass.columns, tile.columns.pixels);
    const int channels = int(lesser<int64_t>(CHANNELS, pass.channels - tile.channel));
    for (int input = 0; input < 2; ++input, room += CHANNELS * plane_bytes(pass)) {
      const void*& data = input == 0 ? job.buffers.x : job.buffers.y;
      Strides& strides = pass.inputs[input].strides;
      const int bytes = bytes_of(pass.inputs[input].dtype);
      const Strides dense{0, plane_bytes(pass) / bytes, 0, columns.size(), 1, unsigned(columns.size() * bytes)};
      const char* first = static_cast<const char*>(data) + tile.offset(strides, 0, rows.begin, columns.begin) * bytes;
      const auto copy = bytes == 1   ? transpose<1>
                        : bytes == 2 ? transpose<2>
                        : bytes == 4 ? transpose<4>
                                     : transpose<8>;
      copy(first, strides, room, dense, channels, rows.size(), columns.size());
      data = reinterpret_cast<void*>(uintptr_t(room) - tile.offset(dense, 0, rows.begin, columns.begin) * bytes);
      strides = dense;
    }
    return job;
  }

 private:
  // An odd number of cache lines keeps the channels out of one cache set.
  static int64_t plane_bytes(const Pass& pass) {
    const int64_t pixels = int64_t{pass.rows.longest_tile() + 1} * (pass.columns.longest_tile() + 1);
    const int bytes = greater(bytes_of(pass.inputs[0].dtype), bytes_of(pass.inputs[1].dtype));
    return (ceil_div<int64_t>(pixels * bytes, CACHE_LINE) | 1) * CACHE_LINE;
  }

  // The pixels that some positions hold. Reflection for an even window reaches one pixel before the tile.
  static Range sources(const Axis& axis, Range positions) {
    return Range{positions.begin - axis.before - 1, positions.end - axis.before}.within({0, axis.length});
  }

  template <int BYTES>
  static void transpose(const char* from, Strides given, char* to, Strides dense, int channels, int rows, int columns) {
    constexpr int RUN = 8;
    for (int row = 0; row < rows; ++row, from += given.row * BYTES, to += dense.row * BYTES) {
      const auto copy_runs = [&](int column, auto count) {
        for (int channel = 0; channel < channels; ++channel) {
          char run[count * BYTES];
          const char* first = from + (column * given.column + channel * given.channel) * BYTES;
          for (int i = 0; i < count; ++i) std::memcpy(run + i * BYTES, first + i * given.column * BYTES, BYTES);
          std::memcpy(to + (channel * dense.channel + column) * BYTES, run, sizeof run);
        }
      };
      int column = 0;
      for (; column + RUN <= columns; column += RUN) copy_runs(column, std::integral_constant<int, RUN>{});
      for (; column < columns; ++column) copy_runs(column, std::integral_constant<int, 1>{});
    }
  }
};

}  // namespace ssim::cpu
