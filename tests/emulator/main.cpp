// Serves native calls on copies of their tensors, until its input ends. __init__.py writes the calls, and reads the
// answers: a message, which is empty unless the call was refused, and then the outputs.
#include <cuda_runtime.h>

#include <iostream>
#include <thread>

#include "cuda/backend.h"
#include "evaluator.h"

using namespace ssim;
using Bytes = std::vector<char>;  // of the exact size, so that ASan sees an overrun

// The CPU kernel's scratch is all that is allocated with an alignment. It starts as these bytes.
int poison = 0;

void* operator new[](size_t bytes, std::align_val_t alignment) {
  return std::memset(operator new(bytes, alignment), poison, bytes);
}
void operator delete[](void* memory, std::align_val_t alignment) noexcept { operator delete(memory, alignment); }

double number() {
  double value = 0;
  std::cin.read(reinterpret_cast<char*>(&value), sizeof value);
  return value;
}
int64_t integer() { return int64_t(number()); }
Dims dims() { return {integer(), integer(), integer(), integer(), integer()}; }
ValueRange value_range() { return {number(), number()}; }

template <class Read>
auto list(Read read_one) {
  std::vector<decltype(read_one())> items(integer());
  std::generate(items.begin(), items.end(), read_one);
  return items;
}

Window window() { return {list(number), list(number), number(), number()}; }

Settings settings() {
  return {list(window),
          value_range(),
          value_range(),
          number(),
          number(),
          number(),
          number(),
          number(),
          number(),
          Padding(integer()),
          Reduction(integer()),
          bool(integer()),
          int(integer()),
          list(number)};
}

Bytes bytes() {
  Bytes content(integer());
  std::cin.read(content.data(), content.size());
  return content;
}

void write(const char* data, size_t count) {
  const double length = double(count);
  std::cout.write(reinterpret_cast<const char*>(&length), sizeof length).write(data, count);
}

void answer(const std::string& refusal, const std::vector<Bytes>& outputs) {
  write(refusal.data(), refusal.size());
  for (const Bytes& output : outputs) write(output.data(), output.size());
  std::cout.flush();
}

void evaluate() {
  static std::map<int64_t, Evaluator> evaluators;
  const int64_t key = integer();
  const Settings given = settings();
  const int device = int(integer());
  std::vector<Bytes> inputs, outputs;
  const auto tensor = [&](std::vector<Bytes>& kept) -> std::optional<TensorView> {
    Bytes& content = kept.emplace_back(bytes());
    if (!integer()) return {};
    return TensorView{Dtype(integer()), device,         int(integer()),         dims(),
                      dims(),           content.data(), int64_t(content.size())};
  };
  Call call{*tensor(inputs), *tensor(inputs), tensor(inputs),
            tensor(inputs),  tensor(inputs),  {tensor(outputs), tensor(outputs)}};
  call.value = outputs.emplace_back(bytes()).data();
  call.threads = emulator::multiprocessors;
  try {
    Evaluator& evaluator = evaluators.try_emplace(key, given).first->second;
    evaluator.check_inputs(call);
    PreparedCall prepared = evaluator.prepare(call);
    std::vector<double> workspace(prepared.plan->workspace_length());
    std::memset(workspace.data(), 0xff, workspace.size() * sizeof(double));  // NaN, as floats too
    prepared.buffers.workspace = workspace.data();
    prepared.plan->run(prepared.buffers, nullptr);
    answer("", outputs);
  } catch (const Refusal& refusal) {
    answer(refusal.what(), {});
  }
}

void scale() {
#ifdef SSIM_WITH_CUDA
  const float factor = float(number());
  Bytes data = bytes();
  cuda::scale(reinterpret_cast<float*>(data.data()), data.size() / sizeof(float), &factor, 0, nullptr);
  answer("", {data});
#endif
}

int main() {
  std::ios::sync_with_stdio(false);
  for (int64_t job; job = integer(), std::cin;) {
    emulator::multiprocessors = int(integer()), emulator::shared_limit = int(integer());
    [[maybe_unused]] const int block_width = int(integer());
    poison = int(integer());
#ifdef SSIM_WITH_CUDA
    cuda::force_block_width(block_width);
#endif
    std::thread(job == 0 ? evaluate : scale).join();  // a new thread gets new scratch, of the exact size
  }
}
