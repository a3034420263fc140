#include "native/cpu/spectra/work.h"

#include "native/cpu/matmul/blocked_product.h"

namespace batchlin::cpu::spectra {
namespace {

// A product of fewer terms costs more to set up than to sum one term at a time.
constexpr int64_t kLeastBlockedTerms = 2048;
constexpr int64_t kCopiedSide = 128, kScannedRun = 1 << 16;

template <class T>
View viewOf(MatrixBatch<const T> x) {
  return {x.at, sizeof(T) == 8 ? Dtype::Float64 : Dtype::Float32, x.row, x.column};
}

}  // namespace

template <class T>
const SpectralKernels<T>& spectralKernels([[maybe_unused]] const Context& context) {
  const SpectralKernelSet* set = &kPortableSpectra;
#ifdef __x86_64__
  if (&context.kernels == &kAvx2Kernels) set = &kAvx2Spectra;
  if (&context.kernels == &kAvx512Kernels) set = &kAvx512Spectra;
#endif
  if constexpr (std::is_same_v<T, float>) {
    return set->float32;
  } else {
    return set->float64;
  }
}

template <class T>
void multiply(Context& context, int64_t m, int64_t n, int64_t k, In<T> a, In<T> b, MatrixBatch<T> c,
              const Watch& watch, bool subtracts) {
  if (m * n * std::max<int64_t>(k, 1) < kLeastBlockedTerms) {
    for (int64_t i = 0; i < m; ++i) {
      for (int64_t j = 0; j < n; ++j) {
        double sum = 0;
        for (int64_t l = 0; l < k; ++l) {
          sum += double{a.at[i * a.row + l * a.column]} * b.at[l * b.row + j * b.column];
        }
        T& out = c.at[i * c.row + j * c.column];
        out = static_cast<T>(subtracts ? out - sum : sum);
      }
    }
    return;
  }
  const View out = viewOf<T>(c);
  const Product product{.m = m,
                        .n = n,
                        .k = k,
                        .left = {viewOf(a)},
                        .right = {viewOf(b).transposed()},
                        .residual = subtracts ? out : View{},
                        .out = c.at,
                        .dtype = out.dtype,
                        .outRowStride = c.row,
                        .outColumnStride = c.column,
                        .alpha = subtracts ? -1.0 : 1.0};
  const Product turned = thinSideLeft(c.column == 1 ? product : product.transposed());
  multiplyBlocked(
      context, 1, [&](int64_t) { return turned; }, watch);
}

template <class T>
void copyMatrix(Context& context, int64_t rows, int64_t columns, In<T> from, MatrixBatch<T> to) {
  if (to.column != 1) return copyMatrix(context, columns, rows, from.transposed(), to.transposed());
  const int64_t across = ceilDiv(columns, kCopiedSide);
  share(context, ceilDiv(rows, kCopiedSide) * across, 2.0 * rows * columns, [&](int64_t tile) {
    const int64_t top = tile / across * kCopiedSide, left = tile % across * kCopiedSide;
    const int height = std::min(kCopiedSide, rows - top),
              width = std::min(kCopiedSide, columns - left);
    const T* const source = from.from(0, top, left).at;
    T* const target = to.from(0, top, left).at;
    if (from.column != 1) {
      return context.kernels.of<T>().transposeBlock(source, from.column, width, height, target,
                                                    to.row);
    }
    for (int i = 0; i < height; ++i) std::copy_n(source + i * from.row, width, target + i * to.row);
  });
}

template <class T>
std::optional<PowerOfTwo<T>> unitOf(Context& context, const T* x, int64_t count) {
  const auto largest = spectralKernels<T>(context).largest;
  if (count <= kScannedRun) return unitOf(largest(x, count));
  std::vector<T> parts(ceilDiv(count, kScannedRun));
  shareRuns(context, count, kScannedRun, 1, [&](int64_t first, int64_t end) {
    parts[first / kScannedRun] = largest(x + first, end - first);
  });
  return unitOf(largest(parts.data(), parts.size()));
}

#define BATCHLIN_INSTANTIATE(T)                                                             \
  template const SpectralKernels<T>& spectralKernels(const Context&);                       \
  template void multiply(Context&, int64_t, int64_t, int64_t, In<T>, In<T>, MatrixBatch<T>, \
                         const Watch&, bool);                                               \
  template void copyMatrix(Context&, int64_t, int64_t, In<T>, MatrixBatch<T>);              \
  template std::optional<PowerOfTwo<T>> unitOf(Context&, const T*, int64_t);
BATCHLIN_INSTANTIATE(float)
BATCHLIN_INSTANTIATE(double)

}  // namespace batchlin::cpu::spectra
