// The kernels of QR on the vectors of 16 bytes that every processor has.
#include "native/cpu/kernels/narrow.h"
#include "native/cpu/qr/kernels.h"

namespace batchlin::cpu {
namespace {

constexpr int kVectorBytes = 16, kTileRows = 4, kStripVectors = kIsNeon ? 4 : 2;

template <class V>
V rootOf(V x) {
  return narrowRoot(x);
}

#include "native/cpu/qr/body.h"

}  // namespace

constinit const QrKernelSet kPortableQrKernels = kQrKernelSet;

}  // namespace batchlin::cpu
