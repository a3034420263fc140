// LU's kernels on AVX-512F.
#include "native/cpu/lu/kernels.h"

#ifdef __x86_64__
#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx512f,avx2,fma"))), apply_to = function)
#else
#pragma GCC push_options
#pragma GCC target("avx512f,avx2,fma")
#endif

namespace batchlin::cpu {
namespace {
constexpr int kVectorBytes = 64;
#include "native/cpu/lu/body.h"
}  // namespace

constinit const LuKernelSet kAvx512LuKernels = kLuKernelSet;

}  // namespace batchlin::cpu

#ifdef __clang__
#pragma clang attribute pop
#else
#pragma GCC pop_options
#endif
#endif
