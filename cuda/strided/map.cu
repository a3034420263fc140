// Cuts a map into launches of map_kernel.cuh, and holds the kernels of the cheap operations.
#include "cuda/runtime/checkpoint.h"
#include "cuda/strided/map_kernel.cuh"

namespace batchlin::cuda {
namespace {

// A launch has at most this many elements, and offsets below it, so that they all fit 32 bits.
constexpr int64_t kMostElements = int64_t{1} << 30;

bool fitsOneLaunch(const MapParams& params) {
  const auto fits = [&](const Strided& operand) {
    return offsetOf(params.axes, operand, params.axes.count - 1) < kMostElements;
  };
  return params.axes.count <= kMostElements && fits(params.out) &&
         std::ranges::all_of(params.inputs, fits);
}

bool fitsTimeLimit(const Context& context, const MapParams& params) {
  constexpr double kCostlyFlops = 128;
  if (!context.facts.timeLimit || !isCostly(params.op) || !params.computesInFloat64()) return true;
  return kCostlyFlops * params.axes.count <= stepFlops(context, sizeof(double));
}

// Positions [first, first + size) along one axis.
MapParams sliceOf(MapParams params, int axis, int64_t first, int64_t size) {
  params.axes.count = params.axes.count / params.axes.sizes[axis] * size;
  params.axes.sizes[axis] = size;
  for (Strided& input : params.inputs) advance(input, axis, first);
  advance(params.out, axis, first);
  return params;
}

void mapAtOnce(const Context& context, MapParams params) {
  const bool inFloat64 = params.computesInFloat64();
  // The kernels of float32 turn a predicate into the bits of an int32, and store those as they are.
  if (isPredicate(params.op) && !inFloat64) params.out.type = Element::Float32;
  const Element type = inFloat64 ? Element::Float64 : params.out.type;
  if (isCostly(params.op)) return mapCostly(context, params, type);
  withFloatType(type, [&]<class Stored>() { launchMap<Stored, false>(context, params); });
}

}  // namespace

void mapElements(const Context& context, const MapParams& params) {
  if (fitsOneLaunch(params) && fitsTimeLimit(context, params)) return mapAtOnce(context, params);
  inHalves(params.axes, [&](int axis, int64_t first, int64_t size) {
    mapElements(context, sliceOf(params, axis, first, size));
  });
}

}  // namespace batchlin::cuda
