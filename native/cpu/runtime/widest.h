// Runs a kernel that is written once, over GCC's vector types, in the widest form that is in use.
//
// A kernel is a type with `template <int Bytes> static void run(...)`, whose vectors have that many
// bytes. It is inlined whole into a function of the matching target, so nothing that the linker may
// share has wide instructions. Vectors must not cross a call by value, as targets pass them apart.
#pragma once

#include "native/cpu/context.h"

namespace batchlin::cpu {

template <class T, int Bytes>
struct Lanes {
  static constexpr int kCount = Bytes / sizeof(T);
  typedef T Vector __attribute__((vector_size(Bytes)));
  // For a vector's worth of an array of T, wherever it lies.
  typedef T Loose __attribute__((vector_size(Bytes), aligned(sizeof(T)), may_alias));

  static Loose& at(T* first) { return *reinterpret_cast<Loose*>(first); }
  static const Loose& at(const T* first) { return *reinterpret_cast<const Loose*>(first); }
};

#ifdef __x86_64__
template <class Kernel, class... Arguments>
[[gnu::target("avx512f,fma"), gnu::flatten]] void runAvx512(Arguments&... arguments) {
  Kernel::template run<64>(arguments...);
}

template <class Kernel, class... Arguments>
[[gnu::target("avx2,fma"), gnu::flatten]] void runAvx2(Arguments&... arguments) {
  Kernel::template run<32>(arguments...);
}
#endif

template <class Kernel, int MostBytes = 64, class... Arguments>
void runWidest([[maybe_unused]] const Context& context, Arguments&&... arguments) {
#ifdef __x86_64__
  if constexpr (MostBytes >= 64) {
    if (&context.kernels == &kAvx512Kernels) return runAvx512<Kernel>(arguments...);
  }
  if (&context.kernels != &kPortableKernels) return runAvx2<Kernel>(arguments...);
#endif
  Kernel::template run<16>(arguments...);
}

}  // namespace batchlin::cpu
