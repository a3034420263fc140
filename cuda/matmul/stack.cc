#include "cuda/matmul/stack.h"

#include <array>
#include <utility>

#include "cuda/runtime/memory_pool.h"
#include "cuda/strided/strided.h"

namespace batchlin::cuda {
namespace {

// A plan means a stack if its tile is far larger than a member's side.
constexpr bool spans(int64_t tile, int64_t side) {
  return (side <= 48 && tile >= 128) || (side <= 128 && tile >= 256);
}

using Three = std::array<int64_t, 3>;

// Makes a dense array of one with these sizes and strides.
void copyDensely(const Context& context, Dtype dtype, const void* from, Three sizes, Three strides,
                 void* to) {
  MapParams copy;
  Axes& axes = copy.axes;
  const Element type = dtype == Dtype::Float16   ? Element::Float16
                       : dtype == Dtype::Float32 ? Element::Float32
                                                 : Element::Float64;
  copy.inputs[0] = {const_cast<void*>(from), type};
  copy.out = {to, type};
  axes.rank = 0, axes.count = sizes[0] * sizes[1] * sizes[2];
  for (int64_t at = 0, inner = axes.count; at < 3; ++at) {
    if (sizes[at] == 1) continue;
    axes.sizes[axes.rank] = sizes[at];
    copy.inputs[0].strides[axes.rank] = strides[at];
    copy.out.strides[axes.rank++] = inner /= sizes[at];
  }
  map(context, copy);
}

}  // namespace

bool isStacked(const MatmulParams& p, Members members) {
  const MatmulPlan& plan = p.plan;
  if (plan.route != MatmulRoute::Tiled && plan.route != MatmulRoute::Bulk) return false;
  if (members.count == 1 || p.batchRank != 1 || p.k == 0 || p.residual.data) return false;
  const auto stacks = [&](const Matrices& own, const Matrices& other, int64_t side, int64_t tile) {
    return isShared(other) && own.batchStrides[0] == side * p.k && spans(tile, side);
  };
  return stacks(p.b, p.a, p.n, plan.tileColumns) || stacks(p.a, p.b, p.m, plan.tileRows);
}

void multiplyStacked(const Context& context, const MatmulParams& p, Members members,
                     const std::function<void(const MatmulParams&)>& multiply) {
  const bool across = isShared(p.a);
  const int64_t side = across ? p.n : p.m, count = members.count;
  const auto size = static_cast<int64_t>(sizeOf(p.dtype));
  MatmulParams one = p;
  one.batchRank = 0, one.batch = 1;
  (across ? one.n : one.m) *= count;
  Matrices& own = across ? one.b : one.a;
  const int64_t apart = std::exchange(own.batchStrides[0], 0);
  own.data = static_cast<const std::byte*>(own.data) + members.first * apart * size;

  const bool runsOn = own.columnStride == 1 && (side == 1 || apart == side * own.rowStride);
  const Workspace rows(context.pool, runsOn ? 0 : count * side * p.k * size);
  if (runsOn) {
    own.rowStride = apart / side;
  } else {
    copyDensely(context, p.dtype, own.data, {p.k, count, side},
                {own.columnStride, apart, own.rowStride}, rows.data());
    own.data = rows.data(), own.rowStride = 1, own.columnStride = count * side;
  }

  // Members side by side make a result whose rows must be dealt out to them.
  void* const out = static_cast<std::byte*>(p.out) + members.first * p.m * p.n * size;
  const bool dealt = across && p.m > 1;
  const Workspace wide(context.pool, dealt ? count * p.m * p.n * size : 0);
  one.out = dealt ? wide.data() : out;
  multiply(one);
  if (dealt) copyDensely(context, p.dtype, one.out, {count, p.m, p.n}, {p.n, one.n, 1}, out);
}

}  // namespace batchlin::cuda
