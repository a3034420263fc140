// LU's kernels on the compiler's generic 16-byte vectors.
#include "native/cpu/lu/kernels.h"

namespace batchlin::cpu {
namespace {
constexpr int kVectorBytes = 16;
#include "native/cpu/lu/body.h"
}  // namespace

constinit const LuKernelSet kPortableLuKernels = kLuKernelSet;

}  // namespace batchlin::cpu
