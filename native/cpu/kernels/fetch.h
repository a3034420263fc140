// Reads stretches of a product's operands as consecutive T: strided, converted, gated or decoded.
//
// A stretch that needs none of that is used where it lies. Part of body.h.
#pragma once

#include "native/cpu/kernels/activation.h"
#include "native/cpu/kernels/decode.h"

template <class T, class From>
BATCHLIN_INLINE void convertFrom(const From* from, int64_t stride, int count, T* to) {
  int i = 0;
  if constexpr (std::is_same_v<From, uint16_t>) {
    if constexpr (std::is_same_v<T, float>) {
      for (; stride == 1 && i + kLanes<T> <= count; i += kLanes<T>) {
        store(to + i, Isa<T>::loadHalves(from + i));
      }
    }
    for (; i < count; ++i) to[i] = fromHalf(from[i * stride]);
  } else if (stride == 1) {
    for (; i < count; ++i) to[i] = static_cast<T>(from[i]);
  } else {
    for (; i < count; ++i) to[i] = static_cast<T>(from[i * stride]);
  }
}

template <class T>
[[gnu::noinline]] void convert(const void* from, Dtype dtype, int64_t stride, int count, T* to) {
  if (dtype == Dtype::Float16)
    return convertFrom(static_cast<const uint16_t*>(from), stride, count, to);
  if (dtype == Dtype::Float32)
    return convertFrom(static_cast<const float*>(from), stride, count, to);
  convertFrom(static_cast<const double*>(from), stride, count, to);
}

template <class T>
constexpr Dtype kDtype = std::is_same_v<T, float> ? Dtype::Float32 : Dtype::Float64;

// Both `fetch` return `count` elements of a row, either in place or in `spare`.
template <class T>
BATCHLIN_INLINE const T* fetch(const View& view, int64_t row, int64_t column, int count, T* spare) {
  const void* from = view.at(row, column);
  if (view.dtype == kDtype<T> && view.columnStride == 1) return static_cast<const T*>(from);
  convert(from, view.dtype, view.columnStride, count, spare);
  return spare;
}

template <class T>
[[gnu::noinline]] void applyGate(const Factor& factor, int64_t row, int64_t column, int count,
                                 const T* values, T* to) {
  double gains[kPanelDepth];
  for (int done = 0; done < count; done += kPanelDepth) {
    const int part = std::min(kPanelDepth, count - done);
    activate<T>(factor.activation, fetch(factor.gate, row, column + done, part, gains), part,
                gains);
    for (int i = 0; i < part; ++i) to[done + i] = static_cast<T>(gains[i] * values[done + i]);
  }
}

// Starts to load memory that is needed soon, but too far away for the processor to foresee.
BATCHLIN_INLINE void prefetchBytes(const void* from, int64_t bytes) {
  for (int64_t at = 0; at < bytes; at += kCacheLine) {
    __builtin_prefetch(static_cast<const std::byte*>(from) + at, 0, kIntoLevel2);
  }
}

template <class Format>
void decodeRow(const Factor& factor, int64_t row, int64_t column, int count, int ahead, float* to) {
  const int64_t pitch = factor.blocks->k / Format::kWeights * Format::kBytes;
  const uint8_t* from = static_cast<const uint8_t*>(factor.values.data) + row * pitch +
                        column / Format::kWeights * Format::kBytes;
  prefetchBytes(from + ahead * pitch, count / Format::kWeights * Format::kBytes);
  decode<Format>(from, count, to);
}

// Unless `ahead` is 0, the same stretch of the row that much further down is prefetched.
template <class T>
BATCHLIN_INLINE const T* fetch(const Factor& factor, int64_t row, int64_t column, int count,
                               T* spare, int ahead = 0) {
  if constexpr (std::is_same_v<T, float>) {
    if (factor.blocks) {
      const auto decoder =
          withFormat(factor.blocks->format, []<class Format>() { return &decodeRow<Format>; });
      decoder(factor, row, column, count, ahead, spare);
      return spare;
    }
  }
  if (ahead && factor.values.columnStride == 1) {
    prefetchBytes(factor.values.at(row + ahead, column), count * sizeOf(factor.values.dtype));
  }
  const T* values = fetch(factor.values, row, column, count, spare);
  if (!factor.gate.data) return values;
  applyGate(factor, row, column, count, values, spare);
  return spare;
}

// Makes a strip of `count` vectors, with row i in lane i.
template <class T>
void interleaveRows(const T* const (&rows)[kLanes<T>], int count, T* strip) {
  constexpr int W = kLanes<T>;
  int at = 0;
  Vector<T> tile[W];
  for (; at + W <= count; at += W) {
    BATCHLIN_UNROLL
    for (int i = 0; i < W; ++i) tile[i] = load(rows[i] + at);
    transpose(tile);
    BATCHLIN_UNROLL
    for (int i = 0; i < W; ++i) store(strip + (at + i) * W, tile[i]);
  }
  if (at == count) return;
  BATCHLIN_UNROLL
  for (int i = 0; i < W; ++i) tile[i] = Isa<T>::loadFirst(rows[i] + at, count - at);
  transpose(tile);
  BATCHLIN_UNROLL
  for (int i = 0; i < W; ++i) {
    if (at + i < count) store(strip + (at + i) * W, tile[i]);
  }
}
