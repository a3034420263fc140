// The steps of a sum over groups: every piece by its route, and then the joining of long groups.
//
// The later pieces of a group lie in consecutive slots. They are added as a tree of a fixed shape,
// a level to a launch, and the root joins the first piece in the result.
#include "cuda/common/launch.cuh"
#include "cuda/common/ptx.cuh"
#include "cuda/runtime/memory_pool.h"
#include "cuda/runtime/plan_check.h"
#include "cuda/segments/job.h"
#include "cuda/segments/segments.h"

namespace batchlin::cuda {
namespace {

constexpr int kThreads = 256;
constexpr int kFanIn = 128;

// The sums of the level below lie `apart` slots from each other.
template <class T>
__global__ void __launch_bounds__(kThreads) joinKernel(const SegmentJob job, int64_t apart) {
  awaitEarlierKernels();
  admitNextKernel();
  const int64_t size = job.size(), reach = apart * kFanIn;
  const int64_t stride = int64_t{gridDim.x} * kThreads;
  for (int64_t at = int64_t{blockIdx.x} * kThreads + threadIdx.x; at < job.windows * size;
       at += stride) {
    const int64_t window = at / size, element = at - window * size;
    const WindowNote note = job.notes[window];
    const bool isJoined = apart > 1 && note.count <= apart;
    if (note.count == 0 || isJoined || (note.index & (reach - 1)) != 0) continue;
    T* const slot = static_cast<T*>(job.slots) + window * size + element;
    const int terms =
        static_cast<int>(min(int64_t{kFanIn}, (note.count - note.index - 1) / apart + 1));
    T sum = 0;
#pragma unroll 16
    for (int term = 0; term < terms; ++term) sum += slot[term * apart * size];
    if (note.count > reach) {
      *slot = sum;
    } else {
      static_cast<T*>(job.p.out)[note.group * size + element] += sum;
    }
  }
}

template <class T>
void join(const Context& context, const SegmentJob& job) {
  const int64_t blocks = blocksFor(context, job.windows * job.size(), kThreads);
  for (int64_t apart = 1; apart < job.windows; apart *= kFanIn) {
    launch<joinKernel<T>>(context, {blocks, kThreads}, job, apart);
  }
}

}  // namespace

void sumSegments(const Context& context, const SegmentParams& p) {
  requirePlan(p.plan.route != SegmentRoute::Panel, "route 'panel' is the CPU's");
  const int windows = p.rows > p.plan.pieceRows ? ceilDiv<int64_t>(p.rows, p.plan.pieceRows) : 0;
  const size_t columnBytes = windows * p.width * sizeOf(p.dtype);
  const Workspace slots(context.pool, columnBytes * p.otherWidth);
  const Workspace sideSlots(context.pool, p.sides ? columnBytes : 0);
  const Workspace notes(context.pool, windows * sizeof(WindowNote));
  const SegmentJob job{p, windows, slots.data(), sideSlots.data(),
                       reinterpret_cast<WindowNote*>(notes.data())};

  const bool isSum = p.plan.route == SegmentRoute::Sum;
  requirePlan(isSum || p.square || p.other || p.rows == 0, "a sum of rows takes route 'sum'");
  withFloatType(p.dtype, [&]<class T>() {
    isSum ? sumRows(context, job) : sumProducts<T>(context, job);
    join<T>(context, job);
    if (p.sides) join<T>(context, {p.ofSides(), windows, job.sideSlots, nullptr, job.notes});
  });
}

}  // namespace batchlin::cuda
