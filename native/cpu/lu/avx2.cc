// LU's kernels on AVX2 with FMA.
#include "native/cpu/lu/kernels.h"

#ifdef __x86_64__
#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx2,fma"))), apply_to = function)
#else
#pragma GCC push_options
#pragma GCC target("avx2,fma")
#endif

namespace batchlin::cpu {
namespace {
constexpr int kVectorBytes = 32;
#include "native/cpu/lu/body.h"
}  // namespace

constinit const LuKernelSet kAvx2LuKernels = kLuKernelSet;

}  // namespace batchlin::cpu

#ifdef __clang__
#pragma clang attribute pop
#else
#pragma GCC pop_options
#endif
#endif
