// Blocks that all wait for each other, at every column of a reduction.
//
// They are launched cooperatively, so the card holds all of them at once or refuses. Even so a wait
// has a limit, past which the call fails and the warp never waits again.
#pragma once

#include "cuda/common/launch.cuh"
#include "cuda/common/ptx.cuh"

namespace batchlin::cuda::eigen {

// The blocks that work on one matrix.
struct Team {
  int blocks, threads;
};

template <auto Kernel, class... Arguments>
void launchTeams(const Context& context, int64_t teams, Team team, size_t sharedBytes,
                 const Arguments&... arguments) {
  if (team.blocks == 1) {
    return launch<Kernel>(context, {teams, team.threads, sharedBytes}, arguments...);
  }
  [[maybe_unused]] static thread_local const bool prepared =
      prepareKernel(context, reinterpret_cast<const void*>(Kernel));
  cudaLaunchAttribute together{};
  together.id = cudaLaunchAttributeCooperative;
  together.val.cooperative = 1;
  cudaLaunchConfig_t config{};
  config.gridDim = dim3(static_cast<unsigned>(teams * team.blocks));
  config.blockDim = dim3(static_cast<unsigned>(team.threads));
  config.dynamicSmemBytes = sharedBytes;
  config.stream = context.stream;
  config.attrs = &together;
  config.numAttrs = 1;
  check(cudaLaunchKernelEx(&config, Kernel, arguments...), "launching blocks that work together");
}

class Patience {
 public:
  __device__ explicit Patience(int32_t* fault) : fault_(fault) {}

  // A whole warp waits, and leaves together. Lanes that left one by one would stay apart, and each
  // shuffle after that would take several times as long.
  template <class Arrived>
  __device__ void await(Arrived arrived) {
    for (int looks = 0; !__all_sync(kAllLanes, arrived()) && !spent_; ++looks) {
      if (looks > kEagerLooks) __nanosleep(kPause);
      if (looks == kMostLooks) spent_ = true, *fault_ = 1;
    }
  }

 private:
  // The limit is some seconds.
  static constexpr int kEagerLooks = 32, kMostLooks = 1 << 24;
  static constexpr unsigned kPause = 100;

  int32_t* fault_;
  bool spent_ = false;
};

// After wait(), each block sees all that the team wrote before it.
class TeamBarrier {
 public:
  __device__ TeamBarrier(unsigned* arrivals, int blocks, int32_t* fault)
      : arrivals_(arrivals), blocks_(blocks), patience_(fault) {}

  __device__ void wait() {
    __syncthreads();
    if (blocks_ == 1) return;
    due_ += blocks_;
    if (warpId() == 0) {
      if (laneId() == 0) countAround(arrivals_, ~0u);
      patience_.await([&] { return loadAcquire(reinterpret_cast<int*>(arrivals_)) >= due_; });
    }
    __syncthreads();
  }

 private:
  unsigned* arrivals_;
  int blocks_, due_ = 0;
  Patience patience_;
};

}  // namespace batchlin::cuda::eigen
