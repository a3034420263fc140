// Products on FP64 tensor cores, which round each term as an IEEE fused multiply-add does.
//
// Lane 4g + t holds columns 2t and 2t + 1 of rows g and g + 8 of the 16 x 8 sums. Of each four
// terms it holds term t: of the left operand in rows g and g + 8, and of the right in column g.
#pragma once

namespace batchlin::cuda {

__device__ __forceinline__ void addFourTerms(double* sum, double upper, double lower, double b) {
#if __CUDA_ARCH__ >= 900
  asm("mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64 {%0, %1, %2, %3}, {%4, %5}, {%6}, "
      "{%0, %1, %2, %3};"
#else
  asm("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%4}, {%6}, {%0, %1};"
      "mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%2, %3}, {%5}, {%6}, {%2, %3};"
#endif
      : "+d"(sum[0]), "+d"(sum[1]), "+d"(sum[2]), "+d"(sum[3])
      : "d"(upper), "d"(lower), "d"(b));
}

__device__ __forceinline__ void addEightTerms(double* sum, const double (&a)[4], double b0,
                                              double b1) {
#if __CUDA_ARCH__ >= 900
  asm("mma.sync.aligned.m16n8k8.row.col.f64.f64.f64.f64 {%0, %1, %2, %3}, {%4, %5, %6, %7}, "
      "{%8, %9}, {%0, %1, %2, %3};"
      : "+d"(sum[0]), "+d"(sum[1]), "+d"(sum[2]), "+d"(sum[3])
      : "d"(a[0]), "d"(a[1]), "d"(a[2]), "d"(a[3]), "d"(b0), "d"(b1));
#else
  addFourTerms(sum, a[0], a[1], b0);
  addFourTerms(sum, a[2], a[3], b1);
#endif
}

}  // namespace batchlin::cuda
