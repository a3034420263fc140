// The way from a portion's sums to the result.
//
// The sums are laid out in shared memory with the alignment that they will have in the result. So
// they leave by whole sectors, whatever the result's width and wherever it starts.
#pragma once

#include "cuda/matmul/portion.cuh"

namespace batchlin::cuda {

// Under a condition, the compiler would work out where shared memory starts for each store anew.
template <class T>
__device__ __forceinline__ void storeSharedIf(bool wanted, uint32_t to, T x) {
#define BATCHLIN_STORE(bits, kind, Bits)                                    \
  asm volatile("{ .reg .pred p; setp.ne.b32 p, %0, 0; @p st.shared.b" #bits \
               " [%1], %2; }" ::"r"(int{wanted}),                           \
               "r"(to), kind(bitCast<Bits>(x))                              \
               : "memory")
  if constexpr (sizeof(T) == 2) BATCHLIN_STORE(16, "h", uint16_t);
  if constexpr (sizeof(T) == 4) BATCHLIN_STORE(32, "f", float);
  if constexpr (sizeof(T) == 8) BATCHLIN_STORE(64, "d", double);
#undef BATCHLIN_STORE
}

// A rectangle of the result in shared memory, in elements of type T.
template <class T>
class Image {
 public:
  // With `joins`, whole rows are one line, unless they would all start on a few banks.
  __device__ Image(const MatmulParams& p, OutStrides out, void* memory, int64_t matrix, int64_t top,
                   int64_t start, int rows, int columns, bool joins)
      : p_(p),
        top_(top),
        start_(start),
        first_(matrix * out.member + top * out.row + start),
        step_(out.row) {
    const bool joined = isJoined(columns, step_, joins);
    shift_ = (static_cast<unsigned>(reinterpret_cast<uintptr_t>(p.out) / sizeof(T)) +
              static_cast<unsigned>(first_)) %
             kSector;
    pitch_ = pitchOf(columns, step_, joined);
    lines_ = joined ? 1 : rows;
    length_ = joined ? rows * columns : columns;
    data_ = static_cast<T*>(memory) + shift_ % kWord;
  }

  // The most that an image of these sides takes.
  static size_t bytesOf(int rows, int columns, int64_t step, bool joins) {
    return (rows * pitchOf(columns, step, isJoined(columns, step, joins)) + kWord) * sizeof(T);
  }

  __device__ T* line(int row) const { return data_ + row * pitch_; }
  __device__ int pitch() const { return pitch_; }

  // Takes the sums of a tile that is whole.
  template <bool Turned, class Tile>
  __device__ void takeAll(const Portion<Tile>& portion, const typename Tile::Sums& sums) const {
    const int row = portion.warpTop + mmaRow(), column = portion.warpStart + 2 * quadLane();
    const int down = Turned ? 1 : pitch_, across = Turned ? pitch_ : 1;
    T* const first = data_ + row * down + column * across;
    const bool byPairs = !Turned && (shift_ | pitch_) % 2 == 0;
    const auto forPairs = [&](auto put) {
#pragma unroll
      for (int i = 0; i < Tile::kSums; i += 2) {
        const auto* const own = sums[i / 4 / Tile::kAcross][i / 4 % Tile::kAcross].v + i % 4;
        put(first + Tile::rowOf(i) * down + Tile::columnOf(i) * across,
            Pair<T>{static_cast<T>(own[0]), static_cast<T>(own[1])});
      }
    };
    if (byPairs) return forPairs([](T* to, Pair<T> x) { *reinterpret_cast<Pair<T>*>(to) = x; });
    forPairs([&](T* to, Pair<T> x) { to[0] = x.x, to[across] = x.y; });
  }

  // Takes the thread's sums, or with `turned` their transpose.
  template <class Tile>
  __device__ void take(const Portion<Tile>& portion, const typename Tile::Sums& sums,
                       bool turned) const {
    if constexpr (Tile::kSums >= 32 && Tile::kThreads >= 128) {
      if (!portion.diagonal && portion.rows == Tile::kRows && portion.columns == Tile::kColumns) {
        return turned ? takeAll<true>(portion, sums) : takeAll<false>(portion, sums);
      }
    }
    const int row = portion.warpTop + mmaRow(), column = portion.warpStart + 2 * quadLane();
    const int below = portion.diagonal ? row - column : Tile::kColumns;
    const int down = sizeof(T) * (turned ? 1 : pitch_), across = sizeof(T) * (turned ? pitch_ : 1);
    const uint32_t first = sharedAddress(data_) + row * down + column * across;
    const bool byPairs = sizeof(T) == 2 && !turned && !portion.diagonal &&
                         (shift_ | pitch_ | portion.columns) % 2 == 0;
#pragma unroll
    for (int line = 0; line < 2 * Tile::kDown; ++line) {
      if (portion.warpTop + 8 * line >= portion.rows) break;
      const int end =
          row + 8 * line < portion.rows ? min(portion.columns - column, below + 8 * line + 1) : 0;
      if constexpr (sizeof(T) == 2) {
#pragma unroll
        for (int c = 0; byPairs && c < Tile::kAcross; ++c) {
          const float* const own = sums[line / 2][c].v + line % 2 * 2;
          storeSharedIf(c * kMmaColumns < end,
                        first + 8 * line * down + c * kMmaColumns * sizeof(T),
                        __floats2half2_rn(own[0], own[1]));
        }
      }
      if (byPairs) continue;
#pragma unroll
      for (int c = 0; c < 2 * Tile::kAcross; ++c) {
        const int at = c / 2 * kMmaColumns + c % 2;
        storeSharedIf(at < end, first + 8 * line * down + at * across,
                      static_cast<T>(sums[line / 2][c / 2].v[line % 2 * 2 + c % 2]));
      }
    }
  }

  // To a result of type T, as it is: first the whole sectors, then the ends of the lines. `overlap`
  // is as in Portions.
  template <int Threads>
  __device__ void copy(int overlap) const {
    T* const out = static_cast<T*>(p_.out) + first_;
    const bool opens = overlap == 0 || start_ == 0,
               closes = overlap == 0 || start_ + length_ == p_.n;
    const int words = (closes ? length_ : length_ - overlap) / kSector * 2;
    const int laneBits = 32 - __clz(min(max(words, 1), Threads) - 1), apart = Threads >> laneBits;
    const int firstLine = threadIdx.x >> laneBits;
    for (int word = threadIdx.x & ((1 << laneBits) - 1); word < words; word += Threads) {
      const int mostHead = length_ - (word / 2 + 1) * kSector;
      T* to = out + firstLine * step_ + word * kWord;
      const T* from = data_ + firstLine * pitch_ + word * kWord;
#pragma unroll 4
      for (int line = firstLine; line < lines_; line += apart) {
        const int head = headOf<kSector>(line);
        if (head <= mostHead) {
          *reinterpret_cast<uint4*>(to + head) = *reinterpret_cast<const uint4*>(from + head);
        }
        to += apart * step_, from += apart * pitch_;
      }
    }
    if (opens || closes) forEnds<Threads, kSector>([](T& to, T x) { to = x; }, opens, closes);
  }

  // The same, where the result is its own residual.
  template <int Threads>
  __device__ void update() const {
    constexpr int kInFlight = 4;
    struct alignas(16) Word {
      T x[kWord];
    };
    const T alpha = static_cast<T>(p_.alpha), beta = static_cast<T>(p_.beta);
    const auto add = [&](T& to, T x) { to = fma(beta, to, alpha * x); };
    T* const out = static_cast<T*>(p_.out) + first_;
    const int words = length_ / kWord;
    const int laneBits = 32 - __clz(min(max(words, 1), Threads) - 1), apart = Threads >> laneBits;
    for (int word = threadIdx.x & ((1 << laneBits) - 1); word < words; word += Threads) {
#pragma unroll 1
      for (int first = threadIdx.x >> laneBits; first < lines_; first += kInFlight * apart) {
        Word old[kInFlight];
        const auto forWords = [&](auto use) {
#pragma unroll
          for (int i = 0; i < kInFlight; ++i) {
            const int line = first + i * apart, at = headOf<kWord>(line) + word * kWord;
            if (line >= lines_ || at + kWord > length_) continue;
            use(old[i], *reinterpret_cast<Word*>(out + line * step_ + at),
                *reinterpret_cast<const Word*>(data_ + line * pitch_ + at));
          }
        };
        forWords([](Word& own, const Word& result, const Word&) { own = result; });
        forWords([&](Word& own, Word& result, const Word sums) {
#pragma unroll
          for (int i = 0; i < kWord; ++i) add(own.x[i], sums.x[i]);
          result = own;
        });
      }
    }
    forEnds<Threads, kWord>(add, true, true);
  }

  // To a result of any type, through the epilogue. Its lines must not be joined.
  template <int Threads>
  __device__ void finish(int64_t member) const {
    constexpr int kInFlight = 4, kWarps = Threads / kWarpSize;
    const Epilogue epilogue(p_, member);
#pragma unroll 1
    for (int first = threadIdx.x / kWarpSize; first < lines_; first += kInFlight * kWarps) {
#pragma unroll 1
      for (int at = laneId(); at < length_; at += kWarpSize) {
        T x[kInFlight];
#pragma unroll
        for (int i = 0; i < kInFlight; ++i) {
          const int line = first + i * kWarps < lines_ ? first + i * kWarps : first;
          x[i] = epilogue.finish(top_ + line, start_ + at, data_[line * pitch_ + at]);
        }
#pragma unroll
        for (int i = 0; i < kInFlight; ++i) {
          const int line = first + i * kWarps;
          if (line < lines_) storeAs(p_.out, p_.dtype, first_ + line * step_ + at, x[i]);
        }
      }
    }
  }

 private:
  static constexpr int kWord = 16 / sizeof(T), kSector = kSectorBytes / sizeof(T);

  __host__ __device__ static bool isJoined(int columns, int64_t step, bool joins) {
    return joins && columns == step && (columns % kSector != 0 || columns == kSector);
  }

  __host__ __device__ static int pitchOf(int columns, int64_t step, bool joined) {
    return joined ? columns : ((columns + 7) & ~7 | 8) + static_cast<unsigned>(step) % kWord;
  }

  // Calls put(element of the result, sum) for what lies before and after the whole units of each
  // line.
  template <int Threads, int Unit, class Put>
  __device__ void forEnds(Put put, bool before, bool after) const {
    if ((shift_ | (lines_ > 1 ? static_cast<unsigned>(step_) : 0) | length_) % Unit == 0) return;
    T* const out = static_cast<T*>(p_.out) + first_;
    const int own = threadIdx.x % Unit;
#pragma unroll 2
    for (int line = threadIdx.x / Unit; line < lines_; line += Threads / Unit) {
      const int head = min(headOf<Unit>(line), length_);
      const int tail = head + ((length_ - head) & -Unit) + own;
      if (before && own < head) put(out[line * step_ + own], data_[line * pitch_ + own]);
      if (after && tail < length_) put(out[line * step_ + tail], data_[line * pitch_ + tail]);
    }
  }

  // The elements of a line before its first whole unit.
  template <int Unit>
  __device__ int headOf(int line) const {
    return -(shift_ + line * static_cast<unsigned>(step_)) & (Unit - 1);
  }

  const MatmulParams& p_;
  T* data_;
  int64_t top_, start_, first_, step_;
  int shift_, pitch_, lines_, length_;
};

// Asks L2 for the part of the result that the portion will update, while its sums are made.
template <class Tile>
__device__ __forceinline__ void prefetchUpdated(const MatmulParams& p, const Portions& all,
                                                const Portion<Tile>& portion) {
  if (!all.updates) return;
  using Sum = typename Tile::Sum;
  constexpr int kStep = 128 / sizeof(Sum), kAlong = ceilDiv(Tile::kRows, kStep);
  const int lines = all.turned ? portion.columns : portion.rows;
  const int length = all.turned ? portion.rows : portion.columns;
  const Sum* const first = static_cast<const Sum*>(p.out) +
                           (all.members.first + portion.index) * all.out.member +
                           (all.turned ? portion.start : portion.top) * all.out.row +
                           (all.turned ? portion.top : portion.start);
  for (int i = threadIdx.x; i < lines * kAlong; i += Tile::kThreads) {
    const int at = i % kAlong * kStep;
    if (at < length)
      asm volatile("prefetch.global.L2 [%0];" ::"l"(first + i / kAlong * all.out.row + at));
  }
}

// A barrier of the threads that hold the tile's sums, which are the first of their block.
template <class Tile>
__device__ __forceinline__ void syncTile() {
  if constexpr (Tile::kThreads == kWarpSize) {
    __syncwarp();
  } else {
    NamedBarrier<1>::wait(Tile::kThreads / kWarpSize);
  }
}

// A symmetric product's tile is stored a second time, transposed.
template <class T, class Tile>
__device__ __forceinline__ void storeThrough(const MatmulParams& p, const Portions& all,
                                             const Portion<Tile>& portion,
                                             const typename Tile::Sums& sums, void* memory,
                                             bool asItIs) {
  const int64_t matrix = all.splits.matrixOf(all.members, portion.index, portion.split);
#pragma unroll 1
  for (int pass = 0; pass <= all.mirrors; ++pass) {
    const bool turned = all.turned != (pass == 1);
    const Image<T> image(p, all.out, memory, matrix, turned ? portion.start : portion.top,
                         turned ? portion.top : portion.start,
                         turned ? portion.columns : portion.rows,
                         turned ? portion.rows : portion.columns, asItIs);
    if (pass == 1) syncTile<Tile>();
    image.take(portion, sums, turned);
    // The two triangles of a diagonal tile make one image.
    if (portion.diagonal && pass == 0) continue;
    syncTile<Tile>();
    if (asItIs) {
      image.template copy<Tile::kThreads>(all.overlap);
    } else if constexpr (sizeof(T) > 2) {
      if (all.updates) {
        image.template update<Tile::kThreads>();
      } else {
        image.template finish<Tile::kThreads>(all.members.first + portion.index);
      }
    }
  }
}

// All of those threads call this, once none has any other use for `memory`. The operands are
// `Element`s.
template <class Element, class Tile>
__device__ __forceinline__ void storePortion(const MatmulParams& p, const Portions& all,
                                             const Portion<Tile>& portion,
                                             const typename Tile::Sums& sums, void* memory) {
  using Sum = typename Tile::Sum;
  const bool bare = Epilogue::changesNothing(p);
  if constexpr (sizeof(Element) == 2) {
    if (bare && p.dtype == Dtype::Float16) {
      return storeThrough<__half>(p, all, portion, sums, memory, true);
    }
  }
  storeThrough<Sum>(p, all, portion, sums, memory, bare && sizeOf(p.dtype) == sizeof(Sum));
}

}  // namespace batchlin::cuda
