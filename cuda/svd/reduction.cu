// Reduces matrices to upper bidiagonals by Householder reflections from both sides, in panels.
//
// Within a panel the matrix is only read, and stands for A - L transpose(R), where L and R gain a
// column with each reflector. A product then brings A up to date. A step reflects one side's
// pending line, and leaves the other's. Both steps need a product with A, and one pass makes the
// two: as soon as some columns have given their entries of the pending row, they are added up with
// those as weights. The row's step has then only to scale that sum.
//
// Several blocks may share a matrix. They draw the parts of each step from one counter, in order,
// so whatever a block waits for is held by a block that runs, however few are resident.
#include <utility>

#include "cuda/common/launch.cuh"
#include "cuda/runtime/checkpoint.h"
#include "cuda/runtime/plan_check.h"
#include "cuda/svd/columns.cuh"
#include "cuda/svd/steps.h"

namespace batchlin::cuda::singular {
namespace {

constexpr int kMostThreads = 512, kMostWarps = kMostThreads / kWarpSize;
// A panel takes this many reflectors, from the left and the right in turn.
constexpr int kDepth = 32;
// Lanes that share a row of a panel, a run each.
constexpr int kRowLanes = kDepth / kRun;
// Of the columns that a block passes over at once, for each thread. They must stay in the cache.
constexpr int kPassBytes = 256;
// A longer column's combination is summed in global memory.
constexpr int kMostRoomBytes = 32 * 1024;
// A member's two counters have a line of the cache each.
constexpr int kCounterPitch = 64;

// Side 0 reflects columns, and side 1 rows.
template <class T>
struct Side {
  int length;
  int64_t pitch, stride;  // The length in whole words, and from entry to entry in the matrix.
  T* pending;             // [batch][pitch]: the next line, with the panel so far applied.
  T* panel;               // [batch][length][kDepth]: L or R.
  // [batch][mostParts][kDepth]: the pending tail's products with the panel's columns. No step needs
  // that with the last, whose place has the tail's sum of squares.
  T* sums;
};

template <class T>
struct Job {
  Reduction<T> p;
  Side<T> sides[2];
  T* combinations;     // [batch][mostParts][pitch]: of the columns, by the pending row's tail.
  unsigned* counters;  // [batch][kCounterPitch]
  int mostParts;
  bool hasRoom;
  int first, steps, parts;   // This panel's first line, and its reflectors.
  unsigned drawn, finished;  // The counters as it starts.
};

// Room for a combination follows.
template <class T>
struct alignas(16) Shared {
  T shares[kMostWarps * kRun], factors[kMostThreads / kRowLanes];
  T incoming[kMostWarps][kDepth], outgoing[kMostWarps][kDepth];
  T scale;
  int ticket;
};

template <class T>
__device__ __forceinline__ Shared<T>& shared() {
  return *chipMemory<Shared<T>>();
}

// One of the other side's lines, as the kRowLanes lanes that finish it hold it.
template <class T>
struct Crossing {
  int index;
  bool live;
  T head;
  Run<T> row;
};

// What the two kinds of step have in common. The constructor only starts loads, so that they and
// the step's own are in flight together.
template <class T, int Own>
class Step {
 public:
  __device__ Step(const Job<T>& job, int64_t member, int step, int part)
      : job_(job), member_(member), step_(step), part_(part), line_(job.first + step / 2) {
    const int start = (line_ + 1) / kRun * kRun;
    const int share = ceilDiv(ceilDiv(other().length - start, kRun), job.parts) * kRun;
    first_ = min(start + part * share, other().length), end_ = min(first_ + share, other().length);
    head_ = x()[top()], headRow_ = panelRun(own(), top());
    tail_ = tailStart() < tailEnd() ? x()[tailStart()] : T(0);
#pragma unroll
    for (int l = 0; l < kEarlySums; ++l) early_[l] = sumsAt(threadIdx.x + l * blockDim.x);
  }

  // This part's lines of the other side.
  __device__ int first() const { return first_; }
  __device__ int end() const { return end_; }
  __device__ int top() const { return line_ + Own; }
  __device__ T* a() const { return job_.p.a + member_ * job_.p.order * job_.p.pitch; }
  __device__ const T* x() const { return own().pending + member_ * own().pitch; }
  __device__ T* combinations() const {
    return job_.combinations + member_ * job_.mostParts * job_.p.pitch;
  }

  // The threads take neighbouring lines from `first` on.
  __device__ Crossing<T> crossing(int first, int end) const {
    const int j = first + threadIdx.x / kRowLanes;
    if (j >= end || j <= line_) return {j, false, 0, {}};
    return {j, true, a()[top() * own().stride + j * other().stride], panelRun(other(), j)};
  }

  __device__ void shareSums() const {
    Run<T> sum{};
#pragma unroll
    for (int l = 0; l < kEarlySums; ++l) sum.add(1, early_[l]);
    for (int i = threadIdx.x + kEarlySums * blockDim.x; i < job_.parts * kRowLanes;
         i += blockDim.x) {
      sum.add(1, sumsAt(i));
    }
    if (step_ == 0) {
      T squares = 0;
#pragma unroll 4
      for (int i = top() + 1 + threadIdx.x; i < own().length; i += blockDim.x) {
        squares = fma(x()[i], x()[i], squares);
      }
      sum.v[kRun - 1] = sumOfLanes(squares, kRowLanes);
    }
    shareRun(sum, shared<T>().incoming);
  }

  // A barrier after shareSums. The first warp calls this, and each that finishes lines.
  __device__ void makeReflector() {
    const Run<T> sum = overWarps(shared<T>().incoming);
    reflector_ = Householder<T>::of(head_, __shfl_sync(kAllLanes, sum.v[kRun - 1], kRowLanes - 1));
    projections_ = headRow_;
    projections_.add(reflector_.scale, sum);
    if (threadIdx.x == 0) shared<T>().scale = reflector_.scale;
  }

  // Gives a line its entries of the panel and of the next pending line, and returns the latter if
  // it is in the tail. Its lanes' `products` add up to that of its tail with the pending one.
  __device__ T finish(const Crossing<T>& line, T products) {
    const T part = reflector_.scale * products - line.row.dot(projections_, 0);
    const T weight = reflector_.tau * (line.head + sumOfLanes(part, kRowLanes));
    const T next = line.head - sumOfLanes(line.row.dot(headRow_, 0), kRowLanes) - weight;
    if (line.live && firstColumn() == 0) {
      panelRow(other(), line.index)[step_] = weight;
      other().pending[member_ * other().pitch + line.index] = next;
    }
    const T inTail = line.live && line.index > line_ + 1 ? next : T(0);
#pragma unroll
    for (int c = 0; c < kRun; ++c) {
      const int column = firstColumn() + c;
      const T entry = column == kDepth - 1 ? next : column == step_ ? weight : line.row.v[c];
      outgoing_.v[c] = fma(entry, inTail, outgoing_.v[c]);
    }
    return inTail;
  }

  // Has a barrier.
  __device__ void store() const {
    shareRun(outgoing_, shared<T>().outgoing);
    __syncthreads();
    for (int i = tailStart(); i < tailEnd(); i += blockDim.x) {
      const T entry = (i == tailStart() ? tail_ : x()[i]) * shared<T>().scale;
      panelRow(own(), i)[step_] = entry;
      a()[i * own().stride + line_ * other().stride] = entry;
    }
    if (part_ == 0 && threadIdx.x == 0) {
      panelRow(own(), top())[step_] = 1;
      job_.p.record(Own, member_, line_, reflector_.beta, reflector_.tau);
    }
    if (warpId() != static_cast<int>(blockDim.x) / kWarpSize - 1) return;
    const Run<T> sum = overWarps(shared<T>().outgoing);
    if (laneId() < kRowLanes) Run<T>::at(sumsOf(other()) + part_ * kDepth + firstColumn()) = sum;
  }

 private:
  static constexpr int kEarlySums = 2;

  __device__ const Side<T>& own() const { return job_.sides[Own]; }
  __device__ const Side<T>& other() const { return job_.sides[1 - Own]; }
  __device__ static int firstColumn() { return laneId() % kRowLanes * kRun; }

  // This thread's entries of the reflector's tail.
  __device__ int tailStart() const { return top() + 1 + part_ * tailShare() + threadIdx.x; }
  __device__ int tailEnd() const {
    return min(own().length, top() + 1 + (part_ + 1) * tailShare());
  }
  __device__ int tailShare() const { return ceilDiv(own().length - top() - 1, job_.parts); }

  __device__ T* sumsOf(const Side<T>& side) const {
    return side.sums + member_ * job_.mostParts * kDepth;
  }
  __device__ Run<T> sumsAt(int run) const {
    if (step_ == 0 || run >= job_.parts * kRowLanes) return {};
    return Run<T>::at(sumsOf(own()) + run * kRun);
  }

  __device__ T* panelRow(const Side<T>& side, int i) const {
    return side.panel + (member_ * side.length + i) * kDepth;
  }
  // This lane's columns of a row, with zeros for those that the panel has not reached.
  __device__ Run<T> panelRun(const Side<T>& side, int i) const {
    Run<T> run{};
    const T* const from = panelRow(side, i) + firstColumn();
    if (firstColumn() + kRun <= step_) run = Run<T>::at(from);
#pragma unroll
    for (int c = 0; c < kRun - 1; ++c) {
      if (firstColumn() + kRun > step_ && firstColumn() + c < step_) run.v[c] = from[c];
    }
    return run;
  }

  __device__ static void shareRun(Run<T> run, T (*sums)[kDepth]) {
    run = sumOfGroups(run, kRowLanes);
    if (laneId() < kRowLanes) Run<T>::at(sums[threadIdx.x / kWarpSize] + firstColumn()) = run;
  }
  __device__ static Run<T> overWarps(const T (*sums)[kDepth]) {
    constexpr int kGroups = kWarpSize / kRowLanes;
    Run<T> sum{};
#pragma unroll
    for (int first = 0; first < kMostWarps; first += kGroups) {
      const unsigned warp = first + laneId() / kRowLanes;
      if (warp < blockDim.x / kWarpSize) sum.add(1, Run<T>::at(sums[warp] + firstColumn()));
    }
    return sumOfGroups(sum, kRowLanes);
  }

  const Job<T>& job_;
  const int64_t member_;
  const int step_, part_, line_;
  int first_, end_;
  T head_, tail_;
  Run<T> headRow_, early_[kEarlySums];
  Householder<T> reflector_{};
  Run<T> projections_{};  // Of the reflector on the panel's columns.
  Run<T> outgoing_{};
};

// Whether this warp has some of `count` lines.
__device__ __forceinline__ bool finishes(int count) {
  return warpId() * (kWarpSize / kRowLanes) < max(count, 1);
}

template <class T>
__device__ __forceinline__ void reflectColumn(const Job<T>& job, int64_t member, int index,
                                              int part) {
  Step<T, 0> step(job, member, index, part);
  const int64_t pitch = job.p.pitch;
  const int words = static_cast<int>(pitch) / Word<T>::kSize, threads = blockDim.x;
  const int fitting = threads * (kPassBytes / 16) / (words - step.top() / Word<T>::kSize);
  const int atOnce = min(1 << (31 - __clz(max(fitting, kRun))), threads / kRowLanes);
  const int count = step.end() - step.first(), passes = max(ceilDiv(count, atOnce), 1);
  const auto columnsFrom = [&](int first) -> Columns<T> {
    return {step.a() + first * pitch, pitch, min(atOnce, step.end() - first), step.top() + 1,
            words};
  };
  Word<T>* const result = &Word<T>::at(step.combinations() + part * pitch);
  const Combination<T> combination(
      columnsFrom(0), max(ceilDiv(min(atOnce, count), kRun), 1),
      job.hasRoom ? reinterpret_cast<Word<T>*>(&shared<T>() + 1) : result, result);

#pragma unroll 1
  for (int pass = 0; pass < passes; ++pass) {
    // A step starts where the one before ended, with columns that are still in the cache.
    const int first = step.first() + (index & 2 ? passes - 1 - pass : pass) * atOnce;
    const Columns<T> columns = columnsFrom(first);
    const Crossing<T> line = step.crossing(first, first + columns.count);
    const int pieces = multiplyColumns(columns, step.x(), shared<T>().shares);
    if (pass == 0) step.shareSums();
    __syncthreads();
    if (pass == 0 && finishes(min(atOnce, count))) step.makeReflector();
    if (finishes(columns.count)) {
      T products = 0;
      for (int piece = laneId() % kRowLanes; piece < pieces && line.live; piece += kRowLanes) {
        products += shared<T>().shares[piece * kRun * columns.runs() + line.index - first];
      }
      const T factor = step.finish(line, products);
      if (laneId() % kRowLanes == 0) shared<T>().factors[line.index - first] = factor;
    }
    __syncthreads();
    combination.add(columns, shared<T>().factors, pass == 0);
  }
  step.store();
  combination.store();
}

// This lane's share of the sum over the parts' combinations.
template <class T>
__device__ __forceinline__ T sumParts(const T* from, int64_t pitch, int parts) {
  constexpr int kLoads = 16;
  const int lane = laneId() % kRowLanes;
  if (parts <= kRowLanes) return lane < parts ? from[lane * pitch] : T(0);
  T sum = 0;
#pragma unroll 1
  for (int first = lane; first < parts; first += kLoads * kRowLanes) {
    T terms[kLoads] = {};
#pragma unroll
    for (int l = 0; l < kLoads; ++l) {
      if (first + l * kRowLanes < parts) terms[l] = from[(first + l * kRowLanes) * pitch];
    }
#pragma unroll
    for (int l = 0; l < kLoads; ++l) sum += terms[l];
  }
  return sum;
}

template <class T>
__device__ __forceinline__ void reflectRow(const Job<T>& job, int64_t member, int index, int part) {
  constexpr int kRounds = 4;
  Step<T, 1> step(job, member, index, part);
  const int round = blockDim.x / kRowLanes;
  int first = step.first();
  do {
    Crossing<T> lines[kRounds];
    T products[kRounds] = {};
#pragma unroll
    for (int r = 0; r < kRounds; ++r) lines[r] = step.crossing(first + r * round, step.end());
#pragma unroll
    for (int r = 0; r < kRounds; ++r) {
      if (!lines[r].live) continue;
      products[r] = sumParts(step.combinations() + lines[r].index, job.p.pitch, job.parts);
    }
    if (first == step.first()) {
      step.shareSums();
      __syncthreads();
      if (finishes(step.end() - first)) step.makeReflector();
    }
#pragma unroll
    for (int r = 0; r < kRounds; ++r) {
      if (finishes(step.end() - first - r * round)) step.finish(lines[r], products[r]);
    }
  } while ((first += kRounds * round) < step.end());
  step.store();
}

// The next part of a step, once all earlier steps are finished. The last warp asks, because the
// first is still announcing the part before.
template <class T>
__device__ __forceinline__ int drawPart(const Job<T>& job, unsigned* counters) {
  if (threadIdx.x == blockDim.x - 1) {
    const int drawn = atomicAdd(counters, 1u) - job.drawn, step = drawn / job.parts;
    const int* const finished = reinterpret_cast<int*>(counters) + kCounterPitch / 2;
    while (step < job.steps &&
           static_cast<int>(loadAcquire(finished) - job.finished) < step * job.parts) {
    }
    shared<T>().ticket = drawn;
  }
  __syncthreads();
  return __shfl_sync(kAllLanes, shared<T>().ticket, 0);
}

template <class T>
__global__ void __launch_bounds__(kMostThreads, 1) reducePanel(const __grid_constant__ Job<T> job) {
  const int64_t member = blockIdx.x / job.parts;
  unsigned* const counters = job.counters + member * kCounterPitch;
  awaitEarlierKernels();
  if (Magnitude{job.p.keys[member]}.blank()) return;
  for (int task = 0;; ++task) {
    if (job.parts > 1) task = drawPart(job, counters);
    const int step = task / job.parts, part = task - step * job.parts;
    if (step >= job.steps) return;
    if (step % 2 == 0) {
      reflectColumn(job, member, step, part);
    } else {
      reflectRow(job, member, step, part);
    }
    __syncthreads();
    if (job.parts > 1 && threadIdx.x == 0) countAround(counters + kCounterPitch / 2, UINT_MAX);
  }
}

// Gives the first line that is left.
template <class T>
int reduceByPanels(const Context& context, const Reduction<T>& p, const DividedPlan& plan,
                   int64_t planned, const Watch& watch) {
  requirePlan(
      plan.threads >= kWarpSize && plan.threads <= kMostThreads && plan.threads % kWarpSize == 0,
      "a block must be a few whole warps");
  const int m = p.rows, n = p.order;
  const int64_t pitches[] = {p.pitch, inWords<T>(n)}, sums = plan.mostParts * kDepth;
  const Scratch<T> space(context, p.batch * ((pitches[0] + pitches[1]) * (1 + kDepth) + 2 * sums +
                                             plan.mostParts * p.pitch));
  const Scratch<unsigned> counters(context, p.batch * kCounterPitch);
  // A matrix of zeros is passed over, and is then updated by panels that nothing has written.
  space.clear(context);
  if (plan.mostParts > 1) counters.clear(context);
  T* free = space.get();
  const auto take = [&](int64_t each) { return std::exchange(free, free + p.batch * each); };
  const auto side = [&](int length, int64_t pitch, int64_t stride) {
    return Side<T>{length, pitch, stride, take(pitch), take(int64_t{length} * kDepth), take(sums)};
  };
  Job<T> job{.p = p,
             .sides = {side(m, pitches[0], 1), side(n, pitches[1], p.pitch)},
             .combinations = take(plan.mostParts * p.pitch),
             .counters = counters.get(),
             .mostParts = plan.mostParts,
             .hasRoom = p.pitch * sizeof(T) <= kMostRoomBytes};
  const size_t room = std::max(p.pitch * sizeof(T), plan.threads * sizeof(Word<T>));
  const Block<T> left = blockOf(dense(job.sides[0].panel, m, kDepth));
  const Block<T> right = blockOf(dense(job.sides[1].panel, n, kDepth));
  copyMatrices<T>(context, p.batch, 1, m, p.matrices().transposed(),
                  dense(job.sides[0].pending, 1, p.pitch));

  while (n - job.first > plan.residentOrder) {
    const int64_t bytes = int64_t{m - job.first} * (n - job.first) * sizeof(T);
    job.parts = static_cast<int>(std::clamp<int64_t>(bytes / plan.partBytes, 1, plan.mostParts));
    job.steps = std::min(kDepth, 2 * (n - job.first) - 1);
    launch<reducePanel<T>>(
        context, {p.batch * job.parts, plan.threads, sizeof(Shared<T>) + (job.hasRoom ? room : 0)},
        job);
    if (job.parts > 1) {
      job.drawn += (job.steps + 1) * job.parts;
      job.finished += job.steps * job.parts;
    }
    const int next = job.first = std::min(job.first + kDepth / 2, n);
    blockProduct<T>(context, p.batch, m - next, n - next, kDepth, -1, left.from(next, 0),
                    right.from(next, 0).transposed(), 1, blockOf(p.matrices()).from(next, next),
                    planned);
    const double rest = 1 - static_cast<double>(next) / n;
    checkpoint(context, watch, 1 - rest * rest * rest);
  }
  return job.first;
}

}  // namespace

template <class T>
void reduceToBidiagonal(const Context& context, const Reduction<T>& p, const DividedPlan& plan,
                        int64_t planned, const Watch& watch) {
  const int first =
      p.order > plan.residentOrder ? reduceByPanels(context, p, plan, planned, watch) : 0;
  if (first < p.order) reduceOnChip(context, p, first, plan.residentThreads);
}

template void reduceToBidiagonal(const Context&, const Reduction<float>&, const DividedPlan&,
                                 int64_t, const Watch&);
template void reduceToBidiagonal(const Context&, const Reduction<double>&, const DividedPlan&,
                                 int64_t, const Watch&);

}  // namespace batchlin::cuda::singular
