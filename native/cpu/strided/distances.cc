// Squared distances between all rows of two arrays: a blocked product whose terms are squared
// differences.
#include "native/cpu/matmul/blocked_product.h"
#include "native/cpu/strided/special.h"

namespace batchlin::cpu {
namespace {

// Fewer pairs leave most of a tile empty, and with fewer terms to a member the generic reduction is
// done before a product has started.
constexpr int64_t kLeastPairs = 16, kLeastTerms = 64;

Dtype dtypeOf(Element type) {
  if (type == Element::Float16) return Dtype::Float16;
  return type == Element::Float32 ? Dtype::Float32 : Dtype::Float64;
}

bool isDense(const Axes& axes, const Strided& operand) {
  int64_t stride = 1;
  for (int axis = axes.rank - 1; axis >= 0; stride *= axes.sizes[axis--]) {
    if (operand.strides[axis] != stride) return false;
  }
  return true;
}

}  // namespace

bool reduceAsDistances(Context& context, const ReduceParams& params) {
  const Strided &x = params.inputs[0], &y = params.inputs[1], &out = params.out;
  if (params.op != ReduceOp::SquaredDistance || !isDense(params.axes, out)) return false;
  for (const Strided* operand : {&x, &y, &out}) {
    if (!operand->data || operand->type == Element::Int32) return false;
    if (sizeOf(operand->type) > sizeOf(out.type)) return false;
  }

  // The last axis may run over the rows of y alone, and the one before over those of x.
  Axes batch = params.axes;
  const auto takeAxis = [&](const Strided& own, const Strided& other, int64_t step) {
    View rows{own.data, dtypeOf(own.type), 0, step};
    if (batch.rank == 0 || other.strides[batch.rank - 1] != 0) return std::pair(int64_t{1}, rows);
    rows.rowStride = own.strides[--batch.rank];
    batch.count /= batch.sizes[batch.rank];
    return std::pair(batch.sizes[batch.rank], rows);
  };
  const auto right = takeAxis(y, x, params.steps[1]), left = takeAxis(x, y, params.steps[0]);
  const int64_t m = left.first, n = right.first;
  if (m * n < kLeastPairs || m * n * params.length < kLeastTerms) return false;

  const bool symmetric = m == n && x.data == y.data && x.type == y.type &&
                         params.steps[0] == params.steps[1] &&
                         left.second.rowStride == right.second.rowStride &&
                         std::equal(x.strides, x.strides + batch.rank, y.strides);
  const auto member = [&](int64_t index) {
    const auto factor = [&](const View& rows, const Strided& operand) {
      return Factor{rows.advanced(batch.rank == 0 ? 0 : offsetOf(batch, operand, index))};
    };
    return thinSideLeft(
        {.m = m,
         .n = n,
         .k = params.length,
         .left = factor(left.second, x),
         .right = factor(right.second, y),
         .residual = {},
         .out = static_cast<std::byte*>(out.data) + index * m * n * sizeOf(out.type),
         .dtype = dtypeOf(out.type),
         .outRowStride = n,
         .outColumnStride = 1,
         .term = Term::SquaredDifference,
         .symmetric = symmetric});
  };
  multiplyBlocked(context, batch.count, member, params.watch);
  return true;
}

}  // namespace batchlin::cpu
