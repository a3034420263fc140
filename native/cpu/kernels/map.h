// The generic map on consecutive elements, as native/core/map_functions.h defines it for one; and
// the transpose of a block. Part of body.h.
#pragma once

#include "native/cpu/kernels/elementary.h"

template <MapOp Op, class T>
BATCHLIN_INLINE Vector<T> mappedLanes(Vector<T> a, [[maybe_unused]] Vector<T> b,
                                      [[maybe_unused]] Vector<T> c) {
  if constexpr (Op == MapOp::Exp) a = exponential<T>(a);
  if constexpr (Op == MapOp::Log) a = logarithm<T>(a);
  if constexpr (Op == MapOp::Sqrt) a = Isa<T>::sqrt(a);
  if constexpr (Op == MapOp::Tanh) a = hyperbolicTangent<T>(a);
  if constexpr (Op == MapOp::Sigmoid) a = logisticLanes<T>(Isa<T>::splat(1), a);
  if constexpr (Op == MapOp::Silu) a = logisticLanes<T>(a, a);
  if constexpr (Op == MapOp::Gelu) {
    a = logisticLanes<T>(a, a * (T(kGeluLinear) + T(kGeluCubic) * a * a));
  }
  if constexpr (Op == MapOp::Log1p) a = logarithmOfOnePlus<T>(a);
  if constexpr (Op == MapOp::Expm1) a = exponentialLessOne<T>(a);
  if constexpr (Op == MapOp::Add) a = a + b;
  if constexpr (Op == MapOp::Sub) a = a - b;
  if constexpr (Op == MapOp::Mul) a = a * b;
  if constexpr (Op == MapOp::Div) a = a / b;
  if constexpr (Op == MapOp::Maximum) a = a > b ? a : a != a ? a : b;
  if constexpr (Op == MapOp::Minimum) a = a < b ? a : a != a ? a : b;
  if constexpr (Op == MapOp::Where) a = a != 0 ? b : c;
  if constexpr (Op == MapOp::Weigh) a = exponential<T>(a - b) / c;
  return a;
}

template <class T, MapOp Op, MapOp... Others>
bool mapAnyOf(MapOp op, const T* a, const T* b, const T* c, T* out, int count) {
  if (op != Op) {
    if constexpr (sizeof...(Others) > 0) return mapAnyOf<T, Others...>(op, a, b, c, out, count);
    return false;
  }
  for (int i = 0; i < count; i += kLanes<T>) {
    const int rest = count - i;
    // The processor's own prefetching stops at the end of each small page.
    prefetchAhead(a + i);
    if constexpr (inputsOf(Op) > 1) prefetchAhead(b + i);
    prefetchAhead(out + i);
    store(out + i, mappedLanes<Op, T>(load(a + i, rest), load(b + i, rest), load(c + i, rest)),
          rest);
  }
  return true;
}

template <class T>
bool mapDense(MapOp op, const T* a, const T* b, const T* c, T* out, int count) {
  return mapAnyOf<T, MapOp::Copy, MapOp::Exp, MapOp::Log, MapOp::Sqrt, MapOp::Add, MapOp::Sub,
                  MapOp::Mul, MapOp::Div, MapOp::Maximum, MapOp::Minimum, MapOp::Where, MapOp::Tanh,
                  MapOp::Sigmoid, MapOp::Silu, MapOp::Gelu, MapOp::Log1p, MapOp::Expm1,
                  MapOp::Weigh>(op, a, b, c, out, count);
}

template <class T>
void transposeBlock(const T* from, int64_t fromPitch, int rows, int columns, T* to,
                    int64_t toPitch) {
  constexpr int W = kLanes<T>;
  for (int left = 0; left < columns; left += W) {
    const int width = columns - left;
    for (int top = 0; top < rows; top += W) {
      const int height = rows - top;
      const T* const source = from + top * fromPitch + left;
      T* const target = to + left * toPitch + top;
      Vector<T> tile[W];
      if (height >= W && width >= W) {
        BATCHLIN_UNROLL
        for (int i = 0; i < W; ++i) tile[i] = load(source + i * fromPitch);
        transpose(tile);
        BATCHLIN_UNROLL
        for (int i = 0; i < W; ++i) store(target + i * toPitch, tile[i]);
        continue;
      }
      BATCHLIN_UNROLL
      for (int i = 0; i < W; ++i) {
        tile[i] =
            Isa<T>::loadFirst(source + std::min(i, height - 1) * fromPitch, std::min(width, W));
      }
      transpose(tile);
      BATCHLIN_UNROLL
      for (int i = 0; i < W; ++i) {
        if (i < width) Isa<T>::storeFirst(target + i * toPitch, tile[i], std::min(height, W));
      }
    }
  }
}
