// LU of a panel by strips of columns. A thread block holds all rows of its strip in registers.
//
// It applies the steps of earlier strips as they come through L2 (strip_mail.cuh), and then takes
// its own. So the search for a pivot stays within a block, and later strips are updated meanwhile.
// A block waits only for blocks that started before it.
//
// Reads the panel from its diagonal down. Writes its part of U, the permutation, `info` and the
// moves; L stays in the mail. Rows never change threads, and a pivot row goes on in the arithmetic,
// which makes it zeros. Bound by the chain of pivots, or with many matrices by instructions.
#pragma once

#include "cuda/common/launch.cuh"
#include "cuda/lu/claim.cuh"
#include "cuda/lu/strip_mail.cuh"
#include "cuda/lu/strip_places.cuh"

namespace batchlin::cuda {

template <class T>
struct StripJob {
  LuBatch<T> batch;
  LuSource<T> source;
  Span columns;
  StripMail mail;
};

// A thread has `Rows` rows of kWords words. A group of steps eliminates one word.
template <class T, int Rows>
struct StripShape {
  static constexpr int kGroup = Word<T>::kSize;
  static constexpr int kWords = std::min(32 / Rows, kWarpSize / kGroup);
  static constexpr int kWidth = kWords * kGroup;

  struct alignas(16) Line {
    T v[kWidth];

    __device__ Word<T>& word(int index) { return reinterpret_cast<Word<T>*>(v)[index]; }
  };

  // A row's multipliers in the earlier steps of a group.
  struct alignas(16) Earlier {
    T v[kGroup - 1];
  };

  // A row that may be the next pivot row.
  struct Nominee {
    Line line;
    Earlier multipliers;
  };

  union WarpSpace {
    Word<T> staged[kWarpSize][kWords + 1];
    struct {
      Nominee nominees[2];  // A warp may be a step ahead of another.
      Line solved[kGroup];
    } lines;
  };
};

// A thread's or a warp's largest entry of a column.
struct alignas(8) Bid {
  uint32_t key;    // The top bits of its magnitude, and then its thread.
  uint32_t which;  // Of a thread, a bit for each row that has it. Of a warp, its seat or kDoubtful.

  static constexpr uint32_t kThreadBits = kMostStripThreads - 1, kDoubtful = ~0u;

  __device__ static bool areClose(uint32_t one, uint32_t other) {
    return (one ^ other) <= kThreadBits;
  }
};

template <class T, int Rows>
class Strip {
  using Shape = StripShape<T, Rows>;
  using Line = typename Shape::Line;
  using Nominee = typename Shape::Nominee;
  using Earlier = typename Shape::Earlier;
  using WarpSpace = typename Shape::WarpSpace;
  static constexpr int kGroup = Shape::kGroup, kWords = Shape::kWords, kWidth = Shape::kWidth;
  static constexpr int kMostWarps = kMostStripThreads / kWarpSize;

  struct Shared {
    Line arrivals[2][kGroup];
    Bid bids[2][kMostWarps];
    Claim claims[kMostWarps];
  };

 public:
  static size_t bytesFor(int warps) {
    return warps * sizeof(WarpSpace) + sizeof(Shared) +
           Places<Rows>::bytesFor(warps * kWarpSize * Rows);
  }

  __device__ Strip(const StripJob<T>& job, int64_t member, int strip, void* memory)
      : job_(job),
        spaces_(static_cast<WarpSpace*>(memory)),
        shared_(*reinterpret_cast<Shared*>(spaces_ + warps())),
        places_(&shared_ + 1),
        mail_(job.mail, member),
        corner_(job.batch.at(member, left(), left() + strip * kWidth + laneId())),
        member_(member),
        warp_(warpId()),
        begin_(strip * kWidth) {}

  __device__ __forceinline__ void run() {
    load();
    applyEarlierSteps();
    takeOwnSteps();
    if (isLast()) report();
  }

 private:
  __device__ static int warps() { return blockDim.x / kWarpSize; }
  __device__ int left() const { return job_.columns.begin; }
  __device__ int height() const { return job_.batch.n - left(); }
  __device__ int width() const { return min(job_.columns.size() - begin_, kWidth); }
  __device__ bool isLast() const { return begin_ + kWidth >= job_.columns.size(); }
  __device__ int rowOf(int r) const { return (warp_ * Rows + r) * kWarpSize + laneId(); }
  __device__ T* rowOfU(int step) const { return corner_ + int64_t{step} * job_.batch.n; }

  template <int Count, class Visit>
  __device__ __forceinline__ static void repeat(Visit visit) {
#pragma unroll
    for (int i = 0; i < Count; ++i) visit(i);
  }

  // Lanes read along rows, all at once, and then trade through shared memory.
  __device__ __forceinline__ void load() {
    constexpr int kAtOnce = kWarpSize / kWidth;
    const int n = job_.batch.n, down = laneId() / kWidth, column = laneId() % kWidth;
    const int top = warp_ * Rows * kWarpSize + down, rows = column < width() ? height() - top : 0;
    const T* from = job_.source.a + (member_ * n + left() + top) * n + left() + begin_ + column;
    repeat<Rows * kWidth>([&](int i) {
      a_[i / kWidth][i % kWidth / kGroup].v[i % kGroup] = i * kAtOnce < rows ? *from : 0;
      from += kAtOnce * n;
    });
    const T scale = job_.source.scaleOf(member_);
    places_.start();
    const int32_t* const permutation = job_.batch.permutation + member_ * n + left();
    for (int row = threadIdx.x; row < height() && left() > 0 && isLast(); row += blockDim.x) {
      copyAsyncOne(places_.origins() + row, permutation + row);
    }

    auto& staged = spaces_[warp_].staged;
    repeat<Rows>([&](int r) {
      repeat<kWidth>([&](int i) {
        staged[i * kAtOnce + down][column / kGroup].v[column % kGroup] =
            a_[r][i / kGroup].v[i % kGroup] * scale;
      });
      __syncwarp();
      repeat<kWords>([&](int w) { a_[r][w] = staged[laneId()][w]; });
      __syncwarp();
      alive_ |= (rowOf(r) < height()) << r;
    });
  }

  // The next group's mail is asked for a group ahead, and again if it had not come by then.
  __device__ __forceinline__ void applyEarlierSteps() {
    if (begin_ == 0) return;
    const int index = laneId() % (kGroup * kGroup);
    StampedWord words[Rows];
    const auto lookAtWords = [&] {
      repeat<Rows>([&](int r) { words[r] = mail_.lookAt(rowOf(0), r); });
    };
    const auto anyStale = [](uint64_t bits) {
      return __any_sync(kAllLanes, bits & kStampBit ? 1 : 0);
    };
    uint64_t entry = mail_.lookAtEntry(index);
    lookAtWords();
#pragma unroll 1
    for (int step = 0; step < begin_; step += kGroup) {
      if (anyStale(mail_.staleness(entry))) {
        do {
          // Only the strip that is next in line needs to see it at once.
          if (begin_ - step > kWidth) __nanosleep(kPause);
          entry = mail_.lookAtEntry(index);
        } while (anyStale(mail_.staleness(entry)));
        lookAtWords();
      }
      solvePivotRows(step, entry & ~kStampBit);
      while (true) {
        uint64_t stale = 0;
        repeat<2 * Rows>([&](int i) { stale |= mail_.staleness(words[i / 2].halves[i % 2]); });
        if (!anyStale(stale)) break;
        lookAtWords();
      }
      mail_.skip(job_.mail, 1);
      const bool more = step + kGroup < begin_;
      if (more) entry = mail_.lookAtEntry(index);
      subtractGroup(words, more);
    }
  }

  // Each warp turns the pivot rows of a group into rows of U, a column in each lane.
  __device__ __forceinline__ void solvePivotRows(int step, uint64_t entry) {
    const int lane = laneId(), column = lane % kWidth;
    Line(&arrivals)[kGroup] = shared_.arrivals[step / kGroup % 2];
    unsigned chosen = 0, turns = 0;
    repeat<kGroup>([&](int q) {
      const unsigned pivot = __shfl_sync(kAllLanes, static_cast<unsigned>(entry), q * (kGroup + 1));
      if (threadIdx.x == 0) places_.pivots()[step + q] = pivot;
      if ((pivot & ~kFailedPivot) / Rows != threadIdx.x) return;
      chosen |= 1 << pivot % Rows;
      turns |= q << pivot % Rows * 2;
    });
    alive_ &= ~chosen;
    if (chosen) {
      repeat<Rows>([&](int r) {
        if (!(chosen >> r & 1)) return;
        repeat<kWords>([&](int w) { arrivals[turns >> 2 * r & 3].word(w) = a_[r][w]; });
      });
    }
    __syncthreads();

    T x[kGroup];
    repeat<kGroup>([&](int q) {
      x[q] = arrivals[q].v[column];
#pragma unroll
      for (int j = 0; j < q; ++j) {
        x[q] = fma(-__shfl_sync(kAllLanes, numberIn(entry), q * kGroup + j), x[j], x[q]);
      }
      if (lane < kWidth) spaces_[warp_].lines.solved[q].v[column] = x[q];
    });
    if (warp_ == warps() - 1 && lane < width()) {
      repeat<kGroup>([&](int q) { *rowOfU(step + q) = x[q]; });
    }
    if (warp_ == 0 && isLast()) places_.settle(step + kGroup);
    __syncwarp();
  }

  __device__ __forceinline__ void subtractGroup(StampedWord (&words)[Rows], bool more) {
    constexpr int kAtOnce = std::min(Rows, 4);
    repeat<Rows / kAtOnce>([&](int part) {
      const int top = part * kAtOnce;
      Word<T> multipliers[kAtOnce];
      repeat<kAtOnce>([&](int r) {
        multipliers[r] = words[top + r].template opened<T>();
        if (more) words[top + r] = mail_.lookAt(rowOf(0), top + r);
      });
      repeat<kGroup * kWords>([&](int at) {
        const int q = at / kWords, w = at % kWords;
        const Word<T> u = spaces_[warp_].lines.solved[q].word(w);
        repeat<kAtOnce * kGroup>([&](int i) {
          T& x = a_[top + i / kGroup][w].v[i % kGroup];
          x = fma(-multipliers[i / kGroup].v[q], u.v[i % kGroup], x);
        });
      });
    });
  }

  // Each step moves the registers one to the left, so the loop stays rolled. That matters, as a
  // multiprocessor may run it only a few times, and must first fetch it.
  __device__ __forceinline__ void takeOwnSteps() {
    const int end = begin_ + width();
    Earlier multipliers[Rows] = {};
    T* rowOfStep = rowOfU(begin_);
    Bid own = bidRoughly();
#pragma unroll 1
    for (int step = begin_; step < end;) {
      const int live = end - step, q = step & (kGroup - 1);
      const Bid winner = elect(own, step, live, multipliers);
      if (winner.which == Bid::kDoubtful) [[unlikely]] {
        own = bidExactly(step);
        continue;
      }
      Nominee& pivot = nominee((winner.key & Bid::kThreadBits) / kWarpSize, step);
      const T divisor = pivot.line.v[0];
      const unsigned label = winner.which | (failsAsPivot(divisor) ? kFailedPivot : 0);
      if (threadIdx.x == 0) places_.pivots()[step] = label;
      if (winner.which / Rows == threadIdx.x) alive_ &= ~(1 << winner.which % Rows);
      if (warp_ == warps() - 1) announce(pivot, label, q, live, rowOfStep);
      rowOfStep += job_.batch.n + 1;

      const PivotDivider<T> divide(divisor);
      T column[Rows];
      repeat<Rows>([&](int r) { column[r] = divide(a_[r][0].v[0]); });
      repeat<kGroup - 1>([&](int j) {
        if (j == q) repeat<Rows>([&](int r) { multipliers[r].v[j] = column[r]; });
      });
      if (q == kGroup - 1 || live == 1) {
        repeat<Rows>([&](int r) {
          Word<T> all;
          repeat<kGroup - 1>([&](int j) { all.v[j] = multipliers[r].v[j]; });
          all.v[kGroup - 1] = column[r];
          mail_.send(rowOf(0), r, all);
        });
        mail_.skip(job_.mail, 1);
      }
      eliminate(pivot.line, column);
      own = bidRoughly();
      ++step;
    }
  }

  __device__ Nominee& nominee(int warp, int step) const {
    return spaces_[warp].lines.nominees[step & 1];
  }

  // Every warp lays out its best row before it is known which wins, so that a step costs one
  // barrier. Where the keys do not settle it, the threads must bid again.
  __device__ __forceinline__ Bid elect(const Bid& own, int step, int live,
                                       const Earlier (&multipliers)[Rows]) {
    Bid* const bids = shared_.bids[step & 1];
    const uint32_t top = __reduce_max_sync(kAllLanes, own.key);
    const bool alone = isAlone(Bid::areClose(own.key, top));
    if (own.key == top) {
      const bool single = alone && hasOneBitAtMost(own.which) && own.which & alive_;
      const uint32_t seat = threadIdx.x * Rows + 31 - __clz(own.which);
      layOut<0, Rows>(nominee(warp_, step), own.which, live, multipliers);
      bids[warp_] = {top, single ? seat : Bid::kDoubtful};
    }
    __syncthreads();
    const bool counts = laneId() < warps();
    const Bid ofWarp = counts ? bids[laneId()] : Bid{};
    const uint32_t best = __reduce_max_sync(kAllLanes, ofWarp.key);
    const bool leads = counts && Bid::areClose(ofWarp.key, best);
    const uint32_t seat = __reduce_max_sync(kAllLanes, leads ? ofWarp.which : 0);
    return {best, isAlone(leads) ? seat : Bid::kDoubtful};
  }

  // Stores the first of `Count` rows that has a bit in `which`, found by halving.
  template <int First, int Count>
  __device__ __forceinline__ void layOut(Nominee& to, unsigned which, int live,
                                         const Earlier (&multipliers)[Rows]) {
    if constexpr (Count == 1) {
      repeat<kGroup - 1>([&](int j) { to.multipliers.v[j] = multipliers[First].v[j]; });
      const auto store = [&](int w) { to.line.word(w) = a_[First][w]; };
      repeat<kWords / 2>(store);
      if (kWords <= 4 || live > kWidth / 2)
        repeat<kWords / 2>([&](int w) { store(kWords / 2 + w); });
      // Keeps the compiler from merging the branches into moves.
      asm volatile("" ::"n"(First) : "memory");
    } else if (which & ((1 << Count / 2) - 1) << First) {
      layOut<First, Count / 2>(to, which, live, multipliers);
    } else {
      layOut<First + Count / 2, Count / 2>(to, which, live, multipliers);
    }
  }

  __device__ static bool hasOneBitAtMost(unsigned bits) { return (bits & (bits - 1)) == 0; }
  __device__ static bool isAlone(bool condition) {
    return hasOneBitAtMost(__ballot_sync(kAllLanes, condition));
  }

  // The top half of a float64 orders as a float32 does. A NaN wins, but no row equals it.
  __device__ __forceinline__ Bid bidRoughly() const {
    const auto sizeOf = [&](int r) { return fabsf(topHalfOf(a_[r][0].v[0])); };
    float even = sizeOf(0), odd = sizeOf(1);
#pragma unroll
    for (int r = 2; r < Rows; r += 2) {
      even = largerOrNaN(even, sizeOf(r));
      odd = largerOrNaN(odd, sizeOf(r + 1));
    }
    const float largest = largerOrNaN(even, odd);
    Bid bid{maskInto(__float_as_uint(largest), INT32_MAX & ~Bid::kThreadBits, threadIdx.x), 0};
    repeat<Rows>([&](int r) { bid.which |= sizeOf(r) == largest ? 1 << r : 0; });
    return bid;
  }

  __device__ __forceinline__ Bid bidExactly(int step) const {
    if (warp_ == 0) places_.settle(step);
    __syncthreads();
    Claim own;
    unsigned which = 0;
    repeat<Rows>([&](int r) {
      const Claim claim = Claim::of(a_[r][0].v[0], places_.placeOf()[rowOf(r)]);
      if (alive_ >> r & 1 && claim.beats(own)) own = claim, which = 1 << r;
    });
    const Claim ofWarp = strongest<T>(own);
    if (laneId() == 0) shared_.claims[warp_] = ofWarp;
    __syncthreads();
    const Claim best = strongest<T>(laneId() < warps() ? shared_.claims[laneId()] : Claim{});
    return best.tag == own.tag ? Bid{kMostStripThreads | threadIdx.x, which} : Bid{threadIdx.x, 0};
  }

  __device__ __forceinline__ void eliminate(Line& pivotRow, const T (&column)[Rows]) {
    repeat<kWords>([&](int w) {
      const Word<T> u = pivotRow.word(w);
      repeat<kGroup * Rows>([&](int at) {
        const int i = at / Rows, r = at % Rows, to = w * kGroup + i - 1;
        if (to < 0) return;
        a_[r][to / kGroup].v[to % kGroup] = fma(-column[r], u.v[i], a_[r][w].v[i]);
      });
    });
  }

  // Writes a pivot row as a row of U, and as row q of its group's heading.
  __device__ __forceinline__ void announce(const Nominee& pivot, unsigned label, int q, int live,
                                           T* to) const {
    const int lane = laneId();
    const T u = pivot.line.v[lane % kWidth],
            multiplier = pivot.multipliers.v[min(lane, kGroup - 2)];
    if (lane < kGroup) mail_.sendEntry(q * kGroup + lane, lane == q ? label : entryOf(multiplier));
    if (lane < live) *to = u;
  }

  __device__ __forceinline__ void report() const {
    const LuBatch<T>& batch = job_.batch;
    const int64_t first = member_ * batch.n + left();
    if (warp_ == 0) places_.settle(job_.columns.size());
    awaitCopies();
    __syncthreads();
#pragma unroll 2
    for (int row = threadIdx.x; row < height(); row += blockDim.x) {
      const int source = places_.rowAt()[row];
      batch.permutation[first + row] = left() > 0 ? places_.origins()[source] : source;
      batch.moves[first + row] = {left() + source, left() + places_.placeOf()[row]};
    }
    if (threadIdx.x != 0) return;
    batch.report(member_, left(), places_.tally().failed, places_.tally().exchanges);
  }

  __device__ static float topHalfOf(float x) { return x; }
  __device__ static float topHalfOf(double x) { return __int_as_float(__double2hiint(x)); }
  __device__ static float largerOrNaN(float x, float y) {
    asm("max.NaN.f32 %0, %0, %1;" : "+f"(x) : "f"(y));
    return x;
  }

  using Bits = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
  __device__ static uint64_t entryOf(T x) { return bitCast<Bits>(x); }
  __device__ static T numberIn(uint64_t entry) { return bitCast<T>(static_cast<Bits>(entry)); }

  static constexpr unsigned kPause = 300;

  const StripJob<T>& job_;
  WarpSpace* const spaces_;
  Shared& shared_;
  const Places<Rows> places_;
  GroupMail mail_;
  T* const corner_;  // This lane's column of the strip, in the panel's first row.
  const int64_t member_;
  const int warp_, begin_;  // The strip's first column, within the panel.
  unsigned alive_ = 0;      // A bit for each row that exists and has not been a pivot row.
  Word<T> a_[Rows][kWords];
};

// The first strips of all matrices come first, so that few blocks wait while others could work.
template <class T, int Rows>
__global__ void __launch_bounds__(kMostStripThreads, sizeof(T) * Rows == 8 ? 2 : 1)
    factorStrip(const __grid_constant__ StripJob<T> job) {
  extern __shared__ float4 memory[];
  awaitEarlierKernels();
  admitNextKernel();
  const unsigned place = drawPlace(job.mail.tickets), batch = job.batch.batch;
  Strip<T, Rows>(job, place % batch, place / batch, memory).run();
}

template <class T, int Rows>
void launchStrips(const Context& context, const StripJob<T>& job) {
  using Shape = StripShape<T, Rows>;
  const int warps = ceilDiv(job.batch.n - job.columns.begin, Rows * kWarpSize);
  const LaunchShape shape{job.batch.batch * ceilDiv(job.columns.size(), Shape::kWidth),
                          warps * kWarpSize, Strip<T, Rows>::bytesFor(warps)};
  launch<factorStrip<T, Rows>>(context, shape, job);
}

template <class T>
void factorStrips(const Context& context, const LuBatch<T>& batch, const LuSource<T>& source,
                  Span columns, const StripMail& mail, int threadRows) {
  const StripJob<T> job{batch, source, columns, mail};
  if (threadRows == 2) launchStrips<T, 2>(context, job);
  if (threadRows == 4) launchStrips<T, 4>(context, job);
  if (threadRows == 8) launchStrips<T, 8>(context, job);
  if (threadRows == 16) launchStrips<T, 16>(context, job);
}

}  // namespace batchlin::cuda
