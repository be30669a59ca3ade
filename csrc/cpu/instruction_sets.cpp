#include "cpu/instruction_sets.h"

#include <cstdlib>

namespace ssim::cpu {
namespace {

struct InstructionSet {
  const char* name;
  bool is_supported;
  // Functions, since a copy may run no code before it is known to be supported.
  Kernel (*in_float)();
  Kernel (*in_double)();
};

template <int VECTOR_BYTES>
InstructionSet compiled(const char* name, bool is_supported) {
  return {name, is_supported, compiled_kernel<VECTOR_BYTES, float>, compiled_kernel<VECTOR_BYTES, double>};
}

// The widest first. sources.cmake compiles the same list.
std::vector<InstructionSet> instruction_sets() {
#if defined(SSIM_EVERY_WIDTH)
  return {compiled<64>("avx512", true), compiled<32>("avx2", true), compiled<16>("baseline", true)};
#elif defined(__x86_64__)
  const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  const bool avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
  return {compiled<64>("avx512", avx2 && avx512), compiled<32>("avx2", avx2), compiled<16>("baseline", true)};
#elif defined(__aarch64__)
  return {compiled<16>("neon", true)};
#else
  return {compiled<16>("baseline", true)};
#endif
}

InstructionSet choose() {
  const char* wanted = std::getenv("FUSED_SSIM_CPU");
  std::string supported;
  for (const InstructionSet& set : instruction_sets()) {
    if (!set.is_supported) continue;
    if (!wanted || !*wanted || std::string(wanted) == set.name) return set;
    supported += std::string(supported.empty() ? "" : ", ") + set.name;
  }
  throw Refusal("FUSED_SSIM_CPU is '" + std::string(wanted) + "', but this processor runs only: " + supported);
}

const InstructionSet& chosen() {
  static const InstructionSet set = choose();
  return set;
}

}  // namespace

const char* instruction_set_name() { return chosen().name; }

Kernel find_kernel(Dtype real) { return real == Dtype::float64 ? chosen().in_double() : chosen().in_float(); }

}  // namespace ssim::cpu
