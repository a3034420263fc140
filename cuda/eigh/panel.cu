// A panel of Householder's reduction, for matrices that stay in global memory.
//
// The rest of the matrix is only read: the panel's reflectors V and their partners W correct each
// product, and a product of theirs updates it afterwards. A team's warps share the triangle's
// tiles, and its blocks share the rows of the vectors. They meet twice a column, and every sum has
// a fixed order. Bound by reading the triangle.
#include "cuda/eigh/panel_tile.cuh"
#include "cuda/eigh/reduction.h"
#include "cuda/eigh/team.cuh"
#include "cuda/runtime/plan_check.h"

namespace batchlin::cuda::eigen {
namespace {

constexpr int kThreads = 384, kWarps = kThreads / kWarpSize;
constexpr int kMostParts = 2;  // Of a tile's rows, where there are few tiles to a warp.
constexpr int kMostSlices = 16;
constexpr int kDots = 2 * kPanel;  // With the rows of V and W. One more is transpose(v) A v.

// Where a member's scratch holds what, in elements.
struct PanelLayout {
  int64_t column, products, dots, squares, size;

  PanelLayout(int n, int pitch, int blocks)
      : column(int64_t{3 * kPanel} * pitch),
        products(column + pitch),
        dots(products + int64_t{kMostParts * ceilDiv(n, kTileSide) + 1} * pitch),
        squares(dots + (kDots + 1) * blocks),
        size(ceilDiv(squares + blocks, 32) * 32) {}
};

template <class T>
struct PanelShared {
  Word<T> products[kThreads], columns[kThreads];
  T dots[kDots + 1], pivots[kDots], pivotProduct;
  T room[2][kWarps];
};

// Calls use(i, load(i)) for every step-th i of [from, end), with `AtOnce` loads in flight.
template <int AtOnce, class Load, class Use>
__device__ __forceinline__ void forLoaded(int from, int end, int step, Load load, Use use) {
#pragma unroll 1
  for (; from < end; from += AtOnce * step) {
    decltype(load(0)) loaded[AtOnce] = {};
#pragma unroll
    for (int i = 0; i < AtOnce; ++i) {
      if (from + i * step < end) loaded[i] = load(from + i * step);
    }
#pragma unroll
    for (int i = 0; i < AtOnce; ++i) {
      if (from + i * step < end) use(from + i * step, loaded[i]);
    }
  }
}

template <class T>
struct TwoWords {
  Word<T> first, second;
};

template <class T>
class Panel {
  static constexpr int kWord = Word<T>::kSize;

 public:
  __device__ Panel(const Reduction<T>& matrix, const PanelLayout& layout, T* scratch, int blocks,
                   int parts, int first, PanelShared<T>& shared, Kept<T> kept)
      : m_(matrix),
        blocks_(blocks),
        rank_(blockIdx.x % blocks),
        parts_(parts),
        first_(first),
        tiles_(ceilDiv(m_.n, kTileSide)),
        panel_(scratch),
        layout_(layout),
        shared_(shared),
        kept_(kept) {
    const int each = ceilDiv(ceilDiv(m_.n - first, blocks), 8) * 8;
    begin_ = min(first + rank_ * each, m_.pitch), end_ = min(begin_ + each, m_.n);
  }

  __device__ void run(TeamBarrier barrier) {
    T squares = 0;
    for (int r = begin_ + ownThread(); r < end_; r += kThreads) {
      squares += setColumn(first_, r, rowOf(first_)[r]);
    }
    for (int k = first_; k < first_ + kPanel; ++k) {
      publish(squares, panel_ + layout_.squares, 0);
      barrier.wait();
      const Householder<T> h = reflect(k);
      const Reflector<T> v{panel_ + layout_.column, h.scale, k, m_.n};
      keep(v);
      takeDots(v);
      publish(2 * multiply(v), dots(kDots), 1);
      barrier.wait();
      gatherSums(k);
      squares = finishRows(k, h.tau);
    }
  }

 private:
  __device__ T* rowOf(int k) const { return m_.a + int64_t{k} * m_.pitch; }
  __device__ T* panelRow(int t) const { return panel_ + int64_t{t} * m_.pitch; }
  __device__ T* dots(int t) const { return panel_ + layout_.dots + t * blocks_; }
  // A row's parts of the product are in consecutive slots: by column, and then by row.
  __device__ T* slot(int s) const { return panel_ + layout_.products + int64_t{s} * m_.pitch; }
  __device__ int firstSlot(int k) const { return (k + 1) / kTileSide * parts_; }
  __device__ int slotByRow(int tileRow, int tileColumn) const {
    return (tileRow + 1) * parts_ + tileColumn - tileRow;
  }
  __device__ int liveBegin(int k) const { return max(begin_, (k + 1) / kWord * kWord); }

  // Gives the entry's part of the tail's squares.
  __device__ T setColumn(int k, int r, T x) const {
    panel_[layout_.column + r] = x;
    return r > k + 1 ? x * x : 0;
  }

  __device__ void publish(T x, T* to, int room) const {
    x = foldBlock<kWarps>(x, shared_.room[room]);
    if (ownThread() == 0) to[rank_] = x;
  }

  __device__ Householder<T> reflect(int k) const {
    const T* const column = panel_ + layout_.column;
    const T diagonal = column[k], head = column[k + 1];
    T squares = 0;
    forLoaded<5>(
        ownThread() % kWarpSize, blocks_, kWarpSize,
        [&](int b) { return panel_[layout_.squares + b]; }, [&](int, T x) { squares += x; });
    const auto h = Householder<T>::of(head, foldLanes(squares));
    if (rank_ == 0 && ownThread() == 0) {
      m_.diagonal[k] = diagonal, m_.beside[k] = h.beta, m_.tau[k + 1] = h.tau;
    }
    return h;
  }

  __device__ void keep(const Reflector<T>& v) const {
    const int i = v.k - first_;
    for (int r = liveBegin(v.k) + ownThread() * kWord; r < end_; r += kThreads * kWord) {
      const Word<T> own = v.word(r, v.fetch(r));
      wordAt(panelRow(i) + r) = wordAt(panelRow(kDots + i) + r) = wordAt(rowOf(v.k) + r) = own;
    }
  }

  // Of the block's rows. Eight lanes take each, and the last warps start, which have fewest tiles.
  __device__ void takeDots(const Reflector<T>& v) const {
    const int i = v.k - first_;
    for (int done = (kWarps - 1 - warpId()) * 4; done < 2 * i; done += kThreads / 8) {
      const int index = done + ownThread() / 8 % 4, t = index / 2 + index % 2 * kPanel;
      T sum = 0;
      forLoaded<4>(
          liveBegin(v.k) + ownThread() % 8 * kWord, index < 2 * i ? end_ : 0, 8 * kWord,
          [&](int r) {
            return TwoWords<T>{wordAt(panelRow(t) + r), v.fetch(r)};
          },
          [&](int r, const TwoWords<T>& x) {
            sum = addProducts(sum, x.first, v.word(r, x.second));
          });
      sum = foldLanes<8>(sum);
      if (index < 2 * i && ownThread() % 8 == 0) dots(t)[rank_] = sum;
    }
  }

  // Every other column goes backwards, to start with the tiles that the cache still has.
  __device__ T multiply(const Reflector<T>& v) const {
    const int count = triangular(tiles_ - (v.k + 1) / kTileSide) * parts_;
    const int warps = kWarps * blocks_, own = warpId() * blocks_ + rank_;
    const int turns = ceilDiv(count - own, warps), height = kTileSide >> (parts_ - 1);
    T form = 0;
    for (int turn = 0; turn < turns; ++turn) {
      const int nth = v.k % 2 ? turns - 1 - turn : turn;
      const int piece = own + nth * warps, part = piece & (parts_ - 1);
      Kept<T> kept = kept_.after(nth * height / Helping<T>::kRows);
      kept.filled = v.k > first_;
      const TrianglePlace fromEnd(piece >> (parts_ - 1));
      const int row = tiles_ - 1 - fromEnd.line, column = tiles_ - 1 - fromEnd.along;
      form += multiplyTile(m_.a, m_.pitch, v, row * kTileSide + part * height, height,
                           column * kTileSide, kept, slot(slotByRow(row, column)),
                           slot(row * parts_ + part));
    }
    return form;
  }

  // What every block needs of the others: the dots, and row k + 1 of the product and the panel.
  __device__ void gatherSums(int k) const {
    const int i = k - first_;
    for (int done = warpId() * 4; done < 2 * i + 2; done += kThreads / 8) {
      const int index = done + ownThread() / 8 % 4;
      const int t = index < 2 * i ? index / 2 + index % 2 * kPanel : kDots;
      const bool ofPivot = index == 2 * i + 1;
      const T* const from = ofPivot ? slot(firstSlot(k)) + k + 1 : dots(t);
      const int64_t step = ofPivot ? m_.pitch : 1;
      const int count = ofPivot          ? slotByRow((k + 1) / kTileSide, tiles_) - firstSlot(k)
                        : index <= 2 * i ? blocks_
                                         : 0;
      const T pivot = t < kDots ? panelRow(t)[k + 1] : 0;
      T sum = 0;
      forLoaded<18>(
          ownThread() % 8, count, 8, [&](int b) { return from[b * step]; },
          [&](int, T x) { sum += x; });
      sum = foldLanes<8>(sum);
      const bool writes = ownThread() % 8 == 0 && count > 0;
      if (writes) (ofPivot ? shared_.pivotProduct : shared_.dots[t]) = sum;
      if (writes && t < kDots) shared_.pivots[t] = pivot;
    }
    __syncthreads();
  }

  // One of `slices` parts of a word of rows: of the corrected product, and of the next column.
  __device__ void sumSlice(int k, int r, int slice, int slices) const {
    Word<T> product{}, column{};
    if (slice == 0) column = wordAt(rowOf(k + 1) + r);
    const int end = slotByRow(r / kTileSide, tiles_);
    forLoaded<12>(
        firstSlot(k) + slice, end, slices, [&](int s) { return wordAt(slot(s) + r); },
        [&](int, const Word<T>& part) { addTo(product, part); });
    const auto correct = [&](int t, const TwoWords<T>& loaded) {
      const auto& [v, w] = loaded;
#pragma unroll
      for (int e = 0; e < kWord; ++e) {
        product.v[e] -= fma(v.v[e], shared_.dots[kPanel + t], w.v[e] * shared_.dots[t]);
        column.v[e] -= fma(v.v[e], shared_.pivots[kPanel + t], w.v[e] * shared_.pivots[t]);
      }
    };
    forLoaded<2>(
        slice, k - first_, slices,
        [&](int t) {
          return TwoWords<T>{wordAt(panelRow(t) + r), wordAt(panelRow(kPanel + t) + r)};
        },
        correct);
    shared_.products[ownThread()] = product, shared_.columns[ownThread()] = column;
  }

  // Makes the block's rows of w and of the next column. Gives a thread's part of its squares.
  __device__ T finishRows(int k, T tau) const {
    const int i = k - first_, t = ownThread() % kWarpSize, u = kPanel + t;
    const T* const dots = shared_.dots;
    const T lost = t < i ? fma(shared_.pivots[t], dots[u], shared_.pivots[u] * dots[t]) : 0;
    const T form = dots[kDots] - 2 * foldLanes(t < i ? dots[t] * dots[u] : T{0});
    const T shift = -tau * tau / 2 * form;
    const T pivot = fma(tau, shared_.pivotProduct - foldLanes(lost), shift);
    T squares = 0;
    for (int top = liveBegin(k); top < end_; top += kThreads * kWord) {
      if (top > liveBegin(k)) __syncthreads();
      const int words = min(ceilDiv(end_ - top, kWord), kThreads);
      const int slices = min(kThreads / words, kMostSlices);
      const int slice = ownThread() / words;
      const T firstV = ownThread() < words * kWord ? panelRow(i)[top + ownThread()] : 0;
      if (slice < slices) sumSlice(k, top + ownThread() % words * kWord, slice, slices);
      __syncthreads();
      for (int at = ownThread(); at < words * kWord; at += kThreads) {
        const int r = top + at;
        const T v = at == ownThread() ? firstV : panelRow(i)[r];
        T product = 0, column = 0;
#pragma unroll 4
        for (int s = 0; s < slices; ++s) {
          product += shared_.products[s * words + at / kWord].v[at % kWord];
          column += shared_.columns[s * words + at / kWord].v[at % kWord];
        }
        const bool live = r > k && r < m_.n;
        const T w = !live ? 0 : r == k + 1 ? pivot : fma(tau, product, shift * v);
        panelRow(kPanel + i)[r] = w;
        if (live) squares += setColumn(k + 1, r, column - fma(v, pivot, w));
      }
    }
    return squares;
  }

  const Reduction<T> m_;
  const int blocks_, rank_, parts_, first_, tiles_;
  T* const panel_;
  const PanelLayout layout_;
  PanelShared<T>& shared_;
  const Kept<T> kept_;
  int begin_, end_;  // The block's rows.
};

template <class T>
__global__ void __launch_bounds__(kThreads, 1)
    panelKernel(const Reduction<T> reduction, const PanelLayout layout, T* scratch,
                unsigned* arrivals, int blocks, int parts, int first, int helpings) {
  __shared__ PanelShared<T> shared;
  extern __shared__ uint4 room[];
  const int from = warpId() * helpings / kWarps, to = (warpId() + 1) * helpings / kWarps;
  const Kept<T> kept{reinterpret_cast<Helping<T>*>(room) + from, to - from, false};
  const int64_t member = blockIdx.x / blocks;
  scratch += member * layout.size;
  awaitEarlierKernels();
  Panel<T>(reduction.part(member, 1), layout, scratch, blocks, parts, first, shared, kept)
      .run(TeamBarrier(arrivals + member * kArrivalsApart, blocks, reduction.fault));
}

}  // namespace

template <class T>
size_t panelBytes(const Reduction<T>& reduction, int blocks) {
  return PanelLayout(reduction.n, reduction.pitch, blocks).size * sizeof(T);
}

template <class T>
void reducePanel(const Context& context, const Reduction<T>& reduction, const StreamedStage& stage,
                 int first, std::byte* scratch, unsigned* arrivals) {
  constexpr int kTilesOfABusyWarp = 6;
  requirePlan(first % kPanel == 0 && first + kPanel < reduction.n, "a panel passes the matrix");
  const int64_t tiles = triangular<int64_t>(ceilDiv(reduction.n - first, kTileSide));
  const int warps = stage.blocks * kWarps;
  const int parts = tiles < kTilesOfABusyWarp * warps ? kMostParts : 1;
  const size_t keptBytes = stage.keptBytes / sizeof(Helping<T>) * sizeof(Helping<T>);
  requirePlan(
      keptBytes + sizeof(PanelShared<T>) <= static_cast<size_t>(context.facts.sharedMemoryPerBlock),
      "a block cannot keep so much of its matrix");
  const PanelLayout layout(reduction.n, reduction.pitch, stage.blocks);
  const int helpings = keptBytes / sizeof(Helping<T>);
  launchTeams<panelKernel<T>>(context, reduction.batch, {stage.blocks, kThreads}, keptBytes,
                              reduction, layout, reinterpret_cast<T*>(scratch), arrivals,
                              stage.blocks, parts, first, helpings);
}

template size_t panelBytes(const Reduction<float>&, int);
template size_t panelBytes(const Reduction<double>&, int);
template void reducePanel(const Context&, const Reduction<float>&, const StreamedStage&, int,
                          std::byte*, unsigned*);
template void reducePanel(const Context&, const Reduction<double>&, const StreamedStage&, int,
                          std::byte*, unsigned*);

}  // namespace batchlin::cuda::eigen
