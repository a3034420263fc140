// A thread's side of job.h: which rows a piece has, and their loads. No offset or index is trusted.
#pragma once

#include <type_traits>

#include "cuda/common/ptx.cuh"
#include "cuda/segments/job.h"

namespace batchlin::cuda {

template <class T>
struct Piece {
  int begin, rows;
  T* out;  // Null for a window in which no later piece starts.
};

// One thread `notes` what it finds.
template <class T>
__device__ Piece<T> laterPiece(const SegmentJob& job, int window, bool notes) {
  const SegmentParams& p = job.p;
  const int length = p.plan.pieceRows, start = window * length;
  int group = 0;
  for (int past = static_cast<int>(p.groups); past - group > 1;) {
    const int middle = group + (past - group) / 2;
    (p.offsets[middle] <= start ? group : past) = middle;
  }
  const int begin = p.offsets[group], end = p.offsets[group + 1];
  const bool holdsStart = p.isGroup(begin, end) && begin < start && start < end;
  const int index = holdsStart ? (start - begin - 1) / length : 0;
  const int count = holdsStart ? (end - begin - 1) / length : 0;
  if (notes) job.notes[window] = {group, index, index < count ? count : 0};
  if (index >= count) return {0, 0, nullptr};
  const int first = begin + (index + 1) * length;
  return {first, min(length, end - first), static_cast<T*>(job.slots) + window * job.size()};
}

template <class T>
__device__ __forceinline__ Piece<T> pieceAt(const SegmentJob& job, int64_t number, bool notes) {
  if (number < job.windows) return laterPiece<T>(job, static_cast<int>(number), notes);
  const SegmentParams& p = job.p;
  const int64_t group = number - job.windows;
  const int begin = p.offsets[group], end = p.offsets[group + 1];
  T* const out = static_cast<T*>(p.out) + group * job.size();
  if (p.isGroup(begin, end)) return {begin, min(end - begin, p.plan.pieceRows), out};
  *p.fault = 1;
  return {0, 0, out};
}

// The row of x at a position, or -1 for a bad index.
__device__ __forceinline__ int rowAt(const SegmentParams& p, int position) {
  if (!p.indices) return position;
  const int row = p.rowOf(p.indices[position]);
  if (row < 0) *p.fault = 1;
  return row;
}

template <class T, int Count>
struct alignas(Count * sizeof(T) < 16 ? Count * sizeof(T) : 16) Chunk {
  T v[Count];
};

// Rows of `width` elements, which a thread reaches a chunk at a time.
template <class T, int Count>
struct ChunkedRows {
  using Value = Chunk<std::remove_const_t<T>, Count>;

  T* data;
  int width;
  bool whole;  // Every chunk is aligned, and either inside a row or past its end.

  __device__ ChunkedRows(T* data, int width)
      : data(data),
        width(width),
        whole(width % Count == 0 && reinterpret_cast<uintptr_t>(data) % alignof(Value) == 0) {}

  // Zeros for row -1, and past the end of a row.
  __device__ Value load(int row, int64_t column) const {
    Value chunk = {};
    const T* const from = data + int64_t{row} * width + column;
    if (whole) {
      if (row >= 0 && column < width) chunk = *reinterpret_cast<const Value*>(from);
    } else {
#pragma unroll
      for (int i = 0; i < Count; ++i) {
        if (row >= 0 && column + i < width) chunk.v[i] = from[i];
      }
    }
    return chunk;
  }

  __device__ void store(int row, int64_t column, const Value& chunk) const {
    T* const to = data + int64_t{row} * width + column;
    if (whole) {
      if (column < width) *reinterpret_cast<Value*>(to) = chunk;
    } else {
#pragma unroll
      for (int i = 0; i < Count; ++i) {
        if (column + i < width) to[i] = chunk.v[i];
      }
    }
  }
};

}  // namespace batchlin::cuda
