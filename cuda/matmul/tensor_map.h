// Describes memory to Hopper's copy engine, which then moves boxes of it.
#pragma once

#include <cuda.h>
#include <cuda_fp16.h>

#include "cuda/matmul/portions.h"
#include "cuda/matmul/routes.h"

namespace batchlin::cuda {

// float16 moves in lines of this many elements, swizzled by 128 bytes.
constexpr int kBox = 64;

// [member][line][element]
template <class T>
struct Lines {
  const T* first;
  int64_t length, count, members;
  int64_t pitch, memberPitch;
};

using HalfLines = Lines<__half>;

// Of a group's members. An operand that they all share has one.
template <class T>
Lines<T> linesOf(const MatmulParams& p, Members members, const LinedOperand& operand) {
  const bool shared = isShared(operand);
  const int64_t memberPitch = shared ? 0 : operand.batchStrides[0];
  return {static_cast<const T*>(operand.data) + members.first * memberPitch,
          operand.alongRows ? p.k : operand.rows,
          operand.alongRows ? operand.rows : p.k,
          shared ? 1 : members.count,
          operand.pitch,
          memberPitch};
}

// The engine needs members at even steps, and every line on a 16-byte word.
template <class T>
bool suitsEngine(const MatmulParams& p, const LinedOperand& operand, const Lines<T>& lines) {
  return (isShared(operand) || (p.batchRank == 1 && lines.memberPitch > 0)) &&
         (lines.pitch | lines.memberPitch) * sizeof(T) % 16 == 0 &&
         reinterpret_cast<uintptr_t>(lines.first) % 16 == 0;
}

// For boxes of `boxLines` lines. What lies past the edges reads as zeros.
CUtensorMap mapOf(const HalfLines& lines, unsigned boxLines);
CUtensorMap mapOf(const Lines<double>& lines, unsigned boxLength, unsigned boxLines);

}  // namespace batchlin::cuda
