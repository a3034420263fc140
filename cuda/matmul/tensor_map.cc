#include "cuda/matmul/tensor_map.h"

#include "cuda/common/geometry.h"
#include "cuda/runtime/plan_check.h"

namespace batchlin::cuda {
namespace {

decltype(&cuTensorMapEncodeTiled) findEncoder() {
  void* function = nullptr;
  constexpr const char* kName = "cuTensorMapEncodeTiled";
#if CUDART_VERSION >= 13000
  const cudaError_t status =
      cudaGetDriverEntryPointByVersion(kName, &function, 12000, cudaEnableDefault);
#else
  const cudaError_t status = cudaGetDriverEntryPoint(kName, &function, cudaEnableDefault);
#endif
  check(status, "finding the driver's tensor maps");
  requirePlan(function != nullptr, "the driver has no tensor maps");
  return reinterpret_cast<decltype(&cuTensorMapEncodeTiled)>(function);
}

template <class T>
CUtensorMap encoded(const Lines<T>& lines, unsigned boxLength, unsigned boxLines,
                    CUtensorMapDataType type, CUtensorMapSwizzle swizzle) {
  static const auto encode = findEncoder();
  const auto count = [](int64_t x) { return static_cast<cuuint64_t>(x); };
  const cuuint64_t sizes[] = {count(lines.length), count(lines.count), count(lines.members)};
  // The stride of an axis of one must be valid too.
  const int64_t pitch = lines.count > 1 ? lines.pitch : ceilDiv(lines.length, kBox) * kBox;
  const int64_t memberPitch = lines.members > 1 ? lines.memberPitch : lines.count * pitch;
  const cuuint64_t strides[] = {sizeof(T) * count(pitch), sizeof(T) * count(memberPitch)};
  const cuuint32_t box[] = {boxLength, boxLines, 1}, steps[] = {1, 1, 1};
  CUtensorMap map;
  const CUresult status =
      encode(&map, type, 3, const_cast<T*>(lines.first), sizes, strides, box, steps,
             CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle, CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
             CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  requirePlan(status == CUDA_SUCCESS, "the copy engine cannot address an operand");
  return map;
}

}  // namespace

CUtensorMap mapOf(const HalfLines& lines, unsigned boxLines) {
  return encoded(lines, kBox, boxLines, CU_TENSOR_MAP_DATA_TYPE_FLOAT16,
                 CU_TENSOR_MAP_SWIZZLE_128B);
}

CUtensorMap mapOf(const Lines<double>& lines, unsigned boxLength, unsigned boxLines) {
  return encoded(lines, boxLength, boxLines, CU_TENSOR_MAP_DATA_TYPE_FLOAT64,
                 CU_TENSOR_MAP_SWIZZLE_NONE);
}

}  // namespace batchlin::cuda
