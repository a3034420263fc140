// eigh of a small matrix in one launch: a crew of threads to a matrix, and a thread to a row.
//
// Householder's reduction runs on rows in registers, divide and conquer in shared memory, and the
// reflectors then act on eigenvectors in registers. Meanwhile they wait in the result's memory.
#pragma once

#include "cuda/common/launch.cuh"
#include "cuda/eigh/conquer.cuh"
#include "cuda/eigh/routes.h"

namespace batchlin::cuda::eigen {

template <class T, int Most>
class SmallEigh {
  using Threads = Crew<Most>;
  static constexpr int kWord = Word<T>::kSize;
  // Loops over a row in registers skip whole runs that lie outside the matrix.
  static constexpr int kRun = Most > 32 ? 16 : 8;

 public:
  static constexpr int kThreads = Most > 64 ? Most : 64;
  // A thread has its row in registers, and the spare ones for the work on it.
  static constexpr int kSpare = Most > 64 ? 40 : 56;
  static constexpr int kBlocks = 65536 / kThreads / (Most * sizeof(T) / 4 + kSpare);

  // A crew past the batch's end takes part in its warp's shuffles, and touches no global memory.
  __device__ SmallEigh(const EighJob<T>& job, int64_t member, T* shared)
      : job_(job),
        n_(job.n),
        j_(Threads::thread()),
        works_(member < job.batch && j_ < n_),
        member_(member),
        memory_(shared, Threads::size(), n_),
        vectors_(job.vectors ? job.vectors + member * n_ * n_ : nullptr) {}

  __device__ void run() {
    T row[Most];
    const Scale<T> scale = load(row);
    T torn = reduce(row);
    // The reduction may have grown the entries by a factor of n.
    const T beside = j_ < n_ - 1 ? memory_.beside[j_] : 0;
    const Scale<T> again(Threads::fold(fmax(fabs(torn), fabs(beside)), room(0), Larger{}));
    const T above = j_ > 0 && j_ < n_ ? memory_.beside[j_ - 1] : 0;
    Threads::sync();
    memory_.beside[j_] = again.apply(beside);
    torn = again.apply(torn) - fabs(again.apply(beside)) - fabs(again.apply(above));
    const T value = conquer<Most>(memory_, n_, torn, job_.vectors != nullptr, job_.fault).value;

    Threads::sync();
    memory_.spare[j_] = value;
    Threads::sync();
    const int rank = j_ < n_ ? rankOf<T>(j_, n_, [&](int i) { return memory_.spare[i]; }) : j_;
    if (works_) job_.values[member_ * n_ + rank] = scale.undo(again.undo(value));
    if (!job_.vectors) return;
    takeVector(row, rank);
    reflect(row);
    store(row, scale.finite());
  }

 private:
  // Until divide and conquer starts, its arrays serve the reduction.
  __device__ T* scratch(int index) const {
    return reinterpret_cast<T*>(memory_.rows) + index * Threads::size();
  }
  __device__ T* room(int index) const { return scratch(3 + index); }
  __device__ T* line(int index) const { return memory_.lines + index * memory_.pitch; }

  // Lines end in zeros, up to a whole run.
  __device__ void readLine(T (&x)[Most], int index) const {
#pragma unroll
    for (int i = 0; i < Most; ++i) x[i] = 0;
    forWords(j_ < n_ ? n_ : 0, [&](int i) {
      const Word<T> word = wordAt(line(index) + i);
#pragma unroll
      for (int e = 0; e < kWord; ++e) x[i + e] = word.v[e];
    });
  }

  __device__ Scale<T> load(T (&row)[Most]) const {
    const T* const column = job_.a + (works_ ? member_ * n_ * n_ + j_ : 0);
    const bool inside = j_ < n_;
    const int from = inside && !job_.upper ? j_ : 0, to = inside && job_.upper ? j_ + 1 : n_;
#pragma unroll 4
    for (int r = 0; r < n_; ++r) {
      if (r < from || r >= to || j_ >= memory_.pitch) continue;
      copyAsyncOrZero(line(r) + j_, column + r * n_, works_);
      if (inside && r != j_) copyAsyncOrZero(line(j_) + r, column + r * n_, works_);
    }
    awaitCopies();
    Threads::sync();
    T largest = 0;
#pragma unroll 2
    for (int i = 0; inside && i < n_; i += kWord) {
      const Word<T> word = wordAt(line(j_) + i);
      for (const T x : word.v) largest = fmax(largest, sizeOf(x));
    }
    const Scale<T> scale(Threads::fold(largest, room(1), Larger{}));
#pragma unroll 2
    for (int i = 0; inside && i < n_; i += kWord) {
      Word<T> word = wordAt(line(j_) + i);
      for (T& x : word.v) x = scale.apply(x);
      wordAt(line(j_) + i) = word;
    }
    readLine(row, j_);
    return scale;
  }

  // Gives the thread's diagonal entry. Each update moves the row down by one place, so that the
  // pivot column is always in the first register.
  __device__ T reduce(T (&row)[Most]) {
    T *const v = scratch(0), *const w = scratch(1), *const head = scratch(2);
    T diagonal = 0;
#pragma unroll 1
    for (int k = 0; k < n_ - 1; ++k) {
      const int live = n_ - k - 1, place = j_ > k ? j_ - k - 1 : j_ - k - 1 + Threads::size();
      if (j_ == k) diagonal = row[0];
      if (place == 0) *head = row[0];
      const T x = j_ > k + 1 ? row[0] : 0, squares = Threads::fold(x * x, room(0));
      const auto h = Householder<T>::of(*head, squares);
      const T own = place == 0 ? 1 : x * h.scale;
      v[place] = own;
      if (j_ == k) memory_.beside[k] = h.beta, tau_ = h.tau;
      if (vectors_ && works_) vectors_[k * n_ + j_] = own;
      Threads::sync();

      const bool busy = !Threads::kIsBlock || (j_ | (kWarpSize - 1)) > k;
      T sums[4] = {};
      forWords(busy ? live : 0, [&](int i) {
        const Word<T> vs = wordAt(v + i);
#pragma unroll
        for (int e = i; e < i + kWord && e + 1 < Most; ++e) {
          sums[e % 4] = fma(row[e + 1], vs.v[e - i], sums[e % 4]);
        }
      });
      const T p = j_ > k ? h.tau * ((sums[0] + sums[1]) + (sums[2] + sums[3])) : 0;
      const T other = fma(-h.tau / 2 * Threads::fold(p * own, room(1)), own, p);
      w[place] = other;
      Threads::sync();

      forWords(busy ? live : 0, [&](int i) {
        const Word<T> vs = wordAt(v + i), ws = wordAt(w + i);
#pragma unroll
        for (int e = i; e < i + kWord && e + 1 < Most; ++e) {
          row[e] = fma(-own, ws.v[e - i], fma(-other, vs.v[e - i], row[e + 1]));
        }
      });
    }
    return j_ == n_ - 1 ? row[0] : diagonal;
  }

  // Calls use(i) for the first place of each word, in the runs that meet [from, to).
  template <class Use>
  __device__ static void forWords(int to, Use use, int from = 0) {
#pragma unroll
    for (int run = 0; run < Most; run += kRun) {
      if (run >= to) break;
      if (run + kRun <= from) continue;
#pragma unroll
      for (int i = run; i < run + kRun; i += kWord) use(i);
    }
  }

  // Thread j takes the vector of the j-th value, and the reflectors take the vectors' place.
  __device__ void takeVector(T (&vector)[Most], int rank) const {
    int* const source = reinterpret_cast<int*>(memory_.poles);
    source[rank] = j_;
    memory_.beside[j_] = tau_;
    Threads::sync();
    readLine(vector, source[j_]);
    Threads::sync();
    if (j_ < memory_.pitch) {
#pragma unroll 8
      for (int k = 0; k < n_ - 2; ++k) line(k)[j_] = works_ ? vectors_[k * n_ + j_] : 0;
    }
    Threads::sync();
  }

  __device__ void reflect(T (&vector)[Most]) const {
#pragma unroll 1
    for (int k = n_ - 3; k >= 0; --k) {
      const T* const v = line(k);
      T sums[4] = {};
      const auto add = [&](int i) {
        const Word<T> vs = wordAt(v + i);
#pragma unroll
        for (int e = i; e < i + kWord; ++e) sums[e % 4] = fma(vector[e], vs.v[e - i], sums[e % 4]);
      };
      forWords(n_, add, k + 1);
      const T factor = -memory_.beside[k] * ((sums[0] + sums[1]) + (sums[2] + sums[3]));
      const auto subtract = [&](int i) {
        const Word<T> vs = wordAt(v + i);
#pragma unroll
        for (int e = i; e < i + kWord; ++e) vector[e] = fma(factor, vs.v[e - i], vector[e]);
      };
      forWords(n_, subtract, k + 1);
    }
  }

  __device__ void store(const T (&vector)[Most], bool finite) const {
    if (!works_) return;
    T largest = 0;
#pragma unroll
    for (int i = 0; i < Most; ++i) largest = fabs(vector[i]) > fabs(largest) ? vector[i] : largest;
    const T sign = finite ? copysign(T{1}, largest) : T{quietNaN()};
#pragma unroll
    for (int i = 0; i < Most; ++i) {
      if (i < n_) vectors_[i * n_ + j_] = fma(vector[i], sign, T{0});
    }
  }

  const EighJob<T>& job_;
  const int n_, j_;
  const bool works_;
  const int64_t member_;
  const CrewMemory<T> memory_;
  T* const vectors_;
  T tau_ = 0;  // Of reflector j.
};

template <class T, int Most>
__global__ void __launch_bounds__(SmallEigh<T, Most>::kThreads, SmallEigh<T, Most>::kBlocks)
    smallEighKernel(const EighJob<T> job, int crewElements) {
  extern __shared__ uint4 shared[];
  using Threads = Crew<Most>;
  awaitEarlierKernels();
  const int64_t member = int64_t{blockIdx.x} * (blockDim.x / Threads::size()) + Threads::inBlock();
  SmallEigh<T, Most>(job, member, reinterpret_cast<T*>(shared) + Threads::inBlock() * crewElements)
      .run();
}

template <class T, int Most>
void solveInCrews(const Context& context, const EighJob<T>& job) {
  using Threads = Crew<Most>;
  const int size = Threads::sizeFor(job.n);
  const int crews = Threads::kIsBlock ? 1 : SmallEigh<T, Most>::kThreads / size;
  // Two crews of one warp read their words from different banks.
  const int elements = ceilDiv(CrewMemory<T>::elementsFor(size, job.n, job.n), 32) * 32 + 8;
  launch<smallEighKernel<T, Most>>(
      context, {ceilDiv(job.batch, crews), crews * size, crews * elements * sizeof(T)}, job,
      elements);
}

}  // namespace batchlin::cuda::eigen
