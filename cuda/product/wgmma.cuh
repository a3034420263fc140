// Hopper's asynchronous product: a warpgroup's 64 rows times 64 to 256 rows in shared memory.
#pragma once

#include "cuda/common/fragment.cuh"

namespace batchlin::cuda::wgmma {

// For a run of StoredParts. Addresses and strides count 16 bytes: 128 to the next core matrix along
// k, 256 along the rows.
__device__ __forceinline__ uint64_t describe(const std::byte* operand) {
  return (sharedAddress(operand) & 0x3ffff) / 16 | uint64_t{128 / 16} << 16 |
         uint64_t{256 / 16} << 32;
}

// For lines of 128 bytes, swizzled in groups of eight as the copy engine does. Where the lines run
// across k, `boxBytes` lead from one 64 rows to the next.
__device__ __forceinline__ uint64_t describeSwizzled(const std::byte* operand, int boxBytes) {
  return (sharedAddress(operand) & 0x3ffff) / 16 | uint64_t(boxBytes / 16) << 16 |
         uint64_t{1024 / 16} << 32 | uint64_t{1} << 62;
}

// Gives registers to a sum that its first product will overwrite.
template <int Blocks>
__device__ __forceinline__ void claim(Fragment (&sum)[Blocks]) {
#pragma unroll
  for (int i = 0; i < 8 * Blocks; ++i) asm volatile("" : "=f"(sum[i / 8].v[i % 8]));
}

__device__ __forceinline__ void begin() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
__device__ __forceinline__ void commit() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

__device__ __forceinline__ void awaitAllButLast() {
  asm volatile("wgmma.wait_group.sync.aligned 1;" ::: "memory");
}

// Keeps the compiler from moving other uses of a sum across this point.
template <int Blocks>
__device__ __forceinline__ void tie(Fragment (&sum)[Blocks]) {
#pragma unroll
  for (int i = 0; i < 8 * Blocks; ++i) asm volatile("" : "+f"(sum[i / 8].v[i % 8])::"memory");
}

// Waits for all that is committed.
template <int Blocks>
__device__ __forceinline__ void await(Fragment (&sum)[Blocks]) {
  asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
  tie(sum);
}

#define BATCHLIN_SUM(f)                                                               \
  "+f"(f.v[0]), "+f"(f.v[1]), "+f"(f.v[2]), "+f"(f.v[3]), "+f"(f.v[4]), "+f"(f.v[5]), \
      "+f"(f.v[6]), "+f"(f.v[7])
#define BATCHLIN_FOUR(d) \
  BATCHLIN_SUM((d)[0]), BATCHLIN_SUM((d)[1]), BATCHLIN_SUM((d)[2]), BATCHLIN_SUM((d)[3])
#define BATCHLIN_FIRST_32                                                  \
  "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, " \
  "%16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31"
#define BATCHLIN_N64 "wgmma.mma_async.sync.aligned.m64n64k16.f32.f16.f16 {" BATCHLIN_FIRST_32 "}, "
#define BATCHLIN_FIRST_64                                                              \
  BATCHLIN_FIRST_32                                                                    \
  ", %32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, " \
  "%48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
#define BATCHLIN_N128 \
  "wgmma.mma_async.sync.aligned.m64n128k16.f32.f16.f16 {" BATCHLIN_FIRST_64 "}, "

// d = a * transpose(b), added to d if `accumulate`. `a` is described, or is the warp's own block.
__device__ __forceinline__ void multiply(Fragment (&d)[4], uint64_t a, uint64_t b, int accumulate) {
  asm volatile("{ .reg .pred p; setp.ne.b32 p, %34, 0;" BATCHLIN_N64 "%32, %33, p, 1, 1, 0, 0; }"
               : BATCHLIN_FOUR(d)
               : "l"(a), "l"(b), "r"(accumulate));
}

__device__ __forceinline__ void multiply(Fragment (&d)[8], uint64_t a, uint64_t b, int accumulate) {
  asm volatile("{ .reg .pred p; setp.ne.b32 p, %66, 0;" BATCHLIN_N128 "%64, %65, p, 1, 1, 0, 0; }"
               : BATCHLIN_FOUR(d), BATCHLIN_FOUR(d + 4)
               : "l"(a), "l"(b), "r"(accumulate));
}

__device__ __forceinline__ void multiply(Fragment (&d)[4], const Part& a, uint64_t b,
                                         int accumulate) {
  asm volatile("{ .reg .pred p; setp.ne.b32 p, %37, 0;" BATCHLIN_N64
               "{%32, %33, %34, %35}, %36, p, 1, 1, 0; }"
               : BATCHLIN_FOUR(d)
               : "r"(a.x), "r"(a.z), "r"(a.y), "r"(a.w), "l"(b), "r"(accumulate));
}

__device__ __forceinline__ void multiply(Fragment (&d)[8], const Part& a, uint64_t b,
                                         int accumulate) {
  asm volatile("{ .reg .pred p; setp.ne.b32 p, %69, 0;" BATCHLIN_N128
               "{%64, %65, %66, %67}, %68, p, 1, 1, 0; }"
               : BATCHLIN_FOUR(d), BATCHLIN_FOUR(d + 4)
               : "r"(a.x), "r"(a.z), "r"(a.y), "r"(a.w), "l"(b), "r"(accumulate));
}

#define BATCHLIN_FIRST_96                                                              \
  BATCHLIN_FIRST_64                                                                    \
  ", %64, %65, %66, %67, %68, %69, %70, %71, %72, %73, %74, %75, %76, %77, %78, %79, " \
  "%80, %81, %82, %83, %84, %85, %86, %87, %88, %89, %90, %91, %92, %93, %94, %95"
#define BATCHLIN_FIRST_128                                                                     \
  BATCHLIN_FIRST_96                                                                            \
  ", %96, %97, %98, %99, %100, %101, %102, %103, %104, %105, %106, %107, %108, %109, %110, "   \
  "%111, %112, %113, %114, %115, %116, %117, %118, %119, %120, %121, %122, %123, %124, %125, " \
  "%126, %127"
#define BATCHLIN_ADD(n, sums, operands, turns, ...)                                        \
  asm volatile("{ .reg .pred p; setp.eq.b32 p, 0, 0; wgmma.mma_async.sync.aligned.m64n" #n \
               "k16.f32.f16.f16 {" sums "}, " operands ", p, 1, 1, " turns "; }"           \
               : __VA_ARGS__                                                               \
               : "l"(a), "l"(b), "n"(int{TurnedA}), "n"(int{TurnedB}))

// d += a * transpose(b), where an operand that is Turned has its rows adjacent, not its terms.
template <bool TurnedA, bool TurnedB, int Blocks>
__device__ __forceinline__ void addOriented(Fragment (&d)[Blocks], uint64_t a, uint64_t b) {
  if constexpr (Blocks == 4) {
    BATCHLIN_ADD(64, BATCHLIN_FIRST_32, "%32, %33", "%34, %35", BATCHLIN_FOUR(d));
  } else if constexpr (Blocks == 8) {
    BATCHLIN_ADD(128, BATCHLIN_FIRST_64, "%64, %65", "%66, %67", BATCHLIN_FOUR(d),
                 BATCHLIN_FOUR(d + 4));
  } else if constexpr (Blocks == 12) {
    BATCHLIN_ADD(192, BATCHLIN_FIRST_96, "%96, %97", "%98, %99", BATCHLIN_FOUR(d),
                 BATCHLIN_FOUR(d + 4), BATCHLIN_FOUR(d + 8));
  } else {
    static_assert(Blocks == 16);
    BATCHLIN_ADD(256, BATCHLIN_FIRST_128, "%128, %129", "%130, %131", BATCHLIN_FOUR(d),
                 BATCHLIN_FOUR(d + 4), BATCHLIN_FOUR(d + 8), BATCHLIN_FOUR(d + 12));
  }
}

#undef BATCHLIN_ADD
#undef BATCHLIN_FIRST_128
#undef BATCHLIN_FIRST_96
#undef BATCHLIN_FIRST_64
#undef BATCHLIN_N128
#undef BATCHLIN_N64
#undef BATCHLIN_FIRST_32
#undef BATCHLIN_FOUR
#undef BATCHLIN_SUM

}  // namespace batchlin::cuda::wgmma
