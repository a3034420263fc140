// matmul and linear, an element at a time.
#include "native/cpu/context.h"

#include <bit>

#include "native/cpu/float_mode.h"
#include "native/cpu/tally.h"

namespace batchlin::cpu {
namespace {

float widen(uint16_t half) {
  const uint32_t rest = (half & 0x7fffu) << 13;
  const float size = rest >= 0x0f800000 ? std::bit_cast<float>(rest | 0x7f800000)
                                        : std::bit_cast<float>(rest) * 0x1p112f;
  return half >> 15 ? -size : size;
}

uint16_t narrow(float value) {
  const float size = std::abs(value);
  const uint32_t bits = std::bit_cast<uint32_t>(size), sign = std::signbit(value) << 15;
  if (!(size < 65536)) return sign | (std::isnan(value) ? 0x7e00 : 0x7c00);
  if (size < 0x1p-14f) return sign | (std::bit_cast<uint32_t>(size + 0.5f) & 0x7ff);
  return sign | (bits - (112u << 23) + 0xfff + (bits >> 13 & 1)) >> 13;
}

double read(const Matrices& x, int64_t start, int64_t row, int64_t column) {
  const int64_t at = start + row * x.rowStride + column * x.columnStride;
  if (x.dtype == Dtype::Float64) return static_cast<const double*>(x.data)[at];
  if (x.dtype == Dtype::Float32) return static_cast<const float*>(x.data)[at];
  return widen(static_cast<const uint16_t*>(x.data)[at]);
}

void write(void* out, Dtype dtype, int64_t at, double value) {
  if (dtype == Dtype::Float64) static_cast<double*>(out)[at] = value;
  if (dtype == Dtype::Float32) static_cast<float*>(out)[at] = value;
  if (dtype == Dtype::Float16) static_cast<uint16_t*>(out)[at] = narrow(value);
}

double activate(Activation activation, double x) {
  const double z =
      activation == Activation::Silu ? x : 1.5957691216057308 * x * (1 + 0.044715 * x * x);
  return x / (1 + std::exp(-z));
}

int64_t startOf(const MatmulParams& p, const Matrices& x, int64_t member) {
  int64_t start = 0;
  for (int axis = p.batchRank; axis--; member /= p.batchSizes[axis]) {
    start += member % p.batchSizes[axis] * x.batchStrides[axis];
  }
  return start;
}

}  // namespace

void matmul(Context& context, const MatmulParams& p) {
  const int64_t rows = p.batch * p.m;
  Tally tally(p.watch, rows);
  context.pool.forEach(
      rows, context.pool.widthFor(rows, 4.0 * rows * p.n * p.k), [&](int64_t row, int) {
        const FloatMode mode(Subnormals::Keep);
        const int64_t member = row / p.m, i = row % p.m, b = startOf(p, p.b, member);
        std::vector<double> left(p.k);
        for (int64_t l = 0; l < p.k; ++l) {
          left[l] = read(p.a, startOf(p, p.a, member), i, l);
          if (p.gate.data)
            left[l] *= activate(p.activation, read(p.gate, startOf(p, p.gate, member), i, l));
        }
        for (int64_t j = 0; j < p.n; ++j) {
          long double sum = 0;
          for (int64_t l = 0; l < p.k; ++l) sum += left[l] * read(p.b, b, j, l);
          sum *= p.alpha;
          if (p.residual.data)
            sum += p.beta * read(p.residual, startOf(p, p.residual, member), i, j);
          write(p.out, p.dtype, row * p.n + j, sum);
        }
        tally.add(1);
      });
}

void linear(Context& context, const LinearParams& p) {
  const int64_t n = p.shape.n, k = p.shape.k;
  std::vector<float> left(p.m * k);
  for (int64_t at = 0; at < p.m * k; ++at) {
    left[at] = read(p.x, 0, at / k, at % k);
    if (p.gate.data) left[at] *= activate(p.activation, read(p.gate, 0, at / k, at % k));
  }
  context.pool.forEach(n, context.pool.widthFor(n, 4.0 * p.m * n * k), [&](int64_t j, int) {
    const FloatMode mode(Subnormals::Keep);
    std::vector<float> row(k);
    withFormat(p.shape.format, [&]<class F>() {
      for (int64_t l = 0; l < k; ++l) {
        const uint8_t* b =
            static_cast<const uint8_t*>(p.weights) + (j * k + l) / F::kWeights * F::kBytes;
        const int i = l % F::kWeights;
        row[l] = widen(F::factorBits(b)) * F::scale(b, i) * (F::code(b, i) - F::kZero);
        if constexpr (F::kHasMinimums) row[l] -= widen(F::minimumFactorBits(b)) * F::minimum(b, i);
      }
    });
    for (int64_t i = 0; i < p.m; ++i) {
      double sum = p.residual.data ? read(p.residual, 0, i, j) : 0;
      for (int64_t l = 0; l < k; ++l) sum += left[i * k + l] * row[l];
      write(p.out, p.dtype, i * p.outPitch + j, sum);
    }
  });
}

}  // namespace batchlin::cpu
