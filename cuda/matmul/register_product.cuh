// wgmma in float16 or TF32, with each warp's rows of the left operand in its registers.
#pragma once

#include "cuda/product/wgmma.cuh"

namespace batchlin::cuda {

// The reverse of loadMatrices, from compute capability 9.0.
__device__ __forceinline__ void storeMatrices(void* line, const uint4& four) {
  asm volatile(
      "stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(sharedAddress(line)),
      "r"(four.x), "r"(four.y), "r"(four.z), "r"(four.w)
      : "memory");
}

}  // namespace batchlin::cuda

namespace batchlin::cuda::wgmma {

// As StoredPart::store, in one instruction.
__device__ __forceinline__ void put(StoredPart& to, const Part& part) {
  storeMatrices(to.words[0] + 4 * laneId(), part);
}

// Keeps the compiler from putting off the making of a left operand until products have begun.
__device__ __forceinline__ void settle(Part& part) {
  asm volatile("" : "+r"(part.x), "+r"(part.y), "+r"(part.z), "+r"(part.w)::"memory");
}

#define BATCHLIN_EIGHT(f)                                                             \
  "+f"(f.v[0]), "+f"(f.v[1]), "+f"(f.v[2]), "+f"(f.v[3]), "+f"(f.v[4]), "+f"(f.v[5]), \
      "+f"(f.v[6]), "+f"(f.v[7])
#define BATCHLIN_LEFT "r"(a.x), "r"(a.z), "r"(a.y), "r"(a.w), "l"(b), "r"(accumulate)
#define BATCHLIN_16 "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15"
#define BATCHLIN_N32(kind, ending)                                                               \
  asm volatile("{ .reg .pred p; setp.ne.b32 p, %21, 0; wgmma.mma_async.sync.aligned.m64n32" kind \
               " {" BATCHLIN_16 "}, {%16, %17, %18, %19}, %20, p, 1, 1" ending "; }"             \
               : BATCHLIN_EIGHT(d[0]), BATCHLIN_EIGHT(d[1])                                      \
               : BATCHLIN_LEFT)

// d = a * transpose(b) over 32 bytes of terms, added to d if `accumulate`. b is a run of
// StoredParts.
template <class T, int Blocks>
__device__ __forceinline__ void multiplyHeld(Fragment (&d)[Blocks], const Part& a, uint64_t b,
                                             int accumulate) {
  if constexpr (Blocks == 2 && sizeof(T) == 2) {
    BATCHLIN_N32("k16.f32.f16.f16", ", 0");
  } else if constexpr (Blocks == 2) {
    BATCHLIN_N32("k8.f32.tf32.tf32", "");
  } else if constexpr (sizeof(T) == 2) {
    multiply(d, a, b, accumulate);
  } else {
#pragma unroll
    for (int i = 0; i < Blocks; i += 4, b += 4 * sizeof(StoredPart) / 16) {
      asm volatile(
          "{ .reg .pred p; setp.ne.b32 p, %37, 0; "
          "wgmma.mma_async.sync.aligned.m64n64k8.f32.tf32.tf32 {" BATCHLIN_16
          ", %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31}, "
          "{%32, %33, %34, %35}, %36, p, 1, 1; }"
          : BATCHLIN_EIGHT(d[i]), BATCHLIN_EIGHT(d[i + 1]), BATCHLIN_EIGHT(d[i + 2]),
            BATCHLIN_EIGHT(d[i + 3])
          : BATCHLIN_LEFT);
    }
  }
}

#undef BATCHLIN_N32
#undef BATCHLIN_16
#undef BATCHLIN_LEFT
#undef BATCHLIN_EIGHT

}  // namespace batchlin::cuda::wgmma
