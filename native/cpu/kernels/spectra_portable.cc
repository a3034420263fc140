// The kernels of eigh, svd, lstsq and pinv on the compiler's generic 16-byte vectors.
#include "native/cpu/kernels/narrow.h"
#include "native/cpu/spectra/kernels.h"

namespace batchlin::cpu::spectra {
namespace {

constexpr int kVectorBytes = 16;

template <class V>
V squareRoot(V x) {
  return narrowRoot(x);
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
