// Thin wrappers over the PTX that kernels synchronise and copy with.
#pragma once

#include <cstddef>
#include <cstdint>

namespace batchlin::cuda {

constexpr int kWarpSize = 32;
constexpr unsigned kAllLanes = 0xffffffffu;

__device__ __forceinline__ int laneId() { return threadIdx.x % kWarpSize; }

// Through a shuffle, which tells the compiler that branches on it keep the warp converged.
__device__ __forceinline__ int warpId() {
  return __shfl_sync(kAllLanes, threadIdx.x / kWarpSize, 0);
}

__device__ __forceinline__ uint32_t sharedAddress(const void* pointer) {
  return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}

template <class To, class From>
__device__ __forceinline__ To bitCast(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

__device__ __forceinline__ float quietNaN() { return __int_as_float(0x7fc00000); }

// Every kernel calls this before it touches global memory: see launch.cuh. The compiler may move a
// non-coherent load above it, so kernels use neither __ldg nor __restrict__ (llama.cpp#24030).
__device__ __forceinline__ void awaitEarlierKernels() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

// Lets the next kernel's blocks take their places while this one runs.
__device__ __forceinline__ void admitNextKernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

// Warpgroups of one block trade registers, where the card can.
template <int Registers>
__device__ __forceinline__ void growRegisters() {
#if defined(__CUDA_ARCH_FEAT_SM90_ALL)
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(Registers));
#endif
}

template <int Registers>
__device__ __forceinline__ void shrinkRegisters() {
#if defined(__CUDA_ARCH_FEAT_SM90_ALL)
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(Registers));
#endif
}

// A hardware barrier among some of a block's warps. `warps` counts those that wait or arrive.
template <int Id>
struct NamedBarrier {
  __device__ static void wait(int warps) {
    asm volatile("bar.sync %0, %1;" ::"n"(Id), "r"(warps * kWarpSize) : "memory");
  }
  // Waits, and says whether any thread holds `condition`.
  __device__ static bool any(int warps, bool condition) {
    uint32_t result;
    asm volatile(
        "{ .reg .pred p; setp.ne.b32 p, %3, 0; bar.red.or.pred p, %1, %2, p; selp.b32 %0, 1, 0, p; "
        "}"
        : "=r"(result)
        : "n"(Id), "r"(warps * kWarpSize), "r"(int{condition})
        : "memory");
    return result != 0;
  }
  __device__ static void arrive(int warps) {
    asm volatile("bar.arrive %0, %1;" ::"n"(Id), "r"(warps * kWarpSize) : "memory");
  }
};

// An mbarrier in shared memory. Its phases alternate between parity 0 and 1.
class PhaseBarrier {
 public:
  __device__ void init(int arrivals) {
    asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(address()), "r"(arrivals) : "memory");
  }

  __device__ void arrive() {
    asm volatile("{ .reg .b64 state; mbarrier.arrive.shared.b64 state, [%0]; }" ::"r"(address())
                 : "memory");
  }

  // From compute capability 9.0.
  __device__ void arrive(int count) {
    asm volatile("mbarrier.arrive.shared.b64 _, [%0], %1;" ::"r"(address()), "r"(count) : "memory");
  }

  // Arrives once this thread's copyAsync calls have ended.
  __device__ void arriveAfterCopies() {
    asm volatile("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];" ::"r"(address()) : "memory");
  }

  // One arrival that stands for all lanes of the warp.
  __device__ void arriveAsWarp() {
    __syncwarp();
    if (laneId() == 0) arrive();
  }

  // A whole warp waits for the end of the phase with this parity. A new barrier passes parity 1.
  __device__ void wait(int parity) {
    while (!hasEnded(parity)) {
    }
    __syncwarp();
  }

  __device__ uint32_t address() const { return sharedAddress(&state_); }

 private:
  __device__ bool hasEnded(int parity) {
    uint32_t ended;
    asm volatile(
#if __CUDA_ARCH__ >= 900
        "{ .reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], %2; selp.b32 %0, 1, 0, p; }"
#else
        "{ .reg .pred p; mbarrier.test_wait.parity.shared.b64 p, [%1], %2; selp.b32 %0, 1, 0, p; }"
#endif
        : "=r"(ended)
        : "r"(address()), "r"(parity)
        : "memory");
    return ended != 0;
  }

  uint64_t state_;
};

// A place in a ring of barriers, and the parity of its current lap.
template <int Size>
struct RingCursor {
  int index = 0;
  int parity = 0;

  __device__ void advance() {
    if (++index == Size) {
      index = 0;
      parity ^= 1;
    }
  }
};

// Four 8 x 8 matrices of halves from shared memory. Lane 8i + j names line j of matrix i.
__device__ __forceinline__ uint4 loadMatrices(const void* line) {
  uint4 four;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(four.x), "=r"(four.y), "=r"(four.z), "=r"(four.w)
               : "r"(sharedAddress(line))
               : "memory");
  return four;
}

// The same, each matrix transposed.
__device__ __forceinline__ uint4 loadTransposedMatrices(const void* line) {
  uint4 four;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(four.x), "=r"(four.y), "=r"(four.z), "=r"(four.w)
               : "r"(sharedAddress(line))
               : "memory");
  return four;
}

// A warp asks L2 for a run of 16-byte words.
template <int Bytes>
__device__ __forceinline__ void prefetchToL2(const std::byte* first) {
#if __CUDA_ARCH__ >= 900
  if (laneId() == 0)
    asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(first), "n"(Bytes));
#else
  constexpr int kStep = 64;
  for (int at = laneId() * kStep; at < Bytes; at += kWarpSize * kStep) {
    asm volatile("prefetch.global.L2 [%0];" ::"l"(first + at));
  }
#endif
}

// Global to shared memory, without passing through registers.
__device__ __forceinline__ void copyAsync16(void* to, const void* from) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(sharedAddress(to)), "l"(from)
               : "memory");
}

// The same for data that is read once, which L2 then drops first. Several versions of ptxas make an
// illegal instruction of that hint (IST-DASLab/marlin#44), so only code that has been run has it.
__device__ __forceinline__ void streamInIf(bool wanted, void* to, const void* from) {
#if defined(__CUDA_ARCH_FEAT_SM90_ALL) && (CUDART_VERSION == 12090 || CUDART_VERSION == 13000)
  uint64_t policy;
  asm("createpolicy.fractional.L2::evict_first.b64 %0, 1.0;" : "=l"(policy));
  asm volatile(
      "{ .reg .pred p; setp.ne.b32 p, %0, 0;"
      "@p cp.async.cg.shared.global.L2::cache_hint [%1], [%2], 16, %3; }" ::"r"(int{wanted}),
      "r"(sharedAddress(to)), "l"(from), "l"(policy)
      : "memory");
#else
  if (wanted) copyAsync16(to, from);
#endif
}

template <class T>
__device__ __forceinline__ void copyAsyncOne(T* to, const T* from) {
  asm volatile("cp.async.ca.shared.global [%0], [%1], %2;" ::"r"(sharedAddress(to)), "l"(from),
               "n"(sizeof(T))
               : "memory");
}

// Reads `bytes` of the Size, and fills the rest with zeros.
template <int Size>
__device__ __forceinline__ void copyAsyncPart(void* to, const void* from, int bytes) {
  if constexpr (Size == 16) {
    asm volatile("cp.async.cg.shared.global.L2::256B [%0], [%1], 16, %2;" ::"r"(sharedAddress(to)),
                 "l"(from), "r"(bytes)
                 : "memory");
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;" ::"r"(sharedAddress(to)),
                 "l"(from), "n"(Size), "r"(bytes)
                 : "memory");
  }
}

template <class T>
__device__ __forceinline__ void copyAsyncOrZero(T* to, const T* from, bool wanted) {
  asm volatile(
      "{ .reg .pred p; setp.eq.b32 p, %3, 0; cp.async.ca.shared.global.L2::256B [%0], [%1], %2, p; "
      "}" ::"r"(sharedAddress(to)),
      "l"(from), "n"(sizeof(T)), "r"(int{wanted})
      : "memory");
}

// Closes a group of this thread's copies, and waits for all but the last `Pending` groups.
__device__ __forceinline__ void commitCopies() {
  asm volatile("cp.async.commit_group;" ::: "memory");
}

template <int Pending>
__device__ __forceinline__ void awaitCopyGroups() {
  asm volatile("cp.async.wait_group %0;" ::"n"(Pending) : "memory");
}

// Waits for the copies of every lane of the warp.
__device__ __forceinline__ void awaitCopies() {
  asm volatile("cp.async.wait_all;" ::: "memory");
  __syncwarp();
}

// Stores that are not read again soon. They are predicated here because the compiler would branch.
__device__ __forceinline__ void streamOutIf(bool wanted, float* to, float x) {
  asm volatile(
      "{ .reg .pred p; setp.ne.b32 p, %0, 0; @p st.global.cs.f32 [%1], %2; }" ::"r"(int{wanted}),
      "l"(to), "f"(x));
}

__device__ __forceinline__ void streamOutIf(bool wanted, float* to, float4 x) {
  asm volatile(
      "{ .reg .pred p; setp.ne.b32 p, %0, 0; @p st.global.cs.v4.f32 [%1], {%2, %3, %4, %5}; }" ::
          "r"(int{wanted}),
      "l"(to), "f"(x.x), "f"(x.y), "f"(x.z), "f"(x.w));
}

// Flags between blocks.
__device__ __forceinline__ int loadAcquire(const int* flag) {
  int value;
  asm volatile("ld.acquire.gpu.global.s32 %0, [%1];" : "=r"(value) : "l"(flag) : "memory");
  return value;
}

__device__ __forceinline__ void storeRelease(int* flag, int value) {
  asm volatile("st.release.gpu.global.s32 [%0], %1;" ::"l"(flag), "r"(value) : "memory");
}

__device__ __forceinline__ void orRelease(int* flag, int bits) {
  asm volatile("red.release.gpu.global.or.b32 [%0], %1;" ::"l"(flag), "r"(bits) : "memory");
}

// Adds 1, or after `last` goes back to 0, and gives the old count. It both releases and acquires.
__device__ __forceinline__ unsigned countAround(unsigned* counter, unsigned last) {
  unsigned old;
  asm volatile("atom.acq_rel.gpu.global.inc.u32 %0, [%1], %2;"
               : "=r"(old)
               : "l"(counter), "r"(last)
               : "memory");
  return old;
}

// (x & mask) | rest in one instruction, where the compiler would spend one on each constant.
__device__ __forceinline__ uint32_t maskInto(uint32_t x, uint32_t mask, uint32_t rest) {
  uint32_t y;
  asm("lop3.b32 %0, %1, %2, %3, 0xea;" : "=r"(y) : "r"(x), "r"(mask), "r"(rest));
  return y;
}

// One special-function instruction each, good to about one unit in the last place. They flush
// subnormal numbers to zero.
__device__ __forceinline__ float roughReciprocal(float x) {
  float y;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(x));
  return y;
}

__device__ __forceinline__ float roughExp2(float x) {
  float y;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(x));
  return y;
}

__device__ __forceinline__ float roughInverseRoot(float x) {
  float y;
  asm("rsqrt.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(x));
  return y;
}

// Good to some 22 bits.
__device__ __forceinline__ double roughInverseRoot(double x) {
  double y;
  asm("rsqrt.approx.ftz.f64 %0, %1;" : "=d"(y) : "d"(x));
  return y;
}

}  // namespace batchlin::cuda
