// The kernels of eigh, svd, lstsq and pinv on the compiler's generic 16-byte vectors.
#include "native/cpu/spectra/kernels.h"

#ifdef __x86_64__
#include <emmintrin.h>
#endif

namespace batchlin::cpu::spectra {
namespace {

constexpr int kVectorBytes = 16;

template <class V>
V squareRoot(V x) {
#ifdef __x86_64__
  if constexpr (sizeof x[0] == 4) return _mm_sqrt_ps(x);
  if constexpr (sizeof x[0] == 8) return _mm_sqrt_pd(x);
#endif
  for (size_t i = 0; i < sizeof x / sizeof x[0]; ++i) x[i] = std::sqrt(x[i]);
  return x;
}

template <class V>
uint32_t negativeLanes(V x) {
  uint32_t lanes = 0;
  for (size_t i = 0; i < sizeof x / sizeof x[0]; ++i) lanes |= uint32_t{std::signbit(x[i])} << i;
  return lanes;
}

#include "native/cpu/spectra/simd/body.h"

}  // namespace

constinit const SpectralKernelSet kPortableSpectra = kSpectra;

}  // namespace batchlin::cpu::spectra
