// Householder's reduction of a matrix that lies in the shared memory of a team of blocks.
//
// Whole rows are dealt out in turn. One pass over them applies a step's update and multiplies by
// the next reflector. The blocks then trade that product and the next column, and each makes the
// same w and the same reflector for itself, so they meet only once a column.
#include "cuda/eigh/mail.cuh"
#include "cuda/eigh/team.cuh"
#include "cuda/runtime/memory_pool.h"
#include "cuda/runtime/plan_check.h"

namespace batchlin::cuda {
namespace {

constexpr int kMostEntries = 6;  // Of a vector, in a thread.
constexpr int kMostWarps = kMostTeamThreads / kWarpSize;

// In elements. lib/plan/eigh-gpu.ts has the same sum.
template <class T>
struct ResidentLayout {
  static constexpr int kWord = Word<T>::kSize;
  int pitch, slots;

  // An odd number of words keeps eight rows in different banks.
  __host__ __device__ ResidentLayout(int order, int blocks)
      : pitch((ceilDiv(order, kWord) | 1) * kWord), slots(ceilDiv(order, blocks)) {}

  __host__ __device__ int sums() const { return (slots + 3) * pitch; }
  __host__ __device__ int room() const { return sums() + slots + 8 * kMostWarps; }
  __host__ __device__ int size() const { return room() + 2 * kMostWarps + 2; }
};

template <class T>
class Resident {
  static constexpr int kWord = Word<T>::kSize;
  using Numbers = typename Mail<T>::Numbers;

 public:
  // Rows and steps count from `first`.
  __device__ Resident(const Reduction<T>& matrix, int first, int blocks, uint64_t* boxes, T* shared)
      : m_(matrix),
        first_(first),
        order_(matrix.n - first),
        blocks_(blocks),
        rank_(blockIdx.x % blocks),
        slots_(ceilDiv(order_ - rank_, blocks)),
        reports_(rank_ == (order_ - 1) % blocks),
        layout_(order_, blocks),
        boxes_(boxes),
        patience_(matrix.fault),
        rows_(shared + 3 * layout_.pitch),
        sums_(shared + layout_.sums()),
        room_(shared + layout_.room()),
        w_(shared),
        last_(shared + layout_.pitch),
        v_(shared + 2 * layout_.pitch) {}

  __device__ void run(int steps) {
    Numbers own[kMostEntries];
    load();
    forEntries(-1, [&](int e, int j) { own[e] = {0, entry(0, j)}; });
    for (int k = -1, dead = 0;; ++k) {
      advance(k, own);
      if (k + 1 == steps) return store(steps);
      if (rowIn(dead) == k + 1) ++dead;
      if (dead == slots_) return;
      const Sums sums{dead, sweep(k + 1, dead)};
      if (blocks_ == 1) {
        forEntries(k + 1, [&](int e, int j) { own[e] = numbersOf(k + 1, sums, j - dead); });
        continue;
      }
      send(k + 1, sums);
      // Nobody would wait for a block that has sent its last, so it must not read on.
      if (rowIn(slots_ - 1) == k + 2 && k + 2 < steps && !reports_) return;
      receive(k + 1, own);
    }
  }

 private:
  // What a sweep left: `slices` partial sums for each row from slot `dead` on.
  struct Sums {
    int dead, slices;
  };

  __device__ int rowIn(int slot) const { return slot * blocks_ + rank_; }
  __device__ T* line(int slot) const { return rows_ + slot * layout_.pitch; }
  __device__ T& entry(int i, int j) const {
    return m_.a[int64_t{first_ + i} * m_.pitch + first_ + j];
  }

  // Calls use(e, j) for each of this thread's entries j > k of a vector.
  template <class Use>
  __device__ void forEntries(int k, Use use) const {
#pragma unroll
    for (int e = 0; e < kMostEntries; ++e) {
      const int from = k + 1 + e * blockDim.x;
      if (from >= order_) break;
      if (from + threadIdx.x < order_) use(e, from + threadIdx.x);
    }
  }

  __device__ void load() const {
    for (int j = threadIdx.x; j < 3 * layout_.pitch; j += blockDim.x) w_[j] = 0;
    for (int slot = warpId(); slot < slots_; slot += blockDim.x / kWarpSize) {
      for (int j = rowIn(slot) + laneId(); j < layout_.pitch; j += kWarpSize) {
        copyAsyncOrZero(line(slot) + j, &entry(rowIn(slot), min(j, order_ - 1)), j < order_);
      }
    }
    for (int j = warpId(); j < order_; j += blockDim.x / kWarpSize) {
      for (int slot = laneId(); slot < slots_; slot += kWarpSize) {
        if (j < rowIn(slot)) copyAsyncOne(line(slot) + j, &entry(j, rowIn(slot)));
      }
    }
    awaitCopies();
    __syncthreads();
  }

  // The upper triangle from row `top` on, with the update that is still due.
  __device__ void store(int top) const {
    for (int slot = warpId(); slot < slots_; slot += blockDim.x / kWarpSize) {
      const int i = rowIn(slot);
      for (int j = i + laneId(); i >= top && j < order_; j += kWarpSize) {
        entry(i, j) = fma(-last_[i], w_[j], fma(-w_[i], last_[j], line(slot)[j]));
      }
    }
  }

  // Updates the rows past k by step k - 1, and multiplies them by reflector k. A warp takes eight
  // rows, or one of some slices of them. Gives the number of slices.
  __device__ int sweep(int k, int dead) const {
    const int warps = blockDim.x / kWarpSize, octets = ceilDiv(slots_ - dead, 8);
    const int words = ceilDiv(order_, kWord), firstWord = (k + 1) / kWord;
    // Powers of two spare the divisions.
    const int shift = max(__clz(octets - 1) - __clz(warps - 1), 0), slices = 1 << shift;
    for (int unit = warpId(); unit < octets << shift; unit += warps) {
      const int slice = unit & (slices - 1), place = (unit >> shift) * 8 + laneId() % 8;
      const bool live = dead + place < slots_;
      T sum = 0;
      if (live) {
        const int i = rowIn(dead + place);
        sum = sweepRow(line(dead + place), last_, w_, v_, last_[i], w_[i],
                       (firstWord + 4 * slice + laneId() / 8) * kWord, words * kWord,
                       4 * slices * kWord);
      }
      sum += __shfl_xor_sync(kAllLanes, sum, 8);
      sum += __shfl_xor_sync(kAllLanes, sum, 16);
      if (live && laneId() < 8) sums_[slice * 8 * octets + place] = sum;
    }
    __syncthreads();
    return slices;
  }

  __device__ static T sweepRow(T* __restrict__ row, const T* __restrict__ last,
                               const T* __restrict__ w, const T* __restrict__ v, T ownLast, T ownW,
                               int from, int to, int step) {
    T sums[2] = {};
#pragma unroll 2
    for (int j = from; j < to; j += step) {
      Word<T> x = wordAt(row + j);
      const Word<T> lasts = wordAt(last + j), ws = wordAt(w + j), vs = wordAt(v + j);
#pragma unroll
      for (int e = 0; e < kWord; ++e) {
        x.v[e] = fma(-ownLast, ws.v[e], fma(-ownW, lasts.v[e], x.v[e]));
        sums[e % 2] = fma(x.v[e], vs.v[e], sums[e % 2]);
      }
      wordAt(row + j) = x;
    }
    return sums[0] + sums[1];
  }

  // A live row's entries of the product with reflector k, and of column k + 1.
  __device__ Numbers numbersOf(int k, Sums sums, int place) const {
    const int apart = ceilDiv(slots_ - sums.dead, 8) * 8;
    T product = 0;
#pragma unroll 4
    for (int slice = 0; slice < sums.slices; ++slice) product += sums_[slice * apart + place];
    return {product, line(sums.dead + place)[k + 1]};
  }

  __device__ void send(int k, Sums sums) const {
    const Mail<T> mail(boxes_, order_, k);
    for (int place = threadIdx.x; place < slots_ - sums.dead; place += blockDim.x) {
      mail.send(rowIn(sums.dead + place), numbersOf(k, sums, place));
    }
  }

  __device__ void receive(int k, Numbers (&own)[kMostEntries]) {
    const Mail<T> mail(boxes_, order_, k);
    __syncwarp();
    typename Mail<T>::Letter letters[kMostEntries];
    patience_.await([&] {
      bool all = true;
      forEntries(k, [&](int e, int j) { all &= mail.fetch(j, letters[e]); });
      return all;
    });
    __syncwarp();
    forEntries(k, [&](int e, int) { own[e] = Mail<T>::open(letters[e]); });
  }

  // The sum over the warps that hold entries past k. Only they get it.
  __device__ T fold(int k, T x, T* room) const {
    const int warps =
        min(ceilDiv(order_ - k - 1, kWarpSize), static_cast<int>(blockDim.x) / kWarpSize);
    const bool holds = threadIdx.x < warps * kWarpSize;
    if (holds) x = foldLanes(x);
    if (holds && laneId() == 0) room[threadIdx.x / kWarpSize] = x;
    __syncthreads();
    if (!holds) return 0;
    T parts[4] = {};
#pragma unroll
    for (int warp = 0; warp < kMostWarps; ++warp) {
      if (warp % 4 == 0 && warp >= warps) break;
      parts[warp % 4] += warp < warps ? room[warp] : 0;
    }
    return (parts[0] + parts[1]) + (parts[2] + parts[3]);
  }

  // Makes w of step k, and reflector k + 1.
  __device__ void advance(int k, Numbers (&own)[kMostEntries]) {
    T &pivotProduct = room_[2 * kMostWarps], &head = room_[2 * kMostWarps + 1];
    T form = 0, squares = 0;
    forEntries(k, [&](int e, int j) { form = fma(own[e].product, v_[j], form); });
    if (threadIdx.x == 0) pivotProduct = own[0].product;
    const T shift = -tau_ * tau_ / 2 * fold(k, form, room_);
    const T pivot = fma(tau_, pivotProduct, shift);
    forEntries(k, [&](int e, int j) {
      const T v = v_[j], w = fma(tau_, own[e].product, shift * v);
      const T x = own[e].column -= fma(v, pivot, w);
      w_[j] = w;
      if (j > k + 2) squares = fma(x, x, squares);
      // Every block has its rows by now, so the reflector may take their place.
      if (reports_ && k >= 0) entry(k, j) = v;
    });
    if (threadIdx.x == min(1, order_ - k - 2)) head = own[0].column;
    squares = fold(k, squares, room_ + kMostWarps);

    T* const next = last_;
    last_ = v_, v_ = next;
    if (k + 1 + threadIdx.x < order_) {
      const Reflection<T> h(head, squares);
      tau_ = h.tau;
      forEntries(k,
                 [&](int e, int j) { next[j] = j > k + 2 ? own[e].column * h.factor : j - k - 1; });
      if (threadIdx.x == 0) {
        if (k >= 0) next[k] = 0;
        if (reports_) report(first_ + k + 1, own[0].column, h);
      }
    }
    __syncthreads();
  }

  __device__ void report(int step, T diagonal, const Reflection<T>& h) const {
    m_.diagonal[step] = diagonal;
    if (step + 1 < m_.n) m_.beside[step] = h.beta, m_.tau[step + 1] = h.tau;
  }

  const Reduction<T> m_;
  const int first_, order_, blocks_, rank_, slots_;
  const bool reports_;
  const ResidentLayout<T> layout_;
  uint64_t* const boxes_;
  Patience patience_;
  T *const rows_, *const sums_, *const room_, *const w_;
  T *last_, *v_;  // The reflectors of the step before, and of this one.
  T tau_ = 0;
};

template <class T>
__global__ void __launch_bounds__(kMostTeamThreads, 1)
    residentKernel(const Reduction<T> reduction, int first, int end, int blocks, uint64_t* boxes) {
  extern __shared__ uint4 shared[];
  const int64_t member = blockIdx.x / blocks;
  if (boxes) boxes += member * Mail<T>::wordsFor(reduction.n - first);
  awaitEarlierKernels();
  Resident<T>(reduction.part(member, 1), first, blocks, boxes, reinterpret_cast<T*>(shared))
      .run(end - first);
}

}  // namespace

template <class T>
void reduceOnChip(const Context& context, const Reduction<T>& reduction, Team team, int first,
                  int end) {
  const int order = reduction.n - first;
  requirePlan(order <= kMostEntries * team.threads && team.blocks <= order,
              "a team does not suit the rows that it is to hold");
  const size_t sharedBytes = ResidentLayout<T>(order, team.blocks).size() * sizeof(T);
  requirePlan(sharedBytes <= static_cast<size_t>(context.facts.sharedMemoryPerBlock),
              "a team's rows need more shared memory");
  const size_t bytes =
      team.blocks == 1 ? 0 : reduction.batch * Mail<T>::wordsFor(order) * sizeof(uint64_t);
  const Workspace boxes(context.pool, bytes);
  if (bytes > 0) check(cudaMemsetAsync(boxes.data(), 0, bytes, context.stream), "clearing memory");
  launchTeams<residentKernel<T>>(context, reduction.batch, team, sharedBytes, reduction, first, end,
                                 team.blocks, reinterpret_cast<uint64_t*>(boxes.data()));
}

template void reduceOnChip(const Context&, const Reduction<float>&, Team, int, int);
template void reduceOnChip(const Context&, const Reduction<double>&, Team, int, int);

}  // namespace batchlin::cuda
