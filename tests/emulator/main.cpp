// Runs one native call on copies of its buffers: `emulator cuda|cpu|scale MULTIPROCESSORS SHARED_BYTES`.
// __init__.py writes the call to standard input, and reads the outputs from standard output.
#include <cuda_runtime.h>

#include <iostream>
#include <string>

#include "cpu/backend.h"
#include "cuda/backend.h"

using namespace ssim;
using Bytes = std::vector<char>;  // of the exact size, so that ASan sees an overrun

template <class T>
T read() {
  T value;
  std::cin.read(reinterpret_cast<char*>(&value), sizeof value);
  return value;
}

double number() { return read<double>(); }
int64_t integer() { return int64_t(number()); }
Dims dims() { return {integer(), integer(), integer(), integer()}; }
Input input() { return {Dtype(integer()), dims(), number(), number()}; }

template <class Read>
auto list(Read read_one) {
  std::vector<decltype(read_one())> items(integer());
  std::generate(items.begin(), items.end(), read_one);
  return items;
}

std::optional<Dims> optional_dims() { return integer() ? std::optional(dims()) : std::nullopt; }
Window window() { return {list(number), number(), number()}; }

Bytes buffer() {
  Bytes bytes(integer());
  std::cin.read(bytes.data(), bytes.size());
  return bytes;
}

Bytes unwritten(int64_t size) { return Bytes(size, char(0xff)); }  // NaN
float* floats(Bytes& bytes) { return reinterpret_cast<float*>(bytes.data()); }
void write(const Bytes& bytes) { std::cout.write(bytes.data(), bytes.size()); }

void evaluate(bool on_gpu) {
  const Problem problem{dims(),   input(),  input(),  optional_dims(),    optional_dims(),      list(dims),
                        list(window), number(), number(), number(),       number(),             number(),
                        number(), Padding(integer()), Reduction(integer()), bool(integer())};
  Bytes x = buffer(), y = buffer(), mask = buffer(), upstream = buffer();
  Bytes value = unwritten(integer()), gradient_x = unwritten(integer()), gradient_y = unwritten(integer());
  const auto plan = on_gpu ? cuda::make_plan(problem, 0) : cpu::make_plan(problem, emulator::multiprocessors);
  Bytes workspace = unwritten(plan->workspace_bytes());
  plan->run({x.data(), y.data(), reinterpret_cast<uint8_t*>(mask.data()), floats(upstream), floats(value),
             {floats(gradient_x), floats(gradient_y)}, workspace.data()},
            nullptr);
  write(value), write(gradient_x), write(gradient_y);
}

void scale() {
  const float factor = float(number());
  Bytes data = buffer();
  cuda::scale(floats(data), data.size() / sizeof(float), &factor, 0, nullptr);
  write(data);
}

int main(int, char** arguments) {
  const std::string job = arguments[1];
  emulator::multiprocessors = std::stoi(arguments[2]);
  emulator::shared_limit = std::stoi(arguments[3]);
  job == "scale" ? scale() : evaluate(job == "cuda");
}
