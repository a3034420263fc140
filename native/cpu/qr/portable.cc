// The kernels of QR on the vectors of 16 bytes that every processor has.
#include "native/cpu/qr/kernels.h"

namespace batchlin::cpu {
namespace {

constexpr int kVectorBytes = 16, kTileRows = 4, kStripVectors = 2;

template <class V>
V rootOf(V x) {
  for (size_t i = 0; i < sizeof x / sizeof x[0]; ++i) x[i] = std::sqrt(x[i]);
  return x;
}

#include "native/cpu/qr/body.h"

}  // namespace

constinit const QrKernelSet kPortableQrKernels = kQrKernelSet;

}  // namespace batchlin::cpu
